//! Writing the tables of keys and postings, and clearing out what has had its day.

use std::collections::HashMap;
use std::time::Duration;

use tokio_postgres::types::Type;

use super::connection::{Connection, Parameter};
use super::schema::name_of;
use super::trouble::{Outcome, Trouble};
use crate::backend::{Edit, Place, Put};
use crate::search::{text_of, tokens_of_document};

/// So that a statement's time does not grow with a value's number of words.
const POSTINGS_AT_ONCE: usize = 10_000;
const SWEPT_AT_ONCE: usize = 256;

/// What a batch leaves of a key.
pub struct Edited {
    scope: Vec<u8>,
    key: Vec<u8>,
    is_record: bool,
    version: u64,
    put: Option<Put>,
    length: u32,
    counts: hashbrown::HashMap<String, i64>,
}

impl Edited {
    /// Blocks.
    pub fn new(Place { scope, key }: &Place, edit: Edit, version: u64) -> Self {
        let put = if let Edit::Put(put) = edit { Some(put) } else { None };
        let (is_record, mut counts) = (scope.holds_records(), hashbrown::HashMap::new());
        let length = put.as_ref().filter(|_| !is_record).map_or(0, |put| {
            let text = text_of(&put.value);
            tokens_of_document(key, &text, |token| {
                *counts.entry_ref(&*token.term()).or_default() += 1
            })
        });
        let (scope, key) = (name_of(scope), key.clone().into_bytes());
        Self { scope, key, is_record, version, put, length, counts }
    }
}

pub async fn store(connection: &Connection, edited: &[Edited], patience: Duration) -> Outcome<()> {
    let (dropped, kept): (Vec<_>, Vec<_>) =
        edited.iter().partition(|it| it.is_record && it.put.is_none());
    if !dropped.is_empty() {
        let statement = "DELETE FROM agentsd_memory.keys WHERE scope = ANY ($1) AND key = ANY ($2)
            AND (scope, key) IN (SELECT * FROM unnest($1, $2))";
        let (scopes, keys) = (column(&dropped, |it| &it.scope), column(&dropped, |it| &it.key));
        let parameters: [Parameter<'_>; _] =
            [(&scopes, Type::BYTEA_ARRAY), (&keys, Type::BYTEA_ARRAY)];
        connection.query_within(patience, statement, &parameters).await?;
    }
    if kept.is_empty() {
        return Ok(());
    }
    let docs = store_keys(connection, &kept, patience).await?;
    // A value that is replaced may have been of any size.
    let statement = "DELETE FROM agentsd_memory.postings WHERE ctid = ANY (ARRAY (
        SELECT ctid FROM agentsd_memory.postings WHERE doc = ANY ($1) LIMIT $2))";
    let most = POSTINGS_AT_ONCE as i64;
    let parameters: [Parameter<'_>; _] = [(&docs, Type::INT8_ARRAY), (&most, Type::INT8)];
    while connection.execute(statement, &parameters).await? == POSTINGS_AT_ONCE as u64 {}

    let mut postings = Vec::new();
    for (edited, &doc) in kept.iter().zip(&docs) {
        for (term, &count) in &edited.counts {
            postings.push((&*edited.scope, term.as_bytes(), doc, count));
            if postings.len() == POSTINGS_AT_ONCE {
                store_postings(connection, &std::mem::take(&mut postings)).await?;
            }
        }
    }
    if postings.is_empty() { Ok(()) } else { store_postings(connection, &postings).await }
}

/// Gives each its number in the index.
async fn store_keys(
    connection: &Connection,
    rows: &[&Edited],
    patience: Duration,
) -> Outcome<Vec<i64>> {
    const STATEMENT: &str = "
        INSERT INTO agentsd_memory.keys (scope, key, version, expires, length, value)
        SELECT * FROM unnest($1, $2, $3, $4, $5, $6)
        ON CONFLICT (scope, key) DO UPDATE SET version = excluded.version,
            expires = excluded.expires, length = excluded.length, value = excluded.value
        RETURNING scope, key, doc";
    let (scopes, keys) = (column(rows, |it| &it.scope), column(rows, |it| &it.key));
    let versions = column(rows, |it| it.version.cast_signed());
    let expiries = column(rows, |it| it.put.as_ref()?.expires);
    let lengths = column(rows, |it| it.put.as_ref().map(|_| i64::from(it.length)));
    let values = column(rows, |it| it.put.as_ref().map(|put| &*put.value));
    let parameters: [Parameter<'_>; _] = [
        (&scopes, Type::BYTEA_ARRAY),
        (&keys, Type::BYTEA_ARRAY),
        (&versions, Type::INT8_ARRAY),
        (&expiries, Type::FLOAT8_ARRAY),
        (&lengths, Type::INT8_ARRAY),
        (&values, Type::BYTEA_ARRAY),
    ];
    let stored = connection.query_within(patience, STATEMENT, &parameters).await?;
    let docs = stored.iter().map(|row| Ok(((row.try_get(0)?, row.try_get(1)?), row.try_get(2)?)));
    let docs: HashMap<(&[u8], &[u8]), i64> = docs.collect::<Outcome<_>>()?;
    let docs = rows.iter().map(|it| docs.get(&(&*it.scope, &*it.key)).copied());
    docs.collect::<Option<_>>().ok_or_else(|| Trouble::Failed("it did not store a key".into()))
}

async fn store_postings(connection: &Connection, rows: &[(&[u8], &[u8], i64, i64)]) -> Outcome<()> {
    const STATEMENT: &str = "INSERT INTO agentsd_memory.postings (scope, term, doc, count)
        SELECT * FROM unnest($1, $2, $3, $4)";
    let (scopes, terms, docs, counts): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
        rows.iter().copied().collect();
    let parameters: [Parameter<'_>; _] = [
        (&scopes, Type::BYTEA_ARRAY),
        (&terms, Type::BYTEA_ARRAY),
        (&docs, Type::INT8_ARRAY),
        (&counts, Type::INT8_ARRAY),
    ];
    connection.execute(STATEMENT, &parameters).await.map(drop)
}

fn column<'a, T>(rows: &[&'a Edited], field: impl Fn(&'a Edited) -> T) -> Vec<T> {
    rows.iter().copied().map(field).collect()
}

/// Frees some expired keys, and receipts that nobody reported as answered. Says whether there may be
/// more. It waits for no lock, and changes nothing that a call could see.
pub async fn sweep(connection: &Connection) -> Outcome<bool> {
    let statement = format!(
        "WITH expired AS (
             UPDATE agentsd_memory.keys SET expires = NULL, length = NULL, value = NULL
             WHERE doc = ANY (ARRAY (
                 SELECT doc FROM agentsd_memory.keys
                 WHERE expires <= extract(epoch FROM now())::float8
                 LIMIT {SWEPT_AT_ONCE} FOR UPDATE SKIP LOCKED))
             RETURNING doc
         ), unindexed AS (
             DELETE FROM agentsd_memory.postings WHERE doc = ANY (ARRAY (SELECT doc FROM expired))
         ), forgotten AS (
             DELETE FROM agentsd_memory.receipts WHERE call = ANY (ARRAY (
                 SELECT call FROM agentsd_memory.receipts WHERE at < now() - interval '7 days'
                 LIMIT {SWEPT_AT_ONCE} FOR UPDATE SKIP LOCKED))
             RETURNING call
         )
         SELECT WHERE {SWEPT_AT_ONCE} IN ((SELECT count(*) FROM expired), (SELECT count(*) FROM forgotten))"
    );
    Ok(!connection.query(&statement, &[]).await?.is_empty())
}
