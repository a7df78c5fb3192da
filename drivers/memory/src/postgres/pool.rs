//! A few connections for calls that change nothing, opened as they are needed.

use std::sync::Arc;
use std::time::Instant;

use agentsd_runtime::Result;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::connection::{Connection, Database};
use super::trouble::{Outcome, Trouble};

pub struct Pool {
    database: Arc<Database>,
    turns: Semaphore,
    idle: Mutex<Vec<Connection>>,
}

impl Pool {
    pub fn new(database: Arc<Database>, size: usize) -> Self {
        Self { database, turns: Semaphore::new(size), idle: Mutex::default() }
    }

    /// `work` may run twice, and must end any transaction that it begins.
    pub async fn run<T>(
        &self,
        work: impl for<'a> Fn(&'a Connection) -> BoxFuture<'a, Outcome<T>>,
    ) -> Result<T> {
        let _turn = self.turns.acquire().await;
        let (kept, began) = (self.idle.lock().pop(), Instant::now());
        let mut outcome = self.attempt(kept, &work).await;
        if let Err(Trouble::Lost(_)) = outcome {
            outcome = self.attempt(None, &work).await;
        }
        if let Err(away @ Trouble::Away(_)) = &outcome {
            self.idle.lock().clear();
            self.database.take_note(away, began);
        }
        outcome.map_err(|trouble| self.database.explain(&trouble))
    }

    async fn attempt<T>(
        &self,
        kept: Option<Connection>,
        work: &impl for<'a> Fn(&'a Connection) -> BoxFuture<'a, Outcome<T>>,
    ) -> Outcome<T> {
        let connection = match kept {
            Some(connection) => connection,
            None => self.database.connect().await?,
        };
        let result = work(&connection).await?;
        self.idle.lock().push(connection);
        Ok(result)
    }
}
