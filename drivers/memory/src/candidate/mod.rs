//! Candidate memory: writes and deletes that wait for the operator, seen only by their author.
//!
//! It is a layer over [`Backend`]. A candidate is a scope of *records*, one for each key that it has
//! touched and one for its [`Tally`], so staging is as durable and as exactly-once as any write.

mod record;
mod staging;
mod verdict;
mod view;

use agentsd_runtime::syscalls::memory::CANDIDATE_ID_BYTES;
use agentsd_runtime::{Error, Grant, Result};
use record::{Staged, TALLY};

use crate::backend::{Backend, Place, Range};
use crate::scope::Scope;

pub struct Candidate<'a, B> {
    backend: &'a B,
    id: String,
}

impl<'a, B: Backend> Candidate<'a, B> {
    pub fn named(id: String, backend: &'a B) -> Result<Self> {
        match id.len() {
            1..=CANDIDATE_ID_BYTES => Ok(Self { backend, id }),
            length => Err(Error::invalid(format!(
                "`candidate` has {length} bytes; an id has from 1 to {CANDIDATE_ID_BYTES}"
            ))),
        }
    }

    /// The one that the holder of `grant` writes to, if any.
    pub fn of(grant: &Grant, backend: &'a B) -> Result<Option<Self>> {
        grant.candidate.clone().map(|id| Self::named(id, backend)).transpose()
    }

    fn scope(&self) -> Scope {
        Scope::Candidate(self.id.clone())
    }

    fn place(&self, name: String) -> Place {
        Place { scope: self.scope(), key: name }
    }

    fn tally(&self) -> Place {
        self.place(TALLY.into())
    }

    /// The names of up to `limit` records of keys.
    async fn names(
        &self,
        prefix: String,
        after: Option<String>,
        limit: usize,
    ) -> Result<Vec<String>> {
        let after = after.max(Some(TALLY.into()));
        self.backend.list(self.scope(), Range { prefix, after, limit }).await
    }

    /// What those records hold for which keys, and the time. One that has gone meanwhile is left out.
    async fn load(&self, names: Vec<String>) -> Result<(Vec<(Place, Staged)>, f64)> {
        let places = names.iter().map(|name| self.place(name.clone()));
        let sight = self.backend.look(places.collect()).await?;
        let mut records = Vec::new();
        for (name, seen) in names.iter().zip(&sight.seen) {
            if let Some(staged) = record::decode(seen)? {
                records.push((record::target_of(name)?, staged));
            }
        }
        Ok((records, sight.now))
    }
}
