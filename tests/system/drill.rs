//! `agentsd drill`: it passes on the real drivers, fails on faulty ones, and leaves nothing behind.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use agentsd_tests::process::{self, Signal};
use agentsd_tests::{Ran, Running, Site, mentions, programs, until};
use rustix::process::{Pid, kill_process_group};
use serde_json::Value;

/// A drill whose temporary files go to the site.
fn drill(site: &Site, options: &str) -> Command {
    fs::create_dir_all(site.path("tmp")).unwrap();
    let mut command = site.command(&format!("drill {options}"));
    command.env("TMPDIR", site.path("tmp")).process_group(0);
    command
}

async fn run(site: &Site, options: &str) -> Ran {
    let ran = Running::spawn(drill(site, options)).finish().await;
    assert!(is_tidy(site));
    ran
}

/// A long drill that has dealt a fault.
async fn past_a_fault(site: &Site, options: &str) -> Running {
    let mut running = Running::spawn(drill(site, &format!("--seconds 600 {options}")));
    while !running.line().await.contains("Lost so far") {}
    running
}

/// The same, and all the processes under it.
async fn under_way(site: &Site) -> (Running, Vec<u32>) {
    let running = past_a_fault(site, "").await;
    let family = process::descendants(running.pid());
    assert!(family.iter().any(|&pid| process::command_line(pid).ends_with(" keeper")));
    (running, family)
}

fn is_tidy(site: &Site) -> bool {
    fs::read_dir(site.path("tmp")).unwrap().next().is_none()
}

/// The option for a memory driver with this fault.
fn faulty(fault: &str) -> String {
    let program = programs::built("agentsd-faulty-memory");
    format!("--driver \"memory='{}' {fault}\"", program.display())
}

/// Ctrl-C.
fn interrupt(running: &Running) {
    let group = Pid::from_raw(running.pid().try_into().unwrap()).unwrap();
    kill_process_group(group, Signal::INT).unwrap();
}

#[tokio::test]
async fn tells_its_story_and_loses_nothing() {
    let story = run(&Site::empty(), "--seconds 1").await.ok();
    mentions(&story, &["SIGKILL", "SIGSTOP", "hot replace", "Refused", "storm", "descriptors"]);
    mentions(&story, &["fs, memory, proc, timer, network, display"]);
    mentions(story.lines().last().unwrap(), &["passed", " 0 lost, 0 run twice"]);
}

#[tokio::test]
async fn reports_in_json_whatever_the_users_own_setup() {
    let site = Site::new("this is not a configuration");
    let mut command = drill(&site, "--seconds 1 --seed 7 --json");
    command.envs([("AGENTSD_TOKEN", "wrong"), ("AGENTSD_AGENT", "nobody")]);
    command.env("AGENTSD_SOCKET", site.path("elsewhere.sock"));
    let deaf_proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    command.env("http_proxy", format!("http://{}", deaf_proxy.local_addr().unwrap()));
    // Too long for a socket.
    let deep = site.path("d".repeat(120));
    fs::create_dir(&deep).unwrap();
    command.env("TMPDIR", deep);

    let report = Running::spawn(command).finish().await.json();
    let number = |pointer: &str| report.pointer(pointer).and_then(Value::as_u64).expect(pointer);
    assert_eq!(["/lost", "/run_twice", "/seed"].map(number), [0, 0, 7]);
    let kinds = ["kill", "freeze", "replace"].map(|it| number(&format!("/faults_by_kind/{it}")));
    assert!(!kinds.contains(&0), "{report}");
    assert_eq!(number("/faults"), kinds.iter().sum::<u64>());
    assert!(number("/calls") > 0 && number("/checked") > 0, "{report}");
    assert!(number("/daemon/late/descriptors") > 0, "{report}");
    assert!(!site.home().state.exists());
}

/// Both faults strike the first write, so there is no need to wait for the storm.
#[tokio::test]
async fn counts_a_write_that_is_repeated_with_or_without_a_crash() {
    for fault in ["repeat", "forget"] {
        let site = Site::empty();
        let running = past_a_fault(&site, &faulty(fault)).await;
        interrupt(&running);
        let report = running.finish().await.stdout;
        mentions(&report, &["writes to counter-"]);
        let verdict = report.lines().find(|line| line.contains(" 0 lost, ")).expect(&report);
        assert!(verdict.contains("FAILED") && !verdict.contains(" 0 run twice"), "{report}");
    }
}

#[tokio::test]
async fn fails_when_a_driver_drops_an_acknowledged_write() {
    let ran = run(&Site::empty(), &format!("--seconds 1 --json {}", faulty("drop"))).await;
    ran.check(1);
    let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
    assert!(report["lost"].as_u64() > Some(0) && report["run_twice"] == 0, "{report}");
    mentions(report["findings"][0].as_str().unwrap(), &["writes to counter-"]);
}

#[tokio::test]
async fn says_why_a_driver_cannot_be_drilled() {
    let site = Site::empty();
    let wrong_program = run(&site, "--driver 'fs=$AGENTSD driver run timer'").await;
    mentions(wrong_program.exits(1), &["fs driver is failing", "`timer`"]);
    mentions(run(&site, "--driver memroy=x").await.exits(2), &["`memory`"]);
    mentions(run(&site, "--driver fs=").await.exits(2), &["empty"]);
    mentions(run(&site, "--seconds 0").await.exits(2), &["--seconds"]);
}

#[tokio::test]
async fn ctrl_c_skips_to_the_check() {
    let site = Site::empty();
    let (running, family) = under_way(&site).await;
    interrupt(&running);
    let ran = running.finish().await;
    assert_eq!(ran.code, None);
    mentions(ran.stdout, &[" 0 lost, 0 run twice"]);
    assert!(is_tidy(&site));
    until("its processes to end", async || !family.iter().copied().any(process::is_alive)).await;
}

#[tokio::test]
async fn a_killed_drill_leaves_nothing_behind() {
    let site = Site::empty();
    let (running, family) = under_way(&site).await;
    process::signal(running.pid(), Signal::KILL);
    until("its processes to end", async || !family.iter().copied().any(process::is_alive)).await;
    assert!(is_tidy(&site));
}

#[tokio::test]
async fn fails_when_its_daemon_dies() {
    let site = Site::empty();
    let (running, family) = under_way(&site).await;
    let daemon = family.iter().find(|&&pid| process::command_line(pid).ends_with(" serve"));
    process::signal(*daemon.unwrap(), Signal::KILL);
    mentions(running.finish().await.exits(1), &["error:", "daemon"]);
    assert!(is_tidy(&site));
}
