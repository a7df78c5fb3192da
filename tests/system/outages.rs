//! Drivers that do not serve: failing, absent and stopped ones.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::sys::{self, DriverStatus, State};
use agentsd_runtime::wire::Options;
use agentsd_tests::process::{self, Signal};
use agentsd_tests::puppet::{self, Kind, LAST_WORDS, Puppet, Step, flag, stage};
use agentsd_tests::{Daemon, Site, fails, mentions, programs, until};

use crate::shorthand::{all_serve, now, until_open};

/// Kills the puppet, and has each of its next processes exit as it starts.
async fn bring_down(daemon: &Daemon, puppet: &Puppet) {
    puppet.raise(flag::DOWN);
    process::signal(daemon.pid_of("puppet").await, Signal::KILL);
}

/// The first pause in which the puppet has died more than `deaths` times, and its length in seconds.
async fn pause_after(daemon: &Daemon, deaths: u64) -> (DriverStatus, f64) {
    let pauses = |driver: &DriverStatus| driver.restarts > deaths && driver.next_retry_at.is_some();
    let status = daemon.until_driver("puppet", "back off", pauses).await;
    let pause = status.next_retry_at.unwrap() - status.last_exit_at.unwrap();
    (status, pause)
}

async fn start_absent(config: &str) -> Daemon {
    let site = Site::new(config);
    site.write(format!("state/drivers/puppet/{}", flag::ABSENT), "");
    Daemon::start_in(&site).await
}

#[tokio::test]
async fn a_driver_that_keeps_exiting_is_failing_says_why_and_recovers_unaided() {
    let (daemon, puppet) = stage("backoff_max: 300ms").await;
    bring_down(&daemon, &puppet).await;
    assert!(daemon.until_state("puppet", State::Failing).await.restarts >= 5);

    let (status, pause) = pause_after(&daemon, 10).await;
    assert_eq!(status.state, State::Failing);
    assert!(pause < 3.0, "backoff_max did not hold: {pause} s");
    mentions(status.last_exit.unwrap(), &["status 1"]);
    mentions(status.stderr_tail.concat(), &[LAST_WORDS]);
    let shown = daemon.run("status puppet").await;
    shown.check(1);
    mentions(shown.stdout, &["failing", "status 1", LAST_WORDS]);

    mentions(fails(puppet.run(Kind::Once, "new", &[]).await, Code::Unavailable), &["failing"]);
    all_serve(&puppet.client).await;

    puppet.lower(flag::DOWN);
    daemon.until_state("puppet", State::Running).await;
    puppet.run(Kind::Once, "later", &[]).await.unwrap();
    assert_eq!(puppet.all_attempts().len(), 1);
    assert!(daemon.status().await.healthy);
}

#[tokio::test]
async fn the_pause_before_a_restart_grows() {
    let (daemon, puppet) = stage("").await;
    bring_down(&daemon, &puppet).await;
    let (status, first) = pause_after(&daemon, 2).await;
    let (_, later) = pause_after(&daemon, status.restarts + 2).await;
    assert!(later > 2.0 * first, "{first} s, and then {later} s");
}

#[tokio::test]
async fn a_call_that_was_open_before_its_driver_began_failing_waits_for_it() {
    let (daemon, puppet) = stage("backoff_max: 100ms").await;
    let call = puppet.begin(Kind::Repeatable, "patient", &[Step::Idle.at_first()]).await;
    bring_down(&daemon, &puppet).await;
    daemon.until_state("puppet", State::Failing).await;
    puppet.lower(flag::DOWN);
    assert_eq!(call.finish().await.unwrap().attempt.number, 2);
}

#[tokio::test]
async fn only_a_call_that_no_driver_has_seen_ends_as_unavailable() {
    let (daemon, puppet) = stage("start_timeout: 60s").await;
    let seen = puppet.begin(Kind::Repeatable, "seen", &[Step::Idle]).await;
    puppet.raise(flag::SLOW);
    puppet.raise(flag::ABSENT);
    process::signal(daemon.pid_of("puppet").await, Signal::KILL);
    daemon.until_state("puppet", State::Restarting).await;
    let unseen = puppet.send(Kind::Repeatable, "unseen", &[], Options::default()).await;
    until_open(&daemon, "puppet", 2).await;

    puppet.lower(flag::SLOW);
    fails(seen.finish().await, Code::Interrupted);
    fails(unseen.finish().await, Code::Unavailable);
}

#[tokio::test]
async fn a_call_that_waits_for_the_first_start_is_still_kept_from_what_is_the_operators() {
    let daemon = Daemon::with_defaults().await;
    let puppet = Puppet::of(&daemon).await;
    puppet.raise(flag::SLOW);
    let config = puppet::CONFIG.replace("$PUPPET", "$PUPPET, --for-operator");
    let call = async {
        until("the puppet's start", async || !puppet.starts().is_empty()).await;
        let early = puppet.send(Kind::Once, "early", &[], Options::default()).await;
        until_open(&daemon, "puppet", 1).await;
        puppet.lower(flag::SLOW);
        early.finish().await
    };
    let (reloaded, answer) = tokio::join!(daemon.reload(&config), call);
    reloaded.unwrap();
    fails(answer, Code::Denied);
    assert!(puppet.attempts("early").is_empty());
}

#[tokio::test]
async fn a_program_that_is_not_there_yet_is_failing_until_it_is() {
    let config = puppet::CONFIG.replace("$PUPPET", "$T/later") + "supervision: {backoff_max: 50ms}";
    let daemon = Daemon::start(&config).await;
    mentions(daemon.until_state("puppet", State::Failing).await.reason.unwrap(), &["later"]);
    all_serve(&daemon.client().await).await;

    programs::install(programs::puppet(), daemon.path("draft"));
    std::fs::rename(daemon.path("draft"), daemon.path("later")).unwrap();
    daemon.until_state("puppet", State::Running).await;
    Puppet::of(&daemon).await.run(Kind::Once, "first", &[]).await.unwrap();
}

#[tokio::test]
async fn an_absent_driver_is_no_fault_and_is_tried_again_at_a_later_call() {
    let daemon = start_absent(puppet::CONFIG).await;
    let puppet = Puppet::of(&daemon).await;
    let status = daemon.driver("puppet").await;
    assert_eq!((status.state, status.pid, status.restarts), (State::Absent, None, 0));
    mentions(daemon.run("status").await.ok(), &["absent", "no theatre"]);
    mentions(fails(puppet.run(Kind::Once, "early", &[]).await, Code::Unavailable), &["no theatre"]);
    all_serve(&puppet.client).await;

    puppet.lower(flag::ABSENT);
    puppet.run(Kind::Once, "later", &[]).await.unwrap();
    assert_eq!(daemon.driver("puppet").await.state, State::Running);
}

#[tokio::test]
async fn an_absent_driver_that_is_required_is_unhealthy() {
    let daemon = start_absent("drivers: {puppet: {command: [$PUPPET], required: true}}").await;
    assert_eq!(daemon.driver("puppet").await.state, State::Absent);
    daemon.run("status").await.check(1);
}

#[tokio::test]
async fn a_stop_lets_open_calls_finish_and_refuses_new_ones_until_a_start() {
    let (daemon, puppet) = stage("").await;
    let (operator, pid) = (daemon.operator().await, daemon.pid_of("puppet").await);
    let open = puppet.begin(Kind::Once, "open", &[Step::wait_for("go")]).await;
    let stop = operator.open(sys::Stop { driver: "puppet".into() }).await.unwrap();
    puppet.until_noted(puppet::Note::Draining { pid }).await;
    puppet.raise("go");
    open.finish().await.unwrap();
    assert_eq!(stop.finish().await.unwrap().state, State::Stopped);
    assert!(!process::is_alive(pid) && daemon.status().await.healthy);
    mentions(fails(puppet.run(Kind::Once, "new", &[]).await, Code::Unavailable), &["stopped"]);

    operator.call(sys::Start { driver: "puppet".into() }).await.unwrap();
    puppet.run(Kind::Once, "later", &[]).await.unwrap();
}

#[tokio::test]
async fn a_disabled_driver_has_no_process() {
    let daemon = Daemon::start("drivers: {timer: {enabled: false}}").await;
    let status = daemon.driver("timer").await;
    assert_eq!((status.state, status.pid, status.healthy), (State::Stopped, None, true));
    mentions(fails(daemon.client().await.call(now()).await, Code::Unavailable), &["disabled"]);
}
