//! What passes between a test and the puppet's process.

use std::collections::BTreeMap;

use agentsd_runtime::{Data, Grant, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// In the puppet's state folder: one [`Note`] a line, from all of its processes.
pub const LEDGER: &str = "ledger";

/// While one of these flags is raised, `driver.start`:
pub mod flag {
    /// prints [`LAST_WORDS`](super::LAST_WORDS) and exits with 1;
    pub const DOWN: &str = "down";
    /// answers `unavailable`;
    pub const ABSENT: &str = "absent";
    /// waits.
    pub const SLOW: &str = "slow";
}

pub const LAST_WORDS: &str = "the puppet's strings are cut";

/// The puppet's calls. They differ only in what its `hello` says of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Repeatable,
    Once,
    /// Repeatable, with no default deadline.
    Stream,
    /// Sent once, with no default deadline. It stays with the old process through a replace.
    Long,
}

/// Every call takes a handle as this argument, and its items announce one under this key.
pub const HANDLE: &str = "handle";

impl Kind {
    pub const ALL: [Self; 4] = [Self::Repeatable, Self::Once, Self::Stream, Self::Long];

    pub fn call_of(self, driver: &str) -> String {
        format!("{driver}.{self:?}").to_lowercase()
    }

    pub fn is_repeatable(self) -> bool {
        matches!(self, Self::Repeatable | Self::Stream)
    }

    pub fn is_long(self) -> bool {
        matches!(self, Self::Stream | Self::Long)
    }
}

/// The arguments of every call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Script {
    /// Names the call in the ledger.
    pub tag: String,
    /// After the last one, the call answers with its [`Outcome`].
    pub steps: Vec<Step>,
    /// Only makes the call large.
    pub ballast: Data,
    pub handle: Option<String>,
}

/// A step that waits ends its call on a `cancel`, and with `moved` at a drain if it is repeatable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Waits for so many milliseconds.
    Sleep(u64),
    /// Waits until the test raises this flag.
    Await(String),
    /// Waits for good.
    Idle,
    /// Never answers, whatever it is told, while the process goes on answering pings.
    IgnoreCancel,
    /// The process exits with 1.
    Exit,
    /// The process dies of SIGABRT.
    Abort,
    /// The process answers nothing from now on.
    Hang,
    /// The process closes its socket, and lives on.
    HangUp,
    /// Sends the answer now, and goes on with the steps.
    Answer,
    /// Writes these bytes to the socket as they are.
    Garbage(Data),
    /// Sends [`Item`]s numbered up to `until`, with the number as the cursor, as credit allows.
    Items { until: u64, bytes: usize },
    /// The same with no cursor.
    ItemsWithoutCursor { until: u64 },
    /// The same with no regard for credit or for a cancel.
    Flood { until: u64, bytes: usize },
    /// Sends one [`Item`], with a cursor, that announces this handle.
    Announce(String),
    /// Answers `moved`, drain or no drain.
    Move,
    /// Takes uploaded items until their `end`.
    Upload,
    /// Puts so many bytes in the answer.
    Pad(usize),
    /// Writes so many bytes to standard error, with no newline.
    Babble(usize),
    /// Starts `setsid sleep 999`.
    Daemonize,
    /// `driver.keep`, with one descriptor for each text: a file in memory that holds it.
    Keep { name: String, value: Value, files: Vec<String> },
    /// A call of the driver's own.
    Call { name: String, args: Value },
    /// This step on the first attempt, and nothing on a repeat.
    AtFirst(Box<Step>),
}

impl Step {
    pub fn wait_for(flag: &str) -> Self {
        Self::Await(flag.to_owned())
    }

    pub fn at_first(self) -> Self {
        Self::AtFirst(Box::new(self))
    }

    pub fn call(name: &str, args: Value) -> Self {
        Self::Call { name: name.to_owned(), args }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Item {
    pub number: u64,
    pub data: Data,
    pub handle: Option<String>,
}

/// The result of every call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub attempt: Attempt,
    pub version: String,
    pub grant: Option<Grant>,
    /// What `driver.start` gave this process.
    pub settings: Value,
    pub kept: BTreeMap<String, Heirloom>,
    /// Of each `Keep` and `Call` step.
    pub answers: Vec<Result<Value>>,
    pub uploaded: Vec<Value>,
    pub padding: Data,
}

/// A kept value, and the texts that its descriptors hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Heirloom {
    pub value: Value,
    pub files: Vec<String>,
}

/// One arrival of a call at one of the puppet's processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub tag: String,
    pub pid: u32,
    pub agent: String,
    pub session: u64,
    pub key: String,
    pub number: u32,
    pub cursor: Option<u64>,
    pub timeout_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Note {
    /// `driver.start` has come.
    Starting {
        pid: u32,
    },
    Began(Attempt),
    /// A step that sends items has sent them all.
    Streamed {
        tag: String,
    },
    Cancelled {
        tag: String,
    },
    /// `driver.drain` has come.
    Draining {
        pid: u32,
    },
    SessionEnded {
        session: u64,
    },
}
