//! What `/etc` holds that is not everyone's to read, such as the passwords and the host's keys. A
//! command's user may be able to, so these are hidden from it, and so are the agents' workspaces
//! that lie in a system folder.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agentsd_runtime::FilePath;
use agentsd_runtime::grant::{LastLink, trace};
use rustix::fs::{Access, Mode};

use crate::disk::is_in_system_folders;

/// The same for every user, since a run need not be by the daemon's. Blocks.
pub fn find(workspaces: &[FilePath]) -> Vec<FilePath> {
    [in_system_folders(workspaces), in_etc()].concat()
}

/// What is closed to this user anyway needs no cover.
pub(super) fn is_within_reach(path: &Path) -> bool {
    [Access::READ_OK, Access::EXEC_OK].into_iter().any(|it| rustix::fs::access(path, it).is_ok())
}

fn in_system_folders(workspaces: &[FilePath]) -> Vec<FilePath> {
    let is_shown = |path: &PathBuf| path.parent().is_some_and(is_in_system_folders);
    let workspaces = workspaces.iter().map(|it| trace(Path::new("/"), it, LastLink::Follow).path);
    workspaces.filter(is_shown).map(FilePath).collect()
}

fn in_etc() -> Vec<FilePath> {
    let (mut secrets, mut folders) = (Vec::new(), Vec::from_iter(fs::canonicalize("/etc")));
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            // Most entries are links, which have no mode to speak of.
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            let Some(file) = (!is_link).then(|| entry.metadata().ok()).flatten() else { continue };
            if Mode::from_raw_mode(file.mode()).contains(Mode::ROTH) {
                folders.extend(file.is_dir().then(|| entry.path()));
            } else if file.is_dir() || file.len() > 0 {
                secrets.push(entry.path().into());
            }
        }
    }
    secrets
}
