//! `stat` and `list`.

use std::collections::BinaryHeap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::MetadataExt;

use agentsd_runtime::syscalls::fs::{DirEntry, Kind, Listing, Metadata};
use rustix::fs::{AtFlags, Dir, FileType, OFlags, statat};
use rustix::io::Errno;

use crate::access::{Place, View};
use crate::walk::entries;

pub const DEFAULT_PAGE: usize = 10_000;

/// So many of the longest names still fit in a frame.
pub const LARGEST_PAGE: usize = 50_000;

pub fn stat(place: &Place) -> io::Result<Metadata> {
    let (_, found) = place.existing()?;
    let time = |seconds: i64, nanoseconds: i64| seconds as f64 + nanoseconds as f64 * 1e-9;
    Ok(Metadata {
        kind: kind_of(FileType::from_raw_mode(found.mode())),
        size: found.len(),
        mode: found.mode(),
        ino: found.ino(),
        dev: found.dev(),
        nlink: found.nlink(),
        uid: found.uid(),
        gid: found.gid(),
        atime: time(found.atime(), found.atime_nsec()),
        mtime: time(found.mtime(), found.mtime_nsec()),
        ctime: time(found.ctime(), found.ctime_nsec()),
    })
}

/// The first `limit` names past `after`. Only they are kept, however large the folder.
pub fn list(view: &View, place: &Place, after: &OsStr, limit: usize) -> io::Result<Listing> {
    let mut dir = Dir::new(place.slot()?.open(OFlags::DIRECTORY)?)?;
    // One more than the page tells whether another follows.
    let mut first = BinaryHeap::new();
    for entry in entries(&mut dir) {
        let (name, _) = entry?;
        let has_room = first.len() <= limit || first.peek().is_some_and(|last| name < *last);
        if has_room && *name > *after && !view.hides(&place.path().join(&name)) {
            first.push(name);
            if first.len() > limit + 1 {
                first.pop();
            }
        }
    }
    let mut names = first.into_sorted_vec();
    let has_more = names.len() > limit;
    names.truncate(limit);

    let next = names.last().filter(|_| has_more).map(Into::into);
    let mut listing = Listing { entries: Vec::with_capacity(names.len()), next };
    for name in names {
        let (kind, size) = match statat(dir.fd()?, &name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(found) => (
                kind_of(FileType::from_raw_mode(found.st_mode)),
                found.st_size.try_into().unwrap_or(0),
            ),
            Err(Errno::NOENT) => continue,
            // One broken mount should not cost the whole listing.
            Err(_) => (Kind::Other, 0),
        };
        listing.entries.push(DirEntry { name: name.into(), kind, size });
    }
    Ok(listing)
}

pub fn kind_of(kind: FileType) -> Kind {
    match kind {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Dir,
        FileType::Symlink => Kind::Symlink,
        _ => Kind::Other,
    }
}
