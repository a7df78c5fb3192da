//! A path that the grant allows.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use agentsd_runtime::{Code, Error};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, mkdirat, openat2};
use rustix::io::Errno;

use super::refusal::shown;
use super::{Slot, open_beneath};

const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

/// Only [`View::resolve`](super::View::resolve) makes one, and only this opens a path.
#[derive(Clone)]
pub struct Place {
    /// Absolute, and free of links.
    pub(super) path: PathBuf,
    /// The outermost root that allows it.
    pub(super) root: PathBuf,
    /// Whether that root is the workspace.
    pub(super) is_workspace: bool,
    pub(super) asked: PathBuf,
    pub(super) links: Vec<PathBuf>,
}

impl Place {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The links that led here.
    pub fn links(&self) -> &[PathBuf] {
        &self.links
    }

    /// Whether the path was spelt as only a folder's can be.
    pub fn names_folder(&self) -> bool {
        let last = self.asked.as_os_str().as_bytes().rsplit(|&byte| byte == b'/').next();
        matches!(last, Some(b"" | b"." | b".."))
    }

    pub fn slot(&self) -> io::Result<Slot> {
        let (top, between) = self.descent()?;
        Ok(self.slot_in(descend(top, between)?))
    }

    /// Like [`slot`](Self::slot), and with `parents` makes the folders on the way. Whatever bars one
    /// of those bars this place too, so they need no judgement of their own.
    pub fn slot_making(&self, parents: bool) -> io::Result<Slot> {
        match self.slot() {
            Err(cause) if parents && cause.kind() == io::ErrorKind::NotFound => {}
            opened => return opened,
        }
        let (mut folder, between) = self.descent()?;
        for name in between {
            let slot = Slot { folder, name: name.to_owned() };
            match mkdirat(&slot.folder, name, Mode::from(0o777)) {
                Ok(()) => slot.sync_folder()?,
                Err(Errno::EXIST) => {}
                Err(errno) => return Err(errno.into()),
            }
            folder = open_beneath(&slot.folder, name, FOLDER, ResolveFlags::empty())?;
        }
        Ok(self.slot_in(folder))
    }

    /// The deepest folder on the way that exists.
    pub fn nearest_folder(&self) -> io::Result<OwnedFd> {
        let (mut folder, between) = self.descent()?;
        for name in between {
            match open_beneath(&folder, name, FOLDER, ResolveFlags::empty()) {
                Err(Errno::NOENT) => break,
                inner => folder = inner?,
            }
        }
        Ok(folder)
    }

    /// Each folder from `/` down to this place, with the name in it that leads on.
    pub fn way(&self) -> impl Iterator<Item = (io::Result<OwnedFd>, &OsStr)> {
        let folders = self.path.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev();
        folders.map(open_folder).zip(self.path.iter().skip(1))
    }

    /// The slot of something that exists, and what that is.
    pub fn existing(&self) -> io::Result<(Slot, Metadata)> {
        let slot = self.slot()?;
        let metadata = slot.metadata()?.ok_or(Errno::NOENT)?;
        if self.names_folder() && !metadata.is_dir() {
            return Err(Errno::NOTDIR.into());
        }
        Ok((slot, metadata))
    }

    pub fn was_relative(&self) -> bool {
        self.asked.is_relative()
    }

    /// The path as the agent spelt it, fit for a message.
    pub fn quoted(&self) -> String {
        format!("`{}`", shown(&self.asked))
    }

    /// Puts a failure to `verb` this place in the agent's terms.
    pub fn failed(&self, verb: &str, cause: impl Into<io::Error>) -> Error {
        let cause = cause.into();
        let doing = format!("cannot {verb} {}", self.quoted());
        let errno = Errno::from_io_error(&cause);
        let mut error = Error::from_io(doing, cause);
        match errno {
            None => return Error::invalid(error.message).with_errno(Errno::INVAL),
            Some(Errno::NOENT) if !self.root.exists() => {
                let root = shown(&self.root);
                error.message += &format!("; the granted folder {root} is missing: make it again");
            }
            Some(Errno::NOENT) if self.path != self.asked => {
                error.message += &format!("; the full path is {}", shown(&self.path));
            }
            Some(Errno::LOOP) => {
                error.code = Code::Conflict;
                error.message += "; part of the path has just become a link: try again";
            }
            Some(Errno::AGAIN) => error.message += "; another program holds a lease: try again",
            Some(_) => {}
        }
        error
    }

    /// The root, opened, and the folders between it and this place.
    fn descent(&self) -> io::Result<(OwnedFd, &Path)> {
        let folder = self.path.parent().unwrap_or(&self.path);
        if let Ok(between) = folder.strip_prefix(&self.root) {
            return Ok((open_folder(&self.root)?, between));
        }
        // The place is the root itself, which may be a single file, and may be yet to be made.
        if self.is_workspace {
            open_folder(&self.root)?;
        }
        Ok((open_folder(folder)?, Path::new("")))
    }

    fn slot_in(&self, folder: OwnedFd) -> Slot {
        Slot { folder, name: self.path.file_name().unwrap_or(".".as_ref()).to_owned() }
    }
}

fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    Ok(openat2(CWD, path, FOLDER, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

fn descend(top: OwnedFd, between: &Path) -> io::Result<OwnedFd> {
    if between.as_os_str().is_empty() {
        return Ok(top);
    }
    Ok(open_beneath(top, between, FOLDER, ResolveFlags::empty())?)
}
