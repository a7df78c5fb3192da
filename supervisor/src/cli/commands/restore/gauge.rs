//! Watches a backup's bytes on their way to the tar reader, which has no bounds and says little.

use std::cell::Cell;
use std::io::{self, Read};

use crate::cli::commands::backup::archive::LABEL;

/// What is known of the source while the tar reader owns it.
#[derive(Default)]
pub struct Gauge {
    pub allowance: Cell<u64>,
    pub has_ended: Cell<bool>,
    /// It does not begin with the label's name, as the first header of a backup does.
    pub is_other_kind: Cell<bool>,
    pub error: Cell<Option<io::Error>>,
}

pub struct Gauged<'a, R> {
    source: R,
    gauge: &'a Gauge,
    /// How much of the label's name has come.
    matched: usize,
}

impl Gauge {
    pub fn watch<R>(&self, source: R) -> Gauged<'_, R> {
        Gauged { source, gauge: self, matched: 0 }
    }
}

impl<R: Read> Read for Gauged<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Gauge { allowance, has_ended, is_other_kind, error } = self.gauge;
        let count = self.source.read(buffer).map_err(|cause| {
            error.set(Some(cause));
            io::ErrorKind::Other
        })?;
        has_ended.set(count == 0 && !buffer.is_empty());
        let name = LABEL.bytes().chain([0]).skip(self.matched);
        if name.zip(&buffer[..count]).any(|(wanted, &found)| wanted != found) {
            is_other_kind.set(true);
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.matched = self.matched.saturating_add(count);
        let left = allowance.get().checked_sub(count as u64);
        allowance.set(left.ok_or(io::ErrorKind::InvalidData)?);
        Ok(count)
    }
}
