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

use agentsd_runtime::Result;
use agentsd_runtime::driver::{self, Driver, Start};
use agentsd_runtime::syscalls::memory;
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

async fn start(start: Start) -> Result<Memory<Local>> {
    start.refuse_settings(memory::FAMILY)?;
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
