//! A command's input: a pipe, or its terminal.

use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use agentsd_runtime::{Error, Result};
use rustix::io::Errno;
use rustix::termios::{LocalModes, SpecialCodeIndex, tcgetattr};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The keeper's end of a pipe, or of a terminal.
pub type End = Rc<AsyncFd<OwnedFd>>;

#[derive(Default)]
pub struct Input {
    /// `None` once it is closed.
    end: Option<End>,
    is_mid_line: bool,
}

#[expect(unsafe_code)]
pub fn adopt(descriptor: OwnedFd) -> io::Result<End> {
    rustix::io::ioctl_fionbio(&descriptor, true)?;
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as it is owned.
    Ok(Rc::new(unsafe { AsyncFd::register(descriptor) }?))
}

impl Input {
    pub fn new(end: End) -> Self {
        Self { end: Some(end), is_mid_line: false }
    }

    pub async fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let end = self.end.as_ref().ok_or_else(closed)?;
            let write = |end: &OwnedFd| Ok(rustix::io::write(end, bytes)?);
            let count = end.async_io(Interest::WRITABLE, write).await.map_err(|_| closed())?;
            self.is_mid_line = bytes[..count].last().is_some_and(|&last| last != b'\n');
            bytes = &bytes[count..];
        }
        Ok(())
    }

    /// A terminal stays open, and gets the key that ends a file.
    pub async fn close(&mut self) -> Result<()> {
        let Some(modes) = self.end.as_ref().and_then(|end| tcgetattr(end.get_ref()).ok()) else {
            self.end = None;
            return Ok(());
        };
        // In the midst of a line, the first press only sends that line.
        let presses =
            1 + usize::from(self.is_mid_line && modes.local_modes.contains(LocalModes::ICANON));
        self.write(&[modes.special_codes[SpecialCodeIndex::VEOF]; 2][..presses]).await?;
        self.is_mid_line = false;
        Ok(())
    }
}

pub fn closed() -> Error {
    Error::io("the command takes no more input: it has ended, or its input is closed")
        .with_errno(Errno::PIPE)
}
