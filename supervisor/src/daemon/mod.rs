//! The supervisor: a ractor tree on one thread.
//!
//! ```text
//! root ─┬─ listener ── session, one for each connection
//!       ├─ bus         who may call what, and which driver serves it
//!       └─ driver      one for each; carries out what its `machine` decides
//! ```
//!
//! A call goes session → bus → driver, and its answer driver → session.
//!
//! **No handler waits** for a driver, an agent or a disk, since everything shares the thread: sockets
//! have reader and writer tasks, and file work goes to the blocking pool. **Mailboxes have no bound**,
//! so whatever enters one from outside first takes a share of a budget (`account`) or a permit.
//!
//! The thread is the process's main one, to which the kernel gives the orphans of a dead driver.

mod account;
mod bus;
mod driver;
mod host;
mod keepers;
mod kernel;
mod listener;
mod machine;
mod mailbox;
mod occasions;
mod on_demand;
mod records;
mod reload;
mod root;
mod session;
mod sys;
mod version;
mod welcome;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use agentsd_runtime::home::Home;
use anyhow::Context;
pub use host::janitor::janitor;
use host::socket::Socket;
pub use host::state::FORMAT as STATE_FORMAT;
use host::state::StateFolder;
pub(crate) use host::state::new_token;
pub use host::systemd::VARIABLES as SYSTEMD_VARIABLES;
pub use on_demand::VARIABLE as ON_DEMAND;
use records::Records;

use crate::config;

// `agentsd driver check` borrows these, so that it treats a driver just as the daemon does.
#[rustfmt::skip]
pub(crate) use {driver::{Kept, Output}, host::children::Children, machine::{Catalog, check_frame}};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Runs the daemon until it is told to stop. Call it on the main thread.
pub fn serve(home: Home, config_file: Option<PathBuf>) -> ExitCode {
    let serve = |idle_limit| succeeded(run(home, config_file.as_deref(), idle_limit));
    let served = match on_demand::idle_limit() {
        Ok(None) => serve(None),
        Ok(idle_limit) => succeeded(on_demand::detach(|| serve(idle_limit))),
        Err(error) => succeeded(Err(error)),
    };
    if served { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn succeeded(outcome: anyhow::Result<()>) -> bool {
    outcome.map_err(|error| writeln!(std::io::stderr(), "agentsd: {error:#}")).is_ok()
}

fn run(home: Home, config_file: Option<&Path>, idle_limit: Option<Duration>) -> anyhow::Result<()> {
    let activated = host::systemd::activated_socket()?;
    home.check_socket_path().map_err(|error| anyhow::anyhow!(error.message))?;
    let config = config::load(&home, config_file)?;
    let state = StateFolder::lock(&home)?;
    // Before there is a socket, or a client that waits for one would come with no token.
    state.enrol(&config)?;
    host::raise_descriptor_limit();

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start the runtime")?;
    let served = runtime.block_on(async {
        crate::footprint::shed_after_start();
        let records = Records::open(&home.state)?;
        let log = records::logging::install(records.logs.clone());
        let socket = Socket::open(&home, activated, &config)?;
        if idle_limit.is_some() {
            on_demand::release_starter()?;
        }
        let config_file = config_file.and(config.file.clone());
        let served = root::run(root::Plan {
            state,
            records: records.clone(),
            socket,
            config,
            config_file,
            idle_limit,
        });
        let served = served.await;
        records.flush().await;
        log.finish();
        served
    });
    runtime.shutdown_background();
    served
}
