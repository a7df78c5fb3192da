//! The stored format, and the transactions on it. An *address* is a key under its scope.

use std::ops::Bound;

use agentsd_runtime::store::redb::{ReadTransaction, ReadableTable, TableError, WriteTransaction};
use agentsd_runtime::store::{self, Failure, Format, Outcome, Table, Upkeep};
use agentsd_runtime::syscalls::memory::Stored;
use serde::{Deserialize, Serialize};

use super::index::{CHORES, JOURNAL, MANIFESTS, SEGMENTS, journal};
use crate::backend::{Edit, Place, Put, Range, Seen, Sight};
use crate::scope::Scope;
use crate::search;
use crate::version::History;

pub const FORMAT: Format = Format {
    name: "memory",
    version: 2,
    tables: &[HEADS, VALUES, RETIRED, EXPIRIES, JOURNAL, MANIFESTS, SEGMENTS, CHORES],
};

/// Address → [`Head`]. Apart from the values, so that a listing reads none of them.
pub const HEADS: Table = Table::new("heads");
/// Address → the value, in MessagePack.
pub const VALUES: Table = Table::new("values");
/// Address → the last version of a key that was deleted or has expired.
const RETIRED: Table = Table::new("retired");
/// When a key expires, then its address → nothing. Positive floats sort as their bytes do.
pub const EXPIRIES: Table = Table::new("expiries");

/// Writes wait while expired keys are reclaimed, so that goes in short turns.
const RECLAIMED_PER_TURN: usize = 256;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Head {
    pub version: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires: Option<f64>,
    /// Its number in the index. A key from format 1 has none until it is backfilled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doc: Option<u64>,
    /// The value is known to hold no text, so only the key is searched.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub textless: bool,
}

impl Head {
    pub fn is_live(&self, now: f64) -> bool {
        self.expires.is_none_or(|expires| now < expires)
    }

    fn expiry_key(&self, address: &[u8]) -> Option<Vec<u8>> {
        self.expires.map(|expires| [&expires.to_be_bytes(), address].concat())
    }
}

pub fn address(scope: &Scope, key: &str) -> Vec<u8> {
    let (kind, name) = scope.parts();
    [&[kind], &*store::owned_key(name, key.as_bytes())].concat()
}

/// The address of the scope itself, and the key.
pub fn split_address(address: &[u8]) -> Outcome<(&[u8], &[u8])> {
    let name_length =
        address.get(1..).and_then(<[u8]>::first_chunk).copied().map(u32::from_be_bytes);
    let parts = name_length.and_then(|length| address.split_at_checked(5 + length as usize));
    parts.ok_or_else(|| Failure::Damaged("a bad address".into()))
}

/// Sorts behind every address that starts with `scope`: no UTF-8 holds this byte.
pub fn end_of(scope: &[u8]) -> Vec<u8> {
    [scope, &[0xff]].concat()
}

pub fn read(snapshot: &ReadTransaction, address: &[u8], now: f64) -> Outcome<Option<Stored>> {
    let head = store::get::<Head>(&snapshot.open_table(HEADS)?, address)?;
    let Some(Head { version, expires, .. }) = head.filter(|head| head.is_live(now)) else {
        return Ok(None);
    };
    let value = store::get(&snapshot.open_table(VALUES)?, address)?;
    let value = value.ok_or_else(|| Failure::Damaged("a key has no value".into()))?;
    Ok(Some(Stored { value, version, expires }))
}

pub fn list(
    snapshot: &ReadTransaction,
    scope: &Scope,
    range: &Range,
    now: f64,
) -> Outcome<Vec<String>> {
    let prefix = address(scope, &range.prefix);
    let key_offset = prefix.len() - range.prefix.len();
    let after = range.after.as_ref().map(|after| address(scope, after));
    let start = match after.as_deref() {
        Some(after) if *after >= *prefix => Bound::Excluded(after),
        _ => Bound::Included(&*prefix),
    };
    let mut keys = Vec::new();
    for row in snapshot.open_table(HEADS)?.range((start, Bound::Unbounded))? {
        let (address, head) = row?;
        if keys.len() == range.limit || !address.value().starts_with(&prefix) {
            break;
        }
        if store::decode::<Head>(head.value())?.is_live(now) {
            keys.push(String::from_utf8_lossy(&address.value()[key_offset..]).into_owned());
        }
    }
    Ok(keys)
}

/// `open` gives the tables of a snapshot, or of a write.
pub fn look<Rows: ReadableTable<&'static [u8], &'static [u8]>>(
    open: impl Fn(Table) -> Result<Rows, TableError>,
    places: &[Place],
    now: f64,
) -> Outcome<Sight> {
    let heads = open(HEADS)?;
    let see = |Place { scope, key }: &Place| {
        let address = address(scope, key);
        let Some(head) = store::get::<Head>(&heads, &address)? else {
            let last_version = store::get(&open(RETIRED)?, &address)?.unwrap_or(0);
            return Ok(Seen { history: History::Absent { last_version }, record: None });
        };
        let record = match scope.holds_records() {
            true => open(VALUES)?.get(&*address)?.map(|value| value.value().into()),
            false => None,
        };
        Ok(Seen { history: History::of(head.version, head.is_live(now)), record })
    };
    Ok(Sight { now, seen: places.iter().map(see).collect::<Outcome<_>>()? })
}

pub fn edit(transaction: &WriteTransaction, place: &Place, edit: &Edit) -> Outcome<()> {
    let address = address(&place.scope, &place.key);
    match edit {
        _ if place.scope.holds_records() => edit_record(transaction, &address, edit),
        Edit::Put(put) => write(transaction, &address, put),
        Edit::Delete => delete(transaction, &address),
    }
}

/// Records stay out of the index, and out of [`RETIRED`].
fn edit_record(transaction: &WriteTransaction, address: &[u8], edit: &Edit) -> Outcome<()> {
    let (mut heads, mut values) = (transaction.open_table(HEADS)?, transaction.open_table(VALUES)?);
    if let Edit::Put(Put { value, version, .. }) = edit {
        values.insert(address, &**value)?;
        let head = Head { version: *version, expires: None, doc: None, textless: true };
        return store::put(&mut heads, address, &head);
    }
    heads.remove(address)?;
    values.remove(address)?;
    Ok(())
}

pub fn write(transaction: &WriteTransaction, address: &[u8], put: &Put) -> Outcome<()> {
    let mut heads = transaction.open_table(HEADS)?;
    let old = store::get::<Head>(&heads, address)?;
    let textless = !search::has_text(&put.value);
    let doc = match old {
        // A counter or a blob changes nothing that a search could find.
        Some(old) if old.textless && textless => old.doc,
        _ => Some(journal::append(transaction, address, old.and_then(|old| old.doc))?),
    };
    let new = Head { version: put.version, expires: put.expires, doc, textless };

    if old.is_none() && put.version > 1 {
        transaction.open_table(RETIRED)?.remove(address)?;
    }
    if let Some(expiry) = old.and_then(|old| old.expiry_key(address)) {
        transaction.open_table(EXPIRIES)?.remove(&*expiry)?;
    }
    if let Some(expiry) = new.expiry_key(address) {
        transaction.open_table(EXPIRIES)?.insert(&*expiry, &[][..])?;
    }
    store::put(&mut heads, address, &new)?;
    transaction.open_table(VALUES)?.insert(address, &*put.value)?;
    Ok(())
}

pub fn delete(transaction: &WriteTransaction, address: &[u8]) -> Outcome<()> {
    let mut heads = transaction.open_table(HEADS)?;
    let Some(head) = heads.remove(address)? else { return Ok(()) };
    let head: Head = store::decode(head.value())?;
    if let Some(expiry) = head.expiry_key(address) {
        transaction.open_table(EXPIRIES)?.remove(&*expiry)?;
    }
    transaction.open_table(VALUES)?.remove(address)?;
    journal::append(transaction, address, head.doc)?;
    store::put(&mut transaction.open_table(RETIRED)?, address, &head.version)
}

/// Deletes some of the expired keys, and says when the earliest of the rest expires.
pub fn reclaim(transaction: &WriteTransaction, now: f64) -> Outcome<Upkeep<Option<f64>>> {
    let mut reclaimed = 0;
    loop {
        match first_expiry(transaction)? {
            Some((expires, address)) if expires <= now && reclaimed < RECLAIMED_PER_TURN => {
                // Even an entry that no key answers to must go, or this would never end.
                transaction.open_table(EXPIRIES)?.pop_first()?;
                delete(transaction, &address)?;
                reclaimed += 1;
            }
            next => {
                let result = next.map(|(expires, _)| expires);
                return Ok(Upkeep { result, changed: reclaimed > 0 });
            }
        }
    }
}

fn first_expiry(transaction: &WriteTransaction) -> Outcome<Option<(f64, Vec<u8>)>> {
    let expiries = transaction.open_table(EXPIRIES)?;
    let Some((key, _)) = expiries.first()? else { return Ok(None) };
    let (expires, address) = split_expiry(key.value())?;
    Ok(Some((expires, address.to_vec())))
}

pub fn split_expiry(key: &[u8]) -> Outcome<(f64, &[u8])> {
    let parts = key.split_first_chunk();
    let (expires, address) = parts.ok_or_else(|| Failure::Damaged("a bad expiry".into()))?;
    Ok((f64::from_be_bytes(*expires), address))
}

#[cfg(test)]
mod tests {
    use agentsd_runtime::store::redb::backends::InMemoryBackend;
    use agentsd_runtime::store::redb::{Builder, ReadableTableMetadata};
    use agentsd_runtime::wire::Payload;

    use super::*;

    fn transaction() -> WriteTransaction {
        Builder::new().create_with_backend(InMemoryBackend::new()).unwrap().begin_write().unwrap()
    }

    fn own(key: impl ToString) -> Vec<u8> {
        address(&Scope::Own("ada".into()), &key.to_string())
    }

    fn put(expires: Option<f64>) -> Put {
        Put { value: Payload::NIL.as_bytes().into(), version: 1, expires }
    }

    fn history(transaction: &WriteTransaction, key: &str, now: f64) -> History {
        let place = Place { scope: Scope::Own("ada".into()), key: key.into() };
        look(|table| transaction.open_table(table), &[place], now).unwrap().seen[0].history
    }

    #[test]
    fn an_expired_key_leaves_only_its_version() {
        let transaction = transaction();
        for key in 0..=RECLAIMED_PER_TURN {
            write(&transaction, &own(key), &put(Some(105.0))).unwrap();
        }
        let turn =
            |now| reclaim(&transaction, now).map(|turn| (turn.changed, turn.result)).unwrap();
        assert_eq!(turn(104.0), (false, Some(105.0)));
        assert_eq!([turn(105.0), turn(105.0)], [(true, Some(105.0)), (true, None)]);

        for table in [HEADS, VALUES, EXPIRIES] {
            assert!(transaction.open_table(table).unwrap().is_empty().unwrap(), "{table}");
        }
        assert_eq!(history(&transaction, "0", 106.0), History::Absent { last_version: 1 });
    }

    #[test]
    fn a_write_replaces_the_expiry() {
        let transaction = transaction();
        write(&transaction, &own("k"), &put(Some(105.0))).unwrap();
        write(&transaction, &own("k"), &put(None)).unwrap();
        assert!(!reclaim(&transaction, 200.0).unwrap().changed);
        assert!(history(&transaction, "k", 200.0).is_live());
    }
}
