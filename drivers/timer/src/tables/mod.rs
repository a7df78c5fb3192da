//! The stored format. Numbers in keys are big-endian, so that they sort.

pub mod read;
pub mod write;

use std::fmt;

use agentsd_runtime::store::redb::ReadableTable;
use agentsd_runtime::store::{self, Failure, Format, Outcome, Table};

use crate::timer::Timer;

pub const FORMAT: Format = Format {
    name: "timer",
    version: 1,
    tables: &[TIMERS, PAYLOADS, QUEUE, EVENTS, USAGE, COUNTERS],
};

/// Agent, id → [`Timer`].
const TIMERS: Table = Table::new("timers");
/// Agent, id → the payload. Apart from the timer, so that a firing does not write it again.
const PAYLOADS: Table = Table::new("payloads");
/// When a timer wakes, id → its agent. Floats from 0 up sort as their bytes do.
const QUEUE: Table = Table::new("queue");
/// Agent, seq → the id of the timer that has this event.
const EVENTS: Table = Table::new("events");
/// Agent → [`crate::quota::Usage`].
const USAGE: Table = Table::new("usage");
/// `id` and `seq` → the last one given out. All agents share them, so that one agent's handle is
/// never also another's.
const COUNTERS: Table = Table::new("counters");

/// Its text has a letter, so that no shell or model takes it for a number or for a `seq`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Id(pub u64);

impl Id {
    pub fn parse(text: &str) -> Option<Self> {
        let id = Self(text.strip_prefix('t')?.parse().ok()?);
        (id.to_string() == text).then_some(id)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "t{}", self.0)
    }
}

/// An id or a seq under its agent.
fn key(agent: &str, number: u64) -> Vec<u8> {
    store::owned_key(agent, &number.to_be_bytes())
}

/// The id or the seq with which a key ends.
fn number_in(key: &[u8]) -> Outcome<u64> {
    key.last_chunk().map(|bytes| u64::from_be_bytes(*bytes)).ok_or_else(inconsistent)
}

/// A timer that another table refers to.
fn indexed_timer(
    timers: &impl ReadableTable<&'static [u8], &'static [u8]>,
    agent: &str,
    id: Id,
) -> Outcome<Timer> {
    store::get(timers, &key(agent, id.0))?.ok_or_else(inconsistent)
}

fn inconsistent() -> Failure {
    Failure::Damaged("its tables disagree".into())
}
