//! `ask`: a call waits for the operator.

use std::time::Duration;

use agentsd_runtime::syscalls::sys::{self, Approval};
use agentsd_runtime::wire::{Frame, Options, Payload};
use agentsd_runtime::{Code, Result};
use agentsd_tests::puppet::{Kind, NAME, Puppet, Step, script};
use agentsd_tests::{Daemon, fails, mentions, until_some};
use serde_json::json;

use crate::shorthand::{agent, append, deadline, numbered_bytes, read, write};

const ASK_ALL: &str = "allow: [timer.*], ask: [fs.*, puppet.*]";

fn config(agent: &str) -> String {
    format!(
        "drivers: {{puppet: {{command: [$PUPPET]}}}}
agents:
  default: {{{agent}}}
  other: {{ask: [fs.*]}}"
    )
}

/// Waits until just so many approvals are pending.
async fn pending<const N: usize>(daemon: &Daemon) -> [Approval; N] {
    let operator = daemon.operator().await;
    until_some(&format!("{N} approvals"), async || {
        let mut listing = operator.open(sys::Approvals::default()).await.unwrap();
        let mut approvals = Vec::new();
        while let Some(approval) = listing.next().await.unwrap() {
            approvals.push(approval);
        }
        approvals.try_into().ok()
    })
    .await
}

async fn allow(daemon: &Daemon, approval: &Approval) -> Result<sys::Decided> {
    daemon.operator().await.call(sys::Allow { id: approval.id.clone() }).await
}

async fn allow_the_one(daemon: &Daemon) {
    let [approval] = pending(daemon).await;
    allow(daemon, &approval).await.unwrap();
}

#[tokio::test]
async fn the_operator_sees_allows_and_denies_calls_and_each_decision_is_recorded() {
    let daemon =
        Daemon::start(&config("allow: [fs.*], ask: [fs.write, fs.delete], deny: [fs.delete]"))
            .await;
    let client = daemon.client().await;
    let info = client.call(sys::Info::default()).await.unwrap();
    assert_eq!(info.ask, ["fs.write"]);
    assert!(info.calls.iter().any(|spec| spec.name == "fs.write"));
    daemon.run("call fs.delete path=a").await.exits(1);
    mentions(daemon.run("approvals").await.ok(), &["no call waits"]);

    let good = client.open(write("good", "x")).await.unwrap();
    let bad = client.open(write("bad\n\x1b[2J\u{202e}", "y")).await.unwrap();
    let [first, second] = pending(&daemon).await.map(|approval| approval.id);
    fails(client.call(sys::Allow { id: first.clone() }).await, Code::Denied);
    fails(client.call(read("good")).await, Code::NotFound);
    mentions(daemon.run("status").await.ok(), &["default: 2 calls wait for approval"]);
    let listed = daemon.run("approvals").await.ok();
    mentions(&listed, &[&format!("{first}  default  fs.write"), r#""bad\n\u001b[2J\u202e""#]);
    assert_eq!(listed.lines().filter(|line| !line.starts_with("    ")).count(), 2);
    let listed = daemon.run("approvals list --json").await.json_lines();
    assert_eq!((&listed[0]["id"], &listed[0]["args"]["path"]), (&json!(first), &json!("good")));

    daemon.run(&format!("approvals deny {second}")).await.ok();
    mentions(fails(bad.finish().await, Code::Denied), &["the operator denied"]);
    daemon.run(&format!("approvals allow {first}")).await.ok();
    good.finish().await.unwrap();
    assert_eq!(std::fs::read_dir(daemon.path("workspaces/default")).unwrap().count(), 1);
    for id in [&first, &second, "nonsense"] {
        mentions(daemon.run(&format!("approvals allow {id}")).await.exits(1), &["no call waits"]);
    }
    let events = daemon.run("events").await.ok();
    mentions(events, &["call_allowed", "call_denied", "fs.write by `default` on `good`"]);
    mentions(daemon.run("audit").await.ok(), &["sys.allow", "sys.deny", &first, &second]);
}

#[tokio::test]
async fn arguments_as_large_as_a_frame_are_shown_in_full() {
    let daemon = Daemon::start(&config(ASK_ALL)).await;
    let (client, text) = (daemon.client().await, "x".repeat(1 << 20) + "the end");
    let _call = client.open(write("a", text.as_str())).await.unwrap();
    let [approval] = pending(&daemon).await;
    assert_eq!(approval.args, None);
    assert!(daemon.run("approvals").await.ok().contains(&text));
}

#[tokio::test]
async fn the_wait_spends_no_deadline_and_a_repeat_is_not_asked_about_again() {
    let daemon = Daemon::start(&config(ASK_ALL)).await;
    let puppet = Puppet::of(&daemon).await;
    let call = puppet.send(Kind::Repeatable, "a", &[Step::Idle.at_first()], deadline(50_000)).await;
    let [approval] = pending(&daemon).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    daemon.reload(&config(&format!("{ASK_ALL}, scopes: [later]"))).await.unwrap();
    assert!(puppet.all_attempts().is_empty());

    allow(&daemon, &approval).await.unwrap();
    assert!(puppet.until_attempt("a", 1).await.timeout_ms.unwrap() > 49_000);
    daemon.kill_driver(NAME).await;
    let outcome = call.finish().await.unwrap();
    assert_eq!((outcome.attempt.number, outcome.grant.unwrap().scopes), (2, vec!["later".into()]));
}

#[tokio::test]
async fn a_follower_hears_of_each_way_in_which_a_wait_ends() {
    let daemon = Daemon::start(&config(ASK_ALL)).await;
    let operator = daemon.operator().await;
    let mut follower = operator.open(sys::Approvals { follow: Some(true) }).await.unwrap();
    let mut hears = async |ended: Option<&str>| {
        assert_eq!(follower.next().await.unwrap().unwrap().ended.as_deref(), ended);
    };
    let client = daemon.client().await;

    let call = client.open(write("a", "x")).await.unwrap();
    hears(None).await;
    call.cancel();
    mentions(fails(call.finish().await, Code::Cancelled), &["did not run"]);
    hears(Some("cancelled")).await;

    let mut connection = daemon.raw().await;
    connection.send(&("call", 1, "fs.write", write("a", "x"))).await;
    hears(None).await;
    drop(connection);
    hears(Some("cancelled")).await;

    let call = client.open(write("a", "x")).await.unwrap();
    hears(None).await;
    daemon.reload(&config("ask: [fs.read]")).await.unwrap();
    fails(call.finish().await, Code::Denied);
    hears(Some("denied")).await;

    let call = client.open(read("a")).await.unwrap();
    hears(None).await;
    daemon.reload(&config("allow: [fs.read], ask: [fs.write]")).await.unwrap();
    fails(call.finish().await, Code::NotFound);
    hears(Some("allowed")).await;

    let call = client.open(write("a", "x")).await.unwrap();
    hears(None).await;
    daemon.reload("agents: {}").await.unwrap();
    call.finish().await.unwrap_err();
    hears(Some("denied")).await;
    assert!(!daemon.path("workspaces/default/a").exists());
}

#[tokio::test]
async fn a_stop_answers_a_waiting_call_and_its_id_means_nothing_to_the_next_daemon() {
    let daemon = Daemon::start(&config(ASK_ALL)).await;
    let mut connection = daemon.raw().await;
    connection.send(&("call", 1, "fs.write", write("a", "x"))).await;
    let [old] = pending(&daemon).await;
    let daemon = Daemon::start_in(&daemon.stop().await).await;
    fails(connection.answer(1).await, Code::Unavailable);

    let client = daemon.client().await;
    let _call = client.open(write("b", "x")).await.unwrap();
    let [_] = pending(&daemon).await;
    fails(allow(&daemon, &old).await, Code::NotFound);
}

#[tokio::test]
async fn credit_and_a_half_close_that_come_during_the_wait_are_kept() {
    let daemon = Daemon::start(&config(ASK_ALL)).await;
    let mut connection = daemon.raw().await;
    let stream = script("a", &[Step::Items { until: 3, bytes: 0 }]);
    connection.send(&("call", 1, "puppet.stream", stream, json!({"window": 0}))).await;
    connection.send(&("more", 1, 1)).await;
    connection.send(&("more", 1, 2)).await;
    connection.is_quiet().await;
    connection.writer.close().await;
    allow_the_one(&daemon).await;
    for _ in 0..3 {
        connection.item(1).await;
    }
    connection.answer(1).await.unwrap();
}

#[tokio::test]
async fn an_upload_waits_within_its_budget_and_arrives_whole() {
    let daemon = Daemon::start(&config(ASK_ALL)).await;
    let (client, bytes) = (daemon.client().await, numbered_bytes(40 << 20));
    let args = Payload::of(&json!({"path": "big"}));
    let mut call = client.open_raw("fs.write", args, Options::default()).await.unwrap();
    let upload = async {
        for piece in bytes.chunks(1 << 20) {
            let piece = Payload::of(&agentsd_runtime::Data::from(piece));
            call.send(Payload::map([("data", &piece)])).await.unwrap();
        }
        call.end();
    };
    let operator = async {
        let kept = until_some("the budget to fill", async || {
            let [approval] = pending(&daemon).await;
            approval.upload.filter(|upload| upload.bytes > 31 << 20)
        });
        let kept = kept.await;
        assert!(kept.bytes <= 32 << 20 && !kept.complete, "{kept:?}");
        allow_the_one(&daemon).await;
    };
    tokio::join!(upload, operator);
    call.finish().await.unwrap();
    assert!(std::fs::read(daemon.path("workspaces/default/big")).unwrap() == bytes);
}

#[tokio::test]
async fn calls_that_feed_one_thing_keep_their_order_and_others_pass() {
    let daemon = Daemon::start(&config("allow: [fs.*], ask: [fs.write]")).await;
    let client = daemon.client().await;
    let mut calls = Vec::new();
    for (path, text) in [("log", "1"), ("log", "2"), ("log", "3"), ("apart", "4")] {
        calls.push(client.open(append(path, text)).await.unwrap());
    }
    let rename = Payload::of(&json!({"from": "log", "to": "done"}));
    let rename = client.open_raw("fs.rename", rename, Options::default()).await.unwrap();
    let [one, two, three, apart] = pending(&daemon).await;

    assert!(allow(&daemon, &three).await.unwrap().behind);
    assert!(!allow(&daemon, &apart).await.unwrap().behind);
    calls.pop().unwrap().finish().await.unwrap();
    fails(client.call(read("log")).await, Code::NotFound);
    allow(&daemon, &one).await.unwrap();
    calls.remove(0).finish().await.unwrap();
    assert_eq!(daemon.read("workspaces/default/log"), "1");
    daemon.operator().await.call(sys::Deny { id: two.id }).await.unwrap();
    calls.pop().unwrap().finish().await.unwrap();
    rename.finish().await.unwrap();
    // The last two are let go together, and the driver keeps only appends in order.
    let [done, log] = ["done", "log"].map(|name| daemon.read(format!("workspaces/default/{name}")));
    assert_eq!(done + &log, "13");
}

#[tokio::test]
async fn an_agent_has_only_so_many_calls_waiting() {
    let daemon = Daemon::start(&config(ASK_ALL)).await;
    let mut connection = daemon.raw().await;
    for id in 1..=257 {
        connection.send(&("call", id, "fs.read", read("a"))).await;
    }
    mentions(fails(connection.answer(257).await, Code::Busy), &["256 calls"]);
    connection.is_quiet().await;
    assert_eq!(agent(&daemon, "default").await.waiting, 256);

    let other = daemon.client_as("other").await;
    let _call = other.open(read("a")).await.unwrap();
    pending::<257>(&daemon).await;
    connection.send(&("cancel", 1)).await;
    assert!(matches!(connection.next().await, Frame::Answer { id: 1, .. }));
    connection.send(&("call", 258, "fs.read", read("a"))).await;
    connection.is_quiet().await;
}
