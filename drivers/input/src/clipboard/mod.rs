//! Reads the desktop's clipboard. Each read has a connection of its own, so an idle driver has none.
//!
//! On both kinds of desktop the content lies with the program that copied it, its *owner*, which
//! offers it in several types and may be slow, endless or hung.

mod types;
mod wayland;
mod x11;

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use agentsd_runtime::desktop::{self, XDisplay};
use agentsd_runtime::driver::Workers;
use agentsd_runtime::syscalls::input::Clipping;
use agentsd_runtime::wire::limits::{MIB, RESULT_DATA};
use agentsd_runtime::{Code, Error, Result, text};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use types::Wish;

/// Enough for an owner to encode a large picture.
const PATIENCE: Duration = Duration::from_secs(5);
/// For a server that is frozen, which holds a thread until it thaws.
const LONGEST_READ: Duration = PATIENCE.saturating_add(Duration::from_secs(2));
const READERS: u32 = 2;

pub struct Clipboard {
    workers: Workers,
}

/// One desktop's clipboard.
trait Source {
    /// The types in which the owner offers its content. None where the clipboard is empty.
    fn offers(&mut self) -> Result<Vec<String>>;

    /// The content as one of those.
    fn fetch(&mut self, offer: &str) -> Result<Vec<u8>>;
}

impl Default for Clipboard {
    fn default() -> Self {
        Self { workers: Workers::new(READERS) }
    }
}

impl Clipboard {
    /// Text in UTF-8, unless `mime` names another type.
    pub async fn read(&self, mime: Option<String>) -> Result<Clipping> {
        let wish = Wish::new(mime)?;
        let read = tokio::time::timeout(LONGEST_READ, self.workers.run(move || read(&wish))).await;
        read.unwrap_or_else(|_| Err(Error::timeout("the desktop does not answer; is it frozen?")))
    }
}

fn read(wish: &Wish) -> Result<Clipping> {
    let deadline = Deadline(Instant::now() + PATIENCE);
    let through_x11 = |display| read_from(x11::Selection::open(&display, deadline)?, wish);
    if desktop::wayland_socket().is_none() {
        return through_x11(XDisplay::from_env()?.ok_or_else(no_desktop)?);
    }
    match read_from(wayland::Selection { deadline }, wish) {
        // GNOME lets no program without a window read its clipboard, but mirrors that to Xwayland.
        Err(error) if error.code == Code::Unavailable => {
            through_x11(XDisplay::from_env()?.ok_or(error)?)
        }
        read => read,
    }
}

fn read_from(mut source: impl Source, wish: &Wish) -> Result<Clipping> {
    let offers = source.offers()?;
    let offer = wish.choose(&offers)?;
    Ok(wish.clipping(offer, source.fetch(offer)?))
}

#[derive(Clone, Copy)]
struct Deadline(Instant);

impl Deadline {
    fn left(self) -> Result<Timespec> {
        let left = self.0.checked_duration_since(Instant::now());
        left.and_then(|left| left.try_into().ok()).ok_or_else(hung_owner)
    }

    fn until_readable(self, source: impl AsFd) -> Result<()> {
        match poll(&mut [PollFd::new(&source, PollFlags::IN)], Some(&self.left()?)) {
            Ok(0) => Err(hung_owner()),
            Ok(_) => Ok(()),
            Err(Errno::INTR) => self.until_readable(source),
            Err(cause) => Err(Error::from_io("cannot wait for the clipboard", cause)),
        }
    }
}

fn check_size(bytes: usize) -> Result<()> {
    let message = || format!("the clipboard holds more than {} MiB", RESULT_DATA.div_ceil(MIB));
    if bytes > RESULT_DATA { Err(Error::too_large(message())) } else { Ok(()) }
}

fn no_desktop() -> Error {
    Error::unavailable(
        "there is no clipboard: neither DISPLAY nor WAYLAND_DISPLAY is set in the daemon's \
         environment",
    )
}

fn hung_owner() -> Error {
    Error::timeout(format!(
        "the program that owns the clipboard did not hand it over within {PATIENCE:?}; copy again"
    ))
}

fn withdrawn(offer: &str) -> Error {
    Error::not_found(format!("the clipboard no longer holds {}; read it again", text::quote(offer)))
}
