//! Landlock binds a rule to an inode, and a desktop's sockets and cookies come, go and are made anew.
//! A process whose rules no longer fit them is of no more use, and only a fresh one can have others.

use std::os::unix::fs::MetadataExt;

use super::Reach;
use super::desktop::Ways;

/// The files behind a driver's rules that may change while it runs.
pub struct Footing {
    reach: &'static Reach,
    /// Device and inode. A rule holds its inode, so no other file can get that number meanwhile.
    files: Vec<Option<(u64, u64)>>,
}

impl Footing {
    /// Take this before the rules are made: a change between the two then costs only a fresh process.
    pub fn of(reach: &'static Reach) -> Self {
        let (ways, tool) = (Ways::to(reach.servers), reach.find_tool());
        let files = ways.paths().chain(&tool).map(|path| path.metadata().ok());
        Self { reach, files: files.map(|file| file.map(|it| (it.dev(), it.ino()))).collect() }
    }

    /// Free for a driver that has no such files, and a few `stat` calls for one that has.
    pub fn has_shifted(&self) -> bool {
        let can_shift = !self.reach.servers.is_empty() || self.reach.tool.is_some();
        can_shift && Self::of(self.reach).files != self.files
    }
}
