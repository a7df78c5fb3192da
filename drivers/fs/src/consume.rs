//! Reads a file and deletes it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;

use agentsd_runtime::Result;
use rustix::fs::{AtFlags, OFlags, renameat, unlinkat};
use rustix::io::Errno;

use crate::access::{Place, Slot, View, require_regular};
use crate::{draft, read, rename};

pub fn consume(view: &View, place: &Place) -> Result<Vec<u8>> {
    let failed = |cause| place.failed("consume", cause);
    let (slot, file, metadata) = read::open(place).map_err(failed)?;
    view.check_removal(place, None)?;
    let data = read::entire(place, "consume", &file, &metadata)?;

    // Another program may have put the next file here by now. To unlink the name would delete that
    // one unread, so it is first moved aside, where it can be told from the one that was read.
    let aside = slot.beside(draft::name_for(&slot.name)).map_err(failed)?;
    renameat(&slot.folder, &slot.name, &aside.folder, &aside.name)
        .map_err(|it| failed(it.into()))?;
    let taken = take(place, &aside, &metadata, data);
    let settled = match taken {
        Ok(_) => unlinkat(&aside.folder, &aside.name, AtFlags::empty()).map_err(Into::into),
        Err(_) => rename::relink(&aside, &slot, false),
    };
    // The bytes are nowhere else now, so a failure to tidy up must not cost the caller them.
    let _ = settled.and_then(|()| slot.sync_folder());
    taken
}

/// The bytes in `slot`, which are `data` if the file is still as it was when `seen`.
fn take(place: &Place, slot: &Slot, seen: &Metadata, data: Vec<u8>) -> Result<Vec<u8>> {
    let failed = |cause| place.failed("consume", cause);
    let version = |it: &Metadata| (it.dev(), it.ino(), it.len(), it.mtime(), it.mtime_nsec());
    let now = slot.metadata().and_then(|now| now.ok_or(Errno::NOENT.into())).map_err(failed)?;
    if version(&now) == version(seen) {
        return Ok(data);
    }
    let opened = require_regular(&now).and_then(|()| slot.open_regular(OFlags::RDONLY));
    let (file, metadata) = opened.map_err(failed)?;
    read::entire(place, "consume", &file, &metadata)
}
