//! Reads the desktop's clipboard. Each read has a connection of its own, so an idle driver has none.

use std::time::{Duration, Instant};

use agentsd_runtime::desktop::{self, XDisplay};
use agentsd_runtime::driver::Workers;
use agentsd_runtime::syscalls::input::Clipping;
use agentsd_runtime::{Code, Error, Result};

use crate::backend::{Deadline, PATIENCE, Source};
use crate::wish::Wish;
use crate::{wayland, x11};

/// For a server that is frozen, which holds a thread until it thaws.
const LONGEST_READ: Duration = PATIENCE.saturating_add(Duration::from_secs(2));
const READERS: u32 = 2;

pub struct Clipboard {
    workers: Workers,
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

fn no_desktop() -> Error {
    Error::unavailable(
        "there is no clipboard: neither DISPLAY nor WAYLAND_DISPLAY is set in the daemon's \
         environment",
    )
}
