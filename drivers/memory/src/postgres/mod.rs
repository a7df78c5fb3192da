//! The back end that several daemons share: a schema in a PostgreSQL database.
//!
//! The server stores, counts and locks. Versions, tokens and scores are decided here, by the same
//! code as for the local back end. Nothing connects before the first call, and every wait for the
//! server has a limit, so a database that is away fails calls and never the driver.

mod batch;
mod connection;
mod keys;
mod pool;
mod rows;
mod schema;
mod search;
mod tls;
mod trouble;
mod url;
mod writer;

use std::sync::Arc;

use agentsd_runtime::driver::{Call, Workers};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::memory::Stored;
use agentsd_runtime::{Error, Result, store};
use connection::Database;
use pool::Pool;
pub use url::Url;
use writer::Writer;

use crate::backend::{Backend, Change, Decision, Findings, Place, Question, Range, Sight};
use crate::scope::Scope;
use crate::search::Query;

const READERS: usize = 4;
/// They have connections of their own, so that no read waits behind one.
const SEARCHERS: u8 = 3;

pub struct Postgres {
    database: Arc<Database>,
    readers: Pool,
    searchers: Pool,
    threads: Workers,
    writer: Writer,
}

impl Postgres {
    pub async fn open(url: Url) -> Result<Self> {
        let threads = Workers::new(SEARCHERS.into());
        let database = Arc::new(threads.run(move || Database::at(url)).await?);
        Ok(Self {
            readers: Pool::new(database.clone(), READERS),
            searchers: Pool::new(database.clone(), SEARCHERS.into()),
            writer: Writer::spawn(database.clone()),
            threads,
            database,
        })
    }

    pub fn name(&self) -> &str {
        &self.database.name
    }
}

impl Backend for Postgres {
    async fn read(&self, place: &Place) -> Result<Option<Stored>> {
        self.readers.run(|connection| Box::pin(keys::read(connection, place.clone()))).await
    }

    async fn look(&self, places: Vec<Place>) -> Result<Sight> {
        self.readers.run(|connection| Box::pin(keys::look(connection, places.clone()))).await
    }

    async fn commit<S: Syscall>(
        &self,
        Change { places, bytes, decide }: Change<S::Output>,
        call: &mut Call<S>,
    ) -> Result<S::Output> {
        places.iter().try_for_each(schema::check_length)?;
        // A refusal is a result too, or its repeat could take effect after later writes.
        let decide = move |sight: &Sight| {
            let (edits, result) = match decide(sight) {
                Ok(Decision { edits, result }) => (edits, Ok(result)),
                Err(refusal) => (Vec::new(), Err(refusal)),
            };
            Decision { edits, result: store::encode(&result) }
        };
        let job = batch::Job { call: call.key().to_owned(), places, decide: Box::new(decide) };
        let receipt = self.writer.submit(job, bytes, call.is_repeat()).await;
        // Not sooner: a cancel drops the guard before its own answer is in the socket.
        call.keep_until_answered(self.writer.answered.guard(call.key()));
        store::decode(&receipt?).unwrap_or_else(|_| {
            Err(Error::interrupted("the call ran before a restart, and its result cannot be read"))
        })
    }

    async fn list(&self, scope: Scope, range: Range) -> Result<Vec<String>> {
        let scope = schema::name_of(&scope);
        self.readers.run(|it| Box::pin(keys::list(it, scope.clone(), range.clone()))).await
    }

    async fn search(&self, scope: Scope, question: Question) -> Result<Findings> {
        let text = question.text.clone();
        let query = Arc::new(self.threads.run(move || Query::parse(&text)).await?);
        let (scope, threads) = (schema::name_of(&scope), self.threads.clone());
        let search = Arc::new(search::Search { scope, question, query, threads });
        self.searchers.run(|connection| Box::pin(search.clone().run(connection))).await
    }

    async fn close(&self) -> Result<()> {
        self.writer.finish().await;
        Ok(())
    }

    fn is_wedged(&self) -> bool {
        false
    }
}
