//! The real binary, with a probe in the supervisor's place.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

mod calls;
mod candidates;
mod crashes;
mod database;
mod oracle;
mod postgres;
mod rig;
mod search;
mod server;
mod stores;
mod upgrade;
