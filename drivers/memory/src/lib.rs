//! The memory driver: durable keys and values, with scopes, versions, expiry and search.
//!
//! `handlers` checks a call, `scope`, `version` and `search` hold the rules, and a `Backend` keeps
//! the data. `docs/memory.md` is the manual.

mod backend;
mod handlers;
mod local;
mod scope;
mod search;
mod turns;
mod version;

use std::process::ExitCode;

use agentsd_runtime::driver::{self, Driver, Start};
use agentsd_runtime::syscalls::memory;
use agentsd_runtime::wire::Payload;
use agentsd_runtime::{Error, Result};
use backend::Backend;
use local::Local;
use turns::Turns;

pub fn main() -> ExitCode {
    driver::run(memory::routes(), env!("CARGO_PKG_VERSION"), start)
}

struct Memory<B> {
    backend: B,
    searches: Turns,
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields, expecting = "a map")]
struct Settings {}

async fn start(start: Start) -> Result<Memory<Local>> {
    Payload::of(&start.settings).decode::<Option<Settings>>().map_err(|bad| {
        Error::invalid(format!("drivers.memory.settings: {}; remove it", bad.message))
    })?;
    Ok(Memory { backend: Local::open(start.state_dir).await?, searches: Turns::default() })
}

impl<B: Backend> Driver for Memory<B> {
    async fn drain(&self) -> Result<()> {
        self.backend.close().await
    }

    fn is_wedged(&self) -> bool {
        self.backend.is_wedged()
    }
}
