//! From format 1, which had no index: its keys enter the journal a few at a time, as if just written.

use std::ops::Bound;

use agentsd_runtime::store::redb::{ReadableTable, WriteTransaction};
use agentsd_runtime::store::{self, Outcome};

use super::manifest::Manifest;
use super::{MANIFESTS, Pace, as_text, journal, scopes_in};
use crate::local::tables::{HEADS, Head, end_of};

/// Only notes the work, so that the driver starts at once however large the store is.
pub fn upgrade(transaction: &WriteTransaction, _from_version: u32) -> Outcome<()> {
    for scope in scopes_in(&transaction.open_table(HEADS)?)? {
        go_on_after(transaction, &scope, Some(String::new()))?;
    }
    Ok(())
}

pub fn backfill(transaction: &WriteTransaction, scope: &[u8], pace: &Pace) -> Outcome<()> {
    let manifest = Manifest::load(&transaction.open_table(MANIFESTS)?, scope)?;
    let Some(after) = manifest.backfill_after else { return Ok(()) };
    let mut heads = transaction.open_table(HEADS)?;
    let (start, end) = ([scope, after.as_bytes()].concat(), end_of(scope));
    let mut next = Vec::new();
    for row in heads.range((Bound::Excluded(&*start), Bound::Excluded(&*end)))?.take(pace.entries) {
        let (address, head) = row?;
        next.push((address.value().to_vec(), store::decode::<Head>(head.value())?));
    }
    for (address, head) in next.iter().filter(|(_, head)| head.doc.is_none()) {
        let doc = Some(journal::append(transaction, address, None)?);
        store::put(&mut heads, address, &Head { doc, ..*head })?;
    }
    let last = next.get(pace.entries - 1).map(|(address, _)| as_text(&address[scope.len()..]));
    go_on_after(transaction, scope, last.transpose()?.map(str::to_owned))
}

fn go_on_after(transaction: &WriteTransaction, scope: &[u8], key: Option<String>) -> Outcome<()> {
    let manifest = Manifest::load(&transaction.open_table(MANIFESTS)?, scope)?;
    Manifest { backfill_after: key, ..manifest }.save(transaction, scope)
}
