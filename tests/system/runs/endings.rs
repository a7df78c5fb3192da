//! Each way for a run to end, and a daemon that ends under it.

use agentsd_tests::process::{self, Signal};
use agentsd_tests::{Daemon, Running, mentions, until, until_some};
use serde_json::json;

use super::{KEY, PROFILE, Run, start_script};

/// A child that has left its session, and a command of the daemon's.
const LINGERS: &str = "setsid sleep 4322 & call proc.spawn cmd=sleep 'args:=[\"4322\"]'; wait";

async fn sleepers(daemon: &Daemon, running: &Running) -> Vec<u32> {
    until_some("both to sleep", async || {
        let mut all = [daemon.pid(), running.pid()].map(process::descendants).concat();
        all.retain(|&pid| process::command_line(pid) == "sleep 4322");
        (all.len() == 2).then_some(all)
    })
    .await
}

#[tokio::test]
async fn a_run_fails_with_its_reason() {
    let daemon = Daemon::with_defaults().await;
    let required = "--set deliverables.required=[deliverables/a,deliverables/b]";
    for (options, script, status, reason) in [
        ("", "printf half; exit 3", "failed", "exited with code 3"),
        ("", "exec head -c 200001 /dev/zero > a", "failed", "`tools.filesystem.max_file_bytes`"),
        (required, "echo > deliverables/a", "failed", "did not leave deliverables/b"),
        (
            required,
            "cd deliverables; ln -s /etc/passwd a; mkfifo b",
            "failed",
            "/a, deliverables/b",
        ),
        ("--set runtime.timeout_seconds=0.2", "sleep 100 & wait", "timed_out", "after 0.2 s"),
    ] {
        let run = Run::of(&daemon, options, script, 1).await;
        assert_eq!((run.text("status"), &run.result()["status"]), (status, &json!(status)));
        mentions(run.text("reason"), &[reason]);
    }
    let unread =
        start_script(&daemon, "--runs-dir unread --set runtime.timeout_seconds=0.5", "yes");
    until("a run whose output nobody reads to end", async || {
        daemon.run("runs --runs-dir unread").await.ok().contains("timed_out")
    })
    .await;
    drop(unread);

    let script = "echo first; head -c 1000000 /dev/zero; echo last";
    let whole = Run::of(&daemon, "", script, 0).await.printed;
    assert_eq!(whole.len(), 1_000_010);
    let held = Run::of(&daemon, "--set runtime.stream=false", script, 0).await.printed;
    assert!(held.starts_with("first") && held.contains("left out") && held.ends_with("last"));
}

#[tokio::test]
async fn a_signal_ends_the_whole_tree() {
    let daemon = Daemon::with_defaults().await;
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let mut running = start_script(&daemon, "--set tools.shell.enabled=true", LINGERS);
        mentions(running.line().await, &["pid"]);
        let sleepers = sleepers(&daemon, &running).await;
        mentions(daemon.run("runs").await.ok(), &["running"]);
        process::signal(running.pid(), signal);
        let ran = running.finish().await;
        for pid in sleepers {
            // One that lived on could change a deliverable after its hash was taken.
            assert!(signal == Signal::KILL || !process::is_alive(pid));
            process::until_gone(pid).await;
        }
        if signal == Signal::KILL {
            mentions(daemon.run("runs").await.ok(), &["killed"]);
        } else {
            let run = Run::ended(ran, 1);
            mentions(run.result()["reason"].to_string(), &["interrupted by SIG"]);
            mentions(run.file("audit.jsonl"), &["proc.spawn"]);
        }
    }
    until("the agents to go", async || daemon.status().await.agents.len() == 1).await;
}

#[tokio::test]
async fn a_run_under_nohup_outlasts_its_terminal() {
    let daemon = Daemon::with_defaults().await;
    daemon.write("kgent.yaml", PROFILE);
    let mut command = daemon.program("nohup");
    command.env("MODEL_KEY", KEY).args(daemon.words(
        "$AGENTSD run --json --prompt x --sandbox work -- \
         sh -c 'echo; until [ -e go ]; do sleep 0.05; done'",
    ));
    let mut running = Running::spawn(command);
    running.line().await;
    process::signal(running.pid(), Signal::HUP);
    daemon.write("work/go", "");
    assert_eq!(Run::ended(running.finish().await, 0).text("status"), "success");
}

#[tokio::test]
async fn a_run_outlasts_a_restart_of_its_daemon() {
    let daemon = Daemon::with_defaults().await;
    let script = "call fs.write path=before data=x; until [ -e go ]; do sleep 0.05; done\n\
                  call fs.write path=after data=x";
    let mut running = start_script(&daemon, "--sandbox work", script);
    running.line().await;
    let daemon = Daemon::start_in(&daemon.stop().await).await;
    daemon.write("work/go", "");
    let run = Run::ended(running.finish().await, 0);
    mentions(run.file("audit.jsonl"), &["before", "after"]);
}
