//! A restart or a rollback runs the same version, whatever has become of the file on disk.

use std::fs;

use agentsd_runtime::syscalls::sys;
use agentsd_tests::programs::{self, install};
use agentsd_tests::puppet::{self, Kind, Puppet};
use agentsd_tests::{Daemon, Site, mentions};

use crate::shorthand::all_serve;

/// A daemon whose puppet is installed as `$T/plugin`.
async fn with_installed_plugin() -> (Daemon, Puppet) {
    let site = Site::new(&puppet::CONFIG.replace("$PUPPET", "$T/plugin"));
    install(programs::puppet(), site.path("plugin"));
    let daemon = Daemon::start_in(&site).await;
    let puppet = Puppet::of(&daemon).await;
    (daemon, puppet)
}

/// Puts another build of `program` at `path`, as a package manager would.
fn upgrade(site: &Site, program: std::path::PathBuf, path: &str) {
    install(program, site.path("draft"));
    let lengthened = site.program("sh").args(["-c", "echo more >>draft"]).status();
    assert!(lengthened.unwrap().success());
    fs::rename(site.path("draft"), site.path(path)).unwrap();
}

#[tokio::test]
async fn a_restart_survives_its_binary_being_overwritten_and_then_deleted() {
    let (daemon, puppet) = with_installed_plugin().await;
    let sha256 = daemon.driver("puppet").await.sha256;

    install("/bin/false", daemon.path("plugin"));
    assert_eq!(daemon.kill_driver("puppet").await.sha256, sha256);
    mentions(daemon.run("status").await.ok(), &["newer"]);

    fs::remove_file(daemon.path("plugin")).unwrap();
    assert_eq!(daemon.kill_driver("puppet").await.sha256, sha256);
    puppet.run(Kind::Once, "still", &[]).await.unwrap();
}

#[tokio::test]
async fn a_replace_takes_what_is_on_disk_now_and_a_rollback_what_was() {
    let (daemon, puppet) = with_installed_plugin().await;
    let first = daemon.driver("puppet").await.sha256;
    upgrade(&daemon, programs::puppet(), "plugin");
    let second = daemon.replace("puppet", "").await.unwrap();
    let summed = daemon.program("sha256sum").arg("plugin").output().unwrap().stdout;
    assert_eq!(second.sha256.unwrap().as_bytes(), &summed[..64]);
    assert_eq!((second.temporary, second.warnings), (false, vec![]));

    fs::remove_file(daemon.path("plugin")).unwrap();
    let rollback = sys::Rollback { driver: "puppet".into() };
    assert_eq!(daemon.operator().await.call(rollback).await.unwrap().sha256, first);
    puppet.run(Kind::Once, "back", &[]).await.unwrap();
}

#[tokio::test]
async fn built_in_drivers_keep_their_version_through_an_upgrade_until_they_are_replaced() {
    let site = Site::empty();
    install(programs::agentsd(), site.path("agentsd"));
    let mut serve = site.program(site.path("agentsd"));
    serve.arg("serve");
    let daemon = Daemon::start_by(&site, serve).await;
    let first = daemon.driver("fs").await.sha256;

    fs::remove_file(site.path("agentsd")).unwrap();
    assert_eq!(daemon.kill_driver("fs").await.sha256, first);

    upgrade(&site, programs::agentsd(), "agentsd");
    assert_eq!(daemon.kill_driver("fs").await.sha256, first);
    assert_ne!(daemon.replace("fs", "").await.unwrap().sha256, first);
    all_serve(&daemon.client().await).await;
}

#[tokio::test]
async fn a_script_runs_from_disk() {
    let site = Site::new(&puppet::CONFIG.replace("$PUPPET", "sh, plugin.sh"));
    let script = |version| site.expand(&format!("exec '$PUPPET' --version {version}"));
    site.write("plugin.sh", script(1));
    let daemon = Daemon::start_in(&site).await;
    site.write("plugin.sh", script(2));
    assert_eq!(daemon.kill_driver("puppet").await.version.unwrap(), "2");
}

#[tokio::test]
async fn a_command_given_to_a_replace_lasts_until_the_daemon_stops() {
    let (daemon, _) = puppet::stage("").await;
    assert!(daemon.replace("puppet", "$PUPPET --version 2").await.unwrap().temporary);
    let next = Daemon::start_in(&daemon.stop().await).await.driver("puppet").await;
    assert_eq!((next.version.unwrap().as_str(), next.temporary), ("1", false));
}
