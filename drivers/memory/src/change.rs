//! What a write and a delete do to a key.

use std::sync::Arc;

use agentsd_runtime::Result;
use agentsd_runtime::syscalls::memory::{Deleted, Written};

use crate::backend::{Change, Decision, Edit, Place, Put, Sight};
use crate::version::{self, History};

/// A write whose arguments have been checked.
pub struct Writing {
    /// MessagePack.
    pub value: Arc<[u8]>,
    pub if_version: Option<u64>,
    pub ttl: Option<f64>,
}

impl Writing {
    pub fn over(&self, key: &str, history: History, now: f64) -> Result<Put> {
        let version = version::next(key, history, self.if_version)?;
        Ok(Put { value: self.value.clone(), version, expires: self.ttl.map(|ttl| now + ttl) })
    }
}

pub fn write(place: Place, writing: Writing) -> Change<Written> {
    let (key, bytes) = (place.key.clone(), writing.value.len());
    let decide = move |sight: &Sight| {
        let put = writing.over(&key, sight.seen[0].history, sight.now)?;
        Ok(Decision { result: Written { version: put.version }, edits: vec![(0, Edit::Put(put))] })
    };
    Change { places: vec![place], bytes, decide: Box::new(decide) }
}

pub fn delete(place: Place) -> Change<Deleted> {
    let decide = |sight: &Sight| {
        let existed = sight.seen[0].history.is_live();
        let edits = Vec::from_iter(existed.then_some((0, Edit::Delete)));
        Ok(Decision { edits, result: Deleted { existed } })
    };
    Change { places: vec![place], bytes: 0, decide: Box::new(decide) }
}
