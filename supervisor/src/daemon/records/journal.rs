//! A log of JSON lines in numbered files, of which the oldest is deleted to stay under a size.
//!
//! Appending only fills a buffer, so a slow or full disk costs lines, which are counted, and never
//! delays a call.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::wire::limits::{KIB, MIB};
use anyhow::Context;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::{Notify, watch};

use crate::daemon::host::blocking;
use crate::daemon::host::state::make_private_folder;

const FILES: usize = 8;
const BUFFER_BYTES: usize = 8 * MIB;
/// Lines that come within this time are written together. A SIGKILL of the daemon loses them.
const GATHER: Duration = Duration::from_millis(10);

pub struct Journal {
    pub(super) folder: PathBuf,
    file_bytes: u64,
    buffer: Mutex<Buffer>,
    /// Locked only on blocking threads.
    tail: Mutex<Tail>,
    filled: Notify,
    gap_ended: Notify,
    /// Changes with each write.
    pub(super) written: watch::Sender<()>,
}

#[derive(Default)]
struct Buffer {
    lines: Vec<u8>,
    lost: u64,
    trouble: Option<String>,
}

/// The file that is being written.
#[derive(Default)]
struct Tail {
    number: u64,
    file: Option<File>,
    length: u64,
    /// The buffer that is not being filled.
    spare: Vec<u8>,
}

impl Journal {
    pub fn open(folder: PathBuf, capacity: usize) -> anyhow::Result<Arc<Self>> {
        let numbers = make_private_folder(&folder).and_then(|()| numbers(&folder));
        let numbers = numbers.with_context(|| format!("cannot open {}", folder.display()))?;
        let journal = Arc::new(Self {
            folder,
            file_bytes: (capacity / FILES) as u64,
            buffer: Mutex::default(),
            tail: Mutex::new(Tail {
                number: numbers.last().copied().unwrap_or(1),
                ..Tail::default()
            }),
            filled: Notify::new(),
            gap_ended: Notify::new(),
            written: watch::Sender::new(()),
        });
        tokio::spawn(journal.clone().keep_flushing());
        Ok(journal)
    }

    pub fn append(&self, record: &impl Serialize) {
        let mut buffer = self.buffer.lock();
        let length = buffer.lines.len();
        if length >= BUFFER_BYTES || serde_json::to_writer(&mut buffer.lines, record).is_err() {
            buffer.lines.truncate(length);
            buffer.lost += 1;
            return;
        }
        buffer.lines.push(b'\n');
        if length == 0 {
            self.filled.notify_one();
        }
    }

    /// Writes out all that has been appended.
    pub async fn flush(self: &Arc<Self>) {
        let journal = self.clone();
        let _ = blocking(move || journal.write_out()).await;
    }

    /// Why the last write failed, if it did.
    pub fn trouble(&self) -> Option<String> {
        self.buffer.lock().trouble.clone()
    }

    /// Waits until lines have been lost and writing works again, and counts them.
    pub async fn gap(&self) -> u64 {
        self.gap_ended.notified().await;
        std::mem::take(&mut self.buffer.lock().lost)
    }

    async fn keep_flushing(self: Arc<Self>) {
        loop {
            self.filled.notified().await;
            tokio::time::sleep(GATHER).await;
            self.flush().await;
        }
    }

    fn write_out(&self) {
        let mut tail = self.tail.lock();
        let spare = std::mem::take(&mut tail.spare);
        let mut lines = std::mem::replace(&mut self.buffer.lock().lines, spare);
        if !lines.is_empty() {
            let written = self.write(&mut tail, &lines);
            self.written.send_replace(());
            self.note(written, &lines);
        }
        // A steady stream keeps its room, and the room of a burst is given back.
        lines.shrink_to(lines.len().max(4 * KIB) * 2);
        lines.clear();
        tail.spare = lines;
    }

    fn note(&self, written: io::Result<()>, lines: &[u8]) {
        let mut buffer = self.buffer.lock();
        let trouble = written
            .err()
            .map(|cause| format!("cannot write in {}: {cause}", self.folder.display()));
        let is_news = std::mem::replace(&mut buffer.trouble, trouble.clone()).is_none();
        match trouble {
            Some(trouble) => {
                buffer.lost += lines.iter().filter(|&&byte| byte == b'\n').count() as u64;
                // The warning may come straight back to this journal.
                drop(buffer);
                if is_news {
                    tracing::warn!("{trouble}");
                }
            }
            None if buffer.lost > 0 => self.gap_ended.notify_one(),
            None => {}
        }
    }

    fn write(&self, tail: &mut Tail, mut lines: &[u8]) -> io::Result<()> {
        while !lines.is_empty() {
            let mut file = match tail.file.take() {
                Some(file) => file,
                None => self.open_tail(tail)?,
            };
            let room =
                usize::try_from(self.file_bytes.saturating_sub(tail.length)).unwrap_or(usize::MAX);
            let fitting = lines[..room.min(lines.len())].iter().rposition(|&byte| byte == b'\n');
            let Some(end) =
                fitting.map(|last| last + 1).or((tail.length == 0).then_some(lines.len()))
            else {
                tail.number += 1;
                continue;
            };
            // Half a line would spoil the next one too.
            file.write_all(&lines[..end]).inspect_err(|_| drop(file.set_len(tail.length)))?;
            tail.length += end as u64;
            tail.file = Some(file);
            lines = &lines[end..];
        }
        Ok(())
    }

    fn open_tail(&self, tail: &mut Tail) -> io::Result<File> {
        make_private_folder(&self.folder)?;
        for old in
            numbers(&self.folder)?.into_iter().filter(|old| old + FILES as u64 <= tail.number)
        {
            fs::remove_file(path_of(&self.folder, old))?;
        }
        let path = path_of(&self.folder, tail.number);
        let mut file =
            File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
        tail.length = file.metadata()?.len();
        // A crash of the machine may have cut the last line short.
        let mut last = [b'\n'];
        if tail.length > 0
            && file.read_exact_at(&mut last, tail.length - 1).is_ok()
            && last != [b'\n']
        {
            file.write_all(b"\n")?;
            tail.length += 1;
        }
        Ok(file)
    }
}

pub(super) fn path_of(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number:010}.jsonl"))
}

/// The numbers of the files, oldest first.
pub(super) fn numbers(folder: &Path) -> io::Result<Vec<u64>> {
    let names =
        fs::read_dir(folder)?.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut numbers: Vec<u64> =
        names.filter_map(|name| name.strip_suffix(".jsonl")?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::{Query, Reader};
    use super::*;

    async fn read(journal: &Arc<Journal>, last: Option<u64>) -> Vec<u64> {
        let query = Query { last, since: None, follow: false, filter: |_: &Value| true };
        let (mut reader, mut numbers) = (Reader::open(journal, query).await.unwrap(), Vec::new());
        while let Some(record) = reader.next().await.unwrap() {
            numbers.push(record["n"].as_u64().unwrap());
        }
        numbers
    }

    #[tokio::test]
    async fn keeps_the_latest_lines_under_its_capacity() {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal::open(folder.path().into(), 8 * KIB).unwrap();
        (0..5000).for_each(|n| journal.append(&json!({"time": 1.0, "n": n})));

        let kept = read(&journal, None).await;
        assert_eq!(kept, (kept[0]..5000).collect::<Vec<_>>());
        assert_eq!(read(&journal, Some(100)).await, (4900..5000).collect::<Vec<_>>());
        let sizes = fs::read_dir(folder.path())
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().len());
        assert!((6 * KIB as u64..=8 * KIB as u64).contains(&sizes.sum()));
    }

    #[tokio::test]
    async fn a_torn_line_spoils_no_other() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(path_of(folder.path(), 1), "{\"time\":1,\"n\":1}\n{\"time\":1,\"n").unwrap();
        let journal = Journal::open(folder.path().into(), MIB).unwrap();
        journal.append(&json!({"time": 1.0, "n": 3}));
        assert_eq!(read(&journal, None).await, [1, 3]);
    }
}
