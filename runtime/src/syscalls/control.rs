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
/// To the driver, with [`Drain`]: end or hand over your repeatable calls, and let go of what is exclusive.
pub const DRAIN: &str = "driver.drain";
/// To a driver that asked for it, with [`SessionEnded`].
pub const SESSION_ENDED: &str = "driver.session_ended";
/// From the driver, with [`Keep`]: hold this for my successor.
pub const KEEP: &str = "driver.keep";
/// From the driver, with [`Forget`].
pub const FORGET: &str = "driver.forget";
/// From the driver, with [`Absent`]: what I drive has gone. Drain me, and try again at the next call.
pub const ABSENT: &str = "driver.absent";
/// From the proc driver, with [`StartCommand`]. Answered with a [`Reached`].
pub const START_COMMAND: &str = "driver.start_command";
/// From the proc driver, with [`ReachCommand`]. Answered with a [`Reached`].
pub const REACH_COMMAND: &str = "driver.reach_command";
/// From the proc driver, with [`ListCommands`]. Answered as `proc.list` is.
pub const LIST_COMMANDS: &str = "driver.list_commands";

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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Drain {
    /// The driver is being stopped, so no process takes over.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stopping: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Absent {
    pub reason: String,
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

/// Starts a keeper under the grant of the open call `key`, unless that call has one already.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartCommand {
    pub key: String,
    /// What `proc.list` shows.
    pub cmd: String,
    /// Whether the command goes on after the call has succeeded. It never outlasts a failure.
    pub lasting: bool,
}

/// Connects to the keeper of a command of the agent whose open call is `key`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReachCommand {
    pub key: String,
    pub pid: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListCommands {
    pub key: String,
}

/// One descriptor rides on it: a socket on which the keeper serves the `keeper.*` calls.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reached {
    pub pid: u64,
    pub fds: usize,
}
