//! The transaction that commits a batch of changes, each with its receipt.
//!
//! It begins by locking the scopes that it touches. So it sees what any other daemon has done to
//! them, and waits out an earlier attempt at the same calls whose fate is still open.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::driver::Workers;
use futures_util::future::try_join5;
use tokio_postgres::types::Type;

use super::connection::{Connection, Parameter};
use super::keys;
use super::rows::{self, Edited};
use super::schema::{self, LOCKS, name_of};
use super::trouble::Outcome;
use crate::backend::{Decide, Decision, Edit, Place, Seen, Sight};
use crate::version::History;

/// A change, whose result is encoded whether or not it is a refusal.
pub struct Job {
    pub call: String,
    pub places: Vec<Place>,
    pub decide: Decide<Decision<Vec<u8>>>,
}

pub struct Batch {
    pub jobs: Vec<Job>,
    /// Calls whose receipts can go.
    pub answered: Vec<String>,
    /// For a statement, and the server's for us: a daemon that is frozen must lose its locks.
    pub patience: Duration,
}

/// By call.
type Receipts = HashMap<Vec<u8>, Vec<u8>>;

impl Batch {
    /// Does all but commit, and gives a result for each job.
    pub async fn prepare(
        self: Arc<Self>,
        connection: &Connection,
        thread: &Workers,
    ) -> Outcome<Vec<Vec<u8>>> {
        let places = Vec::from_iter(self.jobs.iter().flat_map(|job| job.places.clone()));
        // These go out together, and the server takes them in order.
        let ((), (), (), sight, receipts) = try_join5(
            self.begin(connection),
            lock(connection, &places),
            schema::check(connection),
            keys::look(connection, places.clone()),
            self.recall(connection),
        )
        .await?;
        let batch = self.clone();
        let decided = thread.run(move || Ok(batch.decide(places, sight, receipts)));
        let (results, edited) = decided.await?;
        rows::store(connection, &edited, self.patience).await?;
        self.record(connection, &results).await?;
        Ok(results)
    }

    async fn begin(&self, connection: &Connection) -> Outcome<()> {
        // Any setting of `synchronous_commit` but `off` is durable, and may ask for more than `on`.
        // Each statement has its index, which the planner passes over in a table that grows fast.
        let script = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;
             SET LOCAL lock_timeout = '2s';
             SET LOCAL idle_in_transaction_session_timeout = {};
             SET LOCAL jit = off;
             SET LOCAL enable_seqscan = off;
             SELECT set_config('synchronous_commit', 'on', true)
             WHERE current_setting('synchronous_commit') = 'off'",
            self.patience.as_millis()
        );
        connection.script(&script).await
    }

    async fn recall(&self, connection: &Connection) -> Outcome<Receipts> {
        let statement = "SELECT call, result FROM agentsd_memory.receipts WHERE call = ANY ($1)";
        let rows = connection.query(statement, &[(&self.calls(), Type::BYTEA_ARRAY)]).await?;
        rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
    }

    /// Each job sees what those ahead of it have done. Blocks.
    fn decide(
        &self,
        places: Vec<Place>,
        Sight { now, seen }: Sight,
        mut receipts: Receipts,
    ) -> (Vec<Vec<u8>>, Vec<Edited>) {
        let mut known: HashMap<Place, Seen> = places.into_iter().zip(seen).collect();
        let mut last_edits = HashMap::new();
        let results = self.jobs.iter().map(|job| {
            if let Some(first_result) = receipts.remove(job.call.as_bytes()) {
                return first_result;
            }
            let seen = job.places.iter().map(|place| known[place].clone()).collect();
            let Decision { edits, result } = (job.decide)(&Sight { now, seen });
            for (index, edit) in edits {
                let place = &job.places[index];
                let seen = after(&edit, place, known[place].history);
                last_edits.insert(place, (edit, seen.history.last_version()));
                known.insert(place.clone(), seen);
            }
            result
        });
        let results = results.collect();
        let edited = last_edits
            .into_iter()
            .map(|(place, (edit, version))| Edited::new(place, edit, version));
        (results, edited.collect())
    }

    async fn record(&self, connection: &Connection, results: &[Vec<u8>]) -> Outcome<()> {
        // A repeat writes too, or its commit would not wait for the standbys that the first attempt
        // may never have reached.
        const STATEMENT: &str = "
            WITH answered AS (DELETE FROM agentsd_memory.receipts WHERE call = ANY ($3))
            INSERT INTO agentsd_memory.receipts (call, result) SELECT * FROM unnest($1, $2)
            ON CONFLICT (call) DO UPDATE SET at = excluded.at";
        let (calls, answered) =
            (self.calls(), Vec::from_iter(self.answered.iter().map(String::as_bytes)));
        let parameters: [Parameter<'_>; _] = [
            (&calls, Type::BYTEA_ARRAY),
            (&results, Type::BYTEA_ARRAY),
            (&answered, Type::BYTEA_ARRAY),
        ];
        connection.query(STATEMENT, &parameters).await.map(drop)
    }

    fn calls(&self) -> Vec<&[u8]> {
        self.jobs.iter().map(|job| job.call.as_bytes()).collect()
    }
}

/// In one order everywhere, so that no two daemons wait for each other. Scopes share so few locks
/// that a batch cannot fill the server's table of them.
async fn lock(connection: &Connection, places: &[Place]) -> Outcome<()> {
    let scopes = BTreeSet::from_iter(places.iter().map(|place| name_of(&place.scope)));
    let statement = format!(
        "SELECT pg_advisory_xact_lock({LOCKS}, number) FROM (
             SELECT DISTINCT 1 + get_byte(sha256(scope), 0) AS number FROM unnest($1) AS scope
             ORDER BY number OFFSET 0
         ) AS locks"
    );
    connection.query(&statement, &[(&Vec::from_iter(scopes), Type::BYTEA_ARRAY)]).await.map(drop)
}

fn after(edit: &Edit, place: &Place, before: History) -> Seen {
    match edit {
        Edit::Put(put) => Seen {
            history: History::Live { version: put.version },
            record: place.scope.holds_records().then(|| put.value.clone()),
        },
        Edit::Delete => Seen { history: History::of(before.last_version(), false), record: None },
    }
}
