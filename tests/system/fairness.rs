//! No agent can starve another, and a slow reader slows only itself.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::fs;
use agentsd_runtime::wire::limits::{KIB, MIB};
use agentsd_runtime::wire::{Frame, Options};
use agentsd_tests::puppet::{Item, Kind, Note, Puppet, Step, script, stage};
use agentsd_tests::raw::Connection;
use agentsd_tests::{Daemon, fails, mentions, until};

use crate::shorthand::{agent, all_serve, deadline, numbered_bytes, read, until_open, write};

/// Asserts that the agent `other` is served by every driver, again and again.
async fn the_other_agent_is_served(daemon: &Daemon) {
    let other = Puppet::named(daemon, "puppet", "other").await;
    for _ in 0..20 {
        all_serve(&other.client).await;
        other.client.call(read("probe")).await.unwrap();
        other.run(Kind::Once, "other", &[]).await.unwrap();
    }
}

async fn until_answered(daemon: &Daemon, calls: u64) {
    until("answers to pile up", async || agent(daemon, "default").await.calls >= calls).await;
}

/// Reads the answers to the calls numbered 1 to `calls`, each of which must be `ok` and this large.
async fn all_arrive(connection: &mut Connection, calls: u64, bytes: usize) {
    let mut answered = Vec::new();
    for _ in 0..calls {
        let Frame::Answer { id, result } = connection.next().await else { panic!("an item") };
        assert!(result.unwrap().size() >= bytes);
        answered.push(id);
    }
    answered.sort_unstable();
    assert_eq!(answered, Vec::from_iter(1..=calls));
}

#[tokio::test]
async fn a_quiet_agents_call_does_not_queue_behind_a_greedy_ones() {
    let (daemon, greedy) = stage("ping_timeout: 60s").await;
    daemon.replace("puppet", "$PUPPET --serial").await.unwrap();
    let mut backlog = Vec::new();
    for _ in 0..1000 {
        let steps = [Step::wait_for("go")];
        backlog.push(greedy.send(Kind::Once, "greedy", &steps, Options::default()).await);
    }
    until_open(&daemon, "puppet", 1000).await;
    let quiet = Puppet::named(&daemon, "puppet", "other").await;
    backlog.push(quiet.send(Kind::Once, "quiet", &[], Options::default()).await);
    until_open(&daemon, "puppet", 1001).await;

    greedy.raise("go");
    for call in backlog {
        call.finish().await.unwrap();
    }
    let place = quiet.all_attempts().iter().position(|attempt| attempt.tag == "quiet").unwrap();
    assert!(place < 50, "{place} calls went first");
}

#[tokio::test]
async fn an_agent_whose_calls_never_end_leaves_room_for_another() {
    let (daemon, greedy) = stage("").await;
    let mut stuck = Vec::new();
    for _ in 0..1000 {
        stuck.push(greedy.send(Kind::Once, "greedy", &[Step::Idle], Options::default()).await);
    }
    until_open(&daemon, "puppet", 1000).await;
    the_other_agent_is_served(&daemon).await;
    assert_eq!(daemon.driver("puppet").await.in_flight, 1000);
}

#[tokio::test]
async fn a_stream_waits_for_its_slow_reader_and_loses_nothing() {
    const ITEMS: u64 = 2000;
    let (daemon, puppet) = stage("").await;
    let mut slow = daemon.raw().await;
    let steps = [Step::Items { until: ITEMS, bytes: 128 * KIB }];
    slow.send(&("call", 1, "puppet.stream", script("slow", &steps))).await;
    puppet.until_attempt("slow", 1).await;

    the_other_agent_is_served(&daemon).await;
    all_serve(&puppet.client).await;
    assert!(!puppet.notes().contains(&Note::Streamed { tag: "slow".into() }));
    for number in 0..ITEMS {
        assert_eq!(slow.item(1).await.decode::<Item>().unwrap().number, number);
    }
    slow.answer(1).await.unwrap();
}

#[tokio::test]
async fn a_driver_that_floods_a_slow_reader_costs_only_that_stream() {
    let (daemon, puppet) = stage("").await;
    let steps = [Step::Flood { until: 1000, bytes: 128 * KIB }];
    let mut flood = puppet.begin(Kind::Stream, "flood", &steps).await;
    puppet.until_noted(Note::Streamed { tag: "flood".into() }).await;
    the_other_agent_is_served(&daemon).await;

    let arrived = flood.take(usize::MAX).await;
    assert_eq!(arrived, Vec::from_iter(0..arrived.len() as u64));
    mentions(fails(flood.finish().await, Code::Busy), &["64 MiB"]);
    assert_eq!(daemon.driver("puppet").await.restarts, 0);
}

#[tokio::test]
async fn two_gigabytes_of_answers_wait_for_their_agent_while_another_is_served() {
    const CALLS: u64 = 256;
    let (daemon, _) = stage("").await;
    let contents = numbered_bytes(8 * MIB);
    daemon.write("workspaces/default/big", &contents);
    daemon.write("workspaces/other/big", &contents);
    let mut hoarder = daemon.raw().await;
    for id in 1..=CALLS {
        hoarder.send(&("call", id, "fs.read", read("big"), deadline(240_000))).await;
    }
    until_answered(&daemon, 4).await;

    the_other_agent_is_served(&daemon).await;
    let fs::Contents { data, .. } =
        daemon.client_as("other").await.call(read("big")).await.unwrap();
    assert!(data.unwrap().0 == contents);
    let ran = agent(&daemon, "default").await.calls;
    assert!(ran < 32, "{ran} calls ran although none of their answers was read");

    all_arrive(&mut hoarder, CALLS, contents.len()).await;
    assert!(daemon.status().await.drivers.iter().all(|driver| driver.restarts == 0));
}

#[tokio::test]
async fn large_answers_of_a_simple_plugin_wait_for_their_agent_too() {
    let (daemon, _) = stage("").await;
    daemon.replace("puppet", "$PUPPET --serial").await.unwrap();
    let mut hoarder = daemon.raw().await;
    for id in 1..=64 {
        hoarder.send(&("call", id, "puppet.stream", script("large", &[Step::Pad(8 * MIB)]))).await;
    }
    until_answered(&daemon, 4).await;
    the_other_agent_is_served(&daemon).await;
    all_arrive(&mut hoarder, 64, 8 * MIB).await;
}

#[tokio::test]
async fn a_connection_that_does_not_read_is_not_read_from_and_its_agent_can_still_act() {
    let (daemon, puppet) = stage("").await;
    let mut hoarder = daemon.raw().await;
    for id in 1..=8 {
        let steps = [Step::wait_for("go"), Step::Pad(12 * MIB)];
        hoarder.send(&("call", id, "puppet.once", script("large", &steps))).await;
    }
    puppet.until_attempt("large", 8).await;
    puppet.raise("go");
    until_answered(&daemon, 8).await;

    hoarder.send(&("call", 9, "fs.write", write("late", "x"))).await;
    the_other_agent_is_served(&daemon).await;
    daemon.raw().await.is_quiet().await;
    assert!(!daemon.path("workspaces/default/late").exists());

    all_arrive(&mut hoarder, 8, 12 * MIB).await;
    hoarder.answer(9).await.unwrap();
}

#[tokio::test]
async fn an_agent_that_leaves_with_answers_unread_gets_its_budget_back() {
    let (daemon, puppet) = stage("").await;
    daemon.write("workspaces/default/big", vec![0; 8 * MIB]);
    let mut hoarder = daemon.raw().await;
    for id in 1..=64 {
        hoarder.send(&("call", id, "fs.read", read("big"))).await;
    }
    until_answered(&daemon, 4).await;
    drop(hoarder);
    assert_eq!(puppet.client.call(read("big")).await.unwrap().size, 8 * MIB as u64);
    until_open(&daemon, "fs", 0).await;
}

#[tokio::test]
async fn answers_that_come_all_at_once_far_past_the_budget_end_in_busy() {
    let (daemon, puppet) = stage("ping_timeout: 60s").await;
    let mut hoarder = daemon.raw().await;
    for id in 1..=48 {
        let steps = [Step::wait_for("go"), Step::Pad(8 * MIB)];
        hoarder.send(&("call", id, "puppet.long", script("large", &steps))).await;
    }
    puppet.until_attempt("large", 48).await;
    puppet.raise("go");
    until_answered(&daemon, 48).await;
    the_other_agent_is_served(&daemon).await;

    let mut dropped = 0;
    for _ in 0..48 {
        if let Frame::Answer { result: failure @ Err(_), .. } = hoarder.next().await {
            mentions(fails(failure, Code::Busy), &["ran", "64 MiB"]);
            dropped += 1;
        }
    }
    assert!((1..48).contains(&dropped), "{dropped} were dropped");
    hoarder.is_quiet().await;
}
