//! The proc driver: commands, each under a keeper that the supervisor starts.
//!
//! The keepers hold every pipe, byte of output and exit status, so this process holds nothing that
//! a crash could lose, and needs no reach of its own. `requests` checks what an agent asks for,
//! `keepers` finds who can do it, and `text` makes output fit to read. `docs/commands.md` is the manual.

mod handlers;
mod keepers;
mod requests;
mod text;

use std::process::ExitCode;

use agentsd_runtime::driver::{self, Driver, Start};
use agentsd_runtime::{Result, syscalls};
use keepers::Keepers;

pub fn main() -> ExitCode {
    driver::run(syscalls::proc::routes(), env!("CARGO_PKG_VERSION"), Commands::start)
}

struct Commands {
    keepers: Keepers,
}

impl Commands {
    async fn start(start: Start) -> Result<Self> {
        start.refuse_settings(syscalls::proc::FAMILY)?;
        Ok(Self { keepers: Keepers::new(start.supervisor) })
    }
}

impl Driver for Commands {
    async fn drain(&self) -> Result<()> {
        self.keepers.leave().await;
        Ok(())
    }
}
