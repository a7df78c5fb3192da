//! `agentsd status`

use agentsd_tests::{Daemon, Running, Site, mentions, within};
use serde_json::{Value, json};

use crate::shorthand::{ABSENT, BUILT_IN, all_serve, read};

#[track_caller]
fn has_keys(object: &Value, keys: &str) {
    for key in keys.split_whitespace() {
        assert!(object.get(key).is_some(), "`{key}` is missing from {object}");
    }
}

#[tokio::test]
async fn the_table_has_a_plain_line_for_each_driver() {
    let daemon = Daemon::with_defaults().await;
    let table = daemon.run("status").await.ok();
    assert!(!table.contains('\x1b'), "colour in a pipe: {table:?}");
    for name in BUILT_IN {
        let line = table.lines().find(|line| line.split_whitespace().any(|word| word == name));
        mentions(line.unwrap(), &["running", &daemon.pid_of(name).await.to_string(), "iB"]);
    }
    for name in ABSENT {
        let line = table.lines().find(|line| line.split_whitespace().any(|word| word == name));
        mentions(line.unwrap(), &["absent"]);
    }
}

#[tokio::test]
async fn the_json_has_every_documented_key_and_counts_what_happened() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    daemon.kill_driver("fs").await;
    all_serve(&client).await;
    client.call(read("missing")).await.unwrap_err();

    let status = daemon.run("status --json").await.json();
    has_keys(&status, "version pid uptime_s healthy drivers agents");
    assert_eq!((&status["pid"], &status["healthy"]), (&json!(daemon.pid()), &json!(true)));
    let agent = json!({"name": "default", "sessions": 1, "calls": 4, "denied": 0, "waiting": 0});
    assert_eq!(status["agents"], json!([agent]));

    assert_eq!(status["drivers"].as_array().unwrap().len(), 9, "nine are built in");
    let fs = &status["drivers"][2];
    has_keys(fs, "pid version uptime_s command sha256 last_exit_at stderr_tail cpu_percent");
    let expected = json!({
        "name": "fs", "state": "running", "reason": null, "next_retry_at": null, "restarts": 1,
        "restarts_1h": 1, "last_exit": "killed by SIGKILL", "calls": 2, "errors": 1, "in_flight": 0,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(fs.get(key), Some(value), "{key}");
    }
    for measure in ["rss_bytes", "p50_us", "p99_us"] {
        assert!(fs[measure].as_u64() > Some(0), "{measure}: {}", fs[measure]);
    }
}

#[tokio::test]
async fn a_name_shows_that_driver_in_full() {
    let daemon = Daemon::with_defaults().await;
    daemon.kill_driver("timer").await;
    mentions(daemon.run("status timer").await.ok(), &["driver run timer", "SIGKILL"]);
    assert_eq!(daemon.run("status timer --json").await.json()["restarts"], 1);
    mentions(daemon.run("status timre").await.exits(2), &["`timer`"]);
}

#[tokio::test]
async fn it_exits_3_with_no_daemon_and_4_without_permission() {
    Site::empty().run("status").await.check(3);
    let daemon = Daemon::with_defaults().await;
    daemon.write("state/tokens/operator", "guess\n");
    daemon.run("status").await.check(4);
    daemon.crash().run("status").await.check(3);
}

#[tokio::test]
async fn watching_follows_a_restart_of_a_driver_and_of_the_daemon() {
    let daemon = Daemon::with_defaults().await;
    let mut watch = daemon.spawn("status --watch --json");
    let mut shows = async |pointer: &str, value: Value| {
        let mut next = async || serde_json::from_str::<Value>(&watch.line().await).unwrap();
        within(pointer, async { while next().await.pointer(pointer) != Some(&value) {} }).await;
    };
    shows("/healthy", json!(true)).await;
    daemon.kill_driver("fs").await;
    shows("/drivers/2/restarts", json!(1)).await;
    let next = Daemon::start_in(&daemon.stop().await).await;
    shows("/pid", json!(next.pid())).await;
}

#[tokio::test]
async fn a_reader_that_has_left_is_no_error() {
    let daemon = Daemon::with_defaults().await;
    for line in ["status", "status --watch", "syscalls", "call timer.now", "config show"] {
        let mut shell = daemon.program("bash");
        // The pipe is closed before the command begins, which `| head -1` only sometimes manages.
        shell.args(["-c", r#"exec > >(:); wait $!; exec "$@""#, "bash"]);
        shell.args(daemon.words(&format!("$AGENTSD {line}")));
        assert_eq!(Running::spawn(shell).finish().await.exits(0), "", "{line}");
    }
}
