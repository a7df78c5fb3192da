//! A file in the making, which takes its name in one step or leaves nothing behind.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use rustix::fs::{AtFlags, CWD, OFlags, ResolveFlags, linkat, renameat};
use rustix::io::Errno;

use crate::access::{Slot, open_beneath};
use crate::delete;

const PREFIX: &str = ".agentsd-";
const SUFFIX: &str = ".tmp";

/// The name of a draft of `target`. It is the same every time, so what a kill leaves under it is
/// cleared by the next try and never piles up.
pub fn name_for(target: &OsStr) -> OsString {
    // FNV-1a, which unlike the standard hasher stays the same from one version to the next.
    let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = target.as_encoded_bytes().iter().fold(0xcbf2_9ce4_8422_2325, mix);
    format!("{PREFIX}{hash:016x}{SUFFIX}").into()
}

pub fn is_name(name: &OsStr) -> bool {
    let rest = name.as_encoded_bytes().strip_prefix(PREFIX.as_bytes());
    let hash = rest.and_then(|rest| rest.strip_suffix(SUFFIX.as_bytes()));
    hash.is_some_and(|hash| hash.len() == 16)
}

/// A file with no name, on the file system of `folder`.
pub fn nameless(folder: impl AsFd) -> Result<File, Errno> {
    open_beneath(folder, ".", OFlags::TMPFILE | OFlags::RDWR, ResolveFlags::empty()).map(File::from)
}

/// The draft name beside a target. It is empty at first, and again once this is dropped.
pub struct Scratch(pub Slot);

impl Scratch {
    pub fn beside(target: &Slot) -> io::Result<Self> {
        let slot = target.beside(name_for(&target.name))?;
        clear(&slot)?;
        Ok(Self(slot))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = clear(&self.0);
    }
}

fn clear(slot: &Slot) -> io::Result<()> {
    slot.metadata()?.map_or(Ok(()), |_| delete::tree(slot))
}

pub struct Draft<'a> {
    pub file: File,
    target: &'a Slot,
    scratch: Scratch,
    is_named: bool,
}

impl<'a> Draft<'a> {
    pub fn new(target: &'a Slot) -> io::Result<Self> {
        match nameless(&target.folder) {
            Err(Errno::OPNOTSUPP) => {
                let scratch = Scratch::beside(target)?;
                let file = scratch.0.open(OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY)?;
                Ok(Self { file, target, scratch, is_named: true })
            }
            file => Self::of(file?, target),
        }
    }

    /// `file` is [`nameless`].
    pub fn of(file: File, target: &'a Slot) -> io::Result<Self> {
        Ok(Self { file, target, scratch: Scratch::beside(target)?, is_named: false })
    }

    /// Puts the file on disk, then under the target's name.
    pub fn publish(self) -> io::Result<()> {
        let (Slot { folder, name }, draft_name) = (self.target, &self.scratch.0.name);
        self.file.sync_all()?;
        if !self.is_named {
            let handle = format!("/proc/self/fd/{}", self.file.as_raw_fd());
            let link = |name| linkat(CWD, &handle, folder, name, AtFlags::SYMLINK_FOLLOW);
            match link(name) {
                Err(Errno::EXIST) => link(draft_name)?,
                linked => return linked.map_err(Into::into).and_then(|()| self.file.sync_all()),
            }
        }
        renameat(folder, draft_name, folder, name)?;
        // The count of links has changed, which a file system with no journal keeps with the file.
        self.file.sync_all()
    }
}
