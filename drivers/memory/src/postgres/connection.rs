//! One connection to the server.

use std::pin::pin;
use std::time::{Duration, Instant};

use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::{Code, Error, Result};
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_postgres::config::SslMode;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row, RowStream};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::trouble::{Outcome, Trouble};
use super::{Url, schema};

/// For a connection, or the answer to a small statement. Only a server in trouble takes longer.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// After a wait in vain of at least this, no connection is tried for as long. The supervisor lets an
/// agent's calls through a few at a time, and each few would otherwise wait anew.
const RESPITE: Duration = Duration::from_secs(1);

/// [`PATIENCE`] for a statement that moves `bytes`.
pub fn patience_for(bytes: usize) -> Duration {
    PATIENCE + Duration::from_secs(2 * (bytes / MIB) as u64)
}

pub type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub struct Database {
    pub name: String,
    url: Url,
    connector: MakeRustlsConnect,
    /// Until when, and why.
    respite: Mutex<Option<(Instant, Trouble)>>,
}

/// Dropping it closes the socket, and so rolls back what is open. That is all that is ever done
/// with one that has had trouble.
pub struct Connection {
    client: Client,
    socket: JoinHandle<Result<(), tokio_postgres::Error>>,
}

impl Database {
    /// Blocks.
    pub fn at(url: Url) -> Result<Self> {
        Ok(Self {
            name: url.name(),
            connector: url.tls.connector()?,
            url,
            respite: Mutex::default(),
        })
    }

    pub async fn connect(&self) -> Outcome<Connection> {
        if let Some((_, trouble)) =
            self.respite.lock().as_ref().filter(|(end, _)| Instant::now() < *end)
        {
            return Err(trouble.clone());
        }
        let connection = match self.open().await {
            Ok(connection) => schema::prepare(&connection).await.map(|()| connection),
            failed => failed,
        };
        connection.map_err(|trouble| Trouble::Away(trouble.cause().into()))
    }

    /// Of an attempt that `began` then, and has failed.
    pub fn take_note(&self, trouble: &Trouble, began: Instant) {
        if matches!(trouble, Trouble::Away(_)) && began.elapsed() >= RESPITE {
            *self.respite.lock() = Some((Instant::now() + RESPITE, trouble.clone()));
        }
    }

    /// For a call that is known not to have run.
    pub fn explain(&self, trouble: &Trouble) -> Error {
        let code = match trouble {
            Trouble::Away(_) | Trouble::Lost(_) => Code::Unavailable,
            Trouble::Contended => Code::Busy,
            Trouble::Failed(_) => Code::Io,
        };
        let (name, cause) = (&self.name, trouble.cause());
        Error::new(code, format!("memory cannot use the PostgreSQL database {name}: {cause}"))
    }

    async fn open(&self) -> Outcome<Connection> {
        let config = &self.url.config;
        let each = config.get_connect_timeout().copied().unwrap_or(PATIENCE);
        let hosts = u32::try_from(config.get_hosts().len()).unwrap_or(1);
        let (first, second) = self.url.tls.attempts();
        within(each.saturating_mul(hosts), async {
            match (self.attempt(first, each).await, second) {
                (Err(error), Some(mode)) => self.attempt(mode, each).await.map_err(|_| error),
                (outcome, _) => outcome,
            }
        })
        .await
    }

    async fn attempt(
        &self,
        mode: SslMode,
        patience: Duration,
    ) -> Result<Connection, tokio_postgres::Error> {
        let mut config = self.url.config.clone();
        config.ssl_mode(mode).connect_timeout(patience);
        let (client, socket) = config.connect(self.connector.clone()).await?;
        Ok(Connection { client, socket: tokio::spawn(socket) })
    }
}

impl Connection {
    /// Statements that take no parameters.
    pub async fn script(&self, statements: &str) -> Outcome<()> {
        within(PATIENCE, self.client.batch_execute(statements)).await
    }

    /// Gives the number of rows that it changed.
    pub async fn execute(&self, statement: &str, parameters: &[Parameter<'_>]) -> Outcome<u64> {
        within(PATIENCE, self.client.execute_typed(statement, parameters)).await
    }

    pub async fn query(&self, statement: &str, parameters: &[Parameter<'_>]) -> Outcome<Vec<Row>> {
        self.query_within(PATIENCE, statement, parameters).await
    }

    /// For an answer of any length: the server has its patience anew for each row.
    pub async fn rows(&self, statement: &str, parameters: &[Parameter<'_>]) -> Outcome<Vec<Row>> {
        let mut stream = pin!(self.stream(PATIENCE, statement, parameters).await?);
        let mut rows = Vec::new();
        while let Some(row) = within(PATIENCE, stream.try_next()).await? {
            rows.push(row);
        }
        Ok(rows)
    }

    pub async fn stream(
        &self,
        patience: Duration,
        statement: &str,
        parameters: &[Parameter<'_>],
    ) -> Outcome<RowStream> {
        let parameters = Vec::from_iter(parameters.iter().cloned());
        within(patience, self.client.query_typed_raw(statement, parameters)).await
    }

    pub async fn query_within(
        &self,
        patience: Duration,
        statement: &str,
        parameters: &[Parameter<'_>],
    ) -> Outcome<Vec<Row>> {
        within(patience, self.client.query_typed(statement, parameters)).await
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.socket.abort();
    }
}

pub async fn within<T>(
    patience: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Outcome<T> {
    let silent = |_| Trouble::Away(format!("it gave no answer within {} s", patience.as_secs()));
    Ok(tokio::time::timeout(patience, work).await.map_err(silent)??)
}
