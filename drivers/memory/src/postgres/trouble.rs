//! The ways in which work on the server can fail.

use std::error::Error as _;

use agentsd_runtime::Error;
use tokio_postgres::error::SqlState;

pub type Outcome<T> = Result<T, Trouble>;

#[derive(Clone)]
pub enum Trouble {
    /// There is no connection to be had, or the server has gone silent.
    Away(String),
    /// The connection broke. Another may work.
    Lost(String),
    /// Another daemon has not let go of a scope.
    Contended,
    /// The server turned a statement down, or gave an answer that makes no sense.
    Failed(String),
}

impl Trouble {
    pub fn damaged(what: &str) -> Self {
        Self::Failed(format!("it holds {what}; restore it from a backup"))
    }

    pub fn cause(&self) -> &str {
        match self {
            Self::Away(cause) | Self::Lost(cause) | Self::Failed(cause) => cause,
            Self::Contended => "another daemon keeps the scope locked; try again shortly",
        }
    }
}

impl From<tokio_postgres::Error> for Trouble {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            let cause = error.source().map(|cause| format!(": {cause}")).unwrap_or_default();
            return Self::Lost(format!("{error}{cause}"));
        };
        // A server that has become a standby may have a successor among the URL's hosts.
        let is_over = matches!(refusal.severity(), "FATAL" | "PANIC")
            || matches!(
                &refusal.code().code().as_bytes(),
                [b'0', b'8', ..] | [b'5', b'7', b'P', ..]
            )
            || *refusal.code() == SqlState::READ_ONLY_SQL_TRANSACTION;
        match refusal.code() {
            &SqlState::LOCK_NOT_AVAILABLE | &SqlState::T_R_DEADLOCK_DETECTED => Self::Contended,
            _ if is_over => Self::Lost(refusal.message().into()),
            _ => Self::Failed(refusal.message().into()),
        }
    }
}

impl From<Error> for Trouble {
    fn from(error: Error) -> Self {
        Self::Failed(error.message)
    }
}
