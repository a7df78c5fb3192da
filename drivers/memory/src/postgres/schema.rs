//! The stored format: who lays it out, and how scopes and keys are spelt in it.

use agentsd_runtime::syscalls::memory::KEY_BYTES;
use agentsd_runtime::{Error, Result};

use super::connection::Connection;
use super::trouble::{Outcome, Trouble};
use crate::backend::Place;
use crate::scope::Scope;

const VERSION: i32 = 1;
/// The first half of each of our advisory locks. The second is from a scope's hash, or 0 for the layout.
pub const LOCKS: i32 = i32::from_be_bytes(*b"agnt");
/// What an entry of a PostgreSQL index has room for, with a margin.
const PLACE_BYTES: usize = 2400;

/// The condition that a row of `keys` is there to be seen, when its transaction began.
pub const LIVE: &str = "length IS NOT NULL \
    AND (expires IS NULL OR expires > extract(epoch FROM now())::float8)";

const IS_LAID_OUT: &str = "SELECT FROM pg_catalog.pg_tables \
    WHERE schemaname = 'agentsd_memory' AND tablename = 'format'";

/// Lays the tables out, unless another daemon has, or gets there first.
pub async fn prepare(connection: &Connection) -> Outcome<()> {
    if connection.query(IS_LAID_OUT, &[]).await?.is_empty() {
        let tables = include_str!("schema.sql");
        // `IF NOT EXISTS` would take the right to create schemas, even where it creates none.
        let script = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL idle_in_transaction_session_timeout = '5s';
             SELECT pg_advisory_xact_lock({LOCKS}, 0);
             DO $$ BEGIN
                 IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'agentsd_memory')
                 THEN CREATE SCHEMA agentsd_memory; END IF;
                 IF NOT EXISTS ({IS_LAID_OUT}) THEN {tables} END IF;
             END $$;
             COMMIT"
        );
        connection.script(&script).await?;
    }
    check(connection).await
}

pub async fn check(connection: &Connection) -> Outcome<()> {
    let rows = connection.query("SELECT version FROM agentsd_memory.format", &[]).await?;
    match rows.first().map(|row| row.try_get(0)).transpose()? {
        Some(VERSION) => Ok(()),
        Some(found) if found > VERSION => Err(Trouble::Away(format!(
            "it has format {found}, newer than this driver's format {VERSION}; run the agentsd \
             that wrote it"
        ))),
        _ => Err(Trouble::damaged("no known format in `agentsd_memory.format`")),
    }
}

pub fn name_of(scope: &Scope) -> Vec<u8> {
    let (kind, name) = scope.parts();
    [&[kind, b':'], name.as_bytes()].concat()
}

/// Sorts behind every key that starts with `prefix`: no UTF-8 holds this byte.
pub fn end_of(prefix: &str) -> Vec<u8> {
    [prefix.as_bytes(), &[0xff]].concat()
}

/// The server would refuse the row, and with it the whole batch. A scope takes every key, or none.
pub fn check_length(Place { scope, key }: &Place) -> Result<()> {
    if scope.parts().1.len() + key.len().max(KEY_BYTES) <= PLACE_BYTES {
        return Ok(());
    }
    Err(Error::too_large("the scope's name is too long for PostgreSQL; keep it under 1 KiB"))
}

pub fn key_from(bytes: Vec<u8>) -> Outcome<String> {
    String::from_utf8(bytes).map_err(|_| Trouble::damaged("a key that is not UTF-8"))
}

pub fn number_from<T: TryFrom<i64>>(number: i64) -> Outcome<T> {
    number.try_into().map_err(|_| Trouble::damaged("a number out of range"))
}
