//! Items in both directions: credit, and what becomes of them when their driver goes.

use agentsd_runtime::Code;
use agentsd_runtime::client::OpenCall;
use agentsd_runtime::syscalls::{fs, timer};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::wire::limits::{KIB, MIB};
use agentsd_tests::puppet::{Item, Kind, Step, script, stage};
use agentsd_tests::{Daemon, fails};
use serde_json::json;

use crate::shorthand::{numbered_bytes, read, until_open};

fn items(until: u64) -> Step {
    Step::Items { until, bytes: 0 }
}

async fn upload(daemon: &Daemon, path: &str) -> OpenCall<fs::Write> {
    let args = fs::Write { path: path.into(), ..Default::default() };
    daemon.client().await.open(args).await.unwrap()
}

#[tokio::test]
async fn a_window_lets_just_so_many_items_through_even_from_a_driver_that_ignores_it() {
    let (daemon, _) = stage("").await;
    let mut connection = daemon.raw().await;
    for step in [items(10), Step::Flood { until: 10, bytes: 0 }] {
        let call = ("call", 1, "puppet.stream", script("paced", &[step]), json!({"window": 3}));
        connection.send(&call).await;
        for (numbers, more) in [(0..3, 2), (3..5, 5), (5..10, 0)] {
            for number in numbers {
                assert_eq!(connection.item(1).await.decode::<Item>().unwrap().number, number);
            }
            if more > 0 {
                // Through the same driver, so an item that was let through would come first.
                connection.call(2, "puppet.once", &script("behind", &[])).await.unwrap();
                connection.send(&("more", 1, more)).await;
            }
        }
        connection.answer(1).await.unwrap();
    }
}

#[tokio::test]
async fn with_no_window_items_need_no_credit() {
    let (daemon, _) = stage("").await;
    let mut connection = daemon.raw().await;
    connection.send(&("call", 1, "puppet.stream", script("free", &[items(2000)]))).await;
    for number in 0..2000 {
        assert_eq!(connection.item(1).await.decode::<Item>().unwrap().number, number);
    }
    connection.answer(1).await.unwrap();
}

#[tokio::test]
async fn a_stream_that_waits_for_credit_can_be_cancelled() {
    let (daemon, _) = stage("").await;
    let mut connection = daemon.raw().await;
    let endless = script("endless", &[items(u64::MAX)]);
    connection.send(&("call", 1, "puppet.stream", endless, json!({"window": 1}))).await;
    connection.item(1).await;
    connection.send(&("cancel", 1)).await;
    fails(connection.answer(1).await, Code::Cancelled);
    connection.is_quiet().await;
}

#[tokio::test]
async fn a_stream_goes_on_from_its_cursor_after_a_crash() {
    let (_daemon, puppet) = stage("").await;
    let steps = [items(7), Step::Exit.at_first(), items(20)];
    let mut stream = puppet.begin(Kind::Stream, "resumed", &steps).await;
    assert_eq!(stream.take(usize::MAX).await, Vec::from_iter(0..20));
    let attempt = stream.finish().await.unwrap().attempt;
    assert_eq!((attempt.number, attempt.cursor), (2, Some(6)));
}

#[tokio::test]
async fn a_stream_with_items_and_no_cursor_is_interrupted_by_a_crash() {
    let (_daemon, puppet) = stage("").await;
    let steps = [Step::ItemsWithoutCursor { until: 3 }, Step::Exit.at_first()];
    let mut stream = puppet.begin(Kind::Stream, "lost", &steps).await;
    assert_eq!(stream.take(usize::MAX).await, [0, 1, 2]);
    fails(stream.finish().await, Code::Interrupted);
    puppet.run(Kind::Once, "next", &[]).await.unwrap();
    assert_eq!(puppet.attempts("lost").len(), 1);
}

#[tokio::test]
async fn a_file_streams_whole_through_kills_and_replaces() {
    let daemon = Daemon::with_defaults().await;
    let contents = numbered_bytes(48 * MIB + 5);
    daemon.write("workspaces/default/big", &contents);
    let args = fs::Read { stream: Some(true), ..read("big") };
    let mut stream = daemon.client().await.open(args).await.unwrap();

    let (mut received, mut faults) = (Vec::new(), 0);
    while let Some(fs::Chunk { data }) = stream.next().await.unwrap() {
        assert!(data.len() <= 256 * KIB);
        received.extend_from_slice(&data);
        if faults < 6 && received.len() > faults * 6 * MIB {
            faults += 1;
            match faults % 2 {
                0 => daemon.kill_driver("fs").await,
                _ => daemon.replace("fs", "").await.unwrap(),
            };
        }
    }
    assert_eq!(stream.finish().await.unwrap().size, contents.len() as u64);
    assert!(received == contents, "{} bytes came, and they differ", received.len());
}

#[tokio::test]
async fn a_subscription_to_timers_outlives_its_driver() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    let mut events = client.open(timer::Events::default()).await.unwrap();
    for callback in ["before the kill", "before the replace", "last"] {
        let once =
            timer::Once { delay: Some(0.0), callback: callback.into(), ..Default::default() };
        client.call(once).await.unwrap();
        assert_eq!(events.next().await.unwrap().unwrap().callback, callback);
        match callback {
            "before the kill" => daemon.kill_driver("timer").await,
            _ => daemon.replace("timer", "").await.unwrap(),
        };
    }
}

#[tokio::test]
async fn an_upload_may_be_larger_than_its_agents_budget() {
    let daemon = Daemon::with_defaults().await;
    let contents = numbered_bytes(80 * MIB + 5);
    let mut call = upload(&daemon, "big").await;
    for piece in contents.chunks(MIB) {
        call.send(fs::Chunk { data: piece.into() }).await.unwrap();
    }
    call.end();
    assert_eq!(call.finish().await.unwrap().written, contents.len() as u64);
    assert!(std::fs::read(daemon.path("workspaces/default/big")).unwrap() == contents);
}

#[tokio::test]
async fn uploaded_items_reach_a_plugin_in_order() {
    let (_daemon, puppet) = stage("").await;
    let mut call = puppet.begin(Kind::Long, "upload", &[Step::Upload]).await;
    let values: Vec<_> = (0..100).map(|number| json!({"number": number})).collect();
    for value in &values {
        call.0.send(Payload::of(value)).await.unwrap();
    }
    call.0.end();
    assert_eq!(call.finish().await.unwrap().uploaded, values);
}

#[tokio::test]
async fn an_upload_is_interrupted_by_a_crash_even_if_its_call_is_repeatable() {
    let (_daemon, puppet) = stage("").await;
    let mut call = puppet.begin(Kind::Stream, "upload", &[Step::Upload, Step::Exit]).await;
    call.0.send(Payload::EMPTY_MAP).await.unwrap();
    call.0.end();
    fails(call.finish().await, Code::Interrupted);
    assert_eq!(puppet.attempts("upload").len(), 1);
}

#[tokio::test]
async fn an_upload_that_is_cut_short_leaves_the_old_file() {
    let daemon = Daemon::with_defaults().await;
    daemon.write("workspaces/default/a", "old");
    for code in [Code::Cancelled, Code::Interrupted] {
        let mut call = upload(&daemon, "a").await;
        call.send(fs::Chunk { data: "half of the new".into() }).await.unwrap();
        until_open(&daemon, "fs", 1).await;
        match code {
            Code::Cancelled => call.cancel(),
            _ => drop(daemon.kill_driver("fs").await),
        }
        fails(call.finish().await, code);
        assert_eq!(daemon.client().await.call(read("a")).await.unwrap().data, Some("old".into()));
    }
}

#[tokio::test]
async fn an_upload_goes_on_through_a_replace() {
    let daemon = Daemon::with_defaults().await;
    let mut call = upload(&daemon, "a").await;
    call.send(fs::Chunk { data: "before, ".into() }).await.unwrap();
    until_open(&daemon, "fs", 1).await;
    daemon.replace("fs", "").await.unwrap();
    call.send(fs::Chunk { data: "after".into() }).await.unwrap();
    call.end();
    call.finish().await.unwrap();
    assert_eq!(daemon.read("workspaces/default/a"), "before, after");
}
