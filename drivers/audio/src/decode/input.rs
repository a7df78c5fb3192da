//! The caller's bytes, as the decoder's thread reads them.

use std::io::{self, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::{Error, Result};
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
use tokio::sync::mpsc;

use super::Run;

/// symphonia keeps the tags that it meets, and searches through junk without end.
const BYTES_WITHOUT_SOUND: usize = 4 * MIB;

pub struct Input {
    /// Read before the rest.
    front: Cursor<Vec<u8>>,
    piece: Cursor<Vec<u8>>,
    pieces: mpsc::Receiver<Vec<u8>>,
    /// Closed once nobody wants the sound.
    runs: mpsc::Sender<Result<Run>>,
    allowance: Allowance,
}

/// Counts what symphonia has read since it last gave samples.
#[derive(Clone, Default)]
pub struct Allowance(Arc<AtomicUsize>);

struct Counted(Input);

impl Input {
    pub fn new(
        first: Vec<u8>,
        pieces: mpsc::Receiver<Vec<u8>>,
        runs: mpsc::Sender<Result<Run>>,
    ) -> Self {
        let (front, allowance) = Default::default();
        Self { front, piece: Cursor::new(first), pieces, runs, allowance }
    }

    pub fn allowance(&self) -> Allowance {
        self.allowance.clone()
    }

    /// Has `bytes` read next. What was put back before must have been read.
    pub fn put_back(&mut self, bytes: Vec<u8>) {
        self.front = Cursor::new(bytes);
    }

    pub fn into_stream(self) -> MediaSourceStream<'static> {
        MediaSourceStream::new(Box::new(ReadOnlySource::new(Counted(self))), Default::default())
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.runs.is_closed() {
            let count = (&mut self.front).chain(&mut self.piece).read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let Some(piece) = self.pieces.blocking_recv() else { return Ok(0) };
            self.piece = Cursor::new(piece);
        }
        Err(io::ErrorKind::BrokenPipe.into())
    }
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(input) = self;
        input.allowance.check().map_err(io::Error::other)?;
        let count = input.read(buffer)?;
        input.allowance.0.fetch_add(count, Relaxed);
        Ok(count)
    }
}

impl Allowance {
    pub fn renew(&self) {
        self.0.store(0, Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) <= BYTES_WITHOUT_SOUND {
            return Ok(());
        }
        let limit = BYTES_WITHOUT_SOUND / MIB;
        Err(Error::too_large(format!("{limit} MiB in a row are tags or junk, with no sound")))
    }
}
