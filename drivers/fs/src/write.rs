//! Replaces a file, or adds to it.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;

use agentsd_runtime::{Code, Error, Result};
use rustix::fs::{Access, AtFlags, FallocateFlags, OFlags, accessat, fallocate};
use rustix::io::Errno;

use crate::access::{Place, Slot, require_regular};
use crate::attributes;
use crate::content::Content;
use crate::draft::Draft;

/// The ways of saying that a new file cannot stand in for the old: the folder is closed to us, the
/// owner or an attribute is not ours to give, or the file is a mount of its own.
const CANNOT_SWAP: [Errno; 6] =
    [Errno::ACCESS, Errno::PERM, Errno::ROFS, Errno::INVAL, Errno::OPNOTSUPP, Errno::BUSY];

#[derive(Clone, Copy)]
pub struct Options {
    pub append: bool,
    pub parents: bool,
    /// The grant's `limits.max_file_bytes`.
    pub largest: Option<u64>,
}

pub fn write(place: &Place, content: &Content, options: Options) -> Result<()> {
    check_size(place, kept_bytes(place, options).saturating_add(content.size()), options)?;
    let written = inspect(place, options.parents).and_then(|(slot, old)| {
        if options.append {
            let (file, _) = slot.open_regular(OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE)?;
            return content.pour_into(&file);
        }
        replace(&slot, old.as_ref(), content)
    });
    written.map_err(|cause| suggest_parents(place.failed("write", cause), options.parents))
}

/// Fails now if the write is bound to fail, before the caller uploads it.
pub fn foresee(place: &Place, options: Options) -> Result<()> {
    match inspect(place, false) {
        Err(cause) if !(options.parents && cause.kind() == io::ErrorKind::NotFound) => {
            Err(suggest_parents(place.failed("write", cause), options.parents))
        }
        _ => Ok(()),
    }
}

/// How much of the file will come before the bytes that are written.
pub fn kept_bytes(place: &Place, options: Options) -> u64 {
    let old = (options.append && options.largest.is_some()).then(|| place.existing().ok());
    old.flatten().filter(|(_, old)| old.is_file()).map_or(0, |(_, old)| old.len())
}

pub fn check_size(place: &Place, size: u64, options: Options) -> Result<()> {
    let Some(largest) = options.largest.filter(|&largest| size > largest) else { return Ok(()) };
    Err(Error::too_large(format!(
        "{} would reach {size} bytes, and this agent's `limits.max_file_bytes` is {largest}; \
         write less, or raise the limit in the configuration",
        place.quoted()
    ))
    .with_errno(Errno::FBIG))
}

pub fn suggest_parents(mut error: Error, parents: bool) -> Error {
    if error.code == Code::NotFound && !parents {
        error.message += "; `parents` makes missing folders beneath a root";
    }
    error
}

/// The slot, and the file in it if there is one that may be written.
fn inspect(place: &Place, parents: bool) -> io::Result<(Slot, Option<Metadata>)> {
    if place.names_folder() {
        return Err(Errno::ISDIR.into());
    }
    let slot = place.slot_making(parents)?;
    let old = slot.metadata()?;
    if let Some(old) = &old {
        require_regular(old)?;
        // A rename would not ask, and so would replace a file that is marked read-only.
        accessat(&slot.folder, &slot.name, Access::WRITE_OK, AtFlags::EACCESS)?;
    }
    Ok((slot, old))
}

fn replace(slot: &Slot, old: Option<&Metadata>, content: &Content) -> io::Result<()> {
    if old.is_some_and(|old| old.nlink() > 1) {
        return overwrite(slot, content);
    }
    match swap_in(slot, old.is_some(), content) {
        Ok(()) => slot.sync_folder(),
        Err(cause) if old.is_some() && is_any(&cause, &CANNOT_SWAP) => overwrite(slot, content),
        Err(cause) => Err(cause),
    }
}

fn swap_in(slot: &Slot, exists: bool, content: &Content) -> io::Result<()> {
    let old = exists.then(|| slot.open_regular(OFlags::RDONLY)).transpose()?;
    let dress = |new: &File| {
        let Some((old, metadata)) = &old else { return Ok(()) };
        attributes::copy_owner(metadata, new)?;
        attributes::copy_xattrs(old, new)?;
        // Last, since a change of owner clears the set-id bits.
        new.set_permissions(metadata.permissions())
    };

    if let Some(file) = content.as_draft() {
        dress(file)?;
        match Draft::of(file.try_clone()?, slot)?.publish() {
            // The path has come to lead to another mount since the upload began.
            Err(cause) if is_any(&cause, &[Errno::XDEV]) => {}
            published => return published,
        }
    }
    let draft = Draft::new(slot)?;
    // Before the bytes, so that a private file's draft is never open to others.
    dress(&draft.file)?;
    content.pour_into(&draft.file)?;
    if let Some((_, metadata)) = old.as_ref().filter(|(_, old)| old.mode() & 0o6000 != 0) {
        // Writing clears them too.
        draft.file.set_permissions(metadata.permissions())?;
    }
    draft.publish()
}

/// Keeps everything about the file but its bytes, at the price of not being atomic.
fn overwrite(slot: &Slot, content: &Content) -> io::Result<()> {
    let (file, _) = slot.open_regular(OFlags::WRONLY)?;
    // Learn of a full disk while the old bytes are still whole.
    if let Err(full @ (Errno::NOSPC | Errno::DQUOT)) =
        fallocate(&file, FallocateFlags::KEEP_SIZE, 0, content.size())
    {
        return Err(full.into());
    }
    content.pour_into(&file)?;
    file.set_len(content.size())?;
    file.sync_all()
}

fn is_any(cause: &io::Error, errnos: &[Errno]) -> bool {
    Errno::from_io_error(cause).is_some_and(|errno| errnos.contains(&errno))
}
