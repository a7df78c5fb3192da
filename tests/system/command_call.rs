//! `agentsd call`

use std::fs;

use agentsd_runtime::wire::limits::MIB;
use agentsd_tests::process::{self, Signal};
use agentsd_tests::puppet::{Note, stage};
use agentsd_tests::{Daemon, Running, Site, mentions};
use serde_json::json;

use crate::shorthand::numbered_bytes;

#[tokio::test]
async fn text_becomes_the_type_that_the_schema_names() {
    let daemon = Daemon::with_defaults().await;
    let written = daemon.run("call fs.write path=7/8 data=12345 parents=true").await.json();
    assert_eq!(written, json!({"written": 5}));
    let part = daemon.run("call fs.read path=7/8 offset=1 length=3").await.json();
    assert_eq!(part, json!({"data": "234", "size": 5}));
}

#[tokio::test]
async fn json_is_passed_as_it_is() {
    let daemon = Daemon::with_defaults().await;
    daemon.run(r#"call memory.write key=plan 'value:={"steps": [1, null, "三"]}'"#).await.ok();
    let stored = daemon.run("call memory.read key=plan").await.json();
    assert_eq!(stored, json!({"value": {"steps": [1, null, "三"]}, "version": 1}));
}

#[tokio::test]
async fn bytes_that_are_no_text_are_printed_as_base64() {
    let daemon = Daemon::with_defaults().await;
    daemon.write("workspaces/default/a", b"\xff\x00");
    assert_eq!(daemon.run("call fs.read path=a").await.json()["data"], json!({"base64": "/wA="}));
}

#[tokio::test]
async fn a_file_of_any_size_goes_in_and_comes_out_raw() {
    let daemon = Daemon::with_defaults().await;
    daemon.write("big", numbered_bytes(20 * MIB));
    for (source, read) in [("/bin/bash", ""), ("big", "stream=true")] {
        daemon.run(&format!("call fs.write path=copy data=@{source}")).await.ok();
        let ran = daemon.run(&format!("call fs.read path=copy {read} --raw")).await;
        ran.check(0);
        assert!(ran.bytes == fs::read(daemon.path(source)).unwrap(), "{source} differs");
    }
}

#[tokio::test]
async fn a_stream_prints_a_line_for_each_item_and_then_the_result() {
    let daemon = Daemon::with_defaults().await;
    daemon.write("workspaces/default/a", "text");
    let lines = daemon.run("call fs.read path=a stream=true").await.json_lines();
    assert_eq!(lines, [json!({"data": "text"}), json!({"size": 4})]);

    let mut events = daemon.spawn("call timer.events");
    daemon.run("call timer.once delay=0 callback=wake").await.ok();
    mentions(events.line().await, &["wake"]);
}

#[tokio::test]
async fn ctrl_c_cancels_the_call() {
    let (daemon, puppet) = stage("").await;
    let call = daemon.spawn(r#"call puppet.long tag=idle 'steps:=["Idle"]'"#);
    puppet.until_attempt("idle", 1).await;
    process::signal(call.pid(), Signal::INT);
    assert_ne!(call.finish().await.code, Some(0));
    puppet.until_noted(Note::Cancelled { tag: "idle".into() }).await;
}

#[tokio::test]
async fn a_failed_call_exits_1_and_bad_usage_2_with_nothing_on_stdout() {
    let daemon = Daemon::with_defaults().await;
    for (line, code, phrase) in [
        ("call fs.read path=missing", 1, "not_found"),
        ("call fs.delete path=a", 1, "denied"),
        ("call fs.raed path=a", 1, "fs.read"),
        (r#"call timer.once 'delay:="5"' callback=x"#, 1, "`delay`: it cannot be text"),
        ("call", 2, "NAME"),
        ("call fs.read path", 2, "path"),
        ("call memory.write key=k value:={", 2, "JSON"),
        ("call fs.write path=a data=@missing", 2, "missing"),
    ] {
        let ran = daemon.run(line).await;
        assert_eq!(ran.stdout, "", "{line}");
        mentions(ran.exits(code), &[phrase]);
    }
}

#[tokio::test]
async fn with_no_daemon_it_exits_3() {
    mentions(Site::empty().run("call timer.now").await.exits(3), &["agentsd serve"]);
}

#[tokio::test]
async fn the_agent_is_the_flag_else_the_variable_else_the_only_one_else_the_default() {
    let daemon = Daemon::start("agents: {only: {}}").await;
    let acts_as = async |line: &str, variable: Option<&str>| {
        let mut command = daemon.command(line);
        command.envs(variable.map(|agent| ("AGENTSD_AGENT", agent)));
        Running::spawn(command).finish().await.json()["agent"].clone()
    };
    assert_eq!(acts_as("call sys.info", None).await, "only");

    daemon.reload("agents: {a: {}, b: {}, default: {}}").await.unwrap();
    assert_eq!(acts_as("call sys.info", None).await, "default");
    assert_eq!(acts_as("call sys.info", Some("a")).await, "a");
    assert_eq!(acts_as("call sys.info --agent b", Some("a")).await, "b");
}

#[tokio::test]
async fn a_token_in_the_environment_takes_the_place_of_the_file() {
    let daemon = Daemon::with_defaults().await;
    let with_token = async |token: &str| {
        let mut command = daemon.command("call timer.now");
        command.env("AGENTSD_TOKEN", token);
        Running::spawn(command).finish().await
    };
    mentions(with_token("guess").await.exits(1), &["token"]);
    let token = daemon.endpoint("default").token.unwrap();
    fs::remove_file(daemon.path("state/tokens/default")).unwrap();
    with_token(&token).await.ok();
}
