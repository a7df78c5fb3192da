//! Visits a tree by descriptors, following no link, in memory that only its depth decides.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Dir, FileType, OFlags, ResolveFlags, statat};

use crate::access::{Slot, open_beneath};

/// Each level holds a descriptor. No path can name anything deeper.
const DEEPEST: usize = 2048;

pub struct Step<'a> {
    pub folder: BorrowedFd<'a>,
    pub name: &'a OsStr,
    pub kind: FileType,
    /// The path from the top of the walk, for which it is empty.
    pub beneath: &'a Path,
    /// The second visit to a folder, after all that is in it.
    pub leaving: bool,
}

/// What follows a visit.
#[derive(PartialEq)]
pub enum Flow {
    /// Go inside, if this is a folder.
    Enter,
    Skip,
    Stop,
}

/// What to do at a folder where another file system is mounted.
pub enum Mounts {
    Enter,
    Fail,
}

pub fn walk(
    top: &Slot,
    mounts: Mounts,
    mut visit: impl FnMut(Step<'_>) -> io::Result<Flow>,
) -> io::Result<()> {
    let resolve = match mounts {
        Mounts::Enter => ResolveFlags::empty(),
        Mounts::Fail => ResolveFlags::NO_XDEV,
    };
    let mut levels: Vec<(Dir, OsString)> = Vec::new();
    let mut beneath = PathBuf::new();
    let (mut name, mut kind, mut leaving) = (top.name.clone(), FileType::Unknown, false);
    loop {
        let folder = levels.last().map_or(Ok(top.folder.as_fd()), |(dir, _)| dir.fd())?;
        if kind == FileType::Unknown {
            kind =
                FileType::from_raw_mode(statat(folder, &name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode);
        }
        match visit(Step { folder, name: &name, kind, beneath: &beneath, leaving })? {
            Flow::Stop => return Ok(()),
            Flow::Enter if kind == FileType::Directory && !leaving => {
                if levels.len() == DEEPEST {
                    let cause = format!("it is over {DEEPEST} folders deep; move some of them up");
                    return Err(io::Error::other(cause));
                }
                let inner = open_beneath(folder, &name, OFlags::DIRECTORY, resolve)?;
                levels.push((Dir::new(inner)?, name));
            }
            Flow::Enter | Flow::Skip => drop(beneath.pop()),
        }

        let Some((mut dir, dir_name)) = levels.pop() else { return Ok(()) };
        let next = entries(&mut dir).next();
        if let Some(entry) = next {
            ((name, kind), leaving) = (entry?, false);
            beneath.push(&name);
            levels.push((dir, dir_name));
        } else {
            (name, kind, leaving) = (dir_name, FileType::Directory, true);
        }
    }
}

/// What is left to read of `dir`, without `.` and `..`. A kind may be unknown.
pub fn entries(dir: &mut Dir) -> impl Iterator<Item = io::Result<(OsString, FileType)>> {
    dir.filter_map(|entry| match entry {
        Ok(entry) => match entry.file_name().to_bytes() {
            b"." | b".." => None,
            name => Some(Ok((OsStr::from_bytes(name).to_owned(), entry.file_type()))),
        },
        Err(errno) => Some(Err(errno.into())),
    })
}
