//! The drill's own daemon, as seen over the wire.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use agentsd_runtime::client::Client;
use agentsd_runtime::home::{DEFAULT_AGENT, Home};
use agentsd_runtime::syscalls::{Syscall, sys};
use agentsd_runtime::wire::OPERATOR;
use agentsd_runtime::{Error, Result};
use serde::Serialize;
use serde_json::{Map, json};
use tokio::time::{Instant, sleep, timeout};

use super::{DRIVERS, PATIENCE, StandIn};
use crate::cli::failure::{Failure, Outcome};

pub const PING_TIMEOUT: Duration = Duration::from_millis(500);
const GLANCE: Duration = Duration::from_millis(10);

pub struct Daemon {
    pub home: PathBuf,
    pub pid: u32,
    pub agent: Client,
    pub operator: Client,
}

/// What the supervisor itself takes up.
#[derive(Clone, Copy, Serialize)]
pub struct Footprint {
    pub rss_bytes: u64,
    pub descriptors: usize,
}

/// As JSON, which is YAML too.
pub fn configuration(stand_ins: &[StandIn], sandbox: bool, website: SocketAddr) -> String {
    let drivers = stand_ins.iter().map(|it| (it.driver.clone(), json!({ "command": it.command })));
    let supervision = json!({
        // Short, or a drill would do little but wait for its freezes to be noticed.
        "ping_interval": "25ms",
        "ping_timeout": format!("{}ms", PING_TIMEOUT.as_millis()),
        // On a loaded machine a healthy driver may miss so short a ping. With these, that costs a
        // restart and no more: a death after a start is never quick, so none adds up to `failing`.
        "stable_after": "1ms",
        "backoff_max": "100ms",
    });
    let allow = DRIVERS.map(|driver| format!("{driver}.*"));
    let agents =
        json!({ DEFAULT_AGENT: { "allow": allow, "sandbox": sandbox, "hosts": [website] } });
    json!({ "supervision": supervision, "drivers": Map::from_iter(drivers), "agents": agents })
        .to_string()
}

impl Daemon {
    /// Waits for the daemon to listen.
    pub async fn connect(home: PathBuf) -> Outcome<Self> {
        let (files, began) = (Home::under(&home), Instant::now());
        let connect = async |agent| Client::connect(files.endpoint_of(agent)?).await;
        let operator = loop {
            match connect(OPERATOR).await {
                Err(_) if began.elapsed() < PATIENCE => sleep(GLANCE).await,
                connected => break connected?,
            }
        };
        let mut daemon = Self { home, pid: 0, agent: connect(DEFAULT_AGENT).await?, operator };
        daemon.pid = daemon.ask(sys::Status {}).await?.pid;
        Ok(daemon)
    }

    /// Makes a call as the operator.
    pub async fn ask<S: Syscall>(&self, args: S) -> Result<S::Output> {
        let unanswered = |_| Error::timeout(format!("{} had no answer in {PATIENCE:?}", S::NAME));
        timeout(PATIENCE, self.operator.call(args)).await.map_err(unanswered)?
    }

    pub async fn status_of(&self, driver: &str) -> Outcome<sys::DriverStatus> {
        let mut drivers = self.ask(sys::Status {}).await?.drivers.into_iter();
        let status = drivers.find(|status| status.name == driver);
        status.ok_or_else(|| Failure::failed(format!("the daemon has no {driver} driver")))
    }

    /// Descriptors are the fewest of several glances, since a replaced driver takes a moment to go.
    pub async fn footprint(&self) -> Outcome<Footprint> {
        let mut descriptors = usize::MAX;
        for _ in 0..10 {
            sleep(GLANCE).await;
            let open = std::fs::read_dir(format!("/proc/{}/fd", self.pid));
            let open = open.map_err(|cause| Failure::io("cannot count descriptors", &cause))?;
            descriptors = descriptors.min(open.count());
        }
        Ok(Footprint { rss_bytes: self.ask(sys::Status {}).await?.rss_bytes, descriptors })
    }
}
