//! The `driver.*` calls, which pass between the supervisor and a driver and which no agent makes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::wire::Payload;
use crate::{Any, FilePath};

pub const FAMILY: &str = "driver";

/// To the driver, with [`Start`]: open what you need. `unavailable` means that it is absent.
pub const START: &str = "driver.start";
/// To the driver: show that your loop turns.
pub const PING: &str = "driver.ping";
/// To the driver: end or hand over your repeatable calls, and let go of what is exclusive.
pub const DRAIN: &str = "driver.drain";
/// To a driver that asked for it, with [`SessionEnded`].
pub const SESSION_ENDED: &str = "driver.session_ended";
/// From the driver, with [`Keep`]: hold this for my successor.
pub const KEEP: &str = "driver.keep";
/// From the driver, with [`Forget`].
pub const FORGET: &str = "driver.forget";

/// How many descriptors ride on the frame whose arguments or result this is.
pub fn descriptors_of(map: &Payload) -> usize {
    map.get("fds").and_then(|count| rmp_serde::from_slice(count).ok()).unwrap_or(0)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    pub settings: Any,
    pub state_dir: FilePath,
    /// The descriptors of all entries ride on this frame, in the order of the names.
    pub kept: BTreeMap<String, Kept>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Kept {
    pub value: Any,
    pub fds: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionEnded {
    pub session: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keep {
    pub name: String,
    #[serde(default)]
    pub value: Any,
    /// How many descriptors ride on this frame.
    pub fds: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Forget {
    pub name: String,
}
