//! What ends a command besides its agent, and what is left afterwards.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::proc::{self, Status};
use agentsd_tests::process::{self, Signal};
use agentsd_tests::{fails, mentions, until, within};
use futures_util::future::join_all;

use super::rig::*;
use super::spawn::TREE;

#[tokio::test]
async fn commands_end_with_the_daemon() {
    for mode in BOTH_MODES {
        for signal in [Signal::TERM, Signal::KILL] {
            let mut agent = Agent::start(mode).await;
            agent.spawn(shell(TREE)).await;
            agent.wait(agent.spawn(shell("echo kept")).await).await;
            let call = agent.open(script(TREE)).await;
            let commands = agent.until_processes("sleep", 6).await;
            let all = process::descendants(agent.pid());
            agent.signal(signal);
            agent.daemon.until_ended().await;
            assert!(signal == Signal::KILL || !commands.into_iter().any(process::is_alive));
            join_all(all.into_iter().map(process::until_gone)).await;
            fails(call.finish().await, Code::Interrupted);
        }
    }
}

#[tokio::test]
async fn commands_end_when_their_agent_leaves_the_configuration_and_at_no_other_reload() {
    let agent = Agent::start("").await;
    let pid = agent.spawn(program("cat", &[])).await;
    agent.client_as("other").await.call(shell(TREE)).await.unwrap();
    agent.until_processes("sleep", 3).await;
    agent.reload(&config("hide: [x]").replace("other:", "another:")).await.unwrap();
    agent.until_processes("sleep", 0).await;
    agent.feed(pid, "alive", true).await.unwrap();
    assert_eq!(agent.stdout(pid).await, "alive");
}

#[tokio::test]
async fn a_killed_keeper_takes_its_command_along_and_no_other() {
    for mode in BOTH_MODES {
        let agent = Agent::start(mode).await;
        let pid = agent.spawn(shell(TREE)).await;
        let run = agent.open(script(&format!("echo once >>ledger; {TREE}"))).await;
        agent.until_processes("sleep", 6).await;
        let keepers = agent.processes("agentsd-keeper");
        let bystander = agent.spawn(program("cat", &[])).await;
        let mut reader = agent.follow(pid).await;
        reader.next().await.unwrap();

        keepers.into_iter().for_each(|keeper| process::signal(keeper, Signal::KILL));
        mentions(fails(reader.finish().await, Code::Interrupted), &["keeper"]);
        fails(run.finish().await, Code::Interrupted);
        agent.until_processes("sleep", 0).await;
        until("it to be forgotten", async || agent.list().await.len() == 1).await;
        fails(agent.call(proc::Wait { pid }).await, Code::NotFound);
        assert_eq!(agent.read("work/ledger"), "once\n");
        agent.feed(bystander, "alive", true).await.unwrap();
        assert_eq!(agent.stdout(bystander).await, "alive");
    }
}

#[tokio::test]
async fn the_tree_ends_though_its_init_is_killed_or_frozen() {
    for mode in BOTH_MODES {
        let agent = Agent::start(mode).await;
        for signal in [Signal::KILL, Signal::STOP] {
            let pid = agent.spawn(shell(TREE)).await;
            let sleepers = agent.until_processes("sleep", 3).await;
            process::signal(agent.until_processes("agentsd-init", 1).await[0], signal);
            if signal == Signal::STOP {
                agent.call(proc::Kill { pid }).await.unwrap();
            }
            let exit = agent.wait(pid).await;
            assert_eq!((exit.signal, exit.reason.is_some()), (Some(9), signal == Signal::KILL));
            assert!(!sleepers.into_iter().any(process::is_alive));
        }
    }
}

#[tokio::test]
async fn a_frozen_keeper_holds_up_neither_a_replace_nor_the_daemons_end() {
    let agent = Agent::start("").await;
    agent.spawn(shell(TREE)).await;
    let sleepers = agent.until_processes("sleep", 3).await;
    process::freeze(agent.processes("agentsd-keeper")[0]).await;
    agent.replace("proc", "").await.unwrap();
    assert_eq!(agent.ok("echo served").await, "served\n");
    agent.daemon.stop().await;
    join_all(sleepers.into_iter().map(process::until_gone)).await;
}

#[tokio::test]
async fn many_commands_leave_no_process_and_no_descriptor() {
    /// The last command's keeper, and the spare one. A leak would be thirty.
    const COMING_AND_GOING: usize = 8;
    let agent = Agent::start("").await;
    let holders = [agent.pid(), agent.pid_of("proc").await];
    agent.ok("").await;
    let before = holders.map(|pid| process::descriptors(pid).len());
    let family = process::descendants(agent.pid()).len();

    for _ in 0..6 {
        let round = async |_| {
            agent.ok("sleep 300 &").await;
            fails(agent.call(program("no-such-tool", &[])).await, Code::NotFound);
            let cancelled = agent.open(script("sleep 300")).await;
            agent.list().await;
            cancelled.cancel();
            fails(within("the cancel", cancelled.finish()).await, Code::Cancelled);
        };
        join_all((0..5).map(round)).await;
    }
    until("all to be as before", async || {
        agent.ok("").await;
        let now = holders.map(|pid| process::descriptors(pid).len());
        now[0] <= before[0] + COMING_AND_GOING
            && now[1] <= before[1]
            && process::descendants(agent.pid()).len() <= family + COMING_AND_GOING
    })
    .await;
}

#[tokio::test]
async fn an_exit_is_listed_at_once_and_only_the_latest_that_were_read_are_kept() {
    let agent = Agent::start("limits: {processes: 2}").await;
    let unread = agent.spawn(shell("echo unread")).await;
    let mut pids = Vec::new();
    for _ in 0..40 {
        let pid = agent.spawn(program("true", &[])).await;
        agent.wait(pid).await;
        assert_eq!(agent.list().await.pop().unwrap().status, Status::Exited);
        pids.push(pid);
    }
    agent.until_processes("agentsd-keeper", 33).await;
    fails(agent.call(proc::Wait { pid: pids[0] }).await, Code::NotFound);
    assert_eq!(agent.stdout(unread).await, "unread\n");
}

#[tokio::test]
async fn commands_end_when_their_agent_may_start_no_more() {
    let agent = Agent::start("").await;
    agent.spawn(shell(TREE)).await;
    agent.until_processes("sleep", 3).await;
    agent.regrant("deny: [proc.*]").await;
    agent.until_processes("sleep", 0).await;
}

/// Init is stopped before or after it has reported the start, as the race falls.
#[tokio::test]
async fn a_timeout_holds_from_the_launch() {
    let agent = Agent::start("sandbox: off").await;
    let frozen = script("kill -STOP $PPID; sleep 300");
    match agent.call(proc::Run { timeout: Some(0.2), ..frozen }).await {
        Ok(ran) => assert!(ran.timed_out),
        Err(error) => assert_eq!(error.code, Code::Timeout),
    }
    agent.until_processes("sleep", 0).await;
}
