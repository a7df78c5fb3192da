//! What an agent may touch.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::FilePath;

/// An agent's configuration as drivers see it. The supervisor decides whether a call may be made;
/// the driver decides on what, because only it can resolve a name and use it without a race.
///
/// The default grants nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    /// Readable and writable. Relative paths in calls start here.
    pub workspace: FilePath,
    /// Further readable roots, absolute.
    pub read: Vec<FilePath>,
    /// Further readable and writable roots, absolute.
    pub write: Vec<FilePath>,
    /// Glob patterns, matched under each root, for what cannot be seen.
    pub hide: Vec<String>,
    /// Glob patterns, matched under each root, for what cannot be changed.
    pub protect: Vec<String>,
    /// Shared memory scopes, beside the agent's own.
    pub scopes: Vec<String>,
    /// The daemon's own configuration, state and socket, which no root covers.
    pub reserved: Vec<FilePath>,
}

impl Grant {
    pub fn writable_roots(&self) -> impl Iterator<Item = &Path> {
        let roots = std::iter::once(&self.workspace).chain(&self.write);
        roots.map(|root| &**root).filter(|root| root.is_absolute())
    }

    pub fn readable_roots(&self) -> impl Iterator<Item = &Path> {
        self.writable_roots().chain(self.read.iter().map(|root| &**root))
    }
}
