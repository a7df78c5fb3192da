//! What the driver needs of a clipboard. Every method may block.
//!
//! On both kinds of desktop the content lies with the program that copied it, its *owner*, which
//! offers it in several types and may be slow, endless or hung.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use agentsd_runtime::wire::limits::{MIB, RESULT_DATA};
use agentsd_runtime::{Error, Result, text};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// Enough for an owner to encode a large picture.
pub const PATIENCE: Duration = Duration::from_secs(5);

/// One desktop's clipboard.
pub trait Source {
    /// The types in which the owner offers its content. None where the clipboard is empty.
    fn offers(&mut self) -> Result<Vec<String>>;

    /// The content as one of those.
    fn fetch(&mut self, offer: &str) -> Result<Vec<u8>>;
}

#[derive(Clone, Copy)]
pub struct Deadline(pub Instant);

impl Deadline {
    pub fn left(self) -> Result<Timespec> {
        let left = self.0.checked_duration_since(Instant::now());
        left.and_then(|left| left.try_into().ok()).ok_or_else(hung_owner)
    }

    pub fn until_readable(self, source: impl AsFd) -> Result<()> {
        match poll(&mut [PollFd::new(&source, PollFlags::IN)], Some(&self.left()?)) {
            Ok(0) => Err(hung_owner()),
            Ok(_) => Ok(()),
            Err(Errno::INTR) => self.until_readable(source),
            Err(cause) => Err(Error::from_io("cannot wait for the clipboard", cause)),
        }
    }
}

pub fn check_size(bytes: usize) -> Result<()> {
    let message = || format!("the clipboard holds more than {} MiB", RESULT_DATA.div_ceil(MIB));
    if bytes > RESULT_DATA { Err(Error::too_large(message())) } else { Ok(()) }
}

fn hung_owner() -> Error {
    Error::timeout(format!(
        "the program that owns the clipboard did not hand it over within {PATIENCE:?}; copy again"
    ))
}

pub fn withdrawn(offer: &str) -> Error {
    Error::not_found(format!("the clipboard no longer holds {}; read it again", text::quote(offer)))
}
