//! A built-in driver's reach goes by its name.

use std::fs;
use std::net::TcpListener;
use std::os::unix::net::UnixDatagram;

use agentsd_tests::process::is_root;
use agentsd_tests::{Daemon, mentions, skip};

use super::{Prober, has_landlock, landlock_abi, site_with_probers};

const NAMES: [&str; 9] =
    ["audio", "display", "fs", "hid", "input", "memory", "network", "proc", "timer"];
const CONFIG: &str = "
drivers:
  audio: {command: [bin/audio]}
  display: {command: [bin/display]}
  fs: {command: [bin/fs]}
  hid: {command: [bin/hid]}
  input: {command: [bin/input]}
  memory: {command: [bin/memory]}
  network: {command: [bin/network]}
  proc: {command: [bin/proc]}
  timer: {command: [bin/timer]}
agents:
  default:
    allow: ['*']
    hosts: [api.example.com]
    credentials: [{host: api.example.com, header: Authorization, env: API_TOKEN}]
";

async fn start() -> Daemon {
    let site = site_with_probers(CONFIG, &NAMES);
    site.write("ca.pem", "a certificate");
    site.write("workspaces/default/a/b", "work");
    let mut serve = site.command("serve");
    serve.env("API_TOKEN", "hush").env("COLOUR", "red").env("SSL_CERT_FILE", site.path("ca.pem"));
    Daemon::start_by(&site, serve).await
}

#[tokio::test]
async fn each_driver_has_only_its_own_files() {
    if !has_landlock(2, "the drivers' files") {
        return;
    }
    let daemon = start().await;
    for name in NAMES {
        let prober = Prober::of(&daemon, name).await;
        prober.can(&["read /etc/passwd", "write /dev/null"]).await;
        let own = format!("write $T/state/drivers/{name}/a");
        let others = [
            "read $T/outside",
            "read $T/agentsd.yaml",
            "read $T/state/tokens/default",
            "read $T/workspaces/default/a/b",
            "write $T/state/drivers/fs/b",
            "write $T/outside",
            "chmod $T/outside",
            "truncate $T/ca.pem",
        ];
        match name {
            "fs" => prober.can(&others[..7]).await,
            _ => prober.cannot(&others).await,
        }
        match name {
            "fs" | "memory" | "timer" => prober.can(&[&own]).await,
            _ => prober.cannot(&[&own]).await,
        }
        match name {
            "fs" | "network" => prober.can(&["read $T/ca.pem", "read /proc/net/dev"]).await,
            "hid" => prober.cannot(&["read $T/ca.pem"]).await,
            _ => prober.cannot(&["read $T/ca.pem", "read /proc/net/dev"]).await,
        }
    }
    Prober::of(&daemon, "fs").await.can(&["move $T/workspaces/default/a/b"]).await;
    assert_eq!(daemon.read("ca.pem"), "a certificate");
}

#[tokio::test]
async fn only_the_network_driver_has_sockets_and_credentials_and_none_has_programs() {
    let daemon = start().await;
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let _inbox = UnixDatagram::bind(daemon.path("inbox")).unwrap();
    let dial = format!("dial {}", server.local_addr().unwrap());
    for name in NAMES {
        let prober = Prober::of(&daemon, name).await;
        prober.cannot(&["run /bin/true", "dial-unix $T/agentsd.sock", "send-unix $T/inbox"]).await;
        prober.can(&["variable COLOUR"]).await;
        match name {
            "network" => prober.can(&[&dial, "variable API_TOKEN"]).await,
            _ => prober.cannot(&[&dial, "variable API_TOKEN"]).await,
        }
    }
}

#[tokio::test]
async fn no_driver_can_touch_the_daemon_or_another_driver() {
    if !has_landlock(2, "what a driver sees of other processes") {
        return;
    }
    let daemon = start().await;
    for (name, other) in NAMES.into_iter().zip(NAMES.into_iter().cycle().skip(2)) {
        let prober = Prober::of(&daemon, name).await;
        prober.can(&[&format!("signal {}", daemon.pid_of(name).await)]).await;
        for pid in [daemon.pid(), daemon.pid_of(other).await] {
            let environment = format!("read /proc/{pid}/environ");
            prober.cannot(&[&format!("limit {pid}"), &environment]).await;
            // It must be able to end its Tesseract, and only Landlock tells that from other processes.
            if name != "hid" || landlock_abi() >= 6 {
                prober.cannot(&[&format!("signal {pid}")]).await;
            }
        }
    }
}

#[tokio::test]
async fn every_thread_is_confined_and_root_keeps_only_what_the_job_takes() {
    let daemon = Daemon::with_defaults().await;
    daemon.run("call fs.write path=a data=b").await.ok();
    daemon.kill_driver("timer").await;
    for (name, capabilities) in [("fs", 0b1_1011), ("memory", 0), ("timer", 0)] {
        let held = format!("CapPrm:\t{:016x}", if is_root() { capabilities } else { 0 });
        for thread in fs::read_dir(format!("/proc/{}/task", daemon.pid_of(name).await)).unwrap() {
            let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
            mentions(status, &["NoNewPrivs:\t1", "Seccomp:\t2", &held]);
        }
    }
}

#[tokio::test]
async fn root_serves_from_another_users_folder() {
    if !is_root() {
        return skip("a daemon of root's in a user's folder", "run the tests as root");
    }
    let site = agentsd_tests::Site::empty();
    std::os::unix::fs::chown(site.root(), Some(65534), Some(65534)).unwrap();
    fs::set_permissions(site.root(), std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    Daemon::start_in(&site).await.run("call memory.write key=a value=b").await.ok();
}

#[tokio::test]
async fn a_sandbox_that_is_off_is_warned_of_and_a_rollback_does_not_bring_it_back() {
    let config = |sandbox| {
        format!(
            "drivers: {{timer: {{command: [bin/timer], sandbox: {sandbox}}}}}\n\
             agents: {{default: {{allow: [timer.*]}}}}"
        )
    };
    let daemon = Daemon::start_in(&site_with_probers(&config("off"), &["timer"])).await;
    let prober = Prober::of(&daemon, "timer").await;
    prober.can(&["read $T/outside", "run /bin/true"]).await;
    mentions(daemon.run("status").await.ok(), &["`drivers.timer.sandbox` is off"]);
    mentions(daemon.run("doctor").await.ok(), &["remove `drivers.timer.sandbox`"]);

    assert_eq!(daemon.reload(&config("on")).await.unwrap().changes, ["driver timer replaced"]);
    prober.cannot(&["run /bin/true"]).await;
    daemon.run("driver rollback timer").await.ok();
    prober.cannot(&["run /bin/true"]).await;
    assert_eq!(daemon.driver("timer").await.warnings.concat().find("sandbox"), None);
}
