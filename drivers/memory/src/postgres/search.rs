//! A search of one snapshot. The server counts and joins; scores and snippets are made here.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::driver::Workers;
use agentsd_runtime::syscalls::memory::Hit;
use futures_util::TryStreamExt;
use tokio_postgres::types::Type;

use super::connection::{Connection, Parameter, within};
use super::schema::{LIVE, end_of, key_from, number_from};
use super::trouble::Outcome;
use crate::backend::{Findings, Question};
use crate::search::{Best, Query, Ranking, Statistics, snippet, text_of};

/// For a step whose work grows with the scope. The server gives up a little sooner.
const LONG_PATIENCE: Duration = Duration::from_secs(25);
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL statement_timeout = '24s';
    SET LOCAL idle_in_transaction_session_timeout = '60s';
    SET LOCAL jit = off";

pub struct Search {
    pub scope: Vec<u8>,
    pub question: Question,
    pub query: Arc<Query>,
    pub threads: Workers,
}

impl Search {
    pub async fn run(self: Arc<Self>, connection: &Connection) -> Outcome<Findings> {
        let terms = Vec::from_iter(self.query.terms().map(str::as_bytes));
        let hidden = Vec::from_iter(self.question.hidden.iter().map(String::as_bytes));
        let (start, end) = (self.question.prefix.as_bytes(), end_of(&self.question.prefix));
        let parameters: [Parameter<'_>; _] = [
            (&self.scope, Type::BYTEA),
            (&hidden, Type::BYTEA_ARRAY),
            (&terms, Type::BYTEA_ARRAY),
            (&start, Type::BYTEA),
            (&end, Type::BYTEA),
        ];
        connection.script(BEGIN).await?;
        let statistics = self.count(connection, &parameters[..3]).await?;
        let ranking = Arc::new(Ranking::new(&self.query, &statistics));
        let best = self.score(connection, &parameters, &ranking).await?;
        let hits = self.show(connection, best, &ranking).await?;
        connection.script("COMMIT").await?;
        Ok(Findings { hits, statistics })
    }

    async fn count(&self, connection: &Connection, asked: &[Parameter<'_>]) -> Outcome<Statistics> {
        let statement = format!(
            "SELECT NULL, count(*), coalesce(sum(length), 0)::int8 FROM agentsd_memory.keys
             WHERE scope = $1 AND key <> ALL ($2) AND {LIVE}
             UNION ALL SELECT number - 1, count(*), 0 FROM {} GROUP BY number",
            matches()
        );
        let mut statistics =
            self.question.added.clone().unwrap_or_else(|| Statistics::of_nothing(&self.query));
        for row in connection.query_within(LONG_PATIENCE, &statement, asked).await? {
            let count: u64 = number_from(row.try_get(1)?)?;
            match row.try_get::<_, Option<i64>>(0)? {
                Some(place) => statistics.holders[number_from::<usize>(place)?] += count,
                None => statistics.documents += count,
            }
            statistics.length += number_from::<u64>(row.try_get(2)?)?;
        }
        Ok(statistics)
    }

    async fn score(
        &self,
        connection: &Connection,
        asked: &[Parameter<'_>],
        ranking: &Ranking,
    ) -> Outcome<Best> {
        let statement = format!(
            "SELECT key, length, array_agg(number - 1 ORDER BY number), array_agg(count ORDER BY number)
             FROM {} WHERE key >= $4 AND key < $5 GROUP BY key, length",
            matches()
        );
        let mut rows = pin!(connection.stream(LONG_PATIENCE, &statement, asked).await?);
        let mut best = Best::new(self.question.limit);
        while let Some(row) = within(LONG_PATIENCE, rows.try_next()).await? {
            let (places, counts): (Vec<i64>, Vec<i64>) = (row.try_get(2)?, row.try_get(3)?);
            let (length, mut score) = (number_from(row.try_get(1)?)?, 0.0);
            for (place, count) in places.into_iter().zip(counts) {
                score += ranking.score(number_from(place)?, number_from(count)?, length);
            }
            if best.may_take(score) {
                best.offer(score, &key_from(row.try_get(0)?)?);
            }
        }
        Ok(best)
    }

    /// One value at a time, since each may be large.
    async fn show(
        &self,
        connection: &Connection,
        best: Best,
        ranking: &Arc<Ranking>,
    ) -> Outcome<Vec<Hit>> {
        const STATEMENT: &str =
            "SELECT key, value FROM agentsd_memory.keys WHERE scope = $1 AND key = ANY ($2)";
        let best = Vec::from_iter(best.in_order());
        let keys = Vec::from_iter(best.iter().map(|(_, key)| key.as_bytes()));
        let asked: [Parameter<'_>; _] = [(&self.scope, Type::BYTEA), (&keys, Type::BYTEA_ARRAY)];
        let mut rows = pin!(connection.stream(LONG_PATIENCE, STATEMENT, &asked).await?);
        let mut snippets = HashMap::new();
        while let Some(row) = within(LONG_PATIENCE, rows.try_next()).await? {
            let (key, value): (_, Vec<u8>) = (key_from(row.try_get(0)?)?, row.try_get(1)?);
            let (query, ranking) = (self.query.clone(), ranking.clone());
            let shown = self.threads.run(move || Ok(snippet(&text_of(&value), &query, &ranking)));
            snippets.insert(key, shown.await?);
        }
        let hit = |(score, key): &(f64, String)| {
            let snippet = snippets.remove(key).unwrap_or_default();
            Hit { key: key.clone(), score: *score, snippet }
        };
        Ok(best.iter().map(hit).collect())
    }
}

/// A row for each term of the query in each live key. `OFFSET 0` holds the planner to the two index
/// lookups, whatever it believes about tables that it has not analysed yet.
fn matches() -> String {
    format!(
        "unnest($3) WITH ORDINALITY AS asked (term, number),
         LATERAL (SELECT doc, count FROM agentsd_memory.postings
                  WHERE scope = $1 AND term = asked.term OFFSET 0) AS posting,
         LATERAL (SELECT key, length FROM agentsd_memory.keys
                  WHERE doc = posting.doc AND key <> ALL ($2) AND {LIVE} OFFSET 0) AS holder"
    )
}
