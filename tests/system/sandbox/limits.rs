//! An agent's `limits`, where the daemon has no cgroup to itself.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::proc;
use agentsd_tests::{fails, mentions};

use crate::proc::rig::*;

/// Takes 300 MB, and touches it.
pub const HOG: &str = "b'x' * 300_000_000";
/// Doubles until a fork is refused, and then exits 3. It stops at 128, so that a limit that fails
/// harms nothing.
pub const BOMB: &str = "import os, signal, time
first = os.getpid()
signal.signal(signal.SIGUSR1, lambda *_: os._exit(3))
try:
    for _ in range(7): os.fork()
except BlockingIOError: os.kill(first, signal.SIGUSR1)
while True: time.sleep(1)";

#[tokio::test]
async fn a_hog_fails_alone() {
    for mode in BOTH_MODES {
        let agent = Agent::start(&format!("{mode}, limits: {{memory: 100MB}}")).await;
        let bystander = agent.spawn(program("cat", &[])).await;
        mentions(agent.call(python(HOG)).await.unwrap().stderr, &["MemoryError"]);
        assert_eq!(agent.call(python("b'x' * 30_000_000")).await.unwrap().exit_code, Some(0));
        // Outside a sandbox, root may raise any limit.
        if mode == "sandbox: on" || !agentsd_tests::process::is_root() {
            agent.cannot(&["ulimit -d unlimited"]).await;
        }
        agent.feed(bystander, "alive", true).await.unwrap();
        assert_eq!(agent.stdout(bystander).await, "alive");
    }
}

#[tokio::test]
async fn the_private_folders_together_hold_no_more_than_the_memory_limit() {
    let agent = Agent::start("limits: {memory: 16MiB}").await;
    let ran = agent.sh("head -c 10M /dev/zero >/tmp/a; echo one; cp /tmp/a ~/b").await;
    assert_eq!(ran.stdout, "one\n");
    mentions(ran.stderr, &["No space left"]);
}

#[tokio::test]
async fn a_fork_bomb_is_refused_or_killed() {
    for mode in BOTH_MODES {
        let agent = Agent::start(&format!("{mode}, limits: {{processes: 8}}")).await;
        agent.ok("for _ in 1 2 3 4 5 6 7; do sleep 0.1 & done; wait").await;
        let ran = agent.call(python(BOMB)).await.unwrap();
        let was_killed = ran.reason.as_ref().is_some_and(|it| it.contains("limits.processes"));
        assert!(was_killed || ran.exit_code == Some(3), "{ran:?}");
        assert_eq!(agent.processes("python3"), [0; 0]);
    }
}

#[tokio::test]
async fn an_agent_has_no_more_commands_than_processes() {
    let agent = Agent::start("limits: {processes: 1}").await;
    for _ in 0..10 {
        let pid = agent.spawn(program("cat", &[])).await;
        let refusal = fails(agent.call(script("")).await, Code::Busy);
        mentions(refusal, &["agents.default.limits.processes"]);
        agent.call(proc::Kill { pid }).await.unwrap();
    }
}

#[tokio::test]
async fn no_file_grows_past_its_limit_and_the_end_says_so() {
    for mode in BOTH_MODES {
        let agent = Agent::start(&format!("{mode}, limits: {{max_file_bytes: 1000}}")).await;
        assert_eq!(agent.ok("head -c 1000 /dev/zero >a; seq 1000").await, numbers(1000));
        for code in ["exec head -c 1001 /dev/zero >a", "head -c 1001 /dev/zero >a; exit"] {
            mentions(agent.sh(code).await.reason.unwrap(), &["limits.max_file_bytes"]);
            assert_eq!(agent.read("work/a").len(), 1000);
        }
    }
}
