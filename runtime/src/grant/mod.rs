//! What an agent may touch: the [`Grant`] as it is configured, and its [`Layout`] on the disk.
//!
//! The fs driver and the sandbox both go by the layout, so a call and a command reach the same files.

mod layout;
mod mask;
mod patterns;
mod trace;

use std::path::{Path, PathBuf};

pub use layout::{Exceptions, Layout, Root, SYSTEM_FOLDERS};
pub use mask::{Mask, Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use trace::{LastLink, Trace, trace};

use crate::FilePath;

/// An agent's configuration as drivers see it. The supervisor decides whether a call may be made;
/// the driver decides on what, because only it can resolve a name and use it without a race.
///
/// The default grants nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    /// Readable and writable. Relative paths in calls start here.
    pub workspace: FilePath,
    /// Narrows that, for a run.
    #[serde(skip_serializing_if = "WorkspaceAccess::is_full")]
    pub workspace_access: WorkspaceAccess,
    /// Further readable roots, absolute.
    pub read: Vec<FilePath>,
    /// Further readable and writable roots, absolute.
    pub write: Vec<FilePath>,
    /// Glob patterns, matched under each root, for what cannot be seen.
    pub hide: Vec<String>,
    /// Glob patterns, matched under each root, for what cannot be changed.
    pub protect: Vec<String>,
    /// Names, wildcards and addresses that may be dialled, each with or without a port.
    pub hosts: Vec<String>,
    /// Ports that may be listened on.
    pub listen: Vec<u16>,
    /// Shared memory scopes, beside the agent's own.
    pub scopes: Vec<String>,
    /// The memory scope that is the agent's own. Its timers go by that too. Default: its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_scope: Option<String>,
    /// If set, the agent's changes to memory are staged under this id, and seen by it alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<String>,
    pub credentials: Vec<Credential>,
    pub limits: Limits,
    /// Whether commands are confined to all this.
    pub sandbox: bool,
    /// The daemon's own configuration, state and socket, which no root covers.
    pub reserved: Vec<FilePath>,
}

/// How far an agent reaches into its workspace. Each includes those before it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
pub enum WorkspaceAccess {
    None,
    Read,
    // Its commands can remove and rename nothing. For its calls, that is up to `deny`.
    Write,
    #[default]
    Full,
}

impl WorkspaceAccess {
    fn is_full(&self) -> bool {
        *self == Self::Full
    }
}

/// A header that the network driver adds to each request for one host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Credential {
    pub host: String,
    pub header: String,
    /// What comes before the secret, such as `Bearer `.
    pub prefix: String,
    /// The variable of the daemon's environment that holds the secret.
    pub env: String,
}

/// `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub calls_per_second: Option<u64>,
    /// The processes and threads of the agent's commands.
    pub processes: Option<u64>,
    /// The bytes that the agent's commands may take.
    pub memory: Option<u64>,
    /// The size to which a call or a command may bring a file.
    pub max_file_bytes: Option<u64>,
}

impl Default for Grant {
    fn default() -> Self {
        Self {
            workspace: FilePath::default(),
            workspace_access: WorkspaceAccess::Full,
            read: Vec::new(),
            write: Vec::new(),
            hide: Vec::new(),
            protect: Vec::new(),
            hosts: Vec::new(),
            listen: Vec::new(),
            scopes: Vec::new(),
            memory_scope: None,
            candidate: None,
            credentials: Vec::new(),
            limits: Limits::default(),
            sandbox: true,
            reserved: Vec::new(),
        }
    }
}

impl Grant {
    /// The name under which the memory and the timers of `agent` are stored.
    pub fn owner<'a>(&'a self, agent: &'a str) -> &'a str {
        self.memory_scope.as_deref().unwrap_or(agent)
    }

    pub fn writable_roots(&self) -> impl Iterator<Item = &Path> {
        let workspace =
            (self.workspace_access >= WorkspaceAccess::Write).then_some(&self.workspace);
        let roots = workspace.into_iter().chain(&self.write);
        roots.map(|root| &**root).filter(|root| root.is_absolute())
    }

    pub fn readable_roots(&self) -> impl Iterator<Item = &Path> {
        let workspace = (self.workspace_access == WorkspaceAccess::Read).then_some(&self.workspace);
        self.writable_roots().chain(workspace.into_iter().chain(&self.read).map(|root| &**root))
    }
}

/// Like [`Path::join`], except that an empty `rest` adds no slash for a glob to trip over.
pub fn join(base: &Path, rest: &Path) -> PathBuf {
    if rest.as_os_str().is_empty() { base.to_owned() } else { base.join(rest) }
}
