//! A view of a file whose writes stay in memory.
//!
//! redb writes to a file as it opens it, and cannot open one read-only after a crash. Opening this
//! view first tells whether the file is sound, and leaves it as it was if it is not.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

#[derive(Debug)]
pub(super) struct Rehearsal {
    file: File,
    changes: Mutex<Changes>,
}

#[derive(Debug)]
struct Changes {
    length: u64,
    /// How much of the file still shows; past this, what is not written reads as zeros.
    kept: u64,
    /// Oldest first. Opening and closing write only headers and the allocator's state.
    writes: Vec<(u64, Vec<u8>)>,
}

impl Rehearsal {
    pub fn of(file: File, length: u64) -> Self {
        Self { file, changes: Mutex::new(Changes { length, kept: length, writes: Vec::new() }) }
    }
}

impl StorageBackend for Rehearsal {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.changes.lock().length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let changes = self.changes.lock();
        if out.len() > distance(offset, changes.length) {
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it is cut short").into());
        }
        let (in_file, past_file) = out.split_at_mut(out.len().min(distance(offset, changes.kept)));
        self.file.read_exact_at(in_file, offset)?;
        past_file.fill(0);
        for (start, written) in &changes.writes {
            let source = written.get(distance(*start, offset)..).unwrap_or_default();
            let target = out.get_mut(distance(offset, *start)..).unwrap_or_default();
            let shared = source.len().min(target.len());
            target[..shared].copy_from_slice(&source[..shared]);
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let mut changes = self.changes.lock();
        changes.length = length;
        changes.kept = changes.kept.min(length);
        for (start, written) in &mut changes.writes {
            written.truncate(distance(*start, length));
        }
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.changes.lock().writes.push((offset, data.to_vec()));
        Ok(())
    }
}

/// How far `to` lies past `from`, or 0.
fn distance(from: u64, to: u64) -> usize {
    usize::try_from(to.saturating_sub(from)).unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_its_writes_and_keeps_them_from_the_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, b"abcdefgh").unwrap();
        let view = Rehearsal::of(file.reopen().unwrap(), 8);
        view.write(0, b"12").unwrap();
        view.write(4, b"5678").unwrap();
        view.set_len(6).unwrap();
        view.set_len(9).unwrap();

        let mut seen = [9; 8];
        view.read(1, &mut seen).unwrap();
        assert_eq!(&seen, b"2cd56\0\0\0");
        assert!(view.read(2, &mut seen).is_err());
        assert_eq!(std::fs::read(&file).unwrap(), b"abcdefgh");
    }
}
