//! Copies a tree to another file system, for a move.

use std::fs::{File, FileTimes, Metadata, Permissions};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rustix::fs::{
    AtFlags, FileType, Gid, Mode, OFlags, SeekFrom, Uid, chownat, mkdirat, mknodat, readlinkat,
    seek, symlinkat,
};
use rustix::io::Errno;

use crate::access::Slot;
use crate::attributes;
use crate::walk::{Flow, Mounts, walk};

/// Copies what is in `from` to the empty slot `to`, and puts it on disk.
pub fn tree(from: &Slot, to: &Slot) -> io::Result<()> {
    // The copies of the folders that the walk is inside.
    let mut folders: Vec<File> = Vec::new();
    walk(from, Mounts::Fail, |step| {
        let old = Slot { folder: step.folder.try_clone_to_owned()?, name: step.name.to_owned() };
        if let Some(new) = folders.pop_if(|_| step.leaving) {
            let old = old.open(OFlags::DIRECTORY)?;
            finish(&old, &old.metadata()?, &new)?;
            return Ok(Flow::Skip);
        }
        let (folder, name) = match folders.last() {
            Some(folder) => (folder.as_fd(), step.name),
            None => (to.folder.as_fd(), &*to.name),
        };
        let new = Slot { folder: folder.try_clone_to_owned()?, name: name.to_owned() };
        match step.kind {
            FileType::Directory => {
                mkdirat(&new.folder, &new.name, Mode::RWXU)?;
                folders.push(new.open(OFlags::DIRECTORY)?);
            }
            FileType::RegularFile => copy_file(&old, &new)?,
            kind => copy_node(&old, &new, kind)?,
        }
        Ok(Flow::Enter)
    })
}

fn copy_file(from: &Slot, to: &Slot) -> io::Result<()> {
    let (old, metadata) = from.open_regular(OFlags::RDONLY)?;
    let new = to.open(OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY)?;
    new.set_permissions(Permissions::from_mode(0o600))?;
    // Holes stay holes, or a sparse file could fill the disk.
    let mut end = 0;
    while end < metadata.len() {
        let start = match seek(&old, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => break,
            start => start?,
        };
        end = seek(&old, SeekFrom::Hole(start))?;
        seek(&old, SeekFrom::Start(start))?;
        seek(&new, SeekFrom::Start(start))?;
        io::copy(&mut (&old).take(end - start), &mut &new)?;
    }
    new.set_len(metadata.len().max(end))?;
    finish(&old, &metadata, &new)
}

/// A link, a FIFO, a socket or a device.
fn copy_node(from: &Slot, to: &Slot, kind: FileType) -> io::Result<()> {
    let old = from.metadata()?.ok_or(Errno::NOENT)?;
    if kind == FileType::Symlink {
        symlinkat(readlinkat(&from.folder, &from.name, Vec::new())?, &to.folder, &to.name)?;
    } else {
        mknodat(&to.folder, &to.name, kind, Mode::from(old.mode() & 0o777), old.rdev())?;
    }
    let (owner, group) = (Uid::from_raw(old.uid()), Gid::from_raw(old.gid()));
    let _ = chownat(&to.folder, &to.name, Some(owner), Some(group), AtFlags::SYMLINK_NOFOLLOW);
    Ok(())
}

/// The other file system may have no owners, modes or attributes, which is no reason to stay.
fn finish(old: &File, metadata: &Metadata, new: &File) -> io::Result<()> {
    // Under another owner, a set-id program would run as someone else.
    let kept = if attributes::copy_owner(metadata, new).is_ok() { 0o7777 } else { 0o1777 };
    let _ = attributes::copy_xattrs(old, new);
    let _ = new.set_permissions(Permissions::from_mode(metadata.mode() & kept));
    let times = FileTimes::new().set_accessed(metadata.accessed()?);
    let _ = new.set_times(times.set_modified(metadata.modified()?));
    new.sync_all()
}
