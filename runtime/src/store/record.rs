//! Tables hold plain bytes, so that the stored format does not hang on how redb encodes types.

use redb::{ReadableTable, TableDefinition};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Failure, Outcome};
use crate::wire::Payload;

type Bytes = &'static [u8];

pub type Table = TableDefinition<'static, Bytes, Bytes>;

/// `rest` under `owner`. The length in front keeps each owner's keys together, and apart from all
/// others whatever the names hold.
pub fn owned_key(owner: &str, rest: &[u8]) -> Vec<u8> {
    let length = u32::try_from(owner.len()).unwrap_or(u32::MAX);
    [&length.to_be_bytes(), owner.as_bytes(), rest].concat()
}

/// MessagePack with named fields, so that a record can gain some.
pub fn encode(record: &impl Serialize) -> Vec<u8> {
    Payload::of(record).as_bytes().to_vec()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Outcome<T> {
    rmp_serde::from_slice(bytes).map_err(|cause| Failure::Damaged(format!("bad record: {cause}")))
}

pub fn get<T: DeserializeOwned>(
    table: &impl ReadableTable<Bytes, Bytes>,
    key: &[u8],
) -> Outcome<Option<T>> {
    table.get(key)?.map(|found| decode(found.value())).transpose()
}

pub fn put(
    table: &mut redb::Table<'_, Bytes, Bytes>,
    key: &[u8],
    record: &impl Serialize,
) -> Outcome<()> {
    table.insert(key, Payload::of(record).as_bytes())?;
    Ok(())
}
