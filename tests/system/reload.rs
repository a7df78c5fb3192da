//! A good reload touches only what has changed, and a bad one nothing.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::sys::State;
use agentsd_tests::process::Signal;
use agentsd_tests::puppet::{CONFIG, Kind, Puppet, Step, stage};
use agentsd_tests::{Daemon, fails, mentions, until};
use serde_json::json;

use crate::load::Load;
use crate::shorthand::{all_serve, now, pids, read, write};

#[tokio::test]
async fn a_bad_file_is_explained_and_changes_nothing_not_even_its_good_parts() {
    let (daemon, puppet) = stage("").await;
    let open = puppet.begin(Kind::Once, "open", &[Step::wait_for("go")]).await;
    let before = pids(&daemon).await;
    for (agent, phrases) in [
        ("alow: [fs.*]", ["agentsd.yaml:4:5", "alow", "`allow`"]),
        ("allow: [fs.raed]", ["agentsd.yaml:4:13", "fs.raed", "fs.read"]),
        ("allow: 7", ["agentsd.yaml:4:12", "allow", "list"]),
        // Nothing enforces this key yet, so to pass over it would be to lie.
        ("hosts: [a@b]", ["agentsd.yaml:4:13", "hosts", "URL"]),
    ] {
        let good = "drivers: {timer: {enabled: false}}";
        daemon.configure(&format!("{good}\nagents:\n  default:\n    {agent}\n"));
        mentions(daemon.run("reload").await.exits(1), &phrases);
    }
    puppet.raise("go");
    open.finish().await.unwrap();
    all_serve(&puppet.client).await;
    assert_eq!(pids(&daemon).await, before);
}

#[tokio::test]
async fn a_file_that_has_gone_does_not_bring_in_the_defaults() {
    let daemon = Daemon::start("agents: {default: {allow: [timer.now]}}").await;
    std::fs::remove_file(daemon.path("agentsd.yaml")).unwrap();
    daemon.run("reload").await.check(1);
    fails(daemon.client().await.call(write("a", "x")).await, Code::Denied);
}

#[tokio::test]
async fn a_new_grant_applies_to_the_next_call_of_an_open_session() {
    let daemon = Daemon::start("agents: {default: {workspace: old, allow: [fs.*, timer.*]}}").await;
    let (mut session, before) = (daemon.raw().await, pids(&daemon).await);
    session.call(1, "fs.write", &write("a", "x")).await.unwrap();

    daemon.reload("agents: {default: {workspace: new, allow: [fs.*]}}").await.unwrap();
    fails(session.call(2, "timer.now", &now()).await, Code::Denied);
    fails(session.call(3, "fs.read", &read("../old/a")).await, Code::Denied);
    session.call(4, "fs.write", &write("a", "y")).await.unwrap();
    assert_eq!(daemon.read("new/a"), "y");
    assert_eq!(pids(&daemon).await, before);
}

#[tokio::test]
async fn an_agent_that_leaves_the_file_loses_its_sessions_and_a_new_one_gets_a_token() {
    let daemon = Daemon::start("agents: {leaving: {allow: [timer.now]}}").await;
    let mut session = daemon.raw_as("leaving").await;
    daemon.reload("agents: {coming: {allow: [timer.now]}}").await.unwrap();
    session.is_dismissed(Code::Denied).await;
    daemon.raw_as("coming").await.is_quiet().await;
}

#[tokio::test]
async fn only_the_driver_that_changed_is_replaced_and_no_call_fails() {
    let (daemon, puppet) = stage("").await;
    let (load, before) = (Load::on(&puppet, Kind::Once).await, pids(&daemon).await);
    assert_eq!(daemon.reload(CONFIG).await.unwrap().changes, [""; 0]);
    assert_eq!(pids(&daemon).await, before);

    let changed = CONFIG.replace("[$PUPPET]", "[$PUPPET], settings: {strings: 4}");
    mentions(daemon.reload(&changed).await.unwrap().changes.concat(), &["puppet"]);
    assert_eq!(puppet.run(Kind::Once, "new", &[]).await.unwrap().settings, json!({"strings": 4}));
    let after = pids(&daemon).await;
    assert_eq!(before.iter().filter(|pid| !after.contains(pid)).count(), 1);
    load.finish().await;
}

#[tokio::test]
async fn a_new_command_that_cannot_run_leaves_the_old_driver_serving() {
    let (daemon, puppet) = stage("").await;
    let pid = daemon.pid_of("puppet").await;
    let refused = daemon.reload(&CONFIG.replace("$PUPPET", "/bin/false")).await.unwrap_err();
    mentions(refused.message, &["puppet", "/bin/false"]);
    assert_eq!(puppet.run(Kind::Once, "still", &[]).await.unwrap().attempt.pid, pid);
}

#[tokio::test]
async fn a_driver_is_disabled_and_enabled() {
    let daemon = Daemon::start("").await;
    let client = daemon.client().await;
    daemon.reload("drivers: {timer: {enabled: false}}").await.unwrap();
    assert_eq!(daemon.driver("timer").await.state, State::Stopped);
    fails(client.call(now()).await, Code::Unavailable);
    daemon.reload("").await.unwrap();
    client.call(now()).await.unwrap();
}

#[tokio::test]
async fn plugins_are_added_and_removed() {
    let daemon = Daemon::start("").await;
    let (puppet, before) = (Puppet::of(&daemon).await, pids(&daemon).await);
    for _ in 0..2 {
        fails(puppet.run(Kind::Once, "unknown", &[]).await, Code::UnknownCall);
        daemon.reload(CONFIG).await.unwrap();
        let pid = puppet.run(Kind::Once, "known", &[]).await.unwrap().attempt.pid;
        let open = puppet.begin(Kind::Stream, &pid.to_string(), &[Step::Idle]).await;

        daemon.reload("").await.unwrap();
        fails(open.finish().await, Code::Interrupted);
        assert!(!agentsd_tests::process::is_alive(pid));
        assert_eq!(pids(&daemon).await, before);
    }
}

#[tokio::test]
async fn sighup_reloads_and_survives_a_bad_file() {
    let daemon = Daemon::start("agents: {default: {allow: [fs.*]}}").await;
    let client = daemon.client().await;
    daemon.configure("agnets: {}");
    daemon.signal(Signal::HUP);
    until("the refusal in the log", async || daemon.log().contains("agnets")).await;
    fails(client.call(now()).await, Code::Denied);

    daemon.configure("agents: {default: {allow: [timer.*]}}");
    daemon.signal(Signal::HUP);
    until("the new grant", async || client.call(now()).await.is_ok()).await;
}

#[tokio::test]
async fn a_driver_that_is_disabled_with_a_bad_command_comes_back_with_the_good_one() {
    let (daemon, puppet) = stage("").await;
    daemon.reload(&CONFIG.replace("[$PUPPET]", "[$T/typo], enabled: false")).await.unwrap();
    daemon.reload(CONFIG).await.unwrap();
    puppet.run(Kind::Once, "back", &[]).await.unwrap();
}

#[tokio::test]
async fn settings_that_a_rollback_took_back_are_pointed_out_and_applied_again() {
    let (daemon, _) = stage("").await;
    let tuned = CONFIG.replace("[$PUPPET]", "[$PUPPET], settings: {speed: 2}");
    daemon.reload(&tuned).await.unwrap();
    daemon.run("driver rollback puppet").await.ok();
    mentions(daemon.driver("puppet").await.warnings.concat(), &["earlier settings"]);
    assert_eq!(daemon.reload(&tuned).await.unwrap().changes, ["driver puppet replaced"]);
}
