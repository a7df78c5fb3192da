//! The commands that manage drivers, the daemon and its configuration.

use agentsd_runtime::syscalls::sys::State;
use agentsd_tests::puppet::stage;
use agentsd_tests::{Daemon, Running, Site, mentions, process};

use crate::shorthand::{all_serve, pids};

#[tokio::test]
async fn replace_exits_0_once_the_new_one_serves_and_prints_the_line_that_would_keep_it() {
    let (daemon, _) = stage("").await;
    let printed = daemon.run("driver replace puppet -- $PUPPET --version 2").await.ok();
    let status = daemon.driver("puppet").await;
    assert_eq!((status.state, status.version.as_deref()), (State::Running, Some("2")));
    mentions(daemon.run("status").await.ok(), &["until the daemon stops"]);

    let site = daemon.stop().await;
    site.write("agentsd.yaml", format!("drivers:\n{}\n", printed.lines().last().unwrap()));
    assert_eq!(Daemon::start_in(&site).await.driver("puppet").await.command, status.command);
}

#[tokio::test]
async fn replace_exits_1_while_the_old_one_still_serves() {
    let daemon = Daemon::with_defaults().await;
    let before = pids(&daemon).await;
    let refusal = daemon.run("driver replace fs -- /bin/false").await.exits(1);
    mentions(refusal, &["/bin/false", "agentsd logs fs"]);
    for command in ["replace", "rollback", "restart", "stop", "start"] {
        mentions(daemon.run(&format!("driver {command} memroy")).await.exits(2), &["`memory`"]);
    }
    daemon.run("driver replace").await.check(2);
    assert_eq!(pids(&daemon).await, before);
}

#[tokio::test]
async fn replace_all_renews_every_driver() {
    let (daemon, puppet) = stage("").await;
    let before = pids(&daemon).await;
    daemon.run("driver replace --all").await.ok();
    assert!(pids(&daemon).await.iter().all(|pid| pid.is_some() && !before.contains(pid)));
    all_serve(&puppet.client).await;
}

#[tokio::test]
async fn each_lifecycle_command_returns_once_it_holds() {
    let (daemon, _) = stage("").await;
    daemon.run("driver rollback puppet").await.check(1);
    let mut pid = daemon.replace("puppet", "$PUPPET --version 2").await.unwrap().pid;
    for (command, state, version) in [
        ("restart", State::Running, "2"),
        ("stop", State::Stopped, "2"),
        ("start", State::Running, "2"),
        ("rollback", State::Running, "1"),
    ] {
        daemon.run(&format!("driver {command} puppet")).await.ok();
        let status = daemon.driver("puppet").await;
        assert_eq!((status.state, status.version.as_deref()), (state, Some(version)), "{command}");
        assert_ne!(std::mem::replace(&mut pid, status.pid), status.pid, "{command}");
    }
}

#[tokio::test]
async fn a_driver_run_by_hand_explains_itself() {
    let site = Site::empty();
    let by_hand = site.run("driver run fs").await;
    assert_ne!(by_hand.code, Some(0));
    mentions(by_hand.stderr, &["descriptor 3"]);
    mentions(site.run("driver run timre").await.exits(2), &["`timer`"]);
}

#[tokio::test]
async fn stop_returns_once_the_daemon_is_gone() {
    let mut daemon = Daemon::with_defaults().await;
    daemon.run("stop").await.ok();
    assert!(!process::is_alive(daemon.pid()));
    assert_eq!(daemon.until_ended().await.code(), Some(0));
    for line in ["stop", "reload", "driver restart fs"] {
        daemon.run(line).await.check(3);
    }
}

#[tokio::test]
async fn init_writes_a_file_that_serves_and_never_overwrites_one() {
    let site = Site::empty();
    site.run("init").await.ok();
    mentions(site.read("agentsd.yaml"), &["# "]);
    all_serve(&Daemon::start_in(&site).await.client().await).await;

    site.configure("# mine");
    site.run("init").await.check(1);
    assert_eq!(site.read("agentsd.yaml"), "# mine");
}

#[tokio::test]
async fn config_check_needs_no_daemon() {
    let site = Site::empty();
    site.run("config check").await.ok();
    site.write("bad.yaml", "drivers:\n  fs: {enabeld: true}\n");
    mentions(site.run("config check bad.yaml").await.exits(1), &["bad.yaml:2:8", "`enabled`"]);
    mentions(site.run("config check missing.yaml").await.exits(1), &["missing.yaml"]);
    assert!(!site.path("state").exists());
}

#[tokio::test]
async fn config_show_fills_in_the_defaults_and_can_be_read_back() {
    let site = Site::new("agents: {coder: {workspace: ~/src, allow: [fs.*]}}");
    let shown = site.run("config show").await.ok();
    mentions(&shown, &["ping_timeout: 3s", ".git/hooks", site.path("src").to_str().unwrap()]);
    site.write("agentsd.yaml", &shown);
    assert_eq!(site.run("config show").await.ok(), shown);
}

#[tokio::test]
async fn syscalls_lists_the_built_in_calls_with_no_daemon_and_a_plugins_with_one() {
    mentions(Site::empty().run("syscalls").await.ok(), &["fs.read", "memory.write", "timer.cron"]);
    let (daemon, _) = stage("").await;
    mentions(
        daemon.run("syscalls --json").await.json().to_string(),
        &["puppet.once", "if_version"],
    );
}

#[tokio::test]
async fn the_home_flag_beats_the_variable() {
    let (daemon, elsewhere) = (Daemon::with_defaults().await, Site::empty());
    let mut command = elsewhere.command("status --json --home");
    command.arg(daemon.root());
    assert_eq!(Running::spawn(command).finish().await.json()["pid"], daemon.pid());
}
