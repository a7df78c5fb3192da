//! Who may connect, and which calls they may make.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use agentsd_runtime::Code;
use agentsd_runtime::client::{Client, Endpoint};
use agentsd_runtime::syscalls::sys;
use agentsd_tests::{ByName, Daemon, Running, fails, mentions, process, programs, raw, skip};
use serde_json::json;

use crate::shorthand::{agent, all_serve, now, read, recall, remember, write};

const TWO_AGENTS: &str = "
agents:
  coder: {workspace: $T/work, allow: [fs.*, memory.*], deny: [fs.delete, fs.rename]}
  clock: {allow: [timer.now, memory.*]}
";

async fn refusal(daemon: &Daemon, agent: &str, token: Option<String>) -> String {
    let endpoint = Endpoint { token, ..daemon.endpoint(agent) };
    fails(Client::connect(endpoint).await.map(drop), Code::Denied)
}

fn own_uid() -> u32 {
    rustix::process::geteuid().as_raw()
}

#[tokio::test]
async fn only_an_agents_own_token_admits_it() {
    let daemon = Daemon::start(TWO_AGENTS).await;
    let token = |agent| daemon.endpoint(agent).token.unwrap();
    let cut_short = token("coder")[..8].to_owned();
    for wrong in ["guess".into(), cut_short, token("clock"), token("operator")] {
        let message = refusal(&daemon, "coder", Some(wrong)).await;
        mentions(&message, &["token", "coder"]);
        assert!(!message.contains(&token("coder")));
    }
    mentions(refusal(&daemon, "coder", None).await, &["token"]);
    mentions(refusal(&daemon, "operator", None).await, &["token"]);
    mentions(refusal(&daemon, "codr", Some(token("coder"))).await, &["codr", "`coder`"]);
}

#[tokio::test]
async fn a_call_sent_behind_a_wrong_token_does_not_run() {
    let daemon = Daemon::with_defaults().await;
    let mut connection = daemon.stranger().await;
    let impostor = Endpoint { token: Some("guess".into()), ..daemon.endpoint("default") };
    connection.send(&raw::hello(&impostor)).await;
    connection.send(&("call", 1, "fs.write", write("a", "x"))).await;
    connection.is_dismissed(Code::Denied).await;
    fails(daemon.client().await.call(read("a")).await, Code::NotFound);
}

#[tokio::test]
async fn tokens_are_private_and_outlive_the_daemon() {
    let daemon = Daemon::with_defaults().await;
    let mode = |path| fs::metadata(daemon.path(path)).unwrap().permissions().mode() & 0o777;
    let paths = ["state", "state/tokens/default", "state/tokens/operator"];
    assert_eq!(paths.map(mode), [0o700, 0o600, 0o600]);
    assert_eq!(daemon.read("state/tokens/default").lines().count(), 1);

    let before = daemon.endpoint("default");
    let _next = Daemon::start_in(&daemon.stop().await).await;
    all_serve(&Client::connect(before).await.unwrap()).await;
}

#[tokio::test]
async fn deny_beats_allow_and_what_no_list_names_is_denied() {
    let daemon = Daemon::start(TWO_AGENTS).await;
    let coder = daemon.client_as("coder").await;
    coder.call(write("a", "x")).await.unwrap();

    let listed = coder.by_name("fs.delete", json!({"path": "a"})).await.unwrap_err();
    assert_eq!((listed.code, listed.errno), (Code::Denied, Some(13)));
    mentions(listed.message, &["fs.delete", "deny"]);
    assert_eq!(daemon.read("work/a"), "x");
    mentions(fails(coder.call(now()).await, Code::Denied), &["timer.now", "allow"]);

    let counted = agent(&daemon, "coder").await;
    assert_eq!((counted.sessions, counted.calls, counted.denied), (1, 3, 2));
}

#[tokio::test]
async fn with_no_file_there_is_one_agent_which_may_not_delete() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    all_serve(&client).await;
    assert_eq!(daemon.read("workspaces/default/probe"), "x");
    fails(client.by_name("fs.delete", json!({"path": "probe"})).await, Code::Denied);
    assert_eq!(daemon.status().await.agents.len(), 1);
}

#[tokio::test]
async fn an_empty_map_of_agents_has_no_default_one() {
    let daemon = Daemon::start("agents: {}").await;
    mentions(refusal(&daemon, "default", None).await, &["no agent"]);
}

#[tokio::test]
async fn the_operator_and_the_agents_cannot_make_each_others_calls() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    let operator = daemon.operator().await;
    let calls = operator.call(sys::Syscalls {}).await.unwrap().calls;
    let names = calls.iter().map(|spec| spec.name.as_str());
    let reserved: Vec<_> =
        names.filter(|&name| name.starts_with("sys.") && name != "sys.info").collect();
    assert!(reserved.contains(&"sys.shutdown"));
    for name in reserved {
        fails(client.by_name(name, json!({})).await, Code::Denied);
    }
    for name in ["driver.drain", "driver.keep"] {
        fails(client.by_name(name, json!({})).await, Code::UnknownCall);
    }
    fails(operator.call(now()).await, Code::Denied);
}

#[tokio::test]
async fn info_lists_just_the_calls_that_the_agent_may_make() {
    let daemon = Daemon::start(TWO_AGENTS).await;
    let info = daemon.client_as("coder").await.call(sys::Info::default()).await.unwrap();
    assert_eq!(info.agent, "coder");
    assert_eq!(info.workspace, Some(daemon.path("work").into()));
    assert_eq!(info.version, env!("CARGO_PKG_VERSION"));

    let offers = |name: &str| info.calls.iter().find(|spec| spec.name == name);
    for refused in ["fs.delete", "timer.now", "sys.status"] {
        assert_eq!(offers(refused), None);
    }
    assert_eq!(offers("fs.read").unwrap().schema.as_ref().unwrap()["required"], json!(["path"]));
}

#[tokio::test]
async fn a_misspelling_is_answered_with_the_nearest_right_one() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    for (name, args, code, phrases) in [
        ("fs.raed", json!({}), Code::UnknownCall, ["fs.raed", "fs.read"]),
        ("memroy.read", json!({}), Code::UnknownCall, ["memroy.read", "memory.read"]),
        ("fs.read", json!({"pth": "a"}), Code::Invalid, ["pth", "`path`"]),
        (
            "memory.write",
            json!({"key": "k", "value": 1, "tll": 5}),
            Code::Invalid,
            ["tll", "`ttl`"],
        ),
        ("fs.read", json!({"path": "a", "offset": "x"}), Code::Invalid, ["offset", "x"]),
    ] {
        mentions(fails(client.by_name(name, args).await, code), &phrases);
    }
}

#[tokio::test]
async fn each_call_carries_its_own_agents_grant() {
    let daemon = Daemon::start(
        "agents:
          one: {workspace: $T/one, allow: [fs.*, memory.*], hide: [.env]}
          two: {workspace: $T/two, allow: [fs.*, memory.*]}",
    )
    .await;
    let (one, two) = (daemon.client_as("one").await, daemon.client_as("two").await);
    two.call(write(".env", "secret")).await.unwrap();
    two.call(remember("plan", "secret")).await.unwrap();

    fails(one.call(write(".env", "x")).await, Code::Denied);
    fails(one.call(read("../two/.env")).await, Code::Denied);
    fails(one.call(recall("plan")).await, Code::NotFound);
}

#[tokio::test]
async fn a_grant_around_the_home_does_not_cover_the_daemons_own_files() {
    let daemon = Daemon::start("agents: {default: {workspace: $T, allow: [fs.*]}}").await;
    let client = daemon.client().await;
    client.call(write("beside", "x")).await.unwrap();
    fails(client.call(read("state/tokens/operator")).await, Code::Denied);
    fails(client.call(write("agentsd.yaml", "agents: {}")).await, Code::Denied);
    fails(client.by_name("fs.delete", json!({"path": "agentsd.sock"})).await, Code::Denied);
}

#[tokio::test]
async fn a_listed_user_needs_no_token_until_a_reload_takes_it_off_the_list() {
    let config =
        |uid| format!("agents: {{ours: {{allow: [timer.now], users: [{uid}]}}, theirs: {{}}}}");
    let daemon = Daemon::start(&config(own_uid())).await;
    let mut connection = daemon.stranger().await;
    connection.hello(&Endpoint { token: None, ..daemon.endpoint("ours") }).await.unwrap();
    connection.is_quiet().await;
    mentions(refusal(&daemon, "theirs", None).await, &["users"]);

    daemon.reload(&config(own_uid() + 1)).await.unwrap();
    connection.is_dismissed(Code::Denied).await;
    refusal(&daemon, "ours", None).await;
}

#[tokio::test]
async fn another_user_gets_in_as_the_agent_that_lists_it_and_as_nothing_else() {
    if !process::is_root() {
        return skip("a caller that is another user", "run the tests as root");
    }
    let daemon = Daemon::start(
        "agents: {guest: {allow: [timer.now], users: [65534]}, host: {allow: [timer.now]}}",
    )
    .await;
    // That user may be unable to enter the folder in which the program was built.
    programs::install(programs::agentsd(), daemon.path("agentsd"));
    for path in ["", "agentsd"] {
        fs::set_permissions(daemon.path(path), Permissions::from_mode(0o755)).unwrap();
    }
    for (uid, line, code) in [
        (65534, "call timer.now --agent guest", 0),
        (65534, "call timer.now --agent host", 1),
        (65533, "call timer.now --agent guest", 1),
        (65534, "status", 4),
    ] {
        let mut command = daemon.program(daemon.path("agentsd"));
        std::os::unix::process::CommandExt::uid(&mut command, uid).args(daemon.words(line));
        Running::spawn(command).finish().await.check(code);
    }
}
