//! The display driver: keeps what agents show for the consoles, and notifies the desktop.
//!
//! The `board` decides what is kept, in a `journal` that outlives the process. `docs/console.md` is the
//! manual.

mod board;
mod desktop;
mod handlers;
mod journal;
mod kept;
mod picture;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use agentsd_runtime::driver::{self, Driver, Start, Workers};
use agentsd_runtime::{Result, syscalls};
use board::Board;
use desktop::Desktop;
use parking_lot::Mutex;
use tokio::sync::watch;

pub fn main() -> ExitCode {
    driver::run(syscalls::display::routes(), env!("CARGO_PKG_VERSION"), Display::start)
}

struct Display {
    board: Mutex<Board>,
    /// Each console holds a receiver, and is woken by each posting.
    consoles: watch::Sender<()>,
    /// By agent. A call holds it until it has posted, so that no text overtakes a picture.
    turns: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// One, so that only one picture is ever in memory at its full size.
    decoder: Workers,
    desktop: Desktop,
}

impl Display {
    async fn start(mut start: Start) -> Result<Self> {
        start.refuse_settings(syscalls::display::FAMILY)?;
        let kept = start.kept.remove(kept::NAME);
        Ok(Self {
            board: Mutex::new(Board::open(kept, start.supervisor)?),
            consoles: watch::Sender::default(),
            turns: Mutex::default(),
            decoder: Workers::new(1),
            desktop: Desktop::default(),
        })
    }
}

impl Driver for Display {
    async fn drain(&self) -> Result<()> {
        self.desktop.flush().await;
        Ok(())
    }

    fn is_wedged(&self) -> bool {
        self.decoder.is_wedged()
    }
}
