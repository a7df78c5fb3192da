//! The input driver: brings agents' questions to the consoles and the answers back, and reads the
//! clipboard.
//!
//! It stores no question. Each is an open call, which the supervisor sends again after a crash or a
//! replace with the same key, and that key is the question's id. The `clipboard` is read through a
//! `backend`, `x11` or `wayland`. `docs/console.md` and `docs/desktop.md` are the manual.

mod backend;
mod clipboard;
mod desk;
mod follower;
mod handlers;
mod kept;
mod wayland;
mod wish;
mod x11;

use std::process::ExitCode;

use agentsd_runtime::driver::{self, Driver, Start};
use agentsd_runtime::{Result, syscalls};
use clipboard::Clipboard;
use desk::Desk;

pub fn main() -> ExitCode {
    driver::run(syscalls::input::routes(), env!("CARGO_PKG_VERSION"), Input::start)
}

struct Input {
    desk: Desk,
    clipboard: Clipboard,
}

impl Input {
    async fn start(mut start: Start) -> Result<Self> {
        start.refuse_settings(syscalls::input::FAMILY)?;
        let kept = start.kept.remove(kept::NAME);
        Ok(Self { desk: Desk::open(kept, start.supervisor)?, clipboard: Clipboard::default() })
    }
}

impl Driver for Input {}
