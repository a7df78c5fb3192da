//! A driver that hangs is restarted, and one that only seems to is left alone.

use std::time::Duration;

use agentsd_runtime::Code;
use agentsd_runtime::wire::Options;
use agentsd_tests::process::{self, Signal};
use agentsd_tests::puppet::{Kind, Step, stage};
use agentsd_tests::{fails, mentions};
use tokio::time::sleep;

use crate::shorthand::{BUILT_IN, all_serve, deadline, pids};

/// A live driver would have to get no processor for two seconds to miss this.
const WATCHFUL: &str = "ping_interval: 50ms, ping_timeout: 2s";
const PAST_THE_TIMEOUT_MS: u64 = 3000;

#[tokio::test]
async fn frozen_drivers_are_restarted_and_their_calls_succeed() {
    let (daemon, puppet) = stage(WATCHFUL).await;
    let mut frozen = Vec::new();
    for name in BUILT_IN {
        let pid = daemon.pid_of(name).await;
        process::freeze(pid).await;
        frozen.push((name, pid));
    }
    all_serve(&puppet.client).await;
    for (name, pid) in frozen {
        mentions(daemon.until_renewed(name, pid).await.last_exit.unwrap(), &["ping"]);
        assert!(!process::is_alive(pid));
    }
}

#[tokio::test]
async fn a_wedged_loop_is_restarted_like_a_crash() {
    let (daemon, puppet) = stage(WATCHFUL).await;
    let once = puppet.begin(Kind::Once, "once", &[Step::Idle]).await;
    let outcome = puppet.run(Kind::Repeatable, "wedge", &[Step::Hang.at_first()]).await.unwrap();
    assert_eq!(outcome.attempt.number, 2);
    fails(once.finish().await, Code::Interrupted);
    mentions(daemon.driver("puppet").await.last_exit.unwrap(), &["hung"]);
}

#[tokio::test]
async fn a_driver_that_answers_pings_and_ignores_a_cancel_is_hung() {
    let (daemon, puppet) = stage(WATCHFUL).await;
    let pid = daemon.pid_of("puppet").await;
    let deaf = puppet.send(Kind::Once, "deaf", &[Step::IgnoreCancel], deadline(1000)).await;
    fails(deaf.finish().await, Code::Timeout);
    mentions(daemon.until_renewed("puppet", pid).await.last_exit.unwrap(), &["cancel"]);
}

#[tokio::test]
async fn a_call_that_outlasts_the_ping_timeout_is_no_hang() {
    let (daemon, puppet) = stage(WATCHFUL).await;
    puppet.run(Kind::Once, "slow", &[Step::Sleep(PAST_THE_TIMEOUT_MS)]).await.unwrap();
    assert_eq!(daemon.driver("puppet").await.restarts, 0);
}

#[tokio::test]
async fn a_driver_with_a_long_queue_ahead_of_its_ping_is_busy_and_not_hung() {
    let (daemon, puppet) = stage(WATCHFUL).await;
    daemon.replace("puppet", "$PUPPET --serial").await.unwrap();
    let mut calls = Vec::new();
    for _ in 0..8 {
        calls
            .push(puppet.send(Kind::Once, "queued", &[Step::Sleep(400)], Options::default()).await);
    }
    for call in calls {
        call.finish().await.unwrap();
    }
    assert_eq!(daemon.driver("puppet").await.restarts, 0);
}

#[tokio::test]
async fn a_daemon_that_was_itself_stopped_declares_no_driver_hung() {
    let (daemon, puppet) = stage(WATCHFUL).await;
    let (before, pid) = (pids(&daemon).await, daemon.pid_of("puppet").await);
    // The worst case: a ping is open throughout, and the daemon wakes before its answer comes.
    process::freeze(pid).await;
    sleep(Duration::from_millis(100)).await;
    process::freeze(daemon.pid()).await;
    sleep(Duration::from_millis(PAST_THE_TIMEOUT_MS)).await;
    daemon.signal(Signal::CONT);
    assert_eq!(pids(&daemon).await, before);
    process::signal(pid, Signal::CONT);

    puppet.run(Kind::Once, "after", &[]).await.unwrap();
    all_serve(&puppet.client).await;
    assert_eq!(pids(&daemon).await, before);
}

#[tokio::test]
async fn ten_megabytes_of_stderr_with_no_newline_are_drained_and_clipped() {
    let (daemon, puppet) = stage(WATCHFUL).await;
    puppet.run(Kind::Once, "babble", &[Step::Babble(10_000_000)]).await.unwrap();
    let status = daemon.until_driver("puppet", "be heard", |d| !d.stderr_tail.is_empty()).await;
    let tail = status.stderr_tail.concat();
    assert!(tail.starts_with("xxx") && tail.len() < 100_000, "{} bytes", tail.len());
    assert!(daemon.log().len() < 100_000);
    assert_eq!(status.restarts, 0);
}
