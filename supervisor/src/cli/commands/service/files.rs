//! The files that an installation puts in place. Their modes do not depend on the installer's umask.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::units::MARK;
use crate::cli::failure::{Failure, Outcome};

/// Whether a unit of ours is at `path`. Anything else there is someone's work, and an error.
pub fn has_our_unit(path: &Path) -> Outcome<bool> {
    if path.symlink_metadata().is_err() {
        return Ok(false);
    }
    let shown = path.display();
    if fs::read_link(path).is_ok_and(|target| target == Path::new("/dev/null")) {
        return Err(Failure::failed(format!("{shown} is masked; `systemctl unmask` it first")));
    }
    match fs::read(path) {
        Ok(text) if text.starts_with(MARK.as_bytes()) => Ok(true),
        Ok(_) => Err(Failure::failed(format!(
            "{shown} was not written by `agentsd service install`; move it away first"
        ))),
        Err(cause) => Err(Failure::io(format!("cannot read {shown}"), &cause)),
    }
}

/// Makes `path` hold `bytes`, in one step, and says whether that changed anything.
pub fn put(path: &Path, bytes: &[u8], mode: u32) -> Outcome<bool> {
    if !path.is_symlink() && fs::read(path).is_ok_and(|present| present == bytes) {
        return Ok(false);
    }
    let write = || {
        let folder = path.parent().unwrap_or(path);
        make_folder(folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(bytes)?;
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        Ok(true)
    };
    write().map_err(|cause| Failure::io(format!("cannot write {}", path.display()), &cause))
}

/// The same, unless something is there already.
pub fn put_if_missing(path: &Path, bytes: &[u8], mode: u32) -> Outcome<bool> {
    if path.symlink_metadata().is_ok() { Ok(false) } else { put(path, bytes, mode) }
}

fn make_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(0o755))
}
