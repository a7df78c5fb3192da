//! The changes that no segment holds yet. Each scope numbers its own, from 1 and without gaps.

use std::borrow::Cow;

use agentsd_runtime::store::redb::{AccessGuard, ReadTransaction, ReadableTable, WriteTransaction};
use agentsd_runtime::store::{self, Failure, Outcome};

use super::manifest::Manifest;
use super::{Bytes, JOURNAL, MANIFESTS, Rows, as_text, damaged};
use crate::local::tables::{HEADS, Head, VALUES, end_of, split_address};
use crate::search;

pub(super) struct Entry {
    pub number: u64,
    pub replaces: Option<u64>,
    pub key: String,
}

/// Notes that the key at `address` was written or deleted, and gives the entry's number.
pub fn append(
    transaction: &WriteTransaction,
    address: &[u8],
    replaces: Option<u64>,
) -> Outcome<u64> {
    let (scope, key) = split_address(address)?;
    let mut journal = transaction.open_table(JOURNAL)?;
    let number = match end(&journal, scope)? {
        Some(end) => end,
        None => Manifest::load(&transaction.open_table(MANIFESTS)?, scope)?.flushed_to,
    };
    let entry = [&replaces.unwrap_or(0).to_be_bytes(), key].concat();
    journal.insert(&*row_key(scope, number), &*entry)?;
    Ok(number)
}

/// The number behind the last entry, if there is one.
pub(super) fn end(
    journal: &impl ReadableTable<Bytes, Bytes>,
    scope: &[u8],
) -> Outcome<Option<u64>> {
    let last = journal.range(scope..&*end_of(scope))?.next_back().transpose()?;
    last.map(|(key, _)| Ok(number_in(key.value())? + 1)).transpose()
}

/// From number `start` on.
pub(super) fn entries<'a>(
    journal: &'a Rows,
    scope: &[u8],
    start: u64,
) -> Outcome<impl Iterator<Item = Outcome<Entry>> + use<'a>> {
    Ok(journal.range(&*row_key(scope, start)..&*end_of(scope))?.map(|row| {
        let (row_key, entry) = row?;
        let (replaces, key) = entry.value().split_first_chunk().ok_or_else(damaged)?;
        Ok(Entry {
            number: number_in(row_key.value())?,
            replaces: Some(u64::from_be_bytes(*replaces)).filter(|&doc| doc > 0),
            key: as_text(key)?.to_owned(),
        })
    }))
}

/// Removes the entries ahead of number `end`.
pub(super) fn trim(transaction: &WriteTransaction, scope: &[u8], end: u64) -> Outcome<()> {
    Ok(transaction.open_table(JOURNAL)?.retain_in(scope..&*row_key(scope, end), |_, _| false)?)
}

fn row_key(scope: &[u8], number: u64) -> Vec<u8> {
    [scope, &number.to_be_bytes()].concat()
}

fn number_in(row_key: &[u8]) -> Outcome<u64> {
    row_key.last_chunk().copied().map(u64::from_be_bytes).ok_or_else(damaged)
}

/// The keys and values of one scope, as documents.
pub(super) struct Documents<'a> {
    scope: &'a [u8],
    heads: Rows,
    values: Rows,
}

/// A value, or nothing in place of one that is known to hold no text.
pub(super) struct Content<'a>(Option<AccessGuard<'a, Bytes>>);

impl<'a> Documents<'a> {
    pub fn open(snapshot: &ReadTransaction, scope: &'a [u8]) -> Outcome<Self> {
        Ok(Self { scope, heads: snapshot.open_table(HEADS)?, values: snapshot.open_table(VALUES)? })
    }

    pub fn head(&self, key: &[u8]) -> Outcome<Option<Head>> {
        store::get(&self.heads, &[self.scope, key].concat())
    }

    /// What `entry` wrote, unless it has been replaced, deleted, or has expired by `now`.
    pub fn written_by(&self, entry: &Entry, now: f64) -> Outcome<Option<Content<'_>>> {
        let head = self.head(entry.key.as_bytes())?;
        match head.filter(|head| head.doc == Some(entry.number) && head.is_live(now)) {
            Some(head) if head.textless => Ok(Some(Content(None))),
            Some(_) => self.content(&entry.key).map(Some),
            None => Ok(None),
        }
    }

    pub fn content(&self, key: &str) -> Outcome<Content<'_>> {
        let value = self.values.get(&*[self.scope, key.as_bytes()].concat())?;
        let value = value.ok_or_else(|| Failure::Damaged("a key has no value".into()))?;
        Ok(Content(Some(value)))
    }
}

impl Content<'_> {
    pub fn text(&self) -> Cow<'_, str> {
        self.0.as_ref().map(|value| search::text_of(value.value())).unwrap_or_default()
    }

    pub fn size(&self) -> usize {
        self.0.as_ref().map_or(0, |value| value.value().len())
    }
}
