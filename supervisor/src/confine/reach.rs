//! What a kind of driver may touch.

use std::path::PathBuf;

use rustix::thread::CapabilitySet;

use super::Server;

/// Beside this, every driver may read the system folders and its own program.
pub struct Reach {
    pub files: Files,
    /// Further files and folders that it may read.
    pub reads: &'static [&'static str],
    /// Variables that name more of them, with colons between.
    pub reads_named_by: &'static [&'static str],
    /// Whether it may open IP sockets, and read the resolver's file wherever that leads.
    pub network: bool,
    /// Whether it may connect to any Unix socket.
    pub local_sockets: bool,
    /// The desktop's servers that it may connect to, with their cookies.
    pub servers: &'static [Server],
    /// The one program on the `PATH` that it may run.
    pub tool: Option<&'static str>,
    /// Whether it may start programs. A wrapper or an interpreter may in any case.
    pub programs: bool,
    /// Whether it gets the variables that the agents' `credentials` name.
    pub credentials: bool,
    /// Those of the daemon's capabilities that its job takes.
    pub capabilities: CapabilitySet,
}

/// Where a driver may read and write.
#[derive(Clone, Copy, PartialEq)]
pub enum Files {
    None,
    StateFolder,
    All,
}

impl Reach {
    pub const NOTHING: Self = Self {
        files: Files::None,
        reads: &[],
        reads_named_by: &[],
        network: false,
        local_sockets: false,
        servers: &[],
        tool: None,
        programs: false,
        credentials: false,
        capabilities: CapabilitySet::empty(),
    };

    pub const STATE_FOLDER: Self = Self { files: Files::StateFolder, ..Self::NOTHING };

    pub const PLUGIN: Self = Self { programs: true, ..Self::STATE_FOLDER };

    pub(super) fn find_tool(&self) -> Option<PathBuf> {
        which::which(self.tool?).ok()
    }
}
