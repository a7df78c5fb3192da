//! Commands, while their driver is killed, frozen and replaced.

use std::cell::Cell;
use std::time::Duration;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::proc::{self, Run, Spawn};
use agentsd_tests::{Site, fails, process, until, within};
use futures_util::future::join_all;

use super::input::{all_succeed, pour};
use super::output::LINES;
use super::rig::*;

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    Replace,
}

async fn strike(agent: &Agent, fault: Fault) {
    match fault {
        Fault::Kill => drop(agent.kill_driver("proc").await),
        Fault::Replace => drop(agent.replace("proc", "").await.unwrap()),
    }
}

/// Repeats `work`, from several callers, until the driver has had a dozen faults. Gives the count.
async fn in_a_storm(agent: &Agent, faults: &[Fault], work: impl AsyncFn(u32)) -> u32 {
    let (is_over, rounds) = (Cell::new(false), Cell::new(0));
    let storm = async {
        for (pause, &fault) in (0..12).zip(faults.iter().cycle()) {
            // Each falls at another moment of a call.
            tokio::time::sleep(Duration::from_millis(3 * pause)).await;
            strike(agent, fault).await;
        }
        is_over.set(true);
    };
    let caller = async |_| {
        while !is_over.get() {
            work(rounds.replace(rounds.get() + 1)).await;
        }
    };
    tokio::join!(storm, join_all((0..3).map(caller)));
    rounds.get()
}

#[tokio::test]
async fn each_command_runs_once_and_keeps_its_output_and_its_status() {
    let (agent, expected) = (Agent::start("").await, numbers(20_000));
    let rounds = in_a_storm(&agent, &[Fault::Kill, Fault::Kill, Fault::Replace], async |round| {
        let code = format!("echo {round} >>ledger; seq 20000; exit 7");
        if round % 2 == 0 {
            let pid = agent.spawn(shell(&code)).await;
            assert!(agent.stdout(pid).await == expected);
            assert_eq!(agent.wait(pid).await, exited(7));
        } else {
            let mut call = agent.open(script(&code)).await;
            let live: String = items(&mut call).await.into_iter().map(|it| it.text).collect();
            let ran = call.finish().await.unwrap();
            assert!(live == expected && ran.stdout == expected && ran.exit_code == Some(7));
        }
    })
    .await;
    let mut ledger: Vec<u32> =
        agent.read("work/ledger").lines().map(|line| line.parse().unwrap()).collect();
    ledger.sort_unstable();
    assert_eq!(ledger, Vec::from_iter(0..rounds));
}

#[tokio::test]
async fn no_call_fails_in_a_replace_and_input_keeps_its_order() {
    let (agent, text) = (Agent::start("").await, numbers(30_000));
    in_a_storm(&agent, &[Fault::Replace], async |_| {
        let pid = agent.spawn(program("cat", &[])).await;
        let writes = pour(&agent, pid, &text, 4001).await;
        agent.call(proc::Signal { pid, sig: proc::Sig::Name("CONT".into()) }).await.unwrap();
        agent.feed(pid, "", true).await.unwrap();
        all_succeed(writes).await;
        assert!(agent.stdout(pid).await == text);
    })
    .await;
}

#[tokio::test]
async fn writes_that_wait_in_old_drivers_come_before_those_of_the_new() {
    let (agent, text) = (Agent::start("").await, numbers(100_000));
    let pid = agent.spawn(shell(&format!("{GATE}; cat"))).await;
    let (mut writes, mut old) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        writes.extend(pour(&agent, pid, &text, 50_000).await);
        old.push(agent.pid_of("proc").await);
        strike(&agent, Fault::Replace).await;
    }
    agent.go();
    agent.feed(pid, "", true).await.unwrap();
    all_succeed(writes).await;
    assert!(agent.stdout(pid).await == text.repeat(3));
    join_all(old.into_iter().map(process::until_gone)).await;
}

#[tokio::test]
async fn a_write_that_waits_in_a_crash_is_interrupted_and_the_command_goes_on() {
    let agent = Agent::start("").await;
    let pid = agent.spawn(shell(&format!("head -c 1; {GATE}; tail -c 3"))).await;
    let write = pour(&agent, pid, &"x".repeat(1 << 20), 1 << 20).await.remove(0);
    agent.until_printed(pid, "x").await;
    strike(&agent, Fault::Kill).await;
    fails(write.finish().await, Code::Interrupted);
    agent.go();
    agent.feed(pid, "end", true).await.unwrap();
    assert_eq!(agent.stdout(pid).await, "xend");
}

#[tokio::test]
async fn more_than_is_kept_passes_whole_through_faults() {
    let agent = Agent::start("").await;
    let pid = agent.spawn(Spawn { lossless: Some(true), ..shell(&format!("seq {LINES}")) }).await;
    let (mut call, mut bytes) = (agent.follow(pid).await, Vec::new());
    for fault in [Fault::Kill, Fault::Replace].repeat(3) {
        let enough = bytes.len() + 2_000_000;
        while bytes.len() < enough {
            bytes.extend(within("output", call.next()).await.unwrap().unwrap().data.0);
        }
        strike(&agent, fault).await;
    }
    assert!(String::from_utf8(bytes).unwrap() + &text_of(call).await == numbers(LINES));
}

#[tokio::test]
async fn the_watchdog_ends_a_freeze_and_no_call_notices() {
    let supervision = "supervision: {ping_interval: 100ms, ping_timeout: 1500ms}\n";
    let agent = Agent::start_in(&Site::new(&(config("") + supervision)), &[]).await;
    let during = agent.open(script(&format!("echo a; : >begun; {GATE}; echo b; exit 2"))).await;
    agent.until_made("work/begun").await;
    let driver = agent.pid_of("proc").await;
    process::freeze(driver).await;
    agent.go();
    assert_eq!(agent.ok("echo once >>ledger; cat ledger").await, "once\n");
    let ran = during.finish().await.unwrap();
    assert_eq!((&*ran.stdout, ran.exit_code), ("a\nb\n", Some(2)));
    assert!(!process::is_alive(driver));
}

#[tokio::test]
async fn a_cancel_and_a_timeout_kill_while_the_driver_is_away() {
    let supervision = "supervision: {ping_timeout: 200s}\n";
    let agent = Agent::start_in(&Site::new(&(config("") + supervision)), &[]).await;
    let cancelled = agent.open(script("sleep 300")).await;
    let timed = agent.open(Run { timeout: Some(2.0), ..script(": >begun; sleep 300") }).await;
    agent.until_made("work/begun").await;
    until("a sleeper", async || !agent.processes("sleep").is_empty()).await;
    process::freeze(agent.pid_of("proc").await).await;
    cancelled.cancel();
    fails(within("the cancel", cancelled.finish()).await, Code::Cancelled);
    agent.until_processes("agentsd-init", 0).await;
    assert_eq!(agent.processes("sleep"), [0; 0]);

    strike(&agent, Fault::Kill).await;
    assert!(timed.finish().await.unwrap().timed_out);
}
