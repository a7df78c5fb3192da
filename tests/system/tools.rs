//! `agentsd metrics`, `doctor`, `memory` and `token`.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::syscalls::{memory, timer};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::{Any, Code};
use agentsd_tests::process::Signal;
use agentsd_tests::{Daemon, Ran, Running, Site, fails, mentions, until, within};

const TEAM: &str = "\
agents:
  ada: {allow: [memory.*, timer.*], scopes: [team]}
  bob: {allow: [memory.*, timer.*]}
";

async fn import(daemon: &Daemon, options: &str, text: impl AsRef<[u8]>) -> Ran {
    daemon.write("input", text);
    let mut command = daemon.command(&format!("memory import {options}"));
    command.stdin(File::open(daemon.path("input")).unwrap());
    Running::spawn(command).finish().await
}

async fn faults(site: &Site) -> String {
    let ran = site.run("doctor").await;
    ran.check(1);
    ran.stdout
}

#[tokio::test]
async fn metrics_are_prometheus_text_with_or_without_a_daemon() {
    let daemon = Daemon::with_defaults().await;
    daemon.run("call fs.delete path=a").await.exits(1);
    daemon.kill_driver("timer").await;
    let text = daemon.run("metrics").await.ok();
    let expected = [
        "\nagentsd_up 1\n",
        "\nagentsd_driver_state{driver=\"timer\",state=\"running\"} 1\n",
        "\nagentsd_driver_restarts_total{driver=\"timer\"} 1\n",
        "\nagentsd_agent_denied_total{agent=\"default\"} 1\n",
    ];
    mentions(&text, &expected);
    let mut families = Vec::new();
    for line in text.lines().filter(|line| !line.starts_with("# HELP ")) {
        match line.split([' ', '{']).collect::<Vec<_>>()[..] {
            ["#", "TYPE", name, "gauge" | "counter"] if !families.contains(&name) => {
                families.push(name);
            }
            [name, .., value] if families.last() == Some(&name) && value.parse::<f64>().is_ok() => {
            }
            _ => panic!("out of place: {line}"),
        }
    }

    let ran = daemon.stop().await.run("metrics").await;
    ran.check(3);
    assert!(ran.stdout.ends_with("\nagentsd_up 0\n"), "{}", ran.stdout);
}

#[tokio::test]
async fn the_doctor_passes_a_fresh_home_and_changes_nothing() {
    let site = Site::empty();
    mentions(site.run("doctor").await.ok(), &["openat2", "none is running", "agentsd serve"]);
    assert_eq!(fs::read_dir(site.root()).unwrap().count(), 0);
    let daemon = Daemon::start_in(&site).await;
    mentions(daemon.run("doctor").await.ok(), &["memory is running", "is private"]);
}

#[tokio::test]
async fn the_doctor_names_each_fault_with_its_cure() {
    let config = "drivers: {broken: {command: [/bin/false]}}\nsupervision: {backoff_max: 20ms}";
    let daemon = Daemon::start(config).await;
    daemon.until_state("broken", State::Failing).await;
    fs::remove_dir(daemon.path("workspaces/default")).unwrap();
    let token = daemon.path("state/tokens/default");
    fs::set_permissions(token, Permissions::from_mode(0o644)).unwrap();
    let expected = ["broken is failing", "agentsd logs broken", "mkdir -p", "chmod go="];
    mentions(faults(&daemon).await, &expected);

    let site = Site::new("agnets: {}");
    site.write("state/format", "2\n");
    mentions(faults(&site).await, &["did you mean `agents`", "format 2", "upgrade agentsd"]);
    let ran = site.run(&format!("doctor --home {}", "x".repeat(120))).await;
    ran.check(1);
    mentions(ran.stdout, &["is too long", "a shorter path"]);
}

#[tokio::test]
async fn a_missing_token_file_is_named_with_a_cure_that_works() {
    let daemon = Daemon::with_defaults().await;
    fs::remove_file(daemon.path("state/tokens/default")).unwrap();
    let expected = ["state/tokens/default is missing", "agentsd reload"];
    mentions(daemon.run("call timer.now").await.exits(1), &expected);
    mentions(faults(&daemon).await, &expected);
    mentions(daemon.run("call timer.now --agent defualt").await.exits(1), &["`default`"]);
    daemon.run("reload").await.ok();
    daemon.run("call timer.now").await.ok();

    fs::remove_file(daemon.path("state/tokens/operator")).unwrap();
    let cure = format!("`kill -HUP {}`", daemon.pid());
    let expected = ["state/tokens/operator is missing", &cure];
    mentions(daemon.run("reload").await.exits(4), &expected);
    mentions(faults(&daemon).await, &expected);
    daemon.signal(Signal::HUP);
    until("a new token", async || daemon.run("status").await.code == Some(0)).await;
    daemon.run("doctor").await.ok();
}

#[tokio::test]
async fn a_rotated_token_ends_its_sessions_and_no_others() {
    let daemon = Daemon::start(TEAM).await;
    let (old, bob) = (daemon.endpoint("ada"), daemon.client_as("bob").await);
    let ada = Client::connect(old.clone()).await.unwrap();
    let waiting = ada.open(timer::Events::default()).await.unwrap();

    let said = daemon.run("token rotate ada").await.ok();
    assert!(!said.contains(daemon.read("state/tokens/ada").trim()));
    within("the old session's end", waiting.finish()).await.unwrap_err();
    fails(Client::connect(old).await.map(drop), Code::Denied);
    bob.call(timer::List {}).await.unwrap();
    daemon.run("call timer.list --agent ada").await.ok();

    daemon.run("token rotate operator").await.ok();
    mentions(daemon.run("events").await.ok(), &["token_rotated   operator"]);
    mentions(daemon.run("token rotate adda").await.exits(1), &["did you mean `ada`"]);
}

#[tokio::test]
async fn memory_moves_between_agents_unchanged() {
    let daemon = Daemon::start(TEAM).await;
    let (ada, bob) = (daemon.client_as("ada").await, daemon.client_as("bob").await);
    let values: [(&str, Any, _); 7] = [
        ("big", u64::MAX.into(), None),
        ("bytes", b"text".to_vec().into(), None),
        ("keyed", Payload::of(&std::collections::BTreeMap::from([(1, 2)])).decode().unwrap(), None),
        ("nan", f64::NAN.into(), None),
        ("single", 0.1_f32.into(), None),
        ("text", "text".into(), None),
        ("until\nlater", Any::default(), Some(1e6)),
    ];
    for (key, value, ttl) in values.clone() {
        ada.call(memory::Write { key: key.into(), value, ttl, ..Default::default() })
            .await
            .unwrap();
    }
    let text = daemon.run("memory export --agent ada").await.ok();
    mentions(&text, &["{\"key\":\"text\",\"value\":\"text\"}\n", r#"{"$map":[[1,2]]}"#]);
    mentions(import(&daemon, "--agent bob", text).await.ok(), &["imported 7 keys"]);

    for (key, value, _) in values {
        let read = memory::Read { key: key.into(), scope: None };
        let (was, is) = (ada.call(read.clone()).await.unwrap(), bob.call(read).await.unwrap());
        assert_eq!(Payload::of(&is.value), Payload::of(&value), "{key}");
        assert!((is.expires.unwrap_or(0.0) - was.expires.unwrap_or(0.0)).abs() < 300.0, "{key}");
    }
}

#[tokio::test]
async fn a_shared_scope_of_many_pages_goes_through_a_file() {
    let daemon = Daemon::start(TEAM).await;
    let text: String =
        (0..2100).map(|n| format!("{{\"key\":\"{n:04}\",\"value\":[{n}]}}\n")).collect();
    import(&daemon, "--agent ada --scope team", &text).await.ok();
    let said = daemon.run("memory export out.jsonl --agent ada --scope team").await.ok();
    mentions(said, &["2,100 keys"]);
    assert_eq!(daemon.read("out.jsonl"), text);
    assert_eq!(daemon.run("memory export --agent ada").await.ok(), "");

    let refusal = daemon.run("memory export out.jsonl --agent bob --scope team").await.exits(4);
    mentions(refusal, &["scopes: [team]"]);
    assert_eq!(daemon.read("out.jsonl"), text);
}

#[tokio::test]
async fn an_import_reads_what_editors_save() {
    let daemon = Daemon::with_defaults().await;
    let text = "\u{feff}{\"key\": \"a\", \"value\": 1}\r\n\r\n  \r\n\
                {\"key\": \"old\", \"value\": 1, \"expires\": 1500000000}\r\n\
                {\"value\": 2, \"expires\": null, \"key\": \"a\"}";
    mentions(import(&daemon, "", text).await.ok(), &["1 had expired"]);
    assert_eq!(daemon.run("memory export").await.ok(), "{\"key\":\"a\",\"value\":2}\n");
}

#[tokio::test]
async fn one_bad_line_and_nothing_is_imported() {
    let daemon = Daemon::with_defaults().await;
    for (line, expected) in [
        (&br#"{"key": "b", "value": "#[..], "each line is one object"),
        (br#"{"key": "b", "valeu": 1}"#, "did you mean `value`"),
        (br#"{"key": "b", "value": [NaN]}"#, r#"write {"$float": "NaN"}"#),
        (br#"[{"key": "b", "value": 1}]"#, "puts each on a line"),
        (br#"{"key": "b"}"#, "it has no `value`"),
        (br#"{"key": 7, "value": 1}"#, "`key` is not text"),
        (br#"{"key": "", "value": 1}"#, "`key` has 0 bytes"),
        (br#"{"key": "b", "value": 1, "expires": 3600}"#, "not a Unix time"),
        (br#"{"key": "b", "value": 99999999999999999999}"#, "does not fit in 64 bits"),
        (b"{\"key\": \"\xe9\", \"value\": 1}", "save the file as UTF-8"),
    ] {
        let text = [b"{\"key\": \"a\", \"value\": 1}\n\n", line].concat();
        let said = import(&daemon, "", text).await.exits(1);
        mentions(said, &["line 3: ", expected, "nothing was imported"]);
    }
    assert_eq!(daemon.run("memory export").await.ok(), "");
}
