//! `limits.calls_per_second`.

use std::time::Instant;

use agentsd_runtime::Code;
use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::sys;
use agentsd_runtime::wire::{Options, Payload};
use agentsd_tests::{Daemon, fails, mentions, until};
use futures_util::future::join_all;

use crate::shorthand::now;

const FLOOD: usize = 200;

fn config(limits: &str) -> String {
    format!(
        "drivers: {{puppet: {{command: [$PUPPET, --with, puppet.stop]}}}}
agents:
  default: {{allow: [timer.*, puppet.*], limits: {{{limits}}}}}
  other: {{allow: [timer.*]}}"
    )
}

/// How many of a flood of calls pass. The others must be refused for the rate.
async fn flood(client: &Client) -> usize {
    let answers = join_all((0..FLOOD).map(|_| client.call(now()))).await;
    let (passed, refused): (Vec<_>, Vec<_>) = answers.into_iter().partition(Result::is_ok);
    for refusal in refused {
        mentions(fails(refusal, Code::Busy), &["agents.default.limits.calls_per_second"]);
    }
    passed.len()
}

#[tokio::test]
async fn the_limit_binds_one_agent_across_its_connections_and_lets_up() {
    let daemon = Daemon::start(&config("calls_per_second: 3")).await;
    let (began, mut passed) = (Instant::now(), 0);
    for _ in 0..8 {
        passed += flood(&daemon.client().await).await;
    }
    let earned = 3.0 + 3.0 * began.elapsed().as_secs_f64();
    assert!(passed >= 3 && passed as f64 <= earned, "{passed} calls passed, of {earned} earned");
    assert_eq!(flood(&daemon.client_as("other").await).await, FLOOD);

    let client = daemon.client().await;
    until("a call to pass", async || client.call(now()).await.is_ok()).await;
}

#[tokio::test]
async fn past_the_limit_an_agent_can_still_stop_its_work_and_ask_who_it_is() {
    let daemon = Daemon::start(&config("calls_per_second: 1")).await;
    let client = daemon.client().await;
    for _ in 0..5 {
        assert!(flood(&client).await < FLOOD);
        let stop = client.open_raw("puppet.stop", Payload::EMPTY_MAP, Options::default()).await;
        stop.unwrap().finish().await.unwrap();
        client.call(sys::Info::default()).await.unwrap();
    }
}

#[tokio::test]
async fn the_limit_follows_a_reload() {
    let daemon = Daemon::start(&config("")).await;
    let client = daemon.client().await;
    for (limits, binds) in [
        ("calls_per_second: 1", true),
        ("calls_per_second: 200", false),
        ("calls_per_second: 2", true),
        ("", false),
    ] {
        daemon.reload(&config(limits)).await.unwrap();
        assert_eq!(flood(&client).await < FLOOD, binds, "{limits}");
    }
}
