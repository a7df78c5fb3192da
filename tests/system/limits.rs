//! Each limit of the protocol, from just inside and from just outside.
//!
//! The numbers are written out here, so that a change to the runtime's constants fails a test.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::{fs, sys::State};
use agentsd_runtime::wire::limits::{KIB, MIB};
use agentsd_runtime::wire::{Frame, Payload};
use agentsd_tests::puppet::{Kind, Script, Step, script, stage};
use agentsd_tests::raw::{self, framed};
use agentsd_tests::{Daemon, fails, mentions, skip, until};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::shorthand::{read, until_open, write};

/// A call whose sixth element, which the daemon has no use for, is these bytes.
fn call_with_extra(extra: &[u8]) -> Vec<u8> {
    framed(&[b"\x96\xa4call\x01\xa9timer.now\x80\x80", extra].concat())
}

/// Asserts that the first frame is served, and that the second costs its connection.
async fn check_edge(inside: &[u8], outside: &[u8], limit: &str) {
    let daemon = Daemon::with_defaults().await;
    let (mut neighbour, mut connection) = (daemon.raw().await, daemon.raw().await);
    connection.writer.bytes(inside).await;
    connection.answer(1).await.unwrap();
    connection.writer.bytes(outside).await;
    mentions(connection.is_dismissed(Code::TooLarge).await, &[limit]);
    neighbour.is_quiet().await;
}

fn with_ballast(bytes: usize, steps: &[Step]) -> Script {
    Script { ballast: vec![0; bytes].into(), ..script("heavy", steps) }
}

#[tokio::test]
async fn a_frame_has_at_most_16_mib_and_a_longer_one_is_refused_by_its_length_alone() {
    let call = |bytes| Payload::of(&("call", 1, "fs.write", write("a", vec![0; bytes])));
    let largest = call(16 * MIB - (call(MIB).size() - MIB));
    assert_eq!(largest.size(), 16 * MIB);
    check_edge(&framed(largest.as_bytes()), b"\x01\x00\x00\x01", "16777216").await;
}

#[tokio::test]
async fn a_frame_nests_at_most_64_deep() {
    let nested = |depth: usize| call_with_extra(&[vec![0x91; depth - 1], vec![0xc0]].concat());
    check_edge(&nested(64), &nested(65), "64").await;
}

#[tokio::test]
async fn a_frame_holds_at_most_a_million_values() {
    let nils = |count: u32| {
        call_with_extra(&[&[0xdd], &count.to_be_bytes()[..], &vec![0xc0; count as usize]].concat())
    };
    check_edge(&nils(999_990), &nils(1_000_001), "1000000").await;
}

#[tokio::test]
async fn a_hello_has_at_most_4_kib() {
    let daemon = Daemon::with_defaults().await;
    let padded = |bytes| {
        let mut hello = raw::hello(&daemon.endpoint("default"));
        hello[2]["padding"] = json!(" ".repeat(bytes));
        hello
    };
    let room = 4 * KIB - (Payload::of(&padded(KIB)).size() - KIB);
    let (mut inside, mut outside) = (daemon.stranger().await, daemon.stranger().await);
    inside.send(&padded(room)).await;
    inside.answer(0).await.unwrap();
    outside.send(&padded(room + 1)).await;
    outside.is_dismissed(Code::TooLarge).await;
}

#[tokio::test]
async fn a_connection_that_never_says_hello_is_closed_and_an_idle_session_is_not() {
    let daemon = Daemon::with_defaults().await;
    let (mut idle, mut silent) = (daemon.raw().await, daemon.stranger().await);
    mentions(silent.is_dismissed(Code::Timeout).await, &["hello", "5s"]);
    idle.is_quiet().await;
}

#[tokio::test]
async fn a_drivers_hello_has_at_most_1_mib() {
    let (daemon, _) = stage("").await;
    let padded = |bytes| format!("$PUPPET --hello-padding {bytes}");
    let inside = daemon.replace("puppet", &padded(MIB - KIB)).await.unwrap();
    assert_eq!(inside.state, State::Running);
    mentions(daemon.replace("puppet", &padded(MIB)).await.unwrap_err().message, &["1048576"]);
}

#[tokio::test]
async fn an_item_of_nearly_256_kib_passes() {
    let (_daemon, puppet) = stage("").await;
    let steps = [Step::Items { until: 2, bytes: 256 * KIB - 32 }];
    let mut stream = puppet.begin(Kind::Stream, "wide", &steps).await;
    assert_eq!(stream.take(2).await, [0, 1]);
    stream.finish().await.unwrap();
}

#[tokio::test]
async fn a_file_that_no_frame_holds_is_too_large_to_read_whole() {
    let daemon = Daemon::with_defaults().await;
    daemon.write("workspaces/default/big", vec![0; 16 * MIB + 1]);
    let client = daemon.client().await;
    mentions(fails(client.call(read("big")).await, Code::TooLarge), &["stream"]);
    let tail = fs::Read { offset: Some(16 * MIB as u64), ..read("big") };
    assert_eq!(client.call(tail).await.unwrap().data, Some([0].into()));
}

#[tokio::test]
async fn a_connection_has_at_most_1024_open_calls() {
    let (daemon, _) = stage("").await;
    let mut connection = daemon.raw().await;
    for id in 1..=1024 {
        connection.send(&("call", id, "puppet.stream", script("idle", &[Step::Idle]))).await;
    }
    let refused = connection.call(1025, "timer.now", &json!({})).await;
    mentions(fails(refused, Code::Busy), &["1024"]);
    daemon.raw().await.is_quiet().await;

    connection.send(&("cancel", 7)).await;
    fails(connection.answer(7).await, Code::Cancelled);
    connection.is_quiet().await;
}

#[tokio::test]
async fn an_agent_has_at_most_1024_connections() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if maximum.is_some_and(|maximum| maximum < 2048) {
        return skip("the limit of connections", "raise the hard `ulimit -n` to 2048");
    }
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let (daemon, puppet) = stage("").await;
    let mut connections = Vec::new();
    // The puppet's client is the first.
    while connections.len() < 1023 {
        connections.push(daemon.raw().await);
    }
    let one_more = async || daemon.stranger().await.hello(&daemon.endpoint("default")).await;
    mentions(fails(one_more().await, Code::Busy), &["1024"]);
    daemon.raw_as("other").await.is_quiet().await;

    drop(puppet);
    until("room for a connection", async || one_more().await.is_ok()).await;
}

#[tokio::test]
async fn an_agent_has_at_most_64_mib_of_calls_and_its_small_ones_still_pass() {
    let (daemon, puppet) = stage("").await;
    let mut filler = daemon.raw().await;
    let waiting = with_ballast(16 * MIB - KIB, &[Step::wait_for("go")]);
    for id in 1..=4 {
        filler.send(&("call", id, "puppet.stream", &waiting)).await;
    }
    until_open(&daemon, "puppet", 4).await;

    let (mut second, heavy) = (daemon.raw().await, with_ballast(MIB, &[]));
    mentions(fails(second.call(1, "puppet.once", &heavy).await, Code::Busy), &["64 MiB"]);
    second.is_quiet().await;
    daemon.raw_as("other").await.call(1, "puppet.once", &heavy).await.unwrap();

    puppet.raise("go");
    until_open(&daemon, "puppet", 0).await;
    second.call(2, "puppet.once", &heavy).await.unwrap();
}

#[tokio::test]
async fn the_oldest_silent_connection_makes_way_for_a_new_one() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    if limit.maximum.is_some_and(|most| most < 4096) {
        return skip("1,024 silent connections", "raise `ulimit -Hn` to 4096");
    }
    let daemon = Daemon::with_defaults().await;
    let mut silent = Vec::new();
    for _ in 0..1024 {
        silent.push(daemon.stranger().await);
    }
    daemon.raw().await.is_quiet().await;
    // With no word, and so not at its deadline for a hello.
    silent[0].is_closed().await;
}

#[tokio::test]
async fn items_for_a_call_that_takes_no_upload_are_dropped() {
    let daemon = Daemon::with_defaults().await;
    let mut connection = daemon.raw().await;
    connection.send(&("call", 1, "timer.events", json!({}))).await;
    for _ in 0..100 {
        connection.send(&("item", 1, json!({}))).await;
    }
    let timer = json!({"delay": 0, "callback": "still open"});
    connection.send(&("call", 2, "timer.once", timer)).await;
    let frames = [connection.next().await, connection.next().await];
    assert!(frames.iter().any(|frame| matches!(frame, Frame::Item { id: 1, .. })), "{frames:?}");
}
