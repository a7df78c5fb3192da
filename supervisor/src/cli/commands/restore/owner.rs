//! Whose files a restore makes.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{io, thread};

use rustix::process::{Gid, Uid, getegid, geteuid};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

#[derive(Clone, Copy, PartialEq)]
pub struct Owner {
    pub user: Uid,
    pub group: Gid,
}

impl Owner {
    /// For root, whoever owns `path`, or the folder in which it would be made. Others are themselves.
    pub fn at(path: &Path) -> Self {
        match path.ancestors().find_map(|folder| folder.metadata().ok()) {
            Some(folder) if geteuid().is_root() => {
                Self { user: Uid::from_raw(folder.uid()), group: Gid::from_raw(folder.gid()) }
            }
            _ => Self { user: geteuid(), group: getegid() },
        }
    }

    /// Runs `work` on a thread that is this user. Its files need no `chown`, and a link in that
    /// user's folder cannot lead root's writes elsewhere.
    pub fn does<T: Send>(self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let as_owner = || {
            if self.user != geteuid() {
                set_thread_groups(&[])?;
                set_thread_gid(self.group)?;
                set_thread_uid(self.user)?;
            }
            Ok(work())
        };
        let ended = thread::scope(|scope| scope.spawn(as_owner).join());
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
