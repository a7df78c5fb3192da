//! A call that kills its driver must not take its neighbours along.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::wire::Options;
use agentsd_tests::puppet::{CONFIG, Kind, Puppet, Step, stage};
use agentsd_tests::{Daemon, fails};

use crate::load::Load;

/// Runs `steps` between calls that began before it and after it, and under another agent's load.
async fn only_the_killer_fails(steps: &[Step]) {
    let (daemon, puppet) = stage("ping_interval: 50ms, ping_timeout: 1500ms").await;
    let load = Load::on(&Puppet::named(&daemon, "puppet", "other").await, Kind::Repeatable).await;
    let waits = [Step::wait_for("over")];
    let streams = [Step::Items { until: 3, bytes: 0 }, Step::wait_for("over")];

    let before = puppet.begin(Kind::Repeatable, "before", &waits).await;
    let mut stream = puppet.begin(Kind::Stream, "stream", &streams).await;
    let killer =
        puppet.begin(Kind::Stream, "killer", &[&[Step::wait_for("go")], steps].concat()).await;
    let after = puppet.begin(Kind::Repeatable, "after", &waits).await;
    puppet.raise("go");
    fails(killer.finish().await, Code::Interrupted);

    puppet.raise("over");
    before.finish().await.unwrap();
    after.finish().await.unwrap();
    assert_eq!(stream.take(usize::MAX).await, [0, 1, 2]);
    stream.finish().await.unwrap();
    load.finish().await;
    assert_eq!(daemon.driver("puppet").await.state, State::Running);
}

#[tokio::test]
async fn a_call_that_makes_its_driver_exit_fails_alone() {
    only_the_killer_fails(&[Step::Exit]).await;
}

#[tokio::test]
async fn a_call_that_makes_its_driver_abort_fails_alone() {
    only_the_killer_fails(&[Step::Abort]).await;
}

#[tokio::test]
async fn a_call_that_hangs_its_driver_fails_alone() {
    only_the_killer_fails(&[Step::Hang]).await;
}

#[tokio::test]
async fn a_call_that_kills_its_driver_slowly_fails_alone() {
    only_the_killer_fails(&[Step::Sleep(700), Step::Exit]).await;
}

#[tokio::test]
async fn a_call_that_makes_its_driver_send_garbage_fails_alone() {
    only_the_killer_fails(&[Step::Garbage(b"\0\0\0\x01\xc1".into()), Step::Idle]).await;
}

#[tokio::test]
async fn a_call_that_kills_its_driver_only_once_succeeds() {
    let (_daemon, puppet) = stage("").await;
    let outcome = puppet.run(Kind::Repeatable, "unlucky", &[Step::Exit.at_first()]).await.unwrap();
    assert_eq!(outcome.attempt.number, 2);
}

#[tokio::test]
async fn one_killer_after_another_does_not_make_the_driver_failing() {
    let (daemon, puppet) = stage("").await;
    for round in 0..8 {
        let tag = format!("killer {round}");
        fails(puppet.run(Kind::Repeatable, &tag, &[Step::Exit]).await, Code::Interrupted);
        assert_eq!(puppet.attempts(&tag).len(), 3, "once to be suspected, and twice alone");
        puppet.run(Kind::Once, "innocent", &[]).await.unwrap();
    }
    assert_eq!(daemon.driver("puppet").await.state, State::Running);
}

#[tokio::test]
async fn two_killers_at_once_are_both_found() {
    let (_daemon, puppet) = stage("").await;
    let kills = [Step::wait_for("go"), Step::Exit];
    let first = puppet.begin(Kind::Repeatable, "first", &kills).await;
    let between = puppet.begin(Kind::Repeatable, "between", &[Step::wait_for("over")]).await;
    let second = puppet.begin(Kind::Repeatable, "second", &kills).await;
    puppet.raise("go");
    fails(first.finish().await, Code::Interrupted);
    fails(second.finish().await, Code::Interrupted);
    puppet.raise("over");
    between.finish().await.unwrap();
}

#[tokio::test]
async fn a_killer_in_the_queue_of_a_serial_driver_fails_alone() {
    let daemon = Daemon::start(&CONFIG.replace("$PUPPET", "$PUPPET, --serial")).await;
    let puppet = Puppet::of(&daemon).await;
    let mut calls = Vec::new();
    for number in 0..40 {
        let step = if number == 5 { Step::Exit } else { Step::Sleep(5) };
        calls.push(puppet.send(Kind::Repeatable, "queued", &[step], Options::default()).await);
    }
    fails(calls.remove(5).finish().await, Code::Interrupted);
    for call in calls {
        call.finish().await.unwrap();
    }
}

#[tokio::test]
async fn a_stream_that_kills_its_driver_after_its_first_items_fails_alone() {
    only_the_killer_fails(&[Step::Items { until: 2, bytes: 0 }, Step::Exit]).await;
}
