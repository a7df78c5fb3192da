//! A plugin's reach, alone and under an agent's grant.

use std::net::TcpListener;

use agentsd_tests::{Daemon, mentions, skip};

use super::{Prober, has_landlock, landlock_abi, site_with_probers};

const ALONE: &str = "
drivers: {probe: {command: [bin/probe, named, --data=./data, state/tokens/default]}}
agents: {default: {allow: [probe.*]}}
";

pub fn under(grant: &str) -> String {
    format!(
        "drivers: {{probe: {{command: [bin/probe], agent: helper}}}}\n\
         agents: {{default: {{allow: [probe.*]}}, helper: {{{grant}}}}}"
    )
}

pub fn has_namespaces() -> bool {
    let trial = std::process::Command::new("unshare").args(["-Urm", "true"]).output();
    let has = trial.is_ok_and(|trial| trial.status.success());
    if !has {
        skip("what needs user namespaces", "allow them");
    }
    has
}

#[tokio::test]
async fn a_plugin_reads_what_its_command_names_and_writes_only_its_state() {
    if !has_landlock(1, "a plugin's files") {
        return;
    }
    let site = site_with_probers(ALONE, &["probe"]);
    ["named", "data/a", "workspaces/default/a"].iter().for_each(|file| site.write(file, "text"));
    let daemon = Daemon::start_in(&site).await;
    let (prober, server) = (Prober::of(&daemon, "probe").await, TcpListener::bind("127.0.0.1:0"));
    prober.can(&["read named", "read data/a", "write $T/state/drivers/probe/a", "run true"]).await;
    let refused = [
        "write named",
        "truncate named",
        "write data/b",
        "read outside",
        "read agentsd.yaml",
        "read state/tokens/default",
        "read workspaces/default/a",
        "dial-unix agentsd.sock",
        &format!("dial {}", server.as_ref().unwrap().local_addr().unwrap()),
        &format!("read /proc/{}/environ", daemon.pid()),
    ];
    prober.cannot(&refused).await;
    for variable in ["variable HOME", "variable TMPDIR"] {
        assert_eq!(prober.sees(variable).await, site.expand("$T/state/drivers/probe"));
    }

    let warnings = daemon.status().await.warnings.concat();
    if landlock_abi() >= 6 {
        prober.cannot(&[&format!("signal {}", daemon.pid())]).await;
        assert_eq!(warnings, "");
    } else {
        mentions(warnings, &["signalling"]);
    }
}

#[tokio::test]
async fn a_folder_in_the_command_does_not_open_the_daemons_files_in_it() {
    if !has_landlock(1, "a plugin's files") {
        return;
    }
    let site = site_with_probers(&ALONE.replace("named", "./"), &["probe"]);
    std::os::unix::fs::symlink("state/tokens", site.path("link")).unwrap();
    let daemon = Daemon::start_in(&site).await;
    let prober = Prober::of(&daemon, "probe").await;
    prober.can(&["read outside"]).await;
    prober.cannot(&["read state/tokens/default", "read link/default", "read agentsd.yaml"]).await;
}

#[tokio::test]
async fn a_link_that_an_agent_could_have_made_grants_nothing() {
    if !has_landlock(1, "a plugin's files") {
        return;
    }
    let named = "workspaces/default/data, workspaces/default/main.py";
    let site = site_with_probers(&ALONE.replace("named", named), &["probe"]);
    site.write("workspaces/default/a", "work");
    for (link, target) in [("data", "../.."), ("main.py", "../../outside")] {
        std::os::unix::fs::symlink(target, site.path("workspaces/default").join(link)).unwrap();
    }
    let daemon = Daemon::start_in(&site).await;
    Prober::of(&daemon, "probe").await.cannot(&["read outside"]).await;
}

#[tokio::test]
async fn a_plugin_has_its_agents_roots_and_follows_a_reload() {
    if !has_landlock(1, "a plugin's files") {
        return;
    }
    let site = site_with_probers(&under("read: [docs]"), &["probe"]);
    site.write("docs/a", "text");
    let daemon = Daemon::start_in(&site).await;
    let prober = Prober::of(&daemon, "probe").await;
    prober.can(&["read docs/a", "write workspaces/helper/a"]).await;
    prober.cannot(&["write docs/a", "read outside", "write workspaces/default/a"]).await;

    let pid = daemon.pid_of("probe").await;
    daemon.reload(&under("read: [docs], allow: [timer.*], scopes: [team]")).await.unwrap();
    assert_eq!(daemon.pid_of("probe").await, pid);
    daemon.reload(&under("read: [outside]")).await.unwrap();
    prober.can(&["read outside"]).await;
    prober.cannot(&["read docs/a"]).await;
    daemon.run("driver rollback probe").await.ok();
    prober.cannot(&["read docs/a"]).await;
}

#[tokio::test]
async fn a_wide_grant_keeps_its_exceptions_and_the_daemons_files() {
    if !has_namespaces() {
        return;
    }
    let site = site_with_probers(&under("workspace: ., hide: [.env]"), &["probe"]);
    [".env", ".git/config"].iter().for_each(|file| site.write(file, "as it was"));
    let daemon = Daemon::start_in(&site).await;
    let prober = Prober::of(&daemon, "probe").await;
    prober.can(&["write outside", "read .git/config", "write $T/state/drivers/probe/a"]).await;
    assert_eq!(daemon.read("state/drivers/probe/a"), "written");
    for file in [".env", "agentsd.yaml", "state/tokens/operator", "$T/state/tokens/operator"] {
        let seen = prober.attempt(&format!("read {file}")).await.unwrap();
        assert_eq!(seen.unwrap_or_default(), "", "{file}");
    }
    prober.cannot(&["write .git/config", "write state/tokens/new", "write agentsd.yaml"]).await;
    assert_eq!(daemon.read(".git/config"), "as it was");

    // In a namespace of its own, it still ends with the daemon.
    let pid = daemon.pid_of("probe").await;
    daemon.signal(agentsd_tests::process::Signal::KILL);
    agentsd_tests::process::until_gone(pid).await;
}

#[tokio::test]
async fn a_home_under_a_system_folder_is_not_read_along_with_it() {
    if !has_namespaces() || !has_landlock(1, "a plugin's files") {
        return;
    }
    let site = site_with_probers(ALONE, &["probe"]);
    site.write("workspaces/default/a", "work");
    let mut serve = site.program("unshare");
    let script =
        "-Urm sh -c 'mount --bind . /usr/src && exec \"$0\" serve --home /usr/src' $AGENTSD";
    serve.args(site.words(script));
    let daemon = Daemon::start_by(&site, serve).await;
    let prober = Prober::of(&daemon, "probe").await;
    prober.can(&["read /usr/src/outside", "run /usr/bin/true"]).await;
    prober
        .cannot(&["read /usr/src/state/tokens/default", "read /usr/src/workspaces/default/a"])
        .await;
}
