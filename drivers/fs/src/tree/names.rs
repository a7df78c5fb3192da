//! The names in one folder, sorted. A huge folder is sorted in runs on disk, which are then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use agentsd_runtime::syscalls::fs::Kind;
use agentsd_runtime::wire::limits::{KIB, MIB};
use rustix::fs::{AtFlags, FileType, RawDir, statat};

use crate::describe::kind_of;
use crate::off_loop::OffLoop;

/// The memory that one run may take, which is some 25,000 names.
const RUN_BYTES: usize = MIB;

const KINDS: [Kind; 4] = [Kind::File, Kind::Dir, Kind::Symlink, Kind::Other];

pub struct Names {
    rest: Rest,
    last: Vec<u8>,
    /// Whether any name begins with `.git`, among those that were left out too.
    pub has_git_files: bool,
}

enum Rest {
    Held(Run),
    Spilled(Merge),
}

/// A record is a name, a NUL, and the index of a kind. Records sort as their names do.
#[derive(Default)]
struct Run {
    bytes: Vec<u8>,
    /// Once sorted, the last is the least.
    records: Vec<Range<usize>>,
}

struct Merge {
    file: Arc<OffLoop>,
    length: u64,
    runs: Vec<BufReader<Section>>,
    /// The next record of each run.
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
}

struct Section {
    file: Arc<OffLoop>,
    rest: Range<u64>,
}

impl Names {
    /// Reads the names from `first` on. Runs go to a nameless file in `scratch`.
    pub fn read(folder: &OwnedFd, first: &[u8], scratch: &Path) -> io::Result<Self> {
        let (mut run, mut merge, mut has_git_files) = (Run::default(), None, false);
        let mut buffer = Vec::with_capacity(32 * KIB);
        let mut dir = RawDir::new(folder, buffer.spare_capacity_mut());
        while let Some(entry) = dir.next() {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            has_git_files |= name.starts_with(b".git");
            if name < first || matches!(name, b"." | b"..") {
                continue;
            }
            let kind = match entry.file_type() {
                FileType::Unknown => statat(folder, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW)
                    .map_or(FileType::Unknown, |found| FileType::from_raw_mode(found.st_mode)),
                kind => kind,
            };
            run.push(name, kind_of(kind));
            if run.bytes.len() + size_of_val(&*run.records) >= RUN_BYTES {
                merge = Some(spill(merge, std::mem::take(&mut run), scratch)?);
            }
        }
        let rest = match merge {
            None => Rest::Held(run.sorted()),
            merge => Rest::Spilled(spill(merge, run, scratch)?),
        };
        Ok(Self { rest, last: Vec::new(), has_git_files })
    }

    /// Adds the next name to `path`.
    pub fn next(&mut self, path: &mut Vec<u8>) -> io::Result<Option<Kind>> {
        let start = path.len();
        loop {
            let kind = self.next_record(path)?;
            // A folder may name an entry twice if that is replaced while it is being read.
            if kind.is_none() || path[start..] != self.last {
                path[start..].clone_into(&mut self.last);
                return Ok(kind);
            }
            path.truncate(start);
        }
    }

    fn next_record(&mut self, path: &mut Vec<u8>) -> io::Result<Option<Kind>> {
        let mut take = |record: &[u8]| {
            let [name @ .., 0, kind] = record else { return None };
            path.extend_from_slice(name);
            KINDS.get(usize::from(*kind)).copied()
        };
        match &mut self.rest {
            Rest::Held(run) => Ok(run.records.pop().and_then(|record| take(&run.bytes[record]))),
            Rest::Spilled(merge) => {
                let Some(Reverse((record, run))) = merge.heads.pop() else { return Ok(None) };
                let kind = take(&record);
                merge.advance(run, record)?;
                Ok(kind)
            }
        }
    }
}

impl Run {
    fn push(&mut self, name: &[u8], kind: Kind) {
        let start = self.bytes.len();
        let index = (0..).zip(KINDS).find(|&(_, it)| it == kind).map_or(0, |(index, _)| index);
        self.bytes.extend_from_slice(name);
        self.bytes.extend_from_slice(&[0, index]);
        self.records.push(start..self.bytes.len());
    }

    fn sorted(mut self) -> Self {
        self.records.sort_unstable_by_key(|record| Reverse(&self.bytes[record.clone()]));
        self
    }
}

fn spill(merge: Option<Merge>, run: Run, scratch: &Path) -> io::Result<Merge> {
    let merge = merge.map_or_else(|| Merge::new(scratch), Ok);
    // With no errno, so that it is not taken for a fault of the folder's and passed over.
    merge.and_then(|merge| merge.with(&run.sorted())).map_err(|cause| {
        io::Error::other(format!(
            "sorting its names takes room in the daemon's state folder: {cause}"
        ))
    })
}

impl Merge {
    fn new(scratch: &Path) -> io::Result<Self> {
        let file = Arc::new(OffLoop::new(tempfile::tempfile_in(scratch)?));
        Ok(Self { file, length: 0, runs: Vec::new(), heads: BinaryHeap::new() })
    }

    fn with(mut self, run: &Run) -> io::Result<Self> {
        let mut writer = BufWriter::with_capacity(64 * KIB, &**self.file);
        run.records
            .iter()
            .rev()
            .try_for_each(|record| writer.write_all(&run.bytes[record.clone()]))?;
        writer.into_inner()?;

        let rest = self.length..self.length + run.bytes.len() as u64;
        self.length = rest.end;
        self.runs
            .push(BufReader::with_capacity(4 * KIB, Section { file: self.file.clone(), rest }));
        self.advance(self.runs.len() - 1, Vec::new())?;
        Ok(self)
    }

    /// Reads the next record of `run` into the memory of an earlier one.
    fn advance(&mut self, run: usize, mut record: Vec<u8>) -> io::Result<()> {
        record.clear();
        if self.runs[run].read_until(0, &mut record)? > 0 {
            let mut kind = [0];
            self.runs[run].read_exact(&mut kind)?;
            record.extend(kind);
            self.heads.push(Reverse((record, run)));
        }
        Ok(())
    }
}

impl Read for Section {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = usize::try_from(self.rest.end - self.rest.start).unwrap_or(usize::MAX);
        let wanted = left.min(buffer.len());
        let count = self.file.read_at(&mut buffer[..wanted], self.rest.start)?;
        self.rest.start += count as u64;
        Ok(count)
    }
}
