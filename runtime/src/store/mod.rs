//! A driver's durable state: one redb file, with group commit and exactly-once writes.
//!
//! - **Order.** Writes commit in the order that their calls arrived. Those that wait together share
//!   one transaction, and so one flush.
//! - **Exactly once.** A call's key and result commit with its effect; a repeat gets that result.
//! - **Crashes.** A kill at any moment leaves a file that opens without being scanned.
//! - **Refusal.** A damaged or newer file is turned down before a byte of it is written.
//!
//! Jobs run on threads, never on the driver's loop.

mod alarm;
mod committer;
mod failure;
mod file;
mod format;
mod handle;
mod receipts;
mod record;
mod rehearsal;

use std::path::PathBuf;
use std::sync::Arc;

pub use alarm::Alarm;
use committer::Committer;
pub use failure::{Failure, Outcome};
pub use format::{Format, Upgrade};
use handle::Handle;
pub use receipts::Answered;
use receipts::CallKey;
pub use record::{Table, decode, encode, get, owned_key, put};
pub use redb;
use redb::{ReadTransaction, ReadableDatabase, WriteTransaction};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::driver::{Call, Workers};
use crate::syscalls::Syscall;
use crate::{Error, Result};

/// Enough that a few long scans leave room for small reads.
const READERS: u32 = 4;

#[derive(Clone)]
pub struct Store {
    handle: Arc<Handle>,
    readers: Workers,
    committer: Committer,
    answered: Answered,
}

/// The result of upkeep, and whether there is anything to commit.
pub struct Upkeep<T> {
    pub result: T,
    pub changed: bool,
}

impl Store {
    /// Opens the store in `folder`, or creates it there.
    pub async fn open(folder: PathBuf, format: Format) -> Result<Self> {
        Self::open_upgrading(folder, format, None).await
    }

    /// The same, for a format that has had earlier versions.
    pub async fn open_upgrading(
        folder: PathBuf,
        format: Format,
        upgrade: Option<Upgrade>,
    ) -> Result<Self> {
        let readers = Workers::new(READERS);
        let handle = Arc::new(readers.run(move || Handle::open(&folder, format, upgrade)).await?);
        let answered = Answered::default();
        let committer = Committer::spawn(handle.clone(), answered.clone());
        Ok(Self { handle, readers, committer, answered })
    }

    /// Runs `job` on a snapshot that holds every acknowledged write.
    pub async fn read<T: Send + 'static>(
        &self,
        job: impl Fn(&ReadTransaction) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        self.read_on(&self.readers, job).await
    }

    /// The same on other threads, for a job so long that small reads must not queue behind it.
    pub async fn read_on<T: Send + 'static>(
        &self,
        threads: &Workers,
        job: impl Fn(&ReadTransaction) -> Outcome<T> + Send + 'static,
    ) -> Result<T> {
        let handle = self.handle.clone();
        threads.run(move || handle.read(|database| job(&database.begin_read()?))).await
    }

    /// Commits `job` as the effect of `call`, unless an earlier attempt did. The job holds about
    /// `bytes` of data, and runs even if the call is cancelled.
    ///
    /// A job that refuses must do so before it changes anything: it shares its transaction.
    pub async fn write<S: Syscall>(
        &self,
        call: &mut Call<S>,
        bytes: usize,
        job: impl FnOnce(&WriteTransaction) -> Outcome<S::Output> + Send + 'static,
    ) -> Result<S::Output> {
        let key = CallKey { text: call.key().to_owned(), is_repeat: call.is_repeat() };
        let job = |transaction: &_| Ok(Upkeep { result: job(transaction)?, changed: true });
        let result = self.commit(Some(key), bytes, job).await;
        // Not sooner: a cancel drops the guard before its own answer is in the socket.
        call.keep_until_answered(self.answered.guard(call.key()));
        result
    }

    /// Commits work that no call asked for, and that is harmless to do again.
    pub async fn upkeep<T: Serialize + DeserializeOwned>(
        &self,
        job: impl FnOnce(&WriteTransaction) -> Outcome<Upkeep<T>> + Send + 'static,
    ) -> Result<T> {
        self.commit(None, 0, job).await
    }

    /// Finishes every queued write, then lets go of the file.
    pub async fn close(&self) -> Result<()> {
        self.committer.finish().await;
        let handle = self.handle.clone();
        self.readers.run(move || handle.close()).await
    }

    pub fn is_wedged(&self) -> bool {
        self.committer.is_wedged() || self.readers.is_wedged()
    }

    async fn commit<T: Serialize + DeserializeOwned>(
        &self,
        key: Option<CallKey>,
        bytes: usize,
        job: impl FnOnce(&WriteTransaction) -> Outcome<Upkeep<T>> + Send + 'static,
    ) -> Result<T> {
        let job = |transaction: &WriteTransaction| {
            let (result, changed) = match job(transaction) {
                Ok(Upkeep { result, changed }) => (Ok(result), changed),
                Err(Failure::Refused(error)) => (Err(error), false),
                Err(failure) => return Err(failure),
            };
            Ok(Upkeep { result: encode(&result), changed })
        };
        let encoded = self.committer.submit(key, bytes, Box::new(job)).await?;
        decode(&encoded).unwrap_or_else(|_| {
            Err(Error::interrupted("the call ran before a restart, and its result cannot be read"))
        })
    }
}
