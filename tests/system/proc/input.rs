//! `proc.stdin`.

use agentsd_runtime::Code;
use agentsd_runtime::client::OpenCall;
use agentsd_runtime::syscalls::proc;
use agentsd_runtime::wire::limits::{MIB, OPEN_CALLS};
use agentsd_tests::{fails, mentions, until, within};

use super::rig::*;
use crate::shorthand::until_open;

/// Sends `text` in pieces, and waits for none.
pub async fn pour(agent: &Agent, pid: u64, text: &str, piece: usize) -> Vec<OpenCall<proc::Stdin>> {
    let mut calls = Vec::new();
    for data in text.as_bytes().chunks(piece) {
        calls.push(agent.open(proc::Stdin { pid, data: Some(data.into()), close: None }).await);
    }
    calls
}

pub async fn all_succeed(calls: Vec<OpenCall<proc::Stdin>>) {
    for call in calls {
        within("a write", call.finish()).await.unwrap();
    }
}

#[tokio::test]
async fn writes_take_effect_in_the_order_sent_and_a_close_comes_last() {
    let (agent, text) = (Agent::start("").await, numbers(200_000));
    for piece in [3001, text.len()] {
        let pid = agent.spawn(program("cat", &[])).await;
        let writes = pour(&agent, pid, &text, piece).await;
        agent.feed(pid, "end", true).await.unwrap();
        all_succeed(writes).await;
        assert!(agent.stdout(pid).await == format!("{text}end"));
    }
}

#[tokio::test]
async fn a_write_that_nothing_can_take_fails_and_a_close_never_does() {
    let agent = Agent::start("").await;
    let closed_by_us = agent.spawn(shell("cat; sleep 300")).await;
    agent.feed(closed_by_us, "", true).await.unwrap();
    let closed_by_it = agent.spawn(shell("exec <&-; echo closed; sleep 300")).await;
    agent.until_printed(closed_by_it, "closed").await;
    let ended = agent.spawn(shell("")).await;
    agent.wait(ended).await;
    for pid in [closed_by_us, closed_by_it, ended] {
        mentions(fails(agent.feed(pid, "x", false).await, Code::Io), &["no more input"]);
        agent.feed(pid, "", true).await.unwrap();
    }
}

#[tokio::test]
async fn writes_that_wait_hold_up_neither_a_reader_nor_a_kill() {
    let agent = Agent::start("").await;
    let pid = agent.spawn(shell("echo deaf; sleep 300")).await;
    let writes = pour(&agent, pid, &"x".repeat(MIB), MIB).await;
    until_open(&agent, "proc", 1).await;
    let mut more = Vec::new();
    for client in [agent.client().await, agent.client().await] {
        for _ in 0..OPEN_CALLS * 3 / 4 {
            let write = proc::Stdin { pid, data: Some("x".into()), close: None };
            more.push(client.open(write).await.unwrap());
        }
    }
    let is_full = async || agent.driver("proc").await.in_flight > OPEN_CALLS as u64;
    until("the writes to pile up", is_full).await;

    agent.until_printed(pid, "deaf").await;
    agent.call(proc::Kill { pid }).await.unwrap();
    for write in writes {
        fails(write.finish().await, Code::Io);
    }
}
