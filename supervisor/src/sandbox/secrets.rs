//! What `/etc` holds that the daemon's user can read and others cannot: for root, that is the
//! passwords and the host's keys. A command runs as that user, so these are hidden from it, and so
//! are the agents' workspaces that lie in a system folder.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agentsd_runtime::FilePath;
use agentsd_runtime::grant::{LastLink, SYSTEM_FOLDERS, trace};
use rustix::fs::{Access, Mode};

/// Blocks.
pub fn find(workspaces: &[FilePath]) -> Vec<FilePath> {
    [in_system_folders(workspaces), in_etc()].concat()
}

pub fn in_system_folders(workspaces: &[FilePath]) -> Vec<FilePath> {
    let is_shown = |path: &PathBuf| {
        path.ancestors().skip(1).any(|way| SYSTEM_FOLDERS.iter().any(|it| way == *it))
    };
    let workspaces = workspaces.iter().map(|it| trace(Path::new("/"), it, LastLink::Follow).path);
    workspaces.filter(is_shown).map(FilePath).collect()
}

pub fn in_etc() -> Vec<FilePath> {
    let (mut secrets, mut folders) = (Vec::new(), Vec::from_iter(fs::canonicalize("/etc")));
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            // Most entries are links, which have no mode to speak of.
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            let Some(file) = (!is_link).then(|| entry.metadata().ok()).flatten() else { continue };
            if Mode::from_raw_mode(file.mode()).contains(Mode::ROTH) {
                folders.extend(file.is_dir().then(|| entry.path()));
            } else if (file.is_dir() || file.len() > 0)
                && rustix::fs::access(entry.path(), Access::READ_OK).is_ok()
            {
                secrets.push(entry.path().into());
            }
        }
    }
    secrets
}
