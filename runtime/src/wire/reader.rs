//! Cuts a stream of bytes into frames.

use std::io;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::limits::{FrameLimits, KIB};
use super::{Frame, Malformed};

const LENGTH_BYTES: usize = 4;
/// Enough for the kind and the id in their longest encodings.
const HEADING_BYTES: usize = 32;
/// An idle connection costs the first; one that fills its buffer grows to the second.
const SMALL_BUFFER: usize = 2 * KIB;
const LARGE_BUFFER: usize = 64 * KIB;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the connection was closed")]
    Closed,
    #[error("the connection was closed in the middle of a frame")]
    CutOff,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

/// Each frame gets memory of its own, so a call that stays open never pins the read buffer.
pub struct FrameReader<R> {
    source: R,
    limits: FrameLimits,
    buffer: Vec<u8>,
    unread: std::ops::Range<usize>,
    /// A frame that is longer than the buffer, and how much of it has come.
    long: Option<(Vec<u8>, usize)>,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub fn new(source: R, limits: FrameLimits) -> Self {
        Self { source, limits, buffer: vec![0; SMALL_BUFFER], unread: 0..0, long: None }
    }

    pub fn set_limits(&mut self, limits: FrameLimits) {
        self.limits = limits;
    }

    pub fn source(&mut self) -> &mut R {
        &mut self.source
    }

    /// The next frame. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Result<Frame, ReadError> {
        if self.long.is_none() {
            let length = self.length().await?;
            if LENGTH_BYTES + length <= self.buffer.len() {
                self.fill(LENGTH_BYTES + length).await?;
                let body =
                    Bytes::copy_from_slice(&self.take(LENGTH_BYTES + length)[LENGTH_BYTES..]);
                return Ok(Frame::decode(&body, self.limits)?);
            }
            let mut body = vec![0; length];
            let arrived = &self.take(self.unread.len())[LENGTH_BYTES..];
            body[..arrived.len()].copy_from_slice(arrived);
            self.long = Some((body, arrived.len()));
        }
        while let Some((body, filled)) = &mut self.long
            && *filled < body.len()
        {
            match self.source.read(&mut body[*filled..]).await? {
                0 => return Err(ReadError::CutOff),
                count => *filled += count,
            }
        }
        let (body, _) = self.long.take().unwrap_or_default();
        Ok(Frame::decode(&body.into(), self.limits)?)
    }

    /// Whether [`next`](Self::next) would return without reading.
    pub fn has_frame(&self) -> bool {
        self.announced().is_some_and(|length| length <= self.unread.len() - LENGTH_BYTES)
    }

    /// The length of the next frame, before any memory is spent on it.
    pub async fn length(&mut self) -> Result<usize, ReadError> {
        self.fill(LENGTH_BYTES).await?;
        let (length, limit) = (self.announced().unwrap_or(0), self.limits.bytes);
        if length > limit {
            return Err(Malformed::TooLong { length, limit }.into());
        }
        Ok(length)
    }

    /// The kind and the id of the next frame, before any memory is spent on it.
    pub async fn heading(&mut self) -> Result<(&str, u64), ReadError> {
        let end = LENGTH_BYTES + self.length().await?.min(HEADING_BYTES);
        self.fill(end).await?;
        Ok(Frame::heading(&self.buffer[self.unread.clone()][LENGTH_BYTES..end])?)
    }

    /// Reads past the next frame without keeping it.
    pub async fn discard(&mut self) -> Result<(), ReadError> {
        let mut left = LENGTH_BYTES + self.length().await?;
        while left > 0 {
            self.fill(1).await?;
            left -= self.take(left.min(self.unread.len())).len();
        }
        Ok(())
    }

    fn announced(&self) -> Option<usize> {
        let prefix = self.buffer[self.unread.clone()].first_chunk()?;
        usize::try_from(u32::from_be_bytes(*prefix)).ok()
    }

    fn take(&mut self, count: usize) -> &[u8] {
        self.unread.start += count;
        &self.buffer[self.unread.start - count..self.unread.start]
    }

    async fn fill(&mut self, wanted: usize) -> Result<(), ReadError> {
        while self.unread.len() < wanted {
            let was_full = self.unread.end == self.buffer.len();
            self.buffer.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
            if was_full {
                self.buffer.resize((self.buffer.len() * 2).min(LARGE_BUFFER), 0);
            }
            match self.source.read(&mut self.buffer[self.unread.end..]).await? {
                0 if self.unread.is_empty() => return Err(ReadError::Closed),
                0 => return Err(ReadError::CutOff),
                count => self.unread.end += count,
            }
        }
        Ok(())
    }
}
