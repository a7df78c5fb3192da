//! The search index of each scope: a journal of recent changes, and segments that hold the rest.
//!
//! - A write only appends to the [`journal`], in its own commit. The entry's number becomes that
//!   of the key's document; the document that it replaces is dead.
//! - A [`flush`] turns the oldest entries into a [`segment`], and buries the dead in theirs.
//! - A [`merge`] joins neighbouring segments, and leaves their dead out.
//! - A [`search`](mod@search) reads the segments and the journal from one snapshot.
//!
//! Upkeep goes in bounded steps, one at a time, each a commit that leaves the index whole. Nothing
//! is kept in memory between them, so a start loads nothing and a kill loses at most a step's work.

mod backfill;
mod batch;
mod block;
mod flush;
pub mod journal;
mod manifest;
mod merge;
mod search;
mod segment;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ops::Bound;

use agentsd_runtime::store::redb::{ReadOnlyTable, ReadableTable, WriteTransaction};
use agentsd_runtime::store::{Failure, Outcome, Table};
use agentsd_runtime::wire::limits::{KIB, MIB};
pub use backfill::{backfill, upgrade};
pub use flush::plan_flush;
use manifest::Manifest;
pub use merge::plan_chore;
pub use search::{Answer, Inquiry, search};
use serde_bytes::ByteBuf;

use super::tables::{end_of, split_address};

/// Scope, number → the number of the document that it replaces or 0, then the key.
pub const JOURNAL: Table = Table::new("journal");
/// Scope → [`Manifest`].
pub const MANIFESTS: Table = Table::new("manifests");
/// Scope, a segment's id, then what [`segment`] says.
pub const SEGMENTS: Table = Table::new("segments");
/// Scope → nothing, while its manifest names work to do.
pub const CHORES: Table = Table::new("chores");

type Bytes = &'static [u8];
type Rows = ReadOnlyTable<Bytes, Bytes>;
type Row = (Vec<u8>, Vec<u8>);

/// How much one step of upkeep takes on. Writes wait for its commit.
pub struct Pace {
    pub entries: usize,
    pub text_bytes: usize,
    pub merged_bytes: usize,
    pub discarded_rows: usize,
}

pub const PACE: Pace =
    Pace { entries: 4096, text_bytes: 2 * MIB, merged_bytes: 512 * KIB, discarded_rows: 256 };

/// One step of upkeep, worked out and ready to commit.
pub struct Change {
    scope: Vec<u8>,
    manifest: Manifest,
    /// For [`SEGMENTS`].
    rows: Vec<Row>,
    /// The first and the last of each stretch of [`SEGMENTS`] to remove.
    discarded: Vec<[Vec<u8>; 2]>,
    /// It is a flush that left entries for the next.
    has_more: bool,
}

impl Change {
    /// Says whether another step should follow at once.
    pub fn apply(mut self, transaction: &WriteTransaction) -> Outcome<bool> {
        let mut segments = transaction.open_table(SEGMENTS)?;
        for [first, last] in &self.discarded {
            segments.retain_in(&**first..=&**last, |_, _| false)?;
        }
        for (key, value) in self.rows {
            segments.insert(&*key, &*value)?;
        }
        journal::trim(transaction, &self.scope, self.manifest.flushed_to)?;
        let is_idle = journal::end(&transaction.open_table(JOURNAL)?, &self.scope)?.is_none();
        self.manifest.consider_merging(is_idle);
        self.manifest.save(transaction, &self.scope)?;
        Ok(self.has_more || self.manifest.has_chores())
    }
}

/// Each with whether it needs [`backfill`](fn@backfill).
pub fn scopes_with_work(transaction: &WriteTransaction) -> Outcome<Vec<(ByteBuf, bool)>> {
    let mut scopes = scopes_in(&transaction.open_table(JOURNAL)?)?;
    scopes.extend(scopes_in(&transaction.open_table(CHORES)?)?);
    let manifests = transaction.open_table(MANIFESTS)?;
    let describe = |scope: Vec<u8>| {
        let is_backfilling = Manifest::load(&manifests, &scope)?.backfill_after.is_some();
        Ok((scope.into(), is_backfilling))
    };
    scopes.into_iter().map(describe).collect()
}

fn scopes_in(table: &impl ReadableTable<Bytes, Bytes>) -> Outcome<BTreeSet<Vec<u8>>> {
    let (mut scopes, mut start) = (BTreeSet::new(), Vec::new());
    while let Some(row) = table.range(from(&start))?.next() {
        let scope = split_address(row?.0.value())?.0.to_vec();
        start = end_of(&scope);
        scopes.insert(scope);
    }
    Ok(scopes)
}

fn from(start: &[u8]) -> (Bound<&[u8]>, Bound<&[u8]>) {
    (Bound::Included(start), Bound::Unbounded)
}

#[cold]
fn damaged() -> Failure {
    Failure::Damaged("a bad row in the search index".into())
}

fn as_text(bytes: &[u8]) -> Outcome<&str> {
    str::from_utf8(bytes).map_err(|_| damaged())
}
