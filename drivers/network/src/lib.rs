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
mod kept;
mod listener;
mod settings;
mod tunnel;

use std::process::ExitCode;

use accounts::Accounts;
use agentsd_runtime::driver::{self, Driver, Start};
use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Result, syscalls};
use connection::Handles;
use dial::Target;
use listener::Listeners;
pub use settings::SETTINGS;

/// The most bytes in one item. The largest datagram fits.
const PIECE: usize = 64 * KIB;

pub fn main() -> ExitCode {
    driver::run(syscalls::network::routes(), env!("CARGO_PKG_VERSION"), Network::start)
}

struct Network {
    accounts: Accounts,
    handles: Handles,
    listeners: Listeners,
    probe: Option<Target>,
}

impl Network {
    async fn start(start: Start) -> Result<Self> {
        let probe = settings::probe(&start.settings)?;
        // Last, since a process that fails to start must leave the kept connections for the next.
        let handles = Handles::default();
        let listeners = Listeners::inherit(start.kept, start.supervisor, handles.clone());
        Ok(Self { accounts: Accounts::default(), handles, listeners, probe })
    }
}

impl Driver for Network {
    async fn drain(&self) -> Result<()> {
        self.listeners.hand_over_unclaimed();
        Ok(())
    }
}
