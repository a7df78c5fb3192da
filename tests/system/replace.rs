//! A hot replace fails no call, whatever the replacement turns out to be.

use std::time::Duration;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::sys::{self, State};
use agentsd_runtime::wire::Options;
use agentsd_tests::process::{self, Signal};
use agentsd_tests::puppet::{CONFIG, Kind, Note, Puppet, Step, flag, stage};
use agentsd_tests::{Daemon, fails, mentions, programs, until_some};
use serde_json::json;

use crate::load::Load;
use crate::shorthand::{BUILT_IN, append, now, pids, remember, until_open};

const SECOND: &str = "$PUPPET --version 2";

async fn version(puppet: &Puppet) -> String {
    puppet.run(Kind::Repeatable, "version", &[]).await.unwrap().version
}

#[tokio::test]
async fn the_built_in_drivers_are_replaced_under_load_and_each_call_runs_once() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    let mut load = Load::start(move |number| {
        let client = client.clone();
        async move {
            client.call(append("log", format!("{number}\n"))).await?;
            assert_eq!(client.call(remember(&number.to_string(), 0)).await?.version, 1);
            client.call(now()).await.map(drop)
        }
    })
    .await;
    for name in BUILT_IN {
        // What someone who patches one driver builds, and then the configured one again.
        let alone = programs::built(&format!("agentsd-{name}"));
        for command in [&format!("'{}'", alone.display()), ""] {
            let old = daemon.pid_of(name).await;
            let new = daemon.replace(name, command).await.unwrap();
            assert_eq!((new.state, new.restarts), (State::Running, 0));
            process::until_gone(old).await;
            load.goes_on().await;
        }
    }
    let calls = load.finish().await;
    let log = daemon.read("workspaces/default/log");
    let mut landed: Vec<u64> = log.lines().map(|line| line.parse().unwrap()).collect();
    landed.sort_unstable();
    assert_eq!(landed, Vec::from_iter(0..calls));
}

#[tokio::test]
async fn short_calls_finish_on_the_old_process_while_repeatable_and_new_ones_wait_for_the_new() {
    let (daemon, puppet) = stage("").await;
    let pid = daemon.pid_of("puppet").await;
    let short = puppet.begin(Kind::Once, "short", &[Step::wait_for("go")]).await;
    let moved = puppet.begin(Kind::Stream, "moved", &[Step::Idle.at_first()]).await;
    let meanwhile = async {
        puppet.until_noted(Note::Draining { pid }).await;
        let held = puppet.send(Kind::Once, "held", &[], Options::default()).await;
        let status = until_open(&daemon, "puppet", 3).await;
        assert_eq!((status.state, status.healthy), (State::Replacing, true));
        assert_eq!(puppet.starts().len(), 1, "the new process started before the old one let go");
        puppet.raise("go");
        held
    };
    let (replaced, held) = tokio::join!(daemon.replace("puppet", SECOND), meanwhile);
    assert_eq!(replaced.unwrap().version.unwrap(), "2");

    assert_eq!(short.finish().await.unwrap().version, "1");
    assert_eq!(held.finish().await.unwrap().version, "2");
    let moved = moved.finish().await.unwrap();
    assert_eq!((&*moved.version, &moved.attempt.key), ("2", &puppet.attempts("moved")[0].key));
}

#[tokio::test]
async fn a_long_call_keeps_the_old_process_until_it_ends() {
    let (daemon, puppet) = stage("drain_timeout: 1s").await;
    let old = daemon.pid_of("puppet").await;
    let long =
        puppet.begin(Kind::Long, "download", &[Step::wait_for("go"), Step::Sleep(1500)]).await;
    daemon.replace("puppet", SECOND).await.unwrap();
    assert_eq!(version(&puppet).await, "2");

    puppet.raise("go");
    assert_eq!(long.finish().await.unwrap().attempt.pid, old);
    process::until_gone(old).await;
    assert_eq!(daemon.driver("puppet").await.restarts, 0);
}

#[tokio::test]
async fn an_old_process_that_does_not_drain_is_killed() {
    let (daemon, puppet) = stage("drain_timeout: 300ms").await;
    let old = daemon.replace("puppet", "$PUPPET --never-drains").await.unwrap().pid.unwrap();
    let repeatable = puppet.begin(Kind::Repeatable, "repeatable", &[Step::Idle.at_first()]).await;
    let once = puppet.begin(Kind::Once, "once", &[Step::Idle]).await;
    daemon.replace("puppet", SECOND).await.unwrap();
    assert!(!process::is_alive(old));
    assert_eq!(repeatable.finish().await.unwrap().version, "2");
    fails(once.finish().await, Code::Interrupted);
}

#[tokio::test]
async fn a_replacement_with_no_fitting_hello_is_refused_and_the_old_process_never_notices() {
    let (daemon, puppet) = stage("start_timeout: 2s").await;
    let (pid, load) = (daemon.pid_of("puppet").await, Load::on(&puppet, Kind::Once).await);
    for (command, cause) in [
        ("/bin/false", "status 1"),
        ("$T/missing", "missing"),
        ("$T/agentsd.yaml", "denied"),
        ("$PUPPET --mute", "hello"),
        ("$PUPPET --protocol 2", "protocol 2"),
        ("$PUPPET --name other", "`other`"),
        ("$PUPPET --without puppet.long", "puppet.long"),
    ] {
        mentions(daemon.replace("puppet", command).await.unwrap_err().message, &[cause]);
    }
    load.finish().await;
    assert_eq!(daemon.pid_of("puppet").await, pid);
    let mutes = process::descendants(daemon.pid()).into_iter().map(process::command_line);
    assert_eq!(mutes.filter(|line| line.contains("--mute")).count(), 0);
}

#[tokio::test]
async fn a_replacement_that_cannot_start_gives_way_to_the_previous_version() {
    let (daemon, puppet) = stage("").await;
    let load = Load::on(&puppet, Kind::Once).await;
    let refused = daemon.replace("puppet", "$PUPPET --version 2 --cannot-start").await;
    mentions(refused.unwrap_err().message, &["curtain"]);
    assert_eq!(version(&puppet).await, "1");
    load.finish().await;
}

#[tokio::test]
async fn a_replacement_that_dies_on_its_first_call_is_rolled_back() {
    let (daemon, puppet) = stage("stable_after: 1h").await;
    let mut load = Load::on(&puppet, Kind::Repeatable).await;
    for deaths in 1..=6 {
        daemon.replace("puppet", "$PUPPET --version 2 --fragile").await.unwrap();
        daemon.until_driver("puppet", "die", |driver| driver.restarts == deaths).await;
        assert_eq!(version(&puppet).await, "1");
        load.goes_on().await;
    }
    load.finish().await;
    assert!(!daemon.driver("puppet").await.temporary);
}

#[tokio::test]
async fn a_replacement_that_is_killed_from_outside_stays() {
    let (daemon, puppet) = stage("stable_after: 1h").await;
    daemon.replace("puppet", SECOND).await.unwrap();
    daemon.kill_driver("puppet").await;
    assert_eq!(version(&puppet).await, "2");
}

#[tokio::test]
async fn a_replacement_that_dies_once_it_is_stable_stays() {
    let (daemon, puppet) = stage("stable_after: 100ms").await;
    daemon.replace("puppet", SECOND).await.unwrap();
    fails(puppet.run(Kind::Once, "late", &[Step::Sleep(200), Step::Exit]).await, Code::Interrupted);
    assert_eq!(version(&puppet).await, "2");
}

#[tokio::test]
async fn a_rollback_and_a_restart_fail_no_call() {
    let (daemon, puppet) = stage("").await;
    let (operator, load) = (daemon.operator().await, Load::on(&puppet, Kind::Once).await);
    let rollback = async || operator.call(sys::Rollback { driver: "puppet".into() }).await;
    fails(rollback().await, Code::Conflict);

    let second = daemon.replace("puppet", SECOND).await.unwrap();
    let restarted = operator.call(sys::Restart { driver: "puppet".into() }).await.unwrap();
    assert_ne!(restarted.pid, second.pid);
    assert_eq!(version(&puppet).await, "2");
    rollback().await.unwrap();
    assert_eq!(version(&puppet).await, "1");

    let calls = load.finish().await;
    assert_eq!(puppet.all_attempts().len() as u64, calls + 2);
}

#[tokio::test]
async fn a_newer_driver_brings_new_calls_which_a_pattern_already_grants() {
    let (daemon, puppet) = stage("").await;
    let mut session = daemon.raw().await;
    fails(session.call(1, "puppet.encore", &json!({})).await, Code::UnknownCall);
    daemon.replace("puppet", "$PUPPET --with puppet.encore").await.unwrap();
    session.call(2, "puppet.encore", &json!({})).await.unwrap();
    let offered = puppet.client.call(sys::Info::default()).await.unwrap().calls;
    assert!(offered.iter().any(|spec| spec.name == "puppet.encore"));
}

#[tokio::test]
async fn replaces_that_come_together_all_end() {
    let (daemon, puppet) = stage("").await;
    let load = Load::on(&puppet, Kind::Once).await;
    let replaces = [SECOND; 6].map(|command| daemon.replace("puppet", command));
    futures_util::future::try_join_all(replaces).await.unwrap();
    load.finish().await;
    assert_eq!(version(&puppet).await, "2");
}

/// The signal that ends a driver with its daemon follows the thread that spawned it, and tokio
/// retires a thread that has been idle for 10 s. Even a look at the status would keep one busy.
#[tokio::test]
async fn a_replaced_driver_outlives_the_daemons_idle_threads() {
    let (daemon, _) = stage("").await;
    daemon.replace("fs", "").await.unwrap();
    daemon.replace("puppet", SECOND).await.unwrap();
    let before = pids(&daemon).await;
    tokio::time::sleep(Duration::from_secs(13)).await;
    assert_eq!(pids(&daemon).await, before);
}

#[tokio::test]
async fn appends_sent_without_waiting_keep_their_order_through_replaces() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    let lines: Vec<_> = (0..3000).map(|number| format!("{number}\n")).collect();
    let mut calls = Vec::new();
    for batch in lines.chunks(1000) {
        for line in batch {
            calls.push(client.open(append("log", line.as_str())).await.unwrap());
        }
        daemon.replace("fs", "").await.unwrap();
    }
    for call in calls {
        call.finish().await.unwrap();
    }
    assert!(daemon.read("workspaces/default/log") == lines.concat());
}

#[tokio::test]
async fn a_crash_during_the_drain_hands_over_at_once() {
    let (daemon, puppet) = stage("drain_timeout: 1h").await;
    let pid = daemon.replace("puppet", "$PUPPET --never-drains").await.unwrap().pid.unwrap();
    let open = puppet.begin(Kind::Repeatable, "open", &[Step::Idle.at_first()]).await;
    let (replaced, ()) = tokio::join!(daemon.replace("puppet", SECOND), async {
        puppet.until_noted(Note::Draining { pid }).await;
        process::signal(pid, Signal::KILL);
    });
    replaced.unwrap();
    assert_eq!(open.finish().await.unwrap().version, "2");
}

#[tokio::test]
async fn a_replacement_that_is_killed_as_it_starts_fails_no_call() {
    let (daemon, puppet) = stage("start_timeout: 1h").await;
    let load = Load::on(&puppet, Kind::Once).await;
    puppet.raise(flag::SLOW);
    let (replaced, ()) = tokio::join!(daemon.replace("puppet", SECOND), async {
        let second = until_some("a second start", async || puppet.starts().get(1).copied()).await;
        process::signal(second, Signal::KILL);
        puppet.lower(flag::SLOW);
    });
    mentions(replaced.unwrap_err().message, &["SIGKILL"]);
    assert_eq!(version(&puppet).await, "1");
    load.finish().await;
}

#[tokio::test]
async fn a_long_call_on_the_old_process_can_still_be_cancelled_or_interrupted() {
    let (daemon, puppet) = stage("stable_after: 1h").await;
    let old = daemon.pid_of("puppet").await;
    let cancelled = puppet.begin(Kind::Long, "cancelled", &[Step::Idle]).await;
    let fatal = puppet.begin(Kind::Long, "fatal", &[Step::wait_for("go"), Step::Exit]).await;
    let new = daemon.replace("puppet", SECOND).await.unwrap().pid.unwrap();

    cancelled.0.cancel();
    puppet.until_noted(Note::Cancelled { tag: "cancelled".into() }).await;
    puppet.raise("go");
    fails(fatal.finish().await, Code::Interrupted);
    assert!(!process::is_alive(old));
    assert_eq!(daemon.pid_of("puppet").await, new, "the old process's death was held against it");
}

#[tokio::test]
async fn a_version_that_never_served_is_not_rolled_back_to() {
    let daemon = Daemon::start(&CONFIG.replace("$PUPPET", "$T/typo")).await;
    daemon.reload(&format!("{CONFIG}supervision: {{stable_after: 1h}}")).await.unwrap();
    let puppet = Puppet::of(&daemon).await;
    puppet.run(Kind::Repeatable, "dies once", &[Step::Exit.at_first()]).await.unwrap();
    assert!(!daemon.driver("puppet").await.temporary);
    daemon.run("driver rollback puppet").await.exits(1);
}

#[tokio::test]
async fn a_stopped_driver_refuses_a_wrong_program_and_stays_stopped_with_a_right_one() {
    let (daemon, _) = stage("").await;
    daemon.run("driver stop puppet").await.ok();
    fails(daemon.replace("puppet", "/bin/false").await, Code::Conflict);
    let replaced = daemon.replace("puppet", "$PUPPET --version 2").await.unwrap();
    assert_eq!(replaced.state, State::Stopped);
    daemon.run("driver start puppet").await.ok();
    assert_eq!(daemon.driver("puppet").await.version.unwrap(), "2");
}

#[tokio::test]
async fn a_serial_driver_may_work_through_its_backlog_past_the_drain_timeout() {
    let config = CONFIG.replace("$PUPPET", "$PUPPET, --serial");
    let daemon = Daemon::start(&format!("{config}supervision: {{drain_timeout: 3s}}")).await;
    let (puppet, mut calls) = (Puppet::of(&daemon).await, Vec::new());
    for _ in 0..7 {
        calls.push(puppet.send(Kind::Once, "slow", &[Step::Sleep(700)], Options::default()).await);
    }
    puppet.until_attempt("slow", 1).await;
    assert_eq!(daemon.replace("puppet", "$PUPPET").await.unwrap().restarts, 0);
    for call in calls {
        call.finish().await.unwrap();
    }
}
