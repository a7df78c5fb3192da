//! An agent's `limits`, where the daemon has a cgroup to itself.
//!
//! `AGENTSD_TESTS_CGROUP` names a cgroup above the test's own, which this user may divide and which
//! hands down `memory` and `pids`. `tests/old-kernel` provides one.

use std::path::PathBuf;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::proc;
use agentsd_tests::{Site, fails, mentions};

use super::limits::{BOMB, HOG};
use crate::proc::rig::*;

/// The agent, and the cgroup of its commands.
async fn start(grant: &str) -> (Agent, PathBuf) {
    let site = Site::new(&config(grant));
    let parent = PathBuf::from(std::env::var_os("AGENTSD_TESTS_CGROUP").expect("a cgroup"));
    let cgroup = parent.join(site.root().file_name().unwrap());
    std::fs::create_dir(&cgroup).unwrap();
    let enter = ["sh", "-c", r#"echo 0 >"$0/cgroup.procs" && exec "$@""#, cgroup.to_str().unwrap()];
    (Agent::start_in(&site, &enter).await, cgroup.join("agent-default"))
}

#[tokio::test]
#[ignore = "needs a delegated cgroup; run tests/old-kernel"]
async fn a_hog_dies_alone_and_is_told_why() {
    for mode in BOTH_MODES {
        let (agent, _) = start(&format!("{mode}, limits: {{memory: 100MB}}")).await;
        let bystander = agent.spawn(program("cat", &[])).await;
        // No resource limit counts the second kind.
        let shared =
            "import mmap\nm = mmap.mmap(-1, 300_000_000)\nwhile True: m.write(b'x' * 1000_000)";
        for hog in [HOG, shared] {
            let ran = agent.call(python(hog)).await.unwrap();
            assert_eq!(ran.signal, Some(9), "{ran:?}");
            mentions(ran.reason.unwrap(), &["limits.memory"]);
        }
        assert_eq!(agent.sh("kill -KILL $$").await.reason, None);
        agent.feed(bystander, "alive", true).await.unwrap();
        assert_eq!(agent.stdout(bystander).await, "alive");
        assert!(agent.status().await.drivers.iter().all(|driver| driver.restarts == 0));
    }
}

#[tokio::test]
#[ignore = "needs a delegated cgroup; run tests/old-kernel"]
async fn a_fork_bomb_is_held_and_costs_another_agent_nothing() {
    for mode in BOTH_MODES {
        let (agent, cgroup) = start(&format!("{mode}, limits: {{processes: 8}}")).await;
        assert_eq!(agent.call(python(BOMB)).await.unwrap().exit_code, Some(3));
        assert_eq!(std::fs::read_to_string(cgroup.join("pids.peak")).unwrap(), "8\n");

        // The limit is on all of its commands together.
        let pid = agent.spawn(shell("for _ in 1 2 3 4 5 6 7; do sleep 300 & done; wait")).await;
        agent.until_processes("sleep", 7).await;
        mentions(fails(agent.call(script("")).await, Code::Busy), &["limits.processes"]);
        let other = agent.client_as("other").await;
        assert_eq!(other.call(script("echo served | cat")).await.unwrap().stdout, "served\n");
        agent.call(proc::Kill { pid }).await.unwrap();
        agent.ok("true | true").await;
    }
}

#[tokio::test]
#[ignore = "needs a delegated cgroup; run tests/old-kernel"]
async fn a_reload_moves_the_limits() {
    let (agent, _) = start("limits: {memory: 20MB, processes: 1}").await;
    let code = "head -c 30M /dev/zero | tail -c 30M | wc -c";
    agent.cannot(&[code]).await;
    agent.regrant("limits: {memory: 200MB}").await;
    assert_eq!(agent.ok(code).await, "31457280\n");
}
