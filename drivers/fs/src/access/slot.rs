//! One name in an open folder. Nothing here follows a link.

use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags, fsync, openat2};
use rustix::io::Errno;

pub struct Slot {
    pub folder: OwnedFd,
    pub name: OsString,
}

impl Slot {
    /// What is here, if anything.
    pub fn metadata(&self) -> io::Result<Option<Metadata>> {
        match self.open(OFlags::PATH | OFlags::NOFOLLOW) {
            Ok(handle) => handle.metadata().map(Some),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    pub fn open(&self, flags: OFlags) -> io::Result<File> {
        Ok(open_beneath(&self.folder, &self.name, flags, ResolveFlags::empty())?.into())
    }

    /// Opens a regular file. Look at [`metadata`](Self::metadata) first: merely to open a device or
    /// a FIFO has effects, and the check here is only for one that has just been swapped in.
    pub fn open_regular(&self, flags: OFlags) -> io::Result<(File, Metadata)> {
        let file = self.open(flags | OFlags::NONBLOCK | OFlags::NOCTTY)?;
        let metadata = file.metadata()?;
        require_regular(&metadata)?;
        Ok((file, metadata))
    }

    /// Another name in the same folder.
    pub fn beside(&self, name: OsString) -> io::Result<Self> {
        Ok(Self { folder: self.folder.try_clone()?, name })
    }

    /// Puts the folder's entries on disk.
    pub fn sync_folder(&self) -> io::Result<()> {
        let folder = open_beneath(&self.folder, ".", OFlags::RDONLY, ResolveFlags::empty());
        match folder.and_then(fsync) {
            // A folder that may be written and not read, or a file system with no such call.
            Err(Errno::ACCESS | Errno::INVAL) => Ok(()),
            synced => Ok(synced?),
        }
    }
}

/// Has the kernel open `path` beneath `folder`, by no link.
pub fn open_beneath(
    folder: impl AsFd,
    path: impl AsRef<Path>,
    flags: OFlags,
    resolve: ResolveFlags,
) -> Result<OwnedFd, Errno> {
    let creates = flags.contains(OFlags::CREATE) || flags.contains(OFlags::TMPFILE);
    let mode = Mode::from(if creates { 0o666 } else { 0 });
    let resolve = resolve | ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
    openat2(folder, path.as_ref(), flags | OFlags::CLOEXEC, mode, resolve)
}

pub fn require_regular(metadata: &Metadata) -> io::Result<()> {
    let what = match metadata.file_type() {
        kind if kind.is_file() => return Ok(()),
        kind if kind.is_dir() => return Err(Errno::ISDIR.into()),
        kind if kind.is_symlink() => return Err(Errno::LOOP.into()),
        kind if kind.is_fifo() => "a FIFO",
        kind if kind.is_socket() => "a socket",
        _ => "a device",
    };
    Err(io::Error::other(format!("it is {what}; only regular files are read and written")))
}
