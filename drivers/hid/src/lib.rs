//! The hid driver: the screen, the mouse and the keyboard.
//!
//! `handlers` checks a call and turns it into what a [`backend::Desktop`] understands, of which `x11`
//! is the one kind. All that touches the desktop goes through one thread, the [`seat::Seat`], so calls
//! take effect in the order that they came, and a frozen server holds up no ping. A replaced
//! process finishes its calls, and its successor waits for the [`kept::Baton`]. `docs/desktop.md` is the
//! manual.

mod backend;
mod caller;
mod gesture;
mod handlers;
mod kept;
mod keys;
mod ocr;
mod picture;
mod region;
mod seat;
mod x11;

use std::process::ExitCode;

use agentsd_runtime::driver::{self, Driver, Start, Workers};
use agentsd_runtime::{Result, syscalls};
use ocr::Tesseract;
use seat::Seat;

const ENCODERS: u32 = 2;

pub fn main() -> ExitCode {
    driver::run(syscalls::hid::routes(), env!("CARGO_PKG_VERSION"), Hid::start)
}

struct Hid {
    seat: Seat,
    /// So that the next call need not wait while a picture is packed.
    encoders: Workers,
    tesseract: Tesseract,
}

impl Hid {
    async fn start(start: Start) -> Result<Self> {
        start.refuse_settings(syscalls::hid::FAMILY)?;
        let (encoders, tesseract) = (Workers::new(ENCODERS), Tesseract::default());
        Ok(Self { seat: Seat::take(start).await?, encoders, tesseract })
    }
}

impl Driver for Hid {
    const FOLLOWS_SESSIONS: bool = true;

    async fn session_ended(&self, session: u64) {
        self.seat.end_session(session);
    }

    async fn drain(&self) -> Result<()> {
        self.seat.hand_over().await
    }

    async fn last_drain(&self) -> Result<()> {
        // It fails only where the server has gone, and the keys with it.
        self.seat.leave().await.or(Ok(()))
    }
}
