//! The clipboard of a compositor that has a data-control protocol.

use std::io::Read;

use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Error, Result, desktop};
use wl_clipboard_rs::paste::{self, ClipboardType, MimeType, Seat};

use crate::backend::{Deadline, Source, check_size, withdrawn};

pub struct Selection {
    pub deadline: Deadline,
}

impl Source for Selection {
    fn offers(&mut self) -> Result<Vec<String>> {
        match paste::get_mime_types_ordered(ClipboardType::Regular, Seat::Unspecified) {
            Err(paste::Error::ClipboardEmpty) => Ok(Vec::new()),
            offers => offers.map_err(unreachable),
        }
    }

    fn fetch(&mut self, offer: &str) -> Result<Vec<u8>> {
        let kind = MimeType::Specific(offer);
        let mut pipe = match paste::get_contents(ClipboardType::Regular, Seat::Unspecified, kind) {
            Err(paste::Error::ClipboardEmpty | paste::Error::NoMimeType) => Err(withdrawn(offer)),
            contents => contents.map(|(pipe, _)| pipe).map_err(unreachable),
        }?;
        let (mut data, mut piece) = (Vec::new(), vec![0; 64 * KIB]);
        loop {
            self.deadline.until_readable(&pipe)?;
            let read = pipe.read(&mut piece);
            match read.map_err(|cause| Error::from_io("cannot read the clipboard", cause))? {
                0 => return Ok(data),
                count => data.extend(&piece[..count]),
            }
            check_size(data.len())?;
        }
    }
}

fn unreachable(cause: paste::Error) -> Error {
    let socket = desktop::wayland_socket().unwrap_or_default();
    Error::unavailable(match cause {
        paste::Error::MissingProtocol { .. } => {
            "this Wayland compositor shows its clipboard only to programs with a window; set \
             DISPLAY in the daemon's environment, to read it through Xwayland"
                .to_owned()
        }
        paste::Error::WaylandConnection(_) => {
            format!("no Wayland compositor answers at {}", socket.display())
        }
        cause => format!("cannot reach the clipboard at {}: {cause}", socket.display()),
    })
}
