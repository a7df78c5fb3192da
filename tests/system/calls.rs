//! A call ends in one answer: by its result, its deadline, a cancel, or the end of its connection.

use agentsd_runtime::Code;
use agentsd_runtime::wire::Frame;
use agentsd_tests::puppet::{Kind, Note, Puppet, Step, script, stage};
use agentsd_tests::{Daemon, fails};
use serde_json::json;

use crate::shorthand::{append, deadline, until_open};

fn cancelled(tag: &str) -> Note {
    Note::Cancelled { tag: tag.into() }
}

#[tokio::test]
async fn calls_on_one_connection_overtake_each_other() {
    let (_daemon, puppet) = stage("").await;
    let slow = puppet.begin(Kind::Once, "slow", &[Step::wait_for("go")]).await;
    puppet.run(Kind::Once, "quick", &[]).await.unwrap();
    puppet.raise("go");
    slow.finish().await.unwrap();
}

#[tokio::test]
async fn a_driver_is_told_who_calls_and_each_call_has_its_own_key() {
    let (daemon, puppet) = stage("").await;
    let other = Puppet::named(&daemon, "puppet", "other").await;
    let first = puppet.run(Kind::Once, "same", &[]).await.unwrap().attempt;
    let second = puppet.run(Kind::Once, "same", &[]).await.unwrap().attempt;
    let theirs = other.run(Kind::Once, "same", &[]).await.unwrap();

    assert_eq!((first.agent.as_str(), first.number), ("default", 1));
    assert_eq!(theirs.attempt.agent, "other");
    assert_eq!(theirs.grant.unwrap().workspace, daemon.path("workspaces/other").into());
    assert_eq!(first.session, second.session);
    assert_ne!(first.session, theirs.attempt.session);
    assert_ne!(first.key, second.key);

    // A driver's receipts are on disk, so a key must not come again under the next daemon.
    let next = Daemon::start_in(&daemon.crash()).await;
    let later = Puppet::of(&next).await.run(Kind::Once, "same", &[]).await.unwrap().attempt;
    assert!(![first.key, second.key, theirs.attempt.key].contains(&later.key));
}

#[tokio::test]
async fn the_default_deadline_is_30_seconds_and_a_long_call_has_none() {
    let (_daemon, puppet) = stage("").await;
    let short = puppet.run(Kind::Once, "short", &[]).await.unwrap().attempt.timeout_ms.unwrap();
    assert!((20_000..=30_000).contains(&short), "{short}");
    assert_eq!(puppet.run(Kind::Long, "long", &[]).await.unwrap().attempt.timeout_ms, None);

    let patient = puppet.send(Kind::Once, "patient", &[], deadline(u64::MAX)).await;
    assert!(patient.finish().await.unwrap().attempt.timeout_ms > Some(30_000));
}

#[tokio::test]
async fn a_call_past_its_deadline_times_out_and_its_driver_is_told() {
    let (daemon, puppet) = stage("").await;
    for (kind, tag) in [(Kind::Once, "short"), (Kind::Stream, "long")] {
        let call = puppet.send(kind, tag, &[Step::Idle], deadline(1000)).await;
        fails(call.finish().await, Code::Timeout);
        puppet.until_noted(cancelled(tag)).await;
    }
    assert_eq!(daemon.driver("puppet").await.restarts, 0);
}

#[tokio::test]
async fn an_answer_that_comes_after_the_deadline_is_not_a_second_one() {
    let daemon = Daemon::start(
        "{drivers: {puppet: {command: [$PUPPET, --serial]}}, supervision: {ping_timeout: 60s},
          agents: {default: {allow: [puppet.*, timer.*]}}}",
    )
    .await;
    let (puppet, mut connection) = (Puppet::of(&daemon).await, daemon.raw().await);
    let late = script("late", &[Step::wait_for("go")]);
    connection.send(&("call", 1, "puppet.once", late, deadline(1000))).await;
    fails(connection.answer(1).await, Code::Timeout);

    puppet.raise("go");
    connection.call(2, "puppet.once", &script("next", &[])).await.unwrap();
    connection.is_quiet().await;
    assert_eq!(daemon.driver("puppet").await.restarts, 0);
}

#[tokio::test]
async fn a_cancel_reaches_the_driver_and_ends_the_call_once() {
    let (daemon, puppet) = stage("").await;
    let mut connection = daemon.raw().await;
    connection.send(&("call", 1, "puppet.long", script("idle", &[Step::Idle]))).await;
    puppet.until_attempt("idle", 1).await;
    connection.send(&("cancel", 1)).await;
    connection.send(&("cancel", 1)).await;
    fails(connection.answer(1).await, Code::Cancelled);

    puppet.until_noted(cancelled("idle")).await;
    connection.call(2, "puppet.once", &script("next", &[])).await.unwrap();
}

#[tokio::test]
async fn a_cancel_that_races_with_the_result_still_gives_one_answer() {
    let daemon = Daemon::with_defaults().await;
    let mut connection = daemon.raw().await;
    for id in 1..=500 {
        connection.send(&json!(["call", id, "timer.now", {}])).await;
        connection.send(&("cancel", id - id % 3)).await;
    }
    let mut answered = Vec::new();
    while answered.len() < 500 {
        let Frame::Answer { id, result } = connection.next().await else { panic!("an item") };
        assert!(
            result.as_ref().err().is_none_or(|error| error.code == Code::Cancelled),
            "{result:?}"
        );
        answered.push(id);
    }
    answered.sort_unstable();
    assert_eq!(answered, Vec::from_iter(1..=500));
    connection.is_quiet().await;
}

#[tokio::test]
async fn closing_a_connection_cancels_its_calls() {
    let (daemon, puppet) = stage("").await;
    let mut connection = daemon.raw().await;
    connection.send(&("call", 1, "puppet.long", script("left", &[Step::Idle]))).await;
    puppet.until_attempt("left", 1).await;
    drop(connection);
    puppet.until_noted(cancelled("left")).await;
    until_open(&daemon, "puppet", 0).await;
}

#[tokio::test]
async fn closing_only_the_sending_half_lets_the_calls_finish() {
    let (daemon, puppet) = stage("").await;
    let mut connection = daemon.raw().await;
    let steps = [Step::wait_for("go"), Step::Sleep(300), Step::Items { until: 40, bytes: 0 }];
    connection.send(&("call", 1, "puppet.stream", script("last", &steps))).await;
    connection.writer.close().await;
    puppet.until_attempt("last", 1).await;
    puppet.raise("go");
    for _ in 0..40 {
        connection.item(1).await;
    }
    connection.answer(1).await.unwrap();
    connection.is_closed().await;
}

#[tokio::test]
async fn closing_the_sending_half_cancels_an_upload_that_has_not_ended() {
    let daemon = Daemon::with_defaults().await;
    let mut connection = daemon.raw().await;
    connection.send(&("call", 1, "fs.write", json!({"path": "cut"}))).await;
    connection.send(&("item", 1, json!({"data": "half"}))).await;
    connection.writer.close().await;
    fails(connection.answer(1).await, Code::Cancelled);
    connection.is_closed().await;
    assert!(!daemon.path("workspaces/default/cut").exists());
}

#[tokio::test]
async fn appends_sent_without_waiting_land_in_the_order_sent() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    let lines: Vec<_> = (0..1000).map(|number| format!("{number}\n")).collect();
    let mut calls = Vec::new();
    for line in &lines {
        calls.push(client.open(append("log", line.as_str())).await.unwrap());
    }
    for call in calls {
        call.finish().await.unwrap();
    }
    assert_eq!(daemon.read("workspaces/default/log"), lines.concat());
}
