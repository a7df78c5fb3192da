//! Deletes a file, a link or a tree.

use std::io;

use agentsd_runtime::Result;
use rustix::fs::{AtFlags, FileType, unlinkat};
use rustix::io::Errno;

use crate::access::{Place, Slot, View};
use crate::walk::{Flow, Mounts, walk};

pub fn delete(view: &View, place: &Place, recursive: bool) -> Result<()> {
    let failed = |cause| {
        let cure = match Errno::from_io_error(&cause) {
            Some(Errno::NOTEMPTY) if !recursive => "; `recursive` deletes what is in it too",
            Some(Errno::XDEV) => "; another file system is mounted there: unmount it first",
            _ => "",
        };
        let mut error = place.failed("delete", cause);
        error.message += cure;
        error
    };
    // All is checked before anything goes, so that a denial changes nothing.
    view.check_removal(place, None)?;
    let (slot, metadata) = place.existing().map_err(failed)?;
    let deleted = if recursive {
        tree(&slot)
    } else {
        let flags = if metadata.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        unlinkat(&slot.folder, &slot.name, flags).map_err(Into::into)
    };
    deleted.and_then(|()| slot.sync_folder()).map_err(failed)
}

/// Deletes what is in `slot`, with all beneath it on the same file system.
pub fn tree(slot: &Slot) -> io::Result<()> {
    walk(slot, Mounts::Fail, |step| {
        let flags = match step.kind {
            FileType::Directory if !step.leaving => return Ok(Flow::Enter),
            FileType::Directory => AtFlags::REMOVEDIR,
            _ => AtFlags::empty(),
        };
        match unlinkat(step.folder, step.name, flags) {
            Ok(()) | Err(Errno::NOENT) => Ok(Flow::Skip),
            Err(errno) => Err(errno.into()),
        }
    })
}
