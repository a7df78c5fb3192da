//! How a command ends early: what it says, and its exit code.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use agentsd_runtime::{Code, Error};

use super::output;
use super::style::{BAD, paint};
use crate::config::ConfigError;

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Whoever reads the output has had enough, as `head` does. That is no error.
    ReaderLeft = 0,
    Failed = 1,
    Usage = 2,
    NoDaemon = 3,
    NotPermitted = 4,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub exit: Exit,
    /// The cause and the cure. Empty if the command has said it already.
    pub message: String,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self { exit, message: message.into() }
    }

    pub fn silent(exit: Exit) -> Self {
        Self::new(exit, "")
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, message)
    }

    /// `doing` names the step and its object, as in "cannot read a.txt".
    pub fn io(doing: impl Display, cause: &io::Error) -> Self {
        Self::failed(format!("{doing}: {cause}"))
    }

    /// A reader that has left is no error.
    pub fn unwritable(name: &str, cause: &io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::silent(Exit::ReaderLeft),
            _ => Self::io(format_args!("cannot write {name}"), cause),
        }
    }

    /// For a call that the daemon itself serves, and so is cut off only by the daemon's end.
    pub fn of_daemon(error: Error) -> Self {
        match error.code {
            Code::Unavailable | Code::Interrupted => Self::new(Exit::NoDaemon, error.message),
            _ => error.into(),
        }
    }

    /// Writes the message to standard error.
    pub fn report(self) -> ExitCode {
        let mut lines = self.message.lines();
        if let Some(first) = lines.next() {
            output::note(&format!("{} {}", paint(BAD, "error:"), output::inert(first)));
        }
        lines.for_each(|line| output::note(&format!("       {}", output::inert(line))));
        ExitCode::from(self.exit as u8)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = if error.code == Code::Denied { Exit::NotPermitted } else { Exit::Failed };
        Self::new(exit, error.to_string())
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::failed(error.to_string())
    }
}
