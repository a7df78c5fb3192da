//! The network driver: HTTP requests, connections and listeners, within an agent's grant.
//!
//! Every outgoing socket comes from `dial`, the one place that applies `hosts`. A start opens
//! nothing and reads no file, so it needs no network. `docs/network.md` is the manual.

mod accounts;
mod availability;
mod connection;
mod dial;
mod handlers;
mod http;
mod listener;
mod tunnel;

use std::process::ExitCode;

use accounts::Accounts;
use agentsd_runtime::driver::{self, Driver, Start};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Error, Result, syscalls};
use connection::Handles;
use dial::Target;
use listener::Listeners;

/// The most bytes in one item. The largest datagram fits.
const PIECE: usize = 64 * KIB;

pub fn main() -> ExitCode {
    driver::run(syscalls::network::routes(), env!("CARGO_PKG_VERSION"), start)
}

struct Network {
    accounts: Accounts,
    handles: Handles,
    listeners: Listeners,
    probe: Option<Target>,
}

/// The keys that it takes under `settings`.
pub const SETTINGS: &[&str] = &["probe"];

#[derive(Default, serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map")]
struct Settings {
    /// What `network.available` connects to.
    probe: Option<String>,
}

async fn start(start: Start) -> Result<Network> {
    let bad = |bad: Error| Error::invalid(format!("drivers.network.settings: {}", bad.message));
    let settings = Payload::of(&start.settings).decode::<Option<Settings>>().map_err(bad)?;
    let probe = settings.unwrap_or_default().probe;
    let probe = probe.map(|probe| Target::parse("probe", &probe)).transpose().map_err(bad)?;
    // Last, since a process that fails to start must leave the kept connections for the next.
    let handles = Handles::default();
    let listeners = Listeners::inherit(start.kept, start.supervisor, handles.clone());
    Ok(Network { accounts: Accounts::default(), handles, listeners, probe })
}

impl Driver for Network {
    async fn drain(&self) -> Result<()> {
        self.listeners.hand_over_unclaimed();
        Ok(())
    }
}
