//! The real binary, driven as the supervisor drives it.
#![allow(clippy::unwrap_used, reason = "all of this is a test")]

mod consuming;
mod globbing;
mod grants;
mod lifecycle;
mod listing;
mod masks;
mod moving;
mod order;
mod patching;
mod reading;
mod rig;
mod searching;
mod suggesting;
mod viewing;
mod watching;
mod writing;
