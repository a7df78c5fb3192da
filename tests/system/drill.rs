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

/// A long drill that has dealt a fault, and all the processes under it.
async fn under_way(site: &Site) -> (Running, Vec<u32>) {
    let mut running = Running::spawn(drill(site, "--seconds 600"));
    while !running.line().await.contains("Lost so far") {}
    let family = process::descendants(running.pid());
    assert!(family.iter().any(|&pid| process::command_line(pid).ends_with(" keeper")));
    (running, family)
}

fn is_tidy(site: &Site) -> bool {
    fs::read_dir(site.path("tmp")).unwrap().next().is_none()
}

/// The calls lost and run twice with a faulty memory driver.
async fn harm_done_by(fault: &str) -> (u64, u64) {
    let program = programs::built("agentsd-faulty-memory");
    let options = format!("--seconds 1 --json --driver \"memory='{}' {fault}\"", program.display());
    let ran = run(&Site::empty(), &options).await;
    let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
    let harm = (report["lost"].as_u64().unwrap(), report["run_twice"].as_u64().unwrap());
    if harm != (0, 0) {
        ran.check(1);
        mentions(report["findings"][0].as_str().unwrap(), &["writes to counter-"]);
    }
    harm
}

#[tokio::test]
async fn tells_its_story_and_loses_nothing() {
    let story = run(&Site::empty(), "--seconds 1").await.ok();
    mentions(&story, &["SIGKILL", "SIGSTOP", "hot replace", "Refused", "storm", "descriptors"]);
    mentions(story.lines().last().unwrap(), &["passed", " 0 lost, 0 run twice"]);
}

#[tokio::test]
async fn reports_in_json_whatever_the_users_own_setup() {
    let site = Site::new("this is not a configuration");
    let mut command = drill(&site, "--seconds 1 --seed 7 --json");
    command.envs([("AGENTSD_TOKEN", "wrong"), ("AGENTSD_AGENT", "nobody")]);
    command.env("AGENTSD_SOCKET", site.path("elsewhere.sock"));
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

#[tokio::test]
async fn fails_when_a_driver_repeats_a_write() {
    assert!(matches!(harm_done_by("repeat").await, (0, 1..)));
}

#[tokio::test]
async fn fails_when_a_driver_repeats_a_write_only_after_a_crash() {
    assert!(matches!(harm_done_by("forget").await, (0, 1..)));
}

#[tokio::test]
async fn fails_when_a_driver_drops_an_acknowledged_write() {
    assert!(matches!(harm_done_by("drop").await, (1.., 0)));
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
    let group = Pid::from_raw(running.pid().try_into().unwrap()).unwrap();
    kill_process_group(group, Signal::INT).unwrap();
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
