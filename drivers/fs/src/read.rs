//! Reads a file, whole or in chunks.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};

use agentsd_runtime::syscalls::fs::Contents;
use agentsd_runtime::wire::limits::{ITEM_BYTES, KIB, RESULT_DATA};
use agentsd_runtime::{Error, Result};
use rustix::fs::OFlags;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::access::{Place, Slot, require_regular};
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

/// Opens the regular file at `place`.
pub fn open(place: &Place) -> io::Result<(Slot, File, Metadata)> {
    let (slot, metadata) = place.existing()?;
    require_regular(&metadata)?;
    let (file, metadata) = slot.open_regular(OFlags::RDONLY)?;
    Ok((slot, file, metadata))
}

/// Files under /proc claim to be empty, and only reading them tells.
pub fn size_at_most(file: &Metadata) -> u64 {
    if file.len() == 0 { i64::MAX.unsigned_abs() } else { file.len() }
}

/// All the bytes of `file`, for a call that means to `verb` it in memory.
pub fn entire(place: &Place, verb: &str, file: &File, metadata: &Metadata) -> Result<Vec<u8>> {
    let (mut data, most) = (Vec::new(), RESULT_DATA as u64);
    if metadata.len() <= most {
        data.reserve_exact(usize::try_from(metadata.len()).unwrap_or(0));
        file.take(most + 1).read_to_end(&mut data).map_err(|cause| place.failed(verb, cause))?;
    }
    match metadata.len().max(data.len() as u64) {
        size if size > most => Err(Error::too_large(format!(
            "cannot {verb} {}: it has {size} bytes, and the limit is {most}; \
             `fs.read` and `fs.write` stream any size",
            place.quoted()
        ))
        .with_errno(Errno::FBIG)),
        _ => Ok(data),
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
        let (_, file, metadata) = open(&place).map_err(|cause| place.failed("read", cause))?;
        let size = size_at_most(&metadata);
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
