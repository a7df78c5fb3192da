//! The open database, and its recovery: after one failure redb refuses all work until reopened.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::RwLock;
use redb::Database;

use super::failure::contain;
use super::file::StoreFile;
use super::{Failure, Format, Outcome, Upgrade};
use crate::{Error, Result};

/// Every method blocks.
pub(super) struct Handle {
    path: PathBuf,
    /// Jobs share this lock; reopening and closing take it alone. The error is the answer to all
    /// further jobs, once the store is closed or proven damaged.
    state: RwLock<Result<Claimed>>,
    must_reopen: AtomicBool,
    must_verify: AtomicBool,
}

struct Claimed {
    database: Option<Database>,
    file: StoreFile,
}

impl Handle {
    pub fn open(folder: &Path, format: Format, upgrade: Option<Upgrade>) -> Result<Self> {
        let path = folder.join(format!("{}.redb", format.name));
        let claimed = StoreFile::claim(folder, path.clone(), format, upgrade)
            .and_then(|file| Ok(Claimed { database: Some(file.open(false)?), file }))
            .map_err(|failure| failure.explain(&path))?;
        let (must_reopen, must_verify) = Default::default();
        Ok(Self { path, state: RwLock::new(Ok(claimed)), must_reopen, must_verify })
    }

    pub fn write<T>(&self, job: impl FnOnce(&Database) -> Outcome<T>) -> Result<T> {
        self.run(job).map_err(|failure| failure.explain(&self.path))
    }

    /// A commit that fails takes the reads under way with it, so those get a second try.
    pub fn read<T>(&self, job: impl Fn(&Database) -> Outcome<T>) -> Result<T> {
        let outcome = match self.run(&job) {
            Err(Failure::Io(_)) => self.run_alone(&job),
            outcome => outcome,
        };
        outcome.map_err(|failure| failure.explain(&self.path))
    }

    pub fn close(&self) -> Result<()> {
        let mut state = self.state.write();
        if let Ok(mut claimed) = std::mem::replace(&mut *state, Err(closed())) {
            claimed.close();
        }
        Ok(())
    }

    fn run<T>(&self, job: impl FnOnce(&Database) -> Outcome<T>) -> Outcome<T> {
        let state = self.state.read();
        if let Ok(Claimed { database: Some(database), .. }) = &*state
            && !self.must_reopen.load(SeqCst)
        {
            return self.watch(|| job(database));
        }
        drop(state);
        self.run_alone(job)
    }

    fn run_alone<T>(&self, job: impl FnOnce(&Database) -> Outcome<T>) -> Outcome<T> {
        let mut state = self.state.write();
        let claimed = state.as_mut().map_err(|error| error.clone())?;
        if self.must_reopen.swap(false, SeqCst) {
            claimed.close();
        }
        let database = claimed.database.take();
        match database.map_or_else(|| claimed.file.open(self.must_verify.load(SeqCst)), Ok) {
            Ok(database) => {
                self.must_verify.store(false, SeqCst);
                self.watch(|| job(claimed.database.insert(database)))
            }
            Err(failure @ Failure::Io(_)) => Err(failure),
            Err(failure) => {
                let error = failure.explain(&self.path);
                error.log("cannot open the store again");
                *state = Err(error.clone());
                Err(error.into())
            }
        }
    }

    /// Runs `job`, and notes what its failure calls for.
    fn watch<T>(&self, job: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        contain(job).inspect_err(|failure| {
            self.must_verify.fetch_or(matches!(failure, Failure::Damaged(_)), SeqCst);
            self.must_reopen.fetch_or(!matches!(failure, Failure::Refused(_)), SeqCst);
        })
    }
}

impl Claimed {
    /// A close that fails loses nothing: the file is then as a crash would leave it.
    fn close(&mut self) {
        if let Some(database) = self.database.take() {
            let _ = contain(|| Ok(database.close()?));
        }
    }
}

pub(super) fn closed() -> Error {
    Error::moved("the driver has handed its store over")
}
