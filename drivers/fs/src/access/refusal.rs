//! Why a path is denied, in words that say what would allow it.

use std::path::Path;

use agentsd_runtime::grant::Rule;
use agentsd_runtime::{Error, text};

/// Long enough for any path that a person types.
const LONGEST_SHOWN: usize = 1024;

/// What stands in a call's way.
pub enum Bar<'a> {
    /// No root holds `path`. One under `key` would.
    Outside {
        key: &'static str,
        path: &'a Path,
    },
    Pattern(Rule<'a>),
    Reserved,
    Draft,
}

impl Bar<'_> {
    /// `relation` says how `asked` stands to what is barred: "is", "holds", and so on.
    pub fn deny(&self, agent: &str, asked: &Path, relation: &str) -> Error {
        let what = match self {
            Self::Outside { key, path } => format!(
                "outside what this agent may {key}; to allow it, add `{key}: [{}]` under \
                 `agents.{agent}` in the configuration",
                shown(path)
            ),
            Self::Pattern(Rule { key, pattern }) => format!(
                "covered by `{key}: [{pattern}]`; to allow it, take that pattern out of \
                 `agents.{agent}.{key}` in the configuration"
            ),
            Self::Reserved => "part of the daemon's own configuration, state or socket, which no \
                               grant can cover; keep those outside the agent's roots"
                .to_owned(),
            Self::Draft => "named like the driver's own drafts (`.agentsd-HASH.tmp`), which no \
                            grant can cover; use another name"
                .to_owned(),
        };
        Error::denied(format!("`{}` {relation} {what}", shown(asked)))
    }
}

/// A path from outside, fit for a message.
pub fn shown(path: &Path) -> String {
    text::printable(&text::clip(&path.to_string_lossy(), LONGEST_SHOWN)).into_owned()
}
