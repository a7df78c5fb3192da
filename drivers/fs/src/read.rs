//! Reads a file, whole or in chunks.

use std::fs::Metadata;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

use agentsd_runtime::syscalls::fs::Contents;
use agentsd_runtime::wire::limits::{ITEM_BYTES, KIB, RESULT_DATA};
use agentsd_runtime::{Error, Result};
use rustix::fs::OFlags;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::access::{Place, require_regular};
use crate::off_loop::OffLoop;

/// An item, less room for the map around its bytes.
const CHUNK: usize = ITEM_BYTES - 4 * KIB;

/// Which bytes a call wants.
#[derive(Clone, Copy)]
pub struct Span {
    pub offset: u64,
    pub length: Option<u64>,
}

impl Span {
    pub fn within(self, size: u64) -> Range<u64> {
        let end = self.offset.saturating_add(self.length.unwrap_or(u64::MAX));
        self.offset.min(size)..end.min(size)
    }
}

/// Where a stream has got to, and in which file.
#[derive(Serialize, Deserialize)]
pub struct Cursor {
    offset: u64,
    version: Version,
}

/// Tells files apart, and a file from its earlier self. Inode numbers alone are soon used again.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Version {
    dev: u64,
    ino: u64,
    size: u64,
    ctime: (i64, i64),
}

impl Version {
    fn of(file: &Metadata) -> Self {
        let ctime = (file.ctime(), file.ctime_nsec());
        Self { dev: file.dev(), ino: file.ino(), size: file.len(), ctime }
    }
}

/// An open file, and the part of it that is still to be read.
pub struct Reader {
    place: Place,
    file: OffLoop,
    version: Version,
    rest: Range<u64>,
    /// The end of the last bytes read.
    reached: u64,
}

impl Reader {
    pub fn open(place: Place, span: Span) -> Result<Self> {
        let opened = place.existing().and_then(|(slot, metadata)| {
            require_regular(&metadata)?;
            slot.open_regular(OFlags::RDONLY)
        });
        let (file, metadata) = opened.map_err(|cause| place.failed("read", cause))?;
        // Files under /proc claim to be empty, and only reading them tells.
        let size = if metadata.len() == 0 { i64::MAX.unsigned_abs() } else { metadata.len() };
        let (file, version) = (OffLoop::new(file), Version::of(&metadata));
        Ok(Self { place, file, version, rest: span.within(size), reached: 0 })
    }

    /// Goes on from where an earlier process stopped.
    pub fn resume(&mut self, cursor: &Cursor) -> Result<()> {
        if cursor.version != self.version {
            let path = self.place.quoted();
            return Err(Error::interrupted(format!(
                "the driver restarted, and {path} has changed since the stream began; read it again"
            )));
        }
        self.rest.start = cursor.offset.min(self.rest.end);
        Ok(())
    }

    pub fn cursor(&self) -> Cursor {
        Cursor { offset: self.rest.start, version: self.version }
    }

    pub fn size(&self) -> u64 {
        self.version.size.max(self.reached)
    }

    pub fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn chunk(&mut self) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        self.extend(&mut data, CHUNK)?;
        Ok(data)
    }

    pub fn whole(mut self) -> Result<Contents> {
        let mut data = Vec::new();
        let known = self.rest.end.min(self.version.size).saturating_sub(self.rest.start);
        let known = usize::try_from(known).unwrap_or(usize::MAX);
        while !self.is_done() && known.max(data.len()) <= RESULT_DATA {
            self.extend(&mut data, known.max(4 * KIB))?;
        }
        if known.max(data.len()) > RESULT_DATA {
            return Err(Error::too_large(format!(
                "{} has {} bytes, and one answer holds {RESULT_DATA}; \
                 pass `stream`, or `offset` and `length`",
                self.place.quoted(),
                self.size()
            ))
            .with_errno(Errno::FBIG));
        }
        let size = self.size();
        self.file.close();
        Ok(Contents { data: Some(data.into()), size })
    }

    /// Adds up to `most` bytes to `data`.
    fn extend(&mut self, data: &mut Vec<u8>, most: usize) -> Result<()> {
        let left = usize::try_from(self.rest.end - self.rest.start).unwrap_or(usize::MAX);
        let before = data.len();
        data.resize(before + left.min(most), 0);
        let count = loop {
            match self.file.read_at(&mut data[before..], self.rest.start) {
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                read => break read.map_err(|cause| self.place.failed("read", cause))?,
            }
        };
        data.truncate(before + count);
        self.rest.start += count as u64;
        match count {
            0 => self.rest.end = self.rest.start,
            _ => self.reached = self.rest.start,
        }
        Ok(())
    }
}
