//! The rig of the system tests. `docs/testing.md` says how to write a test on it.
//!
//! - A [`Site`] is a temporary home, and runs commands in it.
//! - A [`Daemon`] is a real `agentsd serve` in a site, and hands out clients.
//! - A [`desktop::Screen`] is an X server of the test's own.
//! - A [`raw::Connection`] speaks frames or plain bytes, with nothing in between.
//! - A [`puppet::Puppet`] is a driver that fails as it is told to, and notes what it ran.
//!
//! Whatever goes wrong here panics, and so fails the test. Every wait has a deadline.

pub mod certificates;
mod checks;
mod daemon;
pub mod desktop;
pub mod process;
pub mod programs;
pub mod puppet;
pub mod raw;
mod site;
mod wait;

pub use checks::{fails, mentions, skip};
pub use daemon::{ByName, Daemon};
pub use site::{Ran, Running, Site};
pub use wait::{PATIENCE, until, until_some, within};
