//! What is wrong with a configuration file, and where.

use std::fmt;
use std::path::{Path, PathBuf};

use agentsd_runtime::text::{clip, printable};

/// More than a screenful means the wrong file, and the message must fit in a frame.
const MOST_SHOWN: usize = 20;

/// Displays one problem a line, as `FILE:LINE:COLUMN: KEY: CAUSE`.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigError {
    file: PathBuf,
    problems: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Problem {
    pub at: Option<Position>,
    /// Such as `agents.coder.allow`. Empty where no key is to blame.
    pub key: String,
    pub cause: String,
}

/// Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub line: usize,
    pub column: usize,
}

impl ConfigError {
    pub(super) fn new(file: &Path, mut problems: Vec<Problem>) -> Self {
        problems.sort();
        problems.dedup();
        Self { file: file.to_owned(), problems }
    }

    /// One problem a line, for text that came from no file.
    pub(super) fn without_places(&self) -> String {
        let lines = self.problems.iter().take(MOST_SHOWN).map(|Problem { key, cause, .. }| {
            let colon = if key.is_empty() { "" } else { ": " };
            printable(&format!("{key}{colon}{}", clip(cause, 1000))).into_owned()
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}

impl Problem {
    pub fn of_the_file(cause: String) -> Self {
        Self { at: None, key: String::new(), cause }
    }

    pub fn at(position: Position, cause: impl Into<String>) -> Self {
        Self { at: Some(position), key: String::new(), cause: cause.into() }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Problem { at, key, cause }) in self.problems.iter().enumerate() {
            if index > 0 {
                writeln!(f)?;
            }
            if index == MOST_SHOWN {
                return write!(f, "and {} more", self.problems.len() - index);
            }
            write!(f, "{}", self.file.display())?;
            if let Some(Position { line, column }) = at {
                write!(f, ":{line}:{column}")?;
            }
            if !key.is_empty() {
                write!(f, ": {}", printable(key))?;
            }
            write!(f, ": {}", printable(&clip(cause, 1000)))?;
        }
        Ok(())
    }
}

impl std::error::Error for ConfigError {}
