//! The rule for versions. A key never has the same one twice, so a stale `if_version` cannot match.

use agentsd_runtime::{Error, Result, text};
use serde::{Deserialize, Serialize};

/// What is known of a key.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum History {
    Live {
        version: u64,
    },
    /// Deleted or expired at `last_version`, or never written if that is 0.
    Absent {
        last_version: u64,
    },
}

impl History {
    pub fn of(version: u64, is_live: bool) -> Self {
        if is_live { Self::Live { version } } else { Self::Absent { last_version: version } }
    }

    pub fn is_live(self) -> bool {
        matches!(self, Self::Live { .. })
    }

    pub fn last_version(self) -> u64 {
        let (Self::Live { version } | Self::Absent { last_version: version }) = self;
        version
    }
}

/// The version that a write to `key` gets, or why it may not happen.
pub fn next(key: &str, history: History, if_version: Option<u64>) -> Result<u64> {
    let last = history.last_version();
    let current = if history.is_live() { last } else { 0 };
    let Some(expected) = if_version.filter(|&expected| expected != current) else {
        return Ok(last + 1);
    };
    let key = text::quote(key);
    Err(Error::conflict(match (current, expected) {
        (0, _) => format!(
            "{key} is not at version {expected}: it does not exist; pass `if_version: 0` to create it"
        ),
        (_, 0) => format!("{key} exists already, at version {current}; read it and pass that"),
        _ => format!("{key} is at version {current}, not {expected}; read it again and retry"),
    }))
}

#[cfg(test)]
mod tests {
    use super::History::{Absent, Live};
    use super::*;

    #[test]
    fn versions_only_rise() {
        for (history, if_version, expected) in [
            (Absent { last_version: 0 }, None, Some(1)),
            (Absent { last_version: 0 }, Some(0), Some(1)),
            (Absent { last_version: 0 }, Some(1), None),
            (Absent { last_version: 3 }, Some(0), Some(4)),
            (Absent { last_version: 3 }, Some(3), None),
            (Live { version: 3 }, None, Some(4)),
            (Live { version: 3 }, Some(3), Some(4)),
            (Live { version: 3 }, Some(2), None),
            (Live { version: 3 }, Some(0), None),
        ] {
            assert_eq!(next("k", history, if_version).ok(), expected, "{history:?} {if_version:?}");
        }
    }
}
