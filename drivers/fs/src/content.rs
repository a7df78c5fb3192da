//! The bytes of a write: given whole, or uploaded.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use crate::access::Place;
use crate::off_loop::OffLoop;
use crate::{draft, write};

pub enum Content {
    Whole(Vec<u8>),
    Uploaded(Spool),
}

impl Content {
    pub fn size(&self) -> u64 {
        match self {
            Self::Whole(bytes) => bytes.len() as u64,
            Self::Uploaded(spool) => spool.size,
        }
    }

    pub fn pour_into(&self, mut file: &File) -> io::Result<()> {
        match self {
            Self::Whole(bytes) => file.write_all(bytes),
            Self::Uploaded(spool) => {
                let mut source = &*spool.file;
                source.rewind()?;
                io::copy(&mut source, &mut file).map(drop)
            }
        }
    }

    /// A nameless file that holds these bytes already, and can become the target with no copying.
    pub fn as_draft(&self) -> Option<&File> {
        match self {
            Self::Uploaded(spool) if spool.is_near => Some(&spool.file),
            _ => None,
        }
    }
}

/// An upload so far. It has no name, so a cancel or a kill leaves nothing, and it needs no claim,
/// so a slow sender holds up nobody.
pub struct Spool {
    place: Place,
    file: OffLoop,
    size: u64,
    options: write::Options,
    /// The size of the file that it is to be added to.
    base: u64,
    /// Whether it is on the target's file system.
    is_near: bool,
}

impl Spool {
    /// `elsewhere` is a folder for when the target's own will not do.
    pub fn new(
        place: Place,
        options: write::Options,
        elsewhere: &Path,
    ) -> agentsd_runtime::Result<Self> {
        let made = place.nearest_folder().and_then(|folder| match draft::nameless(folder) {
            Ok(file) => Ok((file, true)),
            Err(_) => Ok((tempfile::tempfile_in(elsewhere)?, false)),
        });
        let (file, is_near) = made.map_err(|cause| place.failed("write", cause))?;
        let base = write::kept_bytes(&place, options);
        Ok(Self { place, file: OffLoop::new(file), size: 0, options, base, is_near })
    }

    pub fn with(mut self, bytes: &[u8]) -> agentsd_runtime::Result<Self> {
        self.size += bytes.len() as u64;
        write::check_size(&self.place, self.base.saturating_add(self.size), self.options)?;
        (&*self.file).write_all(bytes).map_err(|cause| self.place.failed("write", cause))?;
        Ok(self)
    }
}
