//! `proc.stdout` and `proc.stderr`: offsets, gaps and `lossless`.

use agentsd_runtime::syscalls::proc::{self, Spawn, Status};
use agentsd_tests::until;

use super::rig::*;

/// `seq` prints 15 MB for this, which is more than is kept.
pub const LINES: u32 = 2_000_000;

#[tokio::test]
async fn output_comes_live_to_each_reader_and_from_any_offset() {
    let agent = Agent::start("").await;
    let pid = agent.spawn(shell(&format!("printf 0123; {GATE}; printf 456789"))).await;
    assert_eq!(agent.until_printed(pid, "3").await, "0123");
    let from = async |offset| agent.open(proc::Stdout { pid, offset: Some(offset) }).await;
    let early = [from(0).await, from(2).await, from(7).await];
    agent.go();
    for (reader, expected) in early.into_iter().zip(["0123456789", "23456789", "789"]) {
        assert_eq!(text_of(reader).await, expected);
    }
    assert_eq!(items(&mut from(9).await).await[0].offset, 9);
    for offset in [10, 11, u64::MAX] {
        assert_eq!(text_of(from(offset).await).await, "");
    }
}

#[tokio::test]
async fn unread_output_keeps_its_start_and_its_end_and_the_gap_is_told() {
    let (agent, whole) = (Agent::start("").await, numbers(LINES));
    let pid = agent.spawn(shell(&format!("seq {LINES}"))).await;
    assert_eq!(agent.wait(pid).await, exited(0));

    let (mut next, mut gaps) = (0, 0);
    for proc::Output { data, offset, gap } in items(&mut agent.follow(pid).await).await {
        assert_eq!(offset, next + gap.unwrap_or(0));
        assert!(whole.as_bytes()[usize::try_from(offset).unwrap()..].starts_with(&data));
        assert!(next > 0 || gap.is_none());
        (next, gaps) = (offset + data.len() as u64, gaps + u32::from(gap.is_some()));
    }
    assert_eq!((next, gaps), (whole.len() as u64, 1));
}

#[tokio::test]
async fn a_lossless_command_waits_for_its_reader_and_can_be_killed_meanwhile() {
    let agent = Agent::start("").await;
    let lossless = Spawn { lossless: Some(true), ..program("seq", &[&LINES.to_string()]) };
    let (read, killed) = (agent.spawn(lossless.clone()).await, agent.spawn(lossless).await);
    // One that starts later and does not wait has had its time.
    agent.wait(agent.spawn(program("seq", &[&(2 * LINES).to_string()])).await).await;
    assert!(agent.list().await[..2].iter().all(|it| it.status == Status::Running));

    let whole = numbers(LINES);
    assert!(agent.stdout(read).await == whole);
    assert_eq!(agent.wait(read).await, exited(0));
    agent.call(proc::Kill { pid: killed }).await.unwrap();
    let part = agent.stdout(killed).await;
    assert!(!part.is_empty() && part.len() < whole.len() && whole.starts_with(&part));
}

#[tokio::test]
async fn a_flood_with_a_stalled_reader_is_not_held_in_memory_and_holds_up_no_one() {
    const FLOOD: u64 = 256 << 20;
    let agent = Agent::start("").await;
    let mut flood = agent.open(script(&format!("head -c {FLOOD} /dev/zero; : >poured"))).await;
    let other = agent.client_as("other").await;
    until("the flood to end", async || {
        assert_eq!(other.call(script("echo served")).await.unwrap().stdout, "served\n");
        agent.path("work/poured").exists()
    })
    .await;
    let holders = [agent.pid(), agent.pid_of("proc").await];
    for pid in agent.until_processes("agentsd-keeper", 1).await.into_iter().chain(holders) {
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        let peak: u64 = peak.trim_end_matches("kB").trim().parse().unwrap();
        assert!(peak << 10 < FLOOD / 3, "{status}");
    }

    let told = items(&mut flood).await.into_iter();
    assert_eq!(told.map(|it| it.text.len() as u64 + it.gap.unwrap_or(0)).sum::<u64>(), FLOOD);
    let ran = flood.finish().await.unwrap();
    let left_out = FLOOD - ran.stdout.matches('\0').count() as u64;
    assert!(ran.truncated && ran.stdout.contains(&format!("{left_out} bytes left out")));
}
