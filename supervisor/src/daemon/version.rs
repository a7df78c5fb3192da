//! A version of a driver: what to run, so that a restart or a rollback runs the very same thing.
//!
//! The file on disk may be overwritten or deleted at any time, so a native executable runs from the
//! daemon's own copy. An interpreter and its script run from disk: a copied `python` loses its venv.

use std::collections::HashMap;
use std::fmt;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use std::time::SystemTime;

use agentsd_runtime::Any;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::UnixStream;

use super::host::state::make_private_folder;
use crate::confine::is_interpreter;
use crate::disk::digest;

/// The kernel keeps this file as it was for as long as the daemon runs, so it needs no copy.
const OWN_EXECUTABLE: &str = "/proc/self/exe";

#[derive(Clone)]
pub struct Version {
    /// Never empty.
    pub command: Vec<String>,
    pub setup: Setup,
    pub program: Program,
    /// Of the executable, or of an interpreter's script.
    pub sha256: Option<String>,
    /// The file that was hashed, as it was then.
    source: Option<(PathBuf, Stamp)>,
}

/// What a driver is started with, beside its command.
#[derive(Clone, Default, PartialEq)]
pub struct Setup {
    pub folder: PathBuf,
    pub settings: Any,
    /// The bytes that a process may take.
    pub memory: Option<u64>,
}

#[derive(Clone)]
pub enum Program {
    OnDisk(PathBuf),
    Copied(Arc<Copy>),
    /// The `sys` driver, which is a task in the daemon.
    InProcess(Arc<dyn Fn(UnixStream) -> BoxFuture<'static, ()> + Send + Sync>),
}

/// A copy of an executable. It is deleted when no version needs it.
pub struct Copy {
    pub path: PathBuf,
    shelf: Arc<Shelf>,
}

/// Device, inode, size and time of change: enough to see that a file is no longer the same.
type Stamp = (u64, u64, u64, i64, i64);

/// Makes versions, and keeps their copies.
pub struct Versions {
    /// Where the daemon was installed when it started.
    installed_at: String,
    own_sha256: OnceLock<String>,
    shelf: Arc<Shelf>,
}

struct Shelf {
    folder: PathBuf,
    copies: Mutex<HashMap<PathBuf, Weak<Copy>>>,
}

impl Version {
    /// A version that is not pinned: it is whatever `program` is at each start.
    pub fn unpinned(command: Vec<String>, setup: Setup, program: Program) -> Self {
        Self { command, setup, program, sha256: None, source: None }
    }

    pub fn with_setup(&self, setup: Setup) -> Self {
        Self { setup, ..self.clone() }
    }

    pub fn is_built_in(&self) -> bool {
        matches!(&self.command[..], [_, driver, run, _] if driver == "driver" && run == "run")
    }

    /// Whether it is a native program with no arguments of its own, and so leads to no other file.
    pub fn is_plain(&self) -> bool {
        let is_native = match &self.program {
            Program::OnDisk(program) => program == OWN_EXECUTABLE,
            Program::Copied(_) | Program::InProcess(_) => true,
        };
        is_native && (self.command.len() == 1 || self.is_built_in())
    }

    /// How the file that this came from compares with a process that began at `began`. Blocks.
    pub fn freshness(&self, began: Option<SystemTime>) -> Freshness<'_> {
        let Some((path, was)) = &self.source else { return Freshness::Same };
        let Some(now) = fs::metadata(path).ok().filter(|now| stamp(now) != *was) else {
            return Freshness::Same;
        };
        let runs_from_disk =
            matches!(&self.program, Program::OnDisk(program) if program != OWN_EXECUTABLE);
        let is_taken_on =
            began.is_none_or(|began| now.modified().is_ok_and(|changed| changed < began));
        if runs_from_disk && is_taken_on { Freshness::Unknown } else { Freshness::Outdated(path) }
    }
}

pub enum Freshness<'a> {
    Same,
    /// This file has changed since.
    Outdated(&'a Path),
    /// A script has changed, and was then started again: the hash is no longer of what runs.
    Unknown,
}

impl Versions {
    pub fn new(state: &Path) -> io::Result<Self> {
        let installed_at = std::env::current_exe()?.to_string_lossy().into_owned();
        let folder = state.join("bin");
        // Copies that an earlier daemon was killed with.
        let _ = fs::remove_dir_all(&folder);
        let shelf = Arc::new(Shelf { folder, copies: Mutex::default() });
        Ok(Self { installed_at, own_sha256: OnceLock::new(), shelf })
    }

    /// The command that a driver's configuration stands for.
    pub fn command_of(&self, driver: &str, configured: Option<&Vec<String>>) -> Vec<String> {
        let built_in = || [&self.installed_at, "driver", "run", driver].map(str::to_owned).into();
        configured.cloned().unwrap_or_else(built_in)
    }

    /// Takes `command` as it is on disk now. Blocks.
    pub fn pin(&self, command: Vec<String>, setup: Setup) -> io::Result<Version> {
        let name = command.first().ok_or_else(|| io::Error::other("the command is empty"))?;
        let path = match name.contains('/') {
            true => setup.folder.join(name),
            false => which::which(name).map_err(|_| {
                let searched = std::env::var("PATH").unwrap_or_default();
                io::Error::new(
                    io::ErrorKind::NotFound,
                    format!("it is not on the PATH, {searched}"),
                )
            })?,
        };
        rustix::fs::access(&path, rustix::fs::Access::EXEC_OK)?;
        if !path.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let script =
            command.get(1).map(|first| setup.folder.join(first)).filter(|first| first.is_file());
        let source = script.clone().unwrap_or_else(|| path.clone());
        let file = File::open(&source)?;
        let was = stamp(&file.metadata()?);

        let (program, sha256) = if script.is_some() || is_interpreter(&path) || !is_native(&file) {
            (Program::OnDisk(path), sha256_of(&file)?)
        } else if fs::metadata(OWN_EXECUTABLE).is_ok_and(|own| stamp(&own) == was) {
            let known = self.own_sha256.get().cloned();
            let sha256 = known.map_or_else(|| sha256_of(&file), Ok)?;
            (Program::OnDisk(OWN_EXECUTABLE.into()), self.own_sha256.get_or_init(|| sha256).clone())
        } else {
            let (copy, sha256) = self.shelf.copy(&path, &file).map_err(|cause| {
                let folder = self.shelf.folder.display();
                io::Error::new(cause.kind(), format!("cannot keep a copy in {folder}: {cause}"))
            })?;
            (Program::Copied(copy), sha256)
        };
        Ok(Version { command, setup, program, sha256: Some(sha256), source: Some((source, was)) })
    }
}

impl Shelf {
    fn copy(self: &Arc<Self>, path: &Path, mut file: &File) -> io::Result<(Arc<Copy>, String)> {
        let sha256 = sha256_of(file)?;
        let path = self.folder.join(&sha256).join(path.file_name().unwrap_or_default());
        if let Some(copy) = self.copies.lock().get(&path).and_then(Weak::upgrade) {
            return Ok((copy, sha256));
        }

        make_private_folder(&self.folder)?;
        let mut draft = tempfile::Builder::new().make_in(&self.folder, |draft| {
            File::options().write(true).create_new(true).mode(0o500).open(draft)
        })?;
        io::Seek::rewind(&mut file)?;
        if digest(file, &mut draft)?.0 != sha256 {
            return Err(io::Error::other("the file is being written; try again when that is done"));
        }
        let draft = draft.into_temp_path();
        let mut copies = self.copies.lock();
        if let Some(copy) = copies.get(&path).and_then(Weak::upgrade) {
            return Ok((copy, sha256));
        }
        make_private_folder(&self.folder.join(&sha256))?;
        draft.persist(&path)?;
        let copy = Arc::new(Copy { path: path.clone(), shelf: self.clone() });
        copies.insert(path, Arc::downgrade(&copy));
        Ok((copy, sha256))
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        let (path, shelf) = (std::mem::take(&mut self.path), self.shelf.clone());
        // On a thread, since the last owner is usually an actor and a large file is slow to delete.
        let _ = std::thread::Builder::new().spawn(move || {
            let mut copies = shelf.copies.lock();
            if copies.get(&path).is_some_and(|copy| copy.strong_count() == 0) {
                copies.remove(&path);
                let _ = fs::remove_file(&path);
                let _ = path.parent().map(fs::remove_dir);
            }
        });
    }
}

fn stamp(file: &fs::Metadata) -> Stamp {
    (file.dev(), file.ino(), file.size(), file.mtime(), file.mtime_nsec())
}

fn sha256_of(file: &File) -> io::Result<String> {
    Ok(digest(file, &mut io::sink())?.0)
}

fn is_native(file: &File) -> bool {
    let mut magic = [0; 4];
    file.read_exact_at(&mut magic, 0).is_ok() && &magic == b"\x7fELF"
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.command.join(" "))?;
        self.sha256.iter().try_for_each(|sha256| write!(f, " ({sha256:.8})"))
    }
}

impl fmt::Debug for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
