//! The memory driver: durable keys and values, with scopes, versions, expiry and search.
//!
//! `handlers` checks a call; `scope`, `version`, `change`, `search` and `candidate` hold the rules;
//! and a `Backend`, `local` or `postgres`, keeps the data. `docs/memory.md` is the manual.

mod backend;
mod candidate;
mod change;
mod chosen;
mod handlers;
mod local;
mod postgres;
mod scope;
mod search;
mod settings;
mod turns;
mod version;

use std::process::ExitCode;

use agentsd_runtime::driver::{self, Driver, Start, Workers};
use agentsd_runtime::{Result, syscalls};
use backend::Backend;
use chosen::Chosen;
pub use settings::{SETTINGS, tls_files, url_variable};
use turns::Turns;

/// Two agents' turns.
const CANDIDATE_SEARCHERS: u32 = 4;

pub fn main() -> ExitCode {
    driver::run(syscalls::memory::routes(), env!("CARGO_PKG_VERSION"), Memory::start)
}

struct Memory {
    backend: Chosen,
    searches: Turns,
    candidate_searchers: Workers,
}

impl Memory {
    async fn start(start: Start) -> Result<Self> {
        Ok(Self {
            backend: Chosen::open(start).await?,
            searches: Turns::default(),
            candidate_searchers: Workers::new(CANDIDATE_SEARCHERS),
        })
    }
}

impl Driver for Memory {
    async fn drain(&self) -> Result<()> {
        self.backend.close().await
    }

    fn is_wedged(&self) -> bool {
        self.backend.is_wedged()
    }
}
