//! How a candidate is stored.

use agentsd_runtime::{Error, Result, store};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::backend::{Edit, Place, Put, Seen};
use crate::scope::Scope;
use crate::version::History;

/// The name of the [`Tally`], which sorts ahead of every other.
pub const TALLY: &str = "#";
/// Of the records here. It takes the place of a key's version.
const FORMAT: u64 = 1;

/// What a candidate has made of one key.
#[derive(Serialize, Deserialize)]
pub struct Staged {
    /// The key itself, when the candidate first changed it.
    pub base: History,
    /// The last that the candidate has seen.
    pub version: u64,
    /// None once it is deleted.
    pub value: Option<ByteBuf>,
    pub expires: Option<f64>,
}

/// What a candidate holds in all.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub keys: usize,
    /// Of their values.
    pub bytes: usize,
}

impl Staged {
    pub fn value_at(&self, now: f64) -> Option<&[u8]> {
        let is_live = self.expires.is_none_or(|expires| now < expires);
        self.value.as_ref().filter(|_| is_live).map(|value| value.as_slice())
    }

    pub fn history(&self, now: f64) -> History {
        History::of(self.version, self.value_at(now).is_some())
    }

    pub fn bytes(&self) -> usize {
        self.value.as_ref().map_or(0, |value| value.len())
    }
}

/// With the length of the scope's name in it, so that a scope's records lie together, in the order
/// of their keys, whatever the names hold.
pub fn name_for(scope: &Scope, key: &str) -> String {
    let (kind, name) = scope.parts();
    format!("{}{}:{name}{key}", char::from(kind), name.len())
}

pub fn target_of(name: &str) -> Result<Place> {
    let parse = || {
        let (kind, rest) = name.split_at_checked(1)?;
        let (length, rest) = rest.split_once(':')?;
        let (name, key) = rest.split_at_checked(length.parse().ok()?)?;
        Some(Place { scope: Scope::from_parts(kind.as_bytes()[0], name)?, key: key.into() })
    };
    parse().ok_or_else(damaged)
}

pub fn encode(record: &impl Serialize) -> Edit {
    Edit::Put(Put { value: store::encode(record).into(), version: FORMAT, expires: None })
}

pub fn decode<T: DeserializeOwned>(seen: &Seen) -> Result<Option<T>> {
    let Some(record) = &seen.record else { return Ok(None) };
    match seen.history.last_version() {
        FORMAT => store::decode(record).map_err(|_| damaged()),
        found => Err(Error::unavailable(format!(
            "the candidate has format {found}, newer than this driver's format {FORMAT}; run the \
             agentsd that wrote it"
        ))),
    }
}

pub fn damaged() -> Error {
    Error::new(agentsd_runtime::Code::Io, "the candidate is damaged; `memory.reject` discards it")
}
