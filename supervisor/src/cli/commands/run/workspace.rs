//! The workspace before and after a run. What is in it is the program's doing, so no link is
//! followed out of it, and nothing but a plain file is read.

use std::collections::{BTreeSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use agentsd_runtime::grant::WorkspaceAccess;
use rustix::fs::{Mode, OFlags, ResolveFlags, openat2};
use rustix::time::{ClockId, clock_gettime};
use sha2::{Digest, Sha256};

use super::archive::{Deliverable, Record};
use crate::cli::failure::{Failure, Outcome};
use crate::config::profile::Profile;

const DELIVERABLES: &str = "deliverables";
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
        let is_deliverable = |path: &&String| Path::new(path).starts_with(DELIVERABLES);
        let required = &profile.deliverables.required;
        for path in BTreeSet::from_iter(written.iter().filter(is_deliverable).chain(required)) {
            match self.digest(path) {
                Ok(deliverable) => record.deliverables.push(deliverable),
                Err(_) => record.missing.extend(required.get(path).cloned()),
            }
        }
        record.written = written.into_iter().collect();
    }

    /// The nearest first. Says whether it has seen all.
    fn find_written(&self, written: &mut BTreeSet<String>) -> bool {
        let (mut folders, mut seen) = (VecDeque::from([self.path.clone()]), 0);
        while let Some(folder) = folders.pop_front() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                seen += 1;
                if seen > MOST_ENTRIES || written.len() == MOST_LISTED {
                    return false;
                }
                let (path, Ok(file)) = (entry.path(), entry.metadata()) else { continue };
                if file.is_dir() {
                    folders.extend(Some(path).filter(|path| *path != self.runs));
                } else if (file.ctime(), file.ctime_nsec()) >= self.since {
                    written.extend(
                        path.strip_prefix(&self.path).map(|it| it.to_string_lossy().into()),
                    );
                }
            }
        }
        true
    }

    fn digest(&self, path: &str) -> io::Result<Deliverable> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
        let mut file =
            File::from(openat2(&self.folder, path, flags, Mode::empty(), ResolveFlags::BENEATH)?);
        if !file.metadata()?.is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let (mut hash, mut bytes, mut piece) = (Sha256::new(), 0, vec![0; 64 * 1024]);
        while let count @ 1.. = file.read(&mut piece)? {
            hash.update(&piece[..count]);
            bytes += count as u64;
        }
        Ok(Deliverable { path: path.to_owned(), bytes, sha256: hex::encode(hash.finalize()) })
    }
}
