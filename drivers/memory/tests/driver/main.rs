//! The real binary, with a probe in the supervisor's place.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

mod calls;
mod crashes;
mod oracle;
mod rig;
mod search;
mod stores;
mod upgrade;
