//! Reading the table of keys.

use std::sync::Arc;

use agentsd_runtime::store;
use agentsd_runtime::syscalls::memory::Stored;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::connection::{Connection, patience_for};
use super::schema::{LIVE, end_of, key_from, name_of, number_from};
use super::trouble::{Outcome, Trouble};
use crate::backend::{Place, Range, Seen, Sight};
use crate::version::History;

/// The first look at a value brings only so much of it. For more, the server is given more time.
const SMALL_BYTES: usize = 1 << 20;

pub async fn read(connection: &Connection, place: Place) -> Outcome<Option<Stored>> {
    let (scope, key, mut bytes) = (name_of(&place.scope), place.key.as_bytes(), SMALL_BYTES);
    loop {
        let statement = format!(
            "SELECT version, expires, octet_length(value)::int8,
                    CASE WHEN octet_length(value) <= {bytes} THEN value END
             FROM agentsd_memory.keys WHERE scope = $1 AND key = $2 AND {LIVE}"
        );
        let patience = patience_for(bytes - 1);
        let parameters = [(&scope as _, Type::BYTEA), (&key as _, Type::BYTEA)];
        let rows = connection.query_within(patience, &statement, &parameters).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        if let Some(value) = row.try_get(3)? {
            let value = store::decode(value).map_err(|_| Trouble::damaged("a bad value"))?;
            let (version, expires) = (number_from(row.try_get(0)?)?, row.try_get(1)?);
            return Ok(Some(Stored { value, version, expires }));
        }
        bytes = number_from(row.try_get(2)?)?;
    }
}

pub async fn list(connection: &Connection, scope: Vec<u8>, range: Range) -> Outcome<Vec<String>> {
    let statement = format!(
        "SELECT key FROM agentsd_memory.keys
         WHERE scope = $1 AND key >= $2 AND key < $3 AND {LIVE} ORDER BY key LIMIT {}",
        range.limit
    );
    let next = range.after.map(|after| after + "\0").unwrap_or_default();
    let (start, end) = (next.as_bytes().max(range.prefix.as_bytes()), end_of(&range.prefix));
    let parameters =
        [(&scope as _, Type::BYTEA), (&start as _, Type::BYTEA), (&end as _, Type::BYTEA)];
    let rows = connection.query(&statement, &parameters).await?;
    rows.iter().map(|row| key_from(row.try_get(0)?)).collect()
}

pub async fn look(connection: &Connection, places: Vec<Place>) -> Outcome<Sight> {
    // The first row is there for the time alone, since there may be no places.
    const STATEMENT: &str = "
        SELECT extract(epoch FROM statement_timestamp())::float8, version, expires,
               length IS NOT NULL, CASE WHEN is_record THEN value END
        FROM unnest(''::bytea || $1, ''::bytea || $2, false || $3)
             WITH ORDINALITY AS asked (scope, key, is_record, number)
        LEFT JOIN LATERAL (
            SELECT * FROM agentsd_memory.keys WHERE scope = asked.scope AND key = asked.key OFFSET 0
        ) AS found ON true
        ORDER BY number";
    let scopes = Vec::from_iter(places.iter().map(|place| name_of(&place.scope)));
    let keys = Vec::from_iter(places.iter().map(|place| place.key.as_bytes()));
    let records = Vec::from_iter(places.iter().map(|place| place.scope.holds_records()));
    let parameters = [
        (&scopes as _, Type::BYTEA_ARRAY),
        (&keys as _, Type::BYTEA_ARRAY),
        (&records as _, Type::BOOL_ARRAY),
    ];
    let rows = connection.rows(STATEMENT, &parameters).await?;
    let (first, rows) = rows.split_first().ok_or_else(|| Trouble::damaged("no clock"))?;
    let now = first.try_get(0)?;
    Ok(Sight { now, seen: rows.iter().map(|row| seen(row, now)).collect::<Outcome<_>>()? })
}

fn seen(row: &Row, now: f64) -> Outcome<Seen> {
    let version = number_from(row.try_get::<_, Option<i64>>(1)?.unwrap_or(0))?;
    let (expires, is_there) = (row.try_get::<_, Option<f64>>(2)?, row.try_get::<_, bool>(3)?);
    let history = History::of(version, is_there && expires.is_none_or(|expires| now < expires));
    Ok(Seen { history, record: row.try_get::<_, Option<&[u8]>>(4)?.map(Arc::from) })
}
