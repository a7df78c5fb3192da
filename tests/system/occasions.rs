//! Agents that last as long as a call, and the daemon that stops when idle.

use agentsd_runtime::client::{Client, Endpoint, OpenCall};
use agentsd_runtime::syscalls::sys;
use agentsd_runtime::wire::OPERATOR;
use agentsd_runtime::{Code, Result};
use agentsd_tests::{ByName, Daemon, Running, Site, fails, mentions, process, until};
use serde_json::json;

async fn invite(
    site: &Site,
    agent: &str,
    grant: &str,
) -> Result<(OpenCall<sys::Occasion>, Client)> {
    let operator = site.home().endpoint_of(OPERATOR)?;
    let (grant, memory_scope) = (site.expand(grant), Some("ours".into()));
    let args = sys::Occasion { agent: agent.into(), grant, memory_scope, ..Default::default() };
    let mut call = Client::connect(operator.clone()).await?.open(args).await?;
    let token = call.next().await?.and_then(|news| news.token);
    Ok((call, Client::connect(Endpoint { agent: agent.into(), token, ..operator }).await?))
}

#[tokio::test]
async fn an_agent_lasts_as_long_as_its_call_and_outlasts_a_reload() {
    let mut daemon = Daemon::with_defaults().await;
    let grant = "{workspace: $T/app, allow: [fs.write, proc.*, memory.*, timer.*]}";
    let (call, guest) = invite(&daemon, "guest", grant).await.unwrap();
    let (_held, other) = invite(&daemon, "other", "{allow: [memory.read, timer.*]}").await.unwrap();
    for (name, grant, code, phrase) in [
        ("guest", "{}", Code::Exists, "pick another name"),
        ("default", "{}", Code::Exists, "pick another name"),
        ("operator", "{}", Code::Invalid, "reserved"),
        ("a", "{allow: [fs.raed]}", Code::Invalid, "did you mean `fs.read`"),
        ("a", "{workspace: $T/state/tokens}", Code::Invalid, "the daemon's state"),
        ("a", "{users: [0]}", Code::Invalid, "users: only an agent in the configuration"),
    ] {
        mentions(fails(invite(&daemon, name, grant).await.map(drop), code), &[phrase]);
    }
    fails(guest.by_name("sys.occasion", json!({"agent": "b", "grant": ""})).await, Code::Denied);

    guest.by_name("memory.write", json!({"key": "k", "value": 7})).await.unwrap();
    assert_eq!(other.by_name("memory.read", json!({"key": "k"})).await.unwrap()["value"], 7);
    let timer = guest.by_name("timer.once", json!({"delay": 99, "callback": "c"})).await.unwrap();
    other.by_name("timer.cancel", json!({"id": timer["id"]})).await.unwrap();
    guest.by_name("proc.spawn", json!({"cmd": "sleep", "args": ["4321"]})).await.unwrap();
    let is_ours = |pid: &u32| process::command_line(*pid) == "sleep 4321";
    let command = agentsd_tests::until_some("the command", async || {
        process::descendants(daemon.pid()).into_iter().find(is_ours)
    })
    .await;

    mentions(fails(daemon.reload("agents: {guest: {}}").await, Code::Conflict), &["`guest`"]);
    daemon.reload("agents: {}").await.unwrap();
    guest.by_name("fs.write", json!({"path": "a.txt", "data": "hi"})).await.unwrap();
    fails(other.by_name("fs.write", json!({"path": "a.txt", "data": "no"})).await, Code::Denied);
    assert_eq!(daemon.read("app/a.txt"), "hi");
    assert!(process::is_alive(command));
    let names = async || Vec::from_iter(daemon.status().await.agents.into_iter().map(|it| it.name));
    assert_eq!(names().await, ["guest", "other"]);
    mentions(daemon.run("token rotate guest").await.exits(1), &["one occasion"]);

    drop(call);
    process::until_gone(command).await;
    until("the session to end", async || guest.is_lost()).await;
    fails(guest.call(sys::Info::default()).await, Code::Denied);
    assert_eq!(names().await, ["other"]);
    mentions(daemon.run("audit --agent guest").await.ok(), &["fs.write", "a.txt"]);

    daemon.signal(process::Signal::TERM);
    assert_eq!(daemon.until_ended().await.code(), Some(0));
}

#[tokio::test]
async fn a_daemon_on_demand_stays_for_a_timer_from_before_it_and_then_stops() {
    let daemon = Daemon::with_defaults().await;
    let (call, guest) = invite(&daemon, "guest", "{allow: [timer.*]}").await.unwrap();
    let timer = guest.by_name("timer.once", json!({"delay": 120, "callback": "c"})).await.unwrap();
    fails(guest.by_name("timer.count", json!({})).await, Code::Denied);
    drop((call, guest));
    let site = daemon.stop().await;

    let mut command = site.command("serve");
    command.env("AGENTSD_STOP_WHEN_IDLE", "1s");
    assert_eq!(Running::spawn(command).finish().await.exits(0), "");
    let pid =
        std::fs::read_link(site.path("state/pid")).unwrap().to_str().unwrap().parse().unwrap();
    let looks = || {
        let files = std::fs::read_dir(site.path("state/audit")).unwrap();
        files
            .map(|file| site.read(file.unwrap().path()).matches("timer.count").count())
            .sum::<usize>()
    };
    // The guest's try, the look that kept it, and the next.
    until("it to have stayed for the timer", async || looks() > 2).await;

    let (call, guest) = invite(&site, "guest", "{allow: [timer.*]}").await.unwrap();
    guest.by_name("timer.cancel", json!({"id": timer["id"]})).await.unwrap();
    drop((call, guest));
    process::until_gone(pid).await;
    assert!(!site.home().socket.exists());
}

#[tokio::test]
async fn two_commands_at_once_start_one_daemon_which_outlives_them() {
    let site = Site::empty();
    let profile = "{kgent: {schema_version: 1}, profile: {id: a, role: b},\n\
                   model: {provider: c, name: d, base_url: 'http://127.0.0.1:1', api_key_env: KEY}}";
    site.write("kgent.yaml", profile);
    let start = || {
        let mut command = site.command("--home home run --prompt x -- /bin/true");
        command.env_clear().envs([("KEY", "sk-0123456789"), ("AGENTSD_STOP_WHEN_IDLE", "1m")]);
        Running::spawn(command).finish()
    };
    site.write("home/agentsd.yaml", "agnets: {}");
    mentions(start().await.exits(1), &["daemon: cannot start a daemon", "did you mean `agents`"]);
    assert!(!site.path("runs").exists());

    site.write("home/agentsd.yaml", "");
    let (first, second) = tokio::join!(start(), start());
    let pid = std::fs::read_link(site.path("home/state/pid")).unwrap();
    let variables = site.read(format!("/proc/{}/environ", pid.display()));
    site.run("--home home stop").await.ok();
    let said = first.exits(0) + &second.exits(0);
    assert_eq!(said.matches("started a daemon").count(), 1, "{said}");
    assert!(variables.contains("AGENTSD_HOME=/") && !variables.contains("sk-0123"));
}
