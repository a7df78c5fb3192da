//! The maps that frame a call: greetings, options and the context.

use serde::{Deserialize, Serialize};

use super::CallSpec;
use crate::{Any, Grant};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ClientHello {
    pub protocol: u32,
    #[serde(default)]
    pub agent: Option<String>,
    #[serde(default)]
    pub token: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DriverHello {
    pub protocol: u32,
    pub name: String,
    #[serde(default)]
    pub version: String,
    pub calls: Vec<CallSpec>,
    /// The driver remembers grants by [`Context::grant_slot`], and wants each only once.
    #[serde(default)]
    pub grant_slots: bool,
    /// The driver wants `driver.session_ended`.
    #[serde(default)]
    pub session_ended: bool,
    /// The driver reads its socket while calls run, so it may be sent many calls ahead.
    #[serde(default)]
    pub concurrent: bool,
}

/// What a client may add to a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    /// The deadline, in place of the default one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// How many items may come before the client sends `more`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<u64>,
    /// Whether the client wants `more` for each uploaded item that has left the daemon.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub upload_credit: bool,
    /// Shown to the operator with the call's approval, and to nobody else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<u64>,
}

/// What the supervisor adds to a call on its way to a driver.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Context<'a> {
    pub agent: &'a str,
    /// Left out when `grant_slot` holds it already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<std::borrow::Cow<'a, Grant>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant_slot: Option<usize>,
    pub session: u64,
    /// Unique to the call, and the same on each attempt.
    pub key: &'a str,
    pub attempt: u32,
    /// On a repeat, the cursor of the last item that the driver sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Any>,
    pub window: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
}
