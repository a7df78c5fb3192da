//! The real binary, driven as the supervisor drives it.
#![allow(clippy::unwrap_used, reason = "all of this is a test")]

mod grants;
mod lifecycle;
mod listing;
mod masks;
mod moving;
mod order;
mod reading;
mod rig;
mod writing;
