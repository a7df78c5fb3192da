//! Reads a [`Journal`] while it is being written, a bounded piece at a time.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Error, Result};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::journal::{Journal, numbers, path_of};
use crate::daemon::host::blocking;

const PIECE_BYTES: u64 = 128 * KIB as u64;
/// Longer than any line that the daemon writes.
const LINE_BYTES: u64 = 64 * KIB as u64;

pub struct Query<F> {
    pub last: Option<u64>,
    pub since: Option<f64>,
    pub follow: bool,
    pub filter: F,
}

/// The number of a file, and an offset in it.
type Position = (u64, u64);

pub struct Reader<T, F> {
    journal: Arc<Journal>,
    query: Arc<Query<F>>,
    position: Position,
    /// Where the journal ended when the reading began, unless it is followed.
    end: Position,
    ready: VecDeque<T>,
    written: watch::Receiver<()>,
}

impl<T, F> Reader<T, F>
where
    T: DeserializeOwned + Send + 'static,
    F: Fn(&T) -> bool + Send + Sync + 'static,
{
    pub async fn open(journal: &Arc<Journal>, query: Query<F>) -> Result<Self> {
        journal.flush().await;
        let (journal, query, written) =
            (journal.clone(), Arc::new(query), journal.written.subscribe());
        let (folder, sought) = (journal.folder.clone(), query.clone());
        let span = blocking(move || sought.span(&folder)).await?;
        let (position, end) = span.map_err(|cause| unreadable(&journal, cause))?;
        let end = if query.follow { (u64::MAX, 0) } else { end };
        Ok(Self { journal, query, position, end, ready: VecDeque::new(), written })
    }

    pub async fn next(&mut self) -> Result<Option<T>> {
        while self.ready.is_empty() && self.position < self.end {
            self.written.mark_unchanged();
            let (folder, query) = (self.journal.folder.clone(), self.query.clone());
            let (from, end) = (self.position, self.end);
            let piece = blocking(move || query.piece(&folder, from, end)).await?;
            (self.ready, self.position) =
                piece.map_err(|cause| unreadable(&self.journal, cause))?;
            if self.position == from
                && (!self.query.follow || self.written.changed().await.is_err())
            {
                break;
            }
        }
        Ok(self.ready.pop_front())
    }
}

impl<F> Query<F> {
    /// Where the wanted records begin, and where the journal ends now.
    fn span<T: DeserializeOwned>(&self, folder: &Path) -> io::Result<(Position, Position)>
    where
        F: Fn(&T) -> bool,
    {
        let numbers = numbers(folder)?;
        let Some(&newest) = numbers.last() else { return Ok(((0, 0), (0, 0))) };
        let end = (newest, path_of(folder, newest).metadata()?.len());
        let Some(last) = self.last else { return Ok(((0, 0), end)) };

        let mut wanted = usize::try_from(last).unwrap_or(usize::MAX);
        let mut start = end;
        for &number in numbers.iter().rev() {
            if wanted == 0 {
                break;
            }
            let mut offsets = VecDeque::new();
            let limit = if number == newest { end.1 } else { u64::MAX };
            self.scan(folder, (number, 0), limit, |offset, _: T| {
                offsets.push_back(offset);
                if offsets.len() > wanted {
                    offsets.pop_front();
                }
            })?;
            wanted -= offsets.len();
            start = offsets.front().map_or(start, |&offset| (number, offset));
        }
        Ok((start, end))
    }

    /// The wanted records in the next piece, and where that ends.
    fn piece<T: DeserializeOwned>(
        &self,
        folder: &Path,
        from: Position,
        end: Position,
    ) -> io::Result<(VecDeque<T>, Position)>
    where
        F: Fn(&T) -> bool,
    {
        // Looked for first: only a file that had a successor before it was read has been read whole.
        let successor = numbers(folder)?.into_iter().find(|&number| number > from.0);
        let limit = (from.1 + PIECE_BYTES).min(if from.0 == end.0 { end.1 } else { u64::MAX });
        let mut records = VecDeque::new();
        let reached = self.scan(folder, from, limit, |_, record| records.push_back(record))?;
        let next = successor.filter(|_| reached == from.1).map(|number| (number, 0));
        Ok((records, next.unwrap_or((from.0, reached))))
    }

    /// Visits the wanted records that begin before `limit`, and gives the offset after the last line.
    fn scan<T: DeserializeOwned>(
        &self,
        folder: &Path,
        (number, mut offset): Position,
        limit: u64,
        mut visit: impl FnMut(u64, T),
    ) -> io::Result<u64>
    where
        F: Fn(&T) -> bool,
    {
        #[derive(serde::Deserialize)]
        struct Timed {
            time: f64,
        }

        let mut file = match File::open(path_of(folder, number)) {
            // It was the oldest, and has made room.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(offset),
            file => BufReader::new(file?),
        };
        file.seek(SeekFrom::Start(offset))?;
        let mut line = Vec::new();
        while offset < limit {
            line.clear();
            let length = (&mut file).take(LINE_BYTES).read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") && length < LINE_BYTES {
                break;
            }
            let recent =
                |since| serde_json::from_slice(&line).is_ok_and(|line: Timed| line.time >= since);
            if self.since.is_none_or(recent)
                && let Some(record) = serde_json::from_slice(&line).ok().filter(&self.filter)
            {
                visit(offset, record);
            }
            offset += length;
        }
        Ok(offset)
    }
}

fn unreadable(journal: &Journal, cause: io::Error) -> Error {
    Error::from_io(format!("cannot read {}", journal.folder.display()), cause)
}
