//! Moves a file, a link or a tree.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;

use agentsd_runtime::{Code, Error, Result};
use rustix::fs::{Access, AtFlags, RenameFlags, accessat, renameat, renameat_with};
use rustix::io::Errno;

use crate::access::{Place, Slot, View};
use crate::draft::Scratch;
use crate::{copy, delete};

pub fn rename(view: &View, from: &Place, to: &Place, overwrite: bool) -> Result<()> {
    view.check_removal(from, Some(to))?;
    let (source, metadata) = from.existing().map_err(|cause| from.failed("move", cause))?;
    if to.path() != from.path() && to.path().starts_with(from.path()) {
        let message =
            format!("cannot move {} into itself; choose a `to` outside it", from.quoted());
        return Err(Error::invalid(message).with_errno(Errno::INVAL));
    }
    let failed = |cause| {
        let mut error = to.failed(&format!("move {} to", from.quoted()), cause);
        if error.code == Code::Exists && !overwrite {
            error.message += "; `overwrite` replaces it";
        }
        error
    };
    if to.names_folder() && !metadata.is_dir() {
        let mut error = failed(Errno::NOTDIR.into());
        error.message += "; `to` is the new path, not the folder to move into";
        return Err(error);
    }

    let target = to.slot().map_err(failed)?;
    match relink(&source, &target, overwrite) {
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {
            copy_across(&source, &metadata, &target, overwrite).map_err(failed)?;
            let copied = format!("finish the move: {} is whole, but cannot delete", to.quoted());
            delete::tree(&source).map_err(|cause| from.failed(&copied, cause))?;
        }
        moved => moved.and_then(|()| target.sync_folder()).map_err(failed)?,
    }
    source.sync_folder().map_err(failed)
}

pub fn relink(from: &Slot, to: &Slot, overwrite: bool) -> io::Result<()> {
    if !overwrite {
        let flags = RenameFlags::NOREPLACE;
        match renameat_with(&from.folder, &from.name, &to.folder, &to.name, flags) {
            // NFS lacks the flag. The claim on `to` keeps at least our own calls out of the gap.
            Err(Errno::INVAL) if to.metadata()?.is_none() => {}
            Err(Errno::INVAL) => return Err(Errno::EXIST.into()),
            moved => return Ok(moved?),
        }
    }
    Ok(renameat(&from.folder, &from.name, &to.folder, &to.name)?)
}

/// The copy appears whole and on disk, so at every moment one end or the other has everything.
fn copy_across(from: &Slot, source: &Metadata, to: &Slot, overwrite: bool) -> io::Result<()> {
    match to.metadata()? {
        Some(_) if !overwrite => return Err(Errno::EXIST.into()),
        Some(old) if (old.dev(), old.ino()) == (source.dev(), source.ino()) => {
            return Err(io::Error::other("they are one file, seen through two mounts"));
        }
        _ => {}
    }
    // Make no copy of what could not then be deleted.
    accessat(&from.folder, ".", Access::WRITE_OK, AtFlags::EACCESS)?;
    let scratch = Scratch::beside(to)?;
    copy::tree(from, &scratch.0)?;
    relink(&scratch.0, to, overwrite)?;
    to.sync_folder()
}
