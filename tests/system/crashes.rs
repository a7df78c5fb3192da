//! What becomes of calls when their driver dies.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::wire::Options;
use agentsd_tests::process::{self, Signal};
use agentsd_tests::puppet::{Kind, Step, flag, stage};
use agentsd_tests::{Daemon, fails, mentions, until_some};

use crate::load::Load;
use crate::shorthand::{BUILT_IN, append, deadline, now, read, remember, until_open, write};

#[tokio::test]
async fn repeatable_calls_are_sent_again_in_order_with_their_keys() {
    let (daemon, puppet) = stage("").await;
    let mut calls = Vec::new();
    for tag in ["a", "b", "c", "d"] {
        calls.push(puppet.begin(Kind::Repeatable, tag, &[Step::Idle.at_first()]).await);
    }
    daemon.kill_driver("puppet").await;
    for call in calls {
        call.finish().await.unwrap();
    }
    let attempts = puppet.all_attempts();
    assert_eq!(attempts.len(), 8);
    for (first, second) in attempts.iter().zip(&attempts[4..]) {
        assert_eq!((&second.tag, &second.key, second.number), (&first.tag, &first.key, 2));
        assert!(second.timeout_ms <= first.timeout_ms, "the deadline began anew");
    }
}

#[tokio::test]
async fn any_other_call_is_interrupted_and_never_sent_again() {
    let (daemon, puppet) = stage("").await;
    let short = puppet.begin(Kind::Once, "short", &[Step::Idle]).await;
    let long = puppet.begin(Kind::Long, "long", &[Step::Idle]).await;
    daemon.kill_driver("puppet").await;
    fails(short.finish().await, Code::Interrupted);
    fails(long.finish().await, Code::Interrupted);
    puppet.run(Kind::Once, "next", &[]).await.unwrap();
    assert_eq!(puppet.all_attempts().len(), 3);
}

#[tokio::test]
async fn an_answer_written_just_before_the_death_is_not_lost() {
    let (daemon, puppet) = stage("stable_after: 1ms, backoff_max: 1ms").await;
    for kind in [Kind::Once, Kind::Repeatable].repeat(2) {
        let pid = daemon.pid_of("puppet").await;
        let outcome = puppet.run(kind, "last", &[Step::Answer, Step::Exit]).await.unwrap();
        assert_eq!(outcome.attempt.number, 1);
        daemon.until_renewed("puppet", pid).await;
    }
}

#[tokio::test]
async fn calls_that_arrive_during_the_gap_wait_and_then_run_once() {
    let (daemon, puppet) = stage("").await;
    puppet.raise(flag::SLOW);
    process::signal(daemon.pid_of("puppet").await, Signal::KILL);
    daemon.until_driver("puppet", "die", |driver| driver.restarts == 1).await;

    let held = puppet.send(Kind::Once, "held", &[], Options::default()).await;
    let gap = until_open(&daemon, "puppet", 1).await;
    assert_eq!(gap.state, State::Restarting);
    mentions(gap.reason.unwrap(), &["SIGKILL"]);
    puppet.client.call(now()).await.unwrap();

    puppet.lower(flag::SLOW);
    assert_eq!(held.finish().await.unwrap().attempt.number, 1);
}

#[tokio::test]
async fn a_held_call_that_times_out_or_is_cancelled_never_runs() {
    let (daemon, puppet) = stage("").await;
    puppet.raise(flag::SLOW);
    process::signal(daemon.pid_of("puppet").await, Signal::KILL);
    daemon.until_state("puppet", State::Restarting).await;

    let hurried = puppet.send(Kind::Once, "hurried", &[], deadline(50)).await;
    fails(hurried.finish().await, Code::Timeout);
    let regretted = puppet.send(Kind::Once, "regretted", &[], Options::default()).await;
    regretted.0.cancel();
    fails(regretted.finish().await, Code::Cancelled);

    puppet.lower(flag::SLOW);
    puppet.run(Kind::Once, "next", &[]).await.unwrap();
    assert_eq!(puppet.all_attempts().len(), 1);
}

#[tokio::test]
async fn a_death_is_noticed_without_the_watchdog_and_status_says_how_it_came() {
    let (daemon, puppet) = stage("ping_interval: 1h, ping_timeout: 1h").await;
    let deaths = [(Step::Exit, "status 1"), (Step::Abort, "SIGABRT"), (Step::HangUp, "socket")];
    for ((step, words), restarts) in deaths.into_iter().zip(1..) {
        let pid = daemon.pid_of("puppet").await;
        fails(puppet.run(Kind::Long, "fatal", &[step, Step::Idle]).await, Code::Interrupted);
        let status = daemon.until_renewed("puppet", pid).await;
        mentions(status.last_exit.unwrap(), &[words]);
        assert_eq!((status.restarts, status.restarts_1h), (restarts, restarts));
        assert!(status.last_exit_at.is_some() && !process::is_alive(pid));
    }
}

#[tokio::test]
async fn kills_from_outside_accuse_neither_the_driver_nor_its_call() {
    let (daemon, puppet) = stage("").await;
    let call = puppet.begin(Kind::Stream, "innocent", &[Step::wait_for("go")]).await;
    for (signal, kills) in [Signal::KILL, Signal::TERM].repeat(6).into_iter().zip(1..) {
        process::signal(puppet.until_attempt("innocent", kills).await.pid, signal);
        puppet.until_attempt("innocent", kills + 1).await;
    }
    puppet.raise("go");
    assert_eq!(call.finish().await.unwrap().attempt.number, 13);

    let status = daemon.driver("puppet").await;
    assert_eq!((status.state, status.restarts), (State::Running, 12));
    mentions(daemon.run("status").await.ok(), &[&status.warnings[0]]);
}

#[tokio::test]
async fn the_built_in_drivers_are_killed_under_load_and_no_call_notices() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    let mut load = Load::start(move |number| {
        let (client, name) = (client.clone(), number.to_string());
        async move {
            client.call(write(&name, name.as_str())).await?;
            assert_eq!(client.call(remember(&name, number)).await?.version, 1);
            assert_eq!(client.call(read(&name)).await?.data, Some(name.into()));
            client.call(now()).await.map(drop)
        }
    })
    .await;
    for driver in BUILT_IN.repeat(3) {
        daemon.kill_driver(driver).await;
        load.goes_on().await;
    }
    load.finish().await;
}

#[tokio::test]
async fn an_append_is_in_its_file_once_if_acknowledged_and_at_most_once_if_not() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    let mut calls = Vec::new();
    for number in 0..600 {
        calls.push(client.open(append("log", format!("{number}\n"))).await.unwrap());
        if number % 200 == 100 {
            daemon.kill_driver("fs").await;
        }
    }
    let mut outcomes = Vec::new();
    for call in calls {
        outcomes.push(call.finish().await);
    }
    let log = daemon.read("workspaces/default/log");
    let landed: Vec<usize> = log.lines().map(|line| line.parse().unwrap()).collect();
    assert!(landed.is_sorted_by(|earlier, later| earlier < later), "{landed:?}");
    for (number, outcome) in outcomes.into_iter().enumerate() {
        match outcome {
            Ok(_) => assert!(landed.contains(&number), "{number} is lost"),
            failure => drop(fails(failure, Code::Interrupted)),
        }
    }
}

#[tokio::test]
async fn what_a_driver_started_ends_with_it_even_in_another_session() {
    let (daemon, puppet) = stage("").await;
    puppet.run(Kind::Once, "parent", &[Step::Daemonize]).await.unwrap();
    let sleeper = sleeper_under(&daemon).await;
    daemon.kill_driver("puppet").await;
    process::until_gone(sleeper).await;
}

/// The process that [`Step::Daemonize`] has started.
pub async fn sleeper_under(daemon: &Daemon) -> u32 {
    let sleeps = |pid: &u32| process::command_line(*pid) == "sleep 999";
    until_some("the sleeper", async || process::descendants(daemon.pid()).into_iter().find(sleeps))
        .await
}
