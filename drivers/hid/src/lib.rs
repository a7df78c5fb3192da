//! The hid driver: the screen, the mouse and the keyboard.
//!
//! `handlers` checks a call and turns it into what a [`desktop::Desktop`] understands, of which `x11`
//! is the one kind. All that touches the desktop goes through one thread, the [`seat::Seat`], so calls
//! take effect in the order that they came, and a frozen server holds up no ping. A replaced
//! process finishes its calls, and its successor waits for the [`baton`].

mod baton;
mod caller;
mod desktop;
mod gesture;
mod handlers;
mod keys;
mod ocr;
mod picture;
mod region;
mod seat;
mod x11;

use std::process::ExitCode;

use agentsd_runtime::driver;
use agentsd_runtime::syscalls::hid;

pub fn main() -> ExitCode {
    driver::run(hid::routes(), env!("CARGO_PKG_VERSION"), handlers::Hid::start)
}
