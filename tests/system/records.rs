//! `agentsd logs`, `events` and `audit`.

use std::fs;

use agentsd_runtime::client::Client;
use agentsd_tests::{ByName, Daemon, Running, Site, mentions};
use serde_json::{Value, json};

const TWO_AGENTS: &str = "agents: {ada: {allow: [fs.*, memory.*]}, bob: {allow: [memory.*]}}";

/// With the operator's token in place, or the rig's first knock could be refused and audited.
async fn start(config: &str) -> Daemon {
    let site = Site::new(config);
    site.write("state/tokens/operator", "a token for tests");
    Daemon::start_in(&site).await
}

async fn remember(client: &Client, key: &str) {
    client.by_name("memory.write", json!({"key": key, "value": 1})).await.unwrap();
}

/// One field of each line that `command --json` prints.
async fn column(daemon: &Daemon, command: &str, field: &str) -> Vec<String> {
    let lines = daemon.run(&format!("{command} --json")).await.json_lines();
    lines.iter().map(|line| line[field].as_str().unwrap_or("-").to_owned()).collect()
}

async fn next_subject(follower: &mut Running) -> Value {
    serde_json::from_str::<Value>(&follower.line().await).unwrap()["subject"].clone()
}

#[tokio::test]
async fn the_audit_log_is_filtered_by_agent_count_and_time() {
    let daemon = start(TWO_AGENTS).await;
    let (ada, bob) = (daemon.client_as("ada").await, daemon.client_as("bob").await);
    for (client, key) in [(&ada, "a1"), (&bob, "b1"), (&ada, "a2"), (&bob, "b2")] {
        remember(client, key).await;
    }
    let third = daemon.run("audit --json").await.json_lines()[2]["time"].clone();
    for (options, expected) in [
        ("", &["a1", "b1", "a2", "b2"][..]),
        ("--agent ada", &["a1", "a2"]),
        ("--agent ada -n 1", &["a2"]),
        ("-n 0", &[]),
        ("-n all --since '1 hour ago'", &["a1", "b1", "a2", "b2"]),
        (&format!("--since {third}"), &["a2", "b2"]),
        ("--since now", &[]),
    ] {
        let found = column(&daemon, &format!("audit {options}"), "subject").await;
        assert_eq!(found, expected, "{options}");
    }
    mentions(daemon.run("audit --agent adda").await.exits(2), &["did you mean `ada`"]);
    mentions(daemon.run("audit --since 01/02/2027").await.exits(2), &["year first"]);
}

#[tokio::test]
async fn logs_and_events_are_filtered_by_driver() {
    let daemon = start("").await;
    daemon.kill_driver("timer").await;
    assert_eq!(column(&daemon, "events timer", "event").await, ["started", "died", "started"]);
    let speakers = column(&daemon, "logs timer", "driver").await;
    assert!(!speakers.is_empty() && speakers.iter().all(|driver| driver == "timer"));
    mentions(daemon.run("logs").await.ok(), &["warn  timer    died: killed by SIGKILL", " fs "]);
    mentions(daemon.run("logs tmer").await.exits(2), &["did you mean `timer`"]);
}

#[tokio::test]
async fn times_are_local() {
    let daemon = start("").await;
    let line = json!({"time": 1798128000.25, "event": "reloaded", "detail": "long ago"});
    daemon.write("state/events/0000000000.jsonl", format!("{line}\n"));
    let mut command = daemon.command("events --since '2026-12-25 01:00'");
    command.env("TZ", "JST-9");
    let printed = Running::spawn(command).finish().await.ok();
    assert!(printed.starts_with("2026-12-25 01:00:00.250 -        reloaded"), "{printed}");
}

#[tokio::test]
async fn following_outlasts_restarts_and_repeats_nothing() {
    let mut daemon = start("").await;
    for key in ["too old", "first"] {
        remember(&daemon.client().await, key).await;
    }
    let mut follower = daemon.spawn("audit -f -n 1 --json");
    assert_eq!(next_subject(&mut follower).await, "first");
    for (key, is_clean) in [("after a stop", true), ("after a kill", false)] {
        let site = if is_clean { daemon.stop().await } else { daemon.crash() };
        daemon = Daemon::start_in(&site).await;
        for key in [key, "and then"] {
            remember(&daemon.client().await, key).await;
            assert_eq!(next_subject(&mut follower).await, key);
        }
    }
}

#[tokio::test]
async fn events_and_audit_outlive_the_daemon() {
    let daemon = start("").await;
    remember(&daemon.client().await, "before").await;
    let site = daemon.stop().await;
    mentions(site.run("audit").await.exits(3), &["no daemon", "state/audit"]);

    let daemon = Daemon::start_in(&site).await;
    assert_eq!(column(&daemon, "audit", "subject").await, ["before"]);
    let mut events = column(&daemon, "events", "event").await;
    events.retain(|event| event.starts_with("daemon"));
    assert_eq!(events, ["daemon_started", "daemon_stopped", "daemon_started"]);
}

#[tokio::test]
async fn no_record_holds_contents_and_no_path_reaches_the_terminal() {
    let daemon = start(TWO_AGENTS).await;
    let (ada, bob) = (daemon.client_as("ada").await, daemon.client_as("bob").await);
    let path = "a\x1b[2J\n2027 ok\u{9b}\u{202e}b";
    let write = json!({"path": path, "data": "SECRET"});
    ada.by_name("fs.write", write.clone()).await.unwrap();
    bob.by_name("fs.write", write).await.unwrap_err();
    ada.by_name("memory.write", json!({"key": "k", "value": "SECRET"})).await.unwrap();
    ada.by_name("memory.write", json!({"key": "k", "value": 1, "ttl": "SECRET"}))
        .await
        .unwrap_err();

    assert_eq!(column(&daemon, "audit", "outcome").await, ["ok", "denied", "ok", "invalid"]);
    assert_eq!(column(&daemon, "audit", "subject").await[0], path);
    for command in ["audit", "audit --json"] {
        let printed = daemon.run(command).await.ok();
        assert_eq!(printed.lines().count(), 4, "{printed}");
        assert!(!printed.contains(['\x1b', '\u{9b}', '\u{202e}']), "{printed:?}");
    }
    let token = daemon.read("state/tokens/ada");
    for command in ["audit", "logs", "events"] {
        let printed = daemon.run(command).await.ok();
        assert!(!printed.contains("SECRET") && !printed.contains(token.trim()), "{printed}");
    }
}

#[tokio::test]
async fn the_audit_log_stays_under_its_cap() {
    const FILE_BYTES: u64 = 16 << 20;
    let site = start("").await.stop().await;
    for number in 1..=8 {
        let file = fs::File::create(site.path(format!("state/audit/{number:010}.jsonl")));
        file.unwrap().set_len(FILE_BYTES - 1).unwrap();
    }
    let daemon = Daemon::start_in(&site).await;
    remember(&daemon.client().await, "the last straw").await;
    assert_eq!(column(&daemon, "audit -n 1", "subject").await, ["the last straw"]);

    let files = fs::read_dir(site.path("state/audit")).unwrap();
    let bytes: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(bytes <= 8 * FILE_BYTES && !site.path("state/audit/0000000001.jsonl").exists());
}

#[tokio::test]
async fn a_closed_pipe_ends_even_a_follower_quietly() {
    let daemon = start("").await;
    let (reading, writing) = std::io::pipe().unwrap();
    drop(reading);
    let mut command = tokio::process::Command::from(daemon.command("events -f"));
    let child = command.stdout(writing).stderr(std::process::Stdio::piped()).kill_on_drop(true);
    let ended = agentsd_tests::within("its end", child.spawn().unwrap().wait_with_output()).await;
    let ended = ended.unwrap();
    assert_eq!((ended.status.code(), &ended.stderr[..]), (Some(0), &b""[..]));
}
