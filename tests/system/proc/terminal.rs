//! Commands with a terminal, and without one.

use agentsd_runtime::syscalls::proc::{self, Spawn};
use agentsd_tests::{Site, mentions};

use super::rig::*;

fn on_a_terminal(code: &str) -> Spawn {
    Spawn { pty: Some(true), ..shell(code) }
}

#[tokio::test]
async fn a_terminal_carries_both_outputs_and_can_be_resized() {
    for mode in BOTH_MODES {
        let agent = Agent::start(mode).await;
        let code = "trap 'stty size; exit 5' WINCH; test -t 0 && test -t 1 && stty size >&2
                    while :; do sleep 0.02; done";
        let pid = agent.spawn(on_a_terminal(code)).await;
        agent.until_printed(pid, "24 80").await;
        agent.call(proc::Resize { pid, rows: 50, cols: 132 }).await.unwrap();
        assert_eq!(agent.wait(pid).await, exited(5));
        assert_eq!(agent.stdout(pid).await, "24 80\r\n50 132\r\n");
        assert_eq!(text_of(agent.open(proc::Stderr { pid, offset: None }).await).await, "");
        agent.call(proc::Resize { pid, rows: 1, cols: 1 }).await.unwrap();
    }
}

#[tokio::test]
async fn keys_work_as_on_any_terminal() {
    let agent = Agent::start("").await;
    for typed in ["", "a line\n", "half a line"] {
        let pid = agent.spawn(on_a_terminal("cat >typed")).await;
        agent.feed(pid, typed, true).await.unwrap();
        assert_eq!((agent.wait(pid).await, &*agent.read("work/typed")), (exited(0), typed));
    }
    let pid = agent.spawn(Spawn { pty: Some(true), ..program("sleep", &["300"]) }).await;
    agent.feed(pid, "\x03", false).await.unwrap();
    assert_eq!(agent.wait(pid).await, signalled(2));
}

#[tokio::test]
async fn nothing_is_lost_at_the_end_nor_after_the_terminal_is_opened_again() {
    let agent = Agent::start("").await;
    let pid = agent.spawn(on_a_terminal("exec seq 20000")).await;
    assert!(agent.stdout(pid).await == numbers(20_000).replace('\n', "\r\n"));

    let code = format!("exec </dev/null >closed 2>&1; {GATE}; echo again >/dev/tty");
    let pid = agent.spawn(on_a_terminal(&code)).await;
    agent.until_made("work/closed").await;
    agent.ok("").await;
    agent.go();
    assert_eq!(agent.stdout(pid).await, "again\r\n");
}

#[tokio::test]
async fn git_asks_for_no_pager_and_no_editor() {
    let agent = Agent::start("").await;
    let code = "git init -q && seq 100 >message && git commit -q --allow-empty -F message &&
                git commit -q --allow-empty --amend && git log";
    let pid = agent.spawn(on_a_terminal(code)).await;
    mentions(agent.stdout(pid).await, &["    100"]);
    assert_eq!(agent.wait(pid).await, exited(0));
}

#[tokio::test]
async fn the_daemons_own_terminal_is_out_of_reach() {
    let on_a_terminal = "import os, sys
ours, theirs = os.openpty()
os.set_inheritable(ours, True)
os.login_tty(theirs)
os.execv(sys.argv[1], sys.argv[1:])";
    for mode in BOTH_MODES {
        let site = Site::new(&config(mode));
        let agent = Agent::start_in(&site, &["python3", "-c", on_a_terminal]).await;
        assert_eq!(agent.ok("cat").await, "");
        mentions(agent.sh("read x </dev/tty").await.stderr, &["No such device"]);
    }
}
