//! How a job on the store fails, and how that is put to a person.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use crate::{Code, Error, text};

pub type Outcome<T> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The job says no, and has changed nothing. The store is well.
    Refused(Error),
    /// The system refused a read or a write.
    Io(io::Error),
    /// The file does not hold what was written to it.
    Damaged(String),
}

impl Failure {
    pub(super) fn explain(self, path: &Path) -> Error {
        let path = path.display();
        match self {
            Self::Refused(error) => error,
            Self::Io(cause) => {
                let cure = match cause.kind() {
                    io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                        "make room on its disk, then try again"
                    }
                    io::ErrorKind::PermissionDenied => "the daemon's user must own it",
                    _ => "check its disk, then try again",
                };
                // Always `io`: to a caller, `not_found` would be about its key.
                let message = format!("cannot use {path}: {cause}; {cure}");
                Error { code: Code::Io, message, errno: cause.raw_os_error() }
            }
            Self::Damaged(cause) => Error::io(format!(
                "{path} is damaged ({}); put a backup in its place, or move it away to start \
                 empty, then restart the driver",
                text::printable(&text::clip(&cause, 200))
            )),
        }
    }
}

/// Runs `job`. redb trusts its file, so damage may show as a panic.
pub(super) fn contain<T>(job: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|panic| {
        let said = panic.downcast_ref::<String>().map(String::as_str);
        let said = said.or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Failure::Damaged(said.unwrap_or("reading it panicked").to_owned()))
    })
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<io::Error> for Failure {
    fn from(cause: io::Error) -> Self {
        // With no errno, it is redb's complaint about the contents, or a read past the end.
        match cause.raw_os_error() {
            Some(_) => Self::Io(cause),
            None => Self::Damaged(cause.to_string()),
        }
    }
}

impl From<redb::Error> for Failure {
    fn from(error: redb::Error) -> Self {
        match error {
            redb::Error::Io(cause) => cause.into(),
            redb::Error::Corrupted(cause) => Self::Damaged(cause),
            redb::Error::PreviousIo
            | redb::Error::DatabaseAlreadyOpen
            | redb::Error::LockProtocolMismatch => Self::Io(io::Error::other(error.to_string())),
            _ => Self::Damaged(error.to_string()),
        }
    }
}

macro_rules! from_redb {
    ($($error:ident),+) => {$(
        impl From<redb::$error> for Failure {
            fn from(error: redb::$error) -> Self {
                redb::Error::from(error).into()
            }
        }
    )+};
}

from_redb!(CommitError, DatabaseError, StorageError, TableError, TransactionError);
