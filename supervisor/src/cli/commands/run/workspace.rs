//! The workspace before and after a run. What is in it is the program's doing, so no link is
//! followed out of it, and nothing but a plain file is read.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agentsd_runtime::grant::WorkspaceAccess;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::time::{ClockId, clock_gettime};

use super::archive::{Deliverable, Record};
use crate::cli::failure::{Failure, Outcome};
use crate::config::profile::{DELIVERABLES, Profile};
use crate::disk;

const MOST_ENTRIES: usize = 100_000;
const MOST_LISTED: usize = 10_000;

pub struct Workspace {
    path: PathBuf,
    folder: File,
    /// By the clock that stamps files, in seconds and nanoseconds.
    since: (i64, i64),
    /// Not the run's doing, even where it lies in the workspace.
    runs: PathBuf,
}

impl Workspace {
    pub fn prepare(path: &Path, profile: &Profile, runs: &Path) -> Outcome<Self> {
        let folder = fs::create_dir_all(path).and_then(|()| File::open(path));
        let folder = folder
            .map_err(|cause| Failure::io(format_args!("cannot make {}", path.display()), &cause))?;
        if !profile.deliverables.required.is_empty()
            && profile.tools.filesystem.access() >= WorkspaceAccess::Write
        {
            // A program that cannot make it either will say so.
            let _ = fs::create_dir(path.join(DELIVERABLES));
        }
        let now = clock_gettime(ClockId::RealtimeCoarse);
        Ok(Self { path: path.into(), folder, since: (now.tv_sec, now.tv_nsec), runs: runs.into() })
    }

    /// Notes the files that have changed, and the deliverables.
    pub fn survey(&self, profile: &Profile, record: &mut Record) {
        let mut written = BTreeSet::new();
        record.truncated = !self.find_written(&mut written);
        let delivered = written.iter().map(|it| &**it).filter(|it| it.starts_with(DELIVERABLES));
        let required = BTreeSet::from_iter(profile.deliverables.required.iter().map(Path::new));
        for path in BTreeSet::from_iter(delivered.chain(required.iter().copied())) {
            match self.digest(path) {
                Ok(deliverable) => record.deliverables.push(deliverable),
                Err(_) => record.missing.extend(required.contains(path).then(|| name(path))),
            }
        }
        record.written = written.iter().map(|path| name(path)).collect();
    }

    /// The nearest first. Says whether it has seen all.
    fn find_written(&self, written: &mut BTreeSet<PathBuf>) -> bool {
        let mut folders = VecDeque::from([(self.path.clone(), true)]);
        let (mut seen, mut is_whole) = (0, true);
        while let Some((folder, has_changed)) = folders.pop_front() {
            // The program may have closed a folder, or nested it beyond what a path can name.
            let entries = fs::read_dir(folder);
            is_whole &= entries.is_ok() || !has_changed;
            for entry in entries.into_iter().flatten().flatten() {
                seen += 1;
                if seen > MOST_ENTRIES || written.len() == MOST_LISTED {
                    return false;
                }
                let (path, Ok(file)) = (entry.path(), entry.metadata()) else {
                    is_whole &= !has_changed;
                    continue;
                };
                let has_changed = (file.ctime(), file.ctime_nsec()) >= self.since;
                if file.is_dir() {
                    folders.extend((path != self.runs).then_some((path, has_changed)));
                } else if has_changed {
                    written.extend(path.strip_prefix(&self.path).map(Path::to_owned));
                }
            }
        }
        is_whole
    }

    fn digest(&self, path: &Path) -> io::Result<Deliverable> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
        let file =
            File::from(openat2(&self.folder, path, flags, Mode::empty(), ResolveFlags::BENEATH)?);
        if !file.metadata()?.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let (sha256, bytes) = disk::digest(&file, &mut io::sink())?;
        Ok(Deliverable { path: name(path), bytes, sha256 })
    }
}

fn name(path: &Path) -> String {
    path.to_string_lossy().into()
}
