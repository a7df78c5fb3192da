//! A walk in sorted order that can pause, and can go on after any path in another process.
//!
//! Depth first with each folder sorted by name is the order of [`Path`] itself, so the last path is
//! all the cursor that a walk needs. It keeps no folder open: each is opened beneath the walk's
//! [`Base`], by the very path that was judged and by no link. So however long it has paused, it
//! cannot be inside a folder that has since been moved out of sight.

mod names;

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentsd_runtime::syscalls::fs::Kind;
use agentsd_runtime::{Error, Result};
pub use names::Names;
use rustix::fs::{OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::access::{Place, View, open_beneath, shown};
use crate::draft;

/// Where a walk starts, and what it may see.
pub struct Scope {
    pub view: View,
    pub place: Place,
    pub state_dir: PathBuf,
}

/// The folder that holds a scope's place, open for as long as one job runs.
pub struct Base {
    folder: OwnedFd,
    /// The length of its path.
    length: usize,
}

/// `Notes` are what the walk's user wants to remember of each folder that it is inside.
pub struct Tree<Notes> {
    pub scope: Arc<Scope>,
    levels: Vec<Level<Notes>>,
    /// The entry that the walk is at.
    path: Vec<u8>,
    /// The cursor, until the walk has passed it.
    resumed_at: Option<PathBuf>,
}

struct Level<Notes> {
    names: Names,
    /// The length of its path, with a closing slash.
    length: usize,
    may_hide: bool,
    notes: Notes,
}

impl Scope {
    pub fn new(view: View, place: Place, state_dir: PathBuf) -> Self {
        Self { view, place, state_dir }
    }

    pub fn base(&self) -> io::Result<Base> {
        let length = self.place.path().parent().map_or(0, |path| path.as_os_str().len());
        Ok(Base { folder: self.place.slot()?.folder, length })
    }

    /// `path`, which the walk has reached, relative to where it started.
    pub fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        after(path, self.place.path().as_os_str().len())
    }

    /// Decides what a failure to read `path` costs: nothing if it has gone or been replaced, a notice
    /// if it is closed to us, and the call if it is the place itself or the fault is not the path's.
    pub fn excuse(&self, path: &Path, cause: io::Error) -> Result<Option<String>> {
        if path == self.place.path() {
            return Err(self.place.failed("read", cause));
        }
        let errno = Errno::from_io_error(&cause);
        let error = Error::from_io(format_args!("cannot read `{}`", shown(path)), cause);
        match errno {
            _ if errno.is_some_and(is_gone) => Ok(None),
            None | Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM) => Err(error),
            Some(_) => Ok(Some(error.message)),
        }
    }
}

pub fn is_gone(errno: Errno) -> bool {
    matches!(errno, Errno::NOENT | Errno::NOTDIR | Errno::LOOP)
}

impl Base {
    /// `path` is at or beneath the scope's place.
    pub fn open(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let beneath = Some(after(path, self.length)).filter(|it| !it.as_os_str().is_empty());
        Ok(open_beneath(
            &self.folder,
            beneath.unwrap_or(".".as_ref()),
            flags,
            ResolveFlags::empty(),
        )?)
    }
}

impl<Notes> Tree<Notes> {
    /// Stands at `top`, which is yet to be entered.
    pub fn new(scope: Arc<Scope>, top: &Path, resumed_at: Option<PathBuf>) -> Self {
        Self { scope, levels: Vec::new(), path: top.as_os_str().as_bytes().into(), resumed_at }
    }

    pub fn path(&self) -> &Path {
        OsStr::from_bytes(&self.path).as_ref()
    }

    /// How many folders the walk is inside.
    pub fn depth(&self) -> usize {
        self.levels.len()
    }

    /// The notes of those folders, the innermost first.
    pub fn notes(&self) -> impl Iterator<Item = &Notes> {
        self.levels.iter().rev().map(|level| &level.notes)
    }

    /// Whether this entry is the cursor, or a folder on the way to it.
    pub fn is_revisit(&self) -> bool {
        self.resumed_at.is_some()
    }

    /// Moves to the next entry that is not hidden.
    pub fn next(&mut self) -> Result<Option<Kind>> {
        while let Some(level) = self.levels.last_mut() {
            self.path.truncate(level.length);
            let next = level.names.next(&mut self.path);
            let Some(kind) = next.map_err(|cause| Error::from_io("cannot go on walking", cause))?
            else {
                self.levels.pop();
                continue;
            };
            let path = Path::new(OsStr::from_bytes(&self.path));
            self.resumed_at.take_if(|cursor| path > &**cursor);
            let may_hide =
                level.may_hide || draft::is_name(OsStr::from_bytes(&self.path[level.length..]));
            if !(may_hide && self.scope.view.hides(path)) {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    /// Opens this entry as a folder.
    pub fn open(&self, base: &Base) -> io::Result<OwnedFd> {
        base.open(self.path(), OFlags::DIRECTORY)
    }

    /// The names in `folder`, which is this entry, without those that come before the cursor.
    pub fn list(&self, folder: &OwnedFd) -> io::Result<Names> {
        let way = self.resumed_at.as_ref().and_then(|it| it.strip_prefix(self.path()).ok());
        let first = way.and_then(|way| way.iter().next()).unwrap_or_default();
        Names::read(folder, first.as_bytes(), &self.scope.state_dir)
    }

    /// Makes the `names` of this entry the next ones.
    pub fn enter(&mut self, names: Names, notes: Notes) {
        let may_hide = self.scope.view.may_hide_in(self.path());
        if !self.path.ends_with(b"/") {
            self.path.push(b'/');
        }
        self.levels.push(Level { names, length: self.path.len(), may_hide, notes });
    }
}

/// What follows the folder whose path is the first `length` bytes of `path`.
fn after(path: &Path, length: usize) -> &Path {
    let rest = path.as_os_str().as_bytes().get(length..).unwrap_or_default();
    OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)).as_ref()
}
