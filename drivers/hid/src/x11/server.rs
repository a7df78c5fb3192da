//! The connection to an X server that is fit to be driven.

use agentsd_runtime::desktop::{self, XDisplay};
use agentsd_runtime::{Error, Result, text};
use x11rb::connection::{Connection, RequestConnection};
use x11rb::errors::ReplyError;
use x11rb::protocol::xkb::{self, ConnectionExt as _};
use x11rb::protocol::xproto::{self, Atom, ConnectionExt as _, ImageFormat, Window};
use x11rb::protocol::xtest::{self, ConnectionExt as _};
use x11rb::protocol::{ErrorKind, Event};
use x11rb::rust_connection::RustConnection;
use x11rb::{CURRENT_TIME, NONE};

use super::fault::Outcome;
use super::ledger::Control;
use crate::region::Size;

const WAYLAND_CURE: &str = "log in to an X11 session, or give the daemon the DISPLAY of an Xvfb";

pub struct Server {
    pub connection: RustConnection,
    pub root: Window,
}

pub fn display() -> Result<XDisplay> {
    let is_wayland = desktop::wayland_socket().is_some()
        || desktop::variable("XDG_SESSION_TYPE").is_some_and(|kind| kind == "wayland");
    XDisplay::from_env()?.ok_or_else(|| match is_wayland {
        true => Error::unavailable(format!(
            "this is a Wayland desktop, and hid needs X11; {WAYLAND_CURE}"
        )),
        false => {
            Error::unavailable("there is no screen: DISPLAY is not set in the daemon's environment")
        }
    })
}

impl Server {
    pub fn connect(display: &XDisplay) -> Result<Self> {
        let connected = RustConnection::connect(Some(&display.exact_name));
        let (connection, screen) = connected.map_err(|cause| display.unreachable(cause))?;
        let server = Self { root: connection.setup().roots[screen].root, connection };
        match server.flaw().map_err(|fault| fault.before_any_effect())? {
            None => Ok(server),
            Some(flaw) => {
                let name = text::quote(&display.name);
                Err(Error::unavailable(format!("the X server at {name} {flaw}")))
            }
        }
    }

    fn flaw(&self) -> Outcome<Option<String>> {
        if self.is_xwayland()? {
            return Ok(Some(format!(
                "is Xwayland, which can neither see nor reach the rest of a Wayland desktop; \
                 {WAYLAND_CURE}"
            )));
        }
        for name in [xtest::X11_EXTENSION_NAME, xkb::X11_EXTENSION_NAME] {
            if self.connection.extension_information(name)?.is_none() {
                let cure = "enable it, and over ssh use `-Y`";
                return Ok(Some(format!("does not offer the {name} extension; {cure}")));
            }
        }
        self.connection.xkb_use_extension(1, 0)?.reply()?;
        Ok(None)
    }

    /// Before version 23.1 it has no extension to say so, and is known by a screen that has no pixels.
    fn is_xwayland(&self) -> Outcome<bool> {
        if self.connection.extension_information("XWAYLAND")?.is_some() {
            return Ok(true);
        }
        let corner =
            self.connection.get_image(ImageFormat::Z_PIXMAP, self.root, 0, 0, 1, 1, u32::MAX)?;
        match corner.reply() {
            Err(ReplyError::X11Error(error)) => Ok(error.error_kind == ErrorKind::Match),
            pixel => Ok(pixel.map(|_| false)?),
        }
    }

    /// It changes when a monitor is plugged in.
    pub fn size(&self) -> Outcome<Size> {
        let geometry = self.connection.get_geometry(self.root)?.reply()?;
        Ok(Size { width: geometry.width, height: geometry.height })
    }

    pub fn atom(&self, name: &str) -> Outcome<Atom> {
        Ok(self.connection.intern_atom(false, name.as_bytes())?.reply()?.atom)
    }

    pub fn press(&self, control: Control) -> Outcome<()> {
        match control {
            Control::Key(key) => self.fake(xproto::KEY_PRESS_EVENT, key),
            Control::Button(button) => self.fake(xproto::BUTTON_PRESS_EVENT, button),
        }
    }

    pub fn release(&self, control: Control) -> Outcome<()> {
        match control {
            Control::Key(key) => self.fake(xproto::KEY_RELEASE_EVENT, key),
            Control::Button(button) => self.fake(xproto::BUTTON_RELEASE_EVENT, button),
        }
    }

    pub fn move_to(&self, (x, y): (u16, u16)) -> Outcome<()> {
        let (kind, x, y) = (xproto::MOTION_NOTIFY_EVENT, x.cast_signed(), y.cast_signed());
        self.connection.xtest_fake_input(kind, 0, CURRENT_TIME, self.root, x, y, 0)?;
        Ok(())
    }

    fn fake(&self, kind: u8, detail: u8) -> Outcome<()> {
        self.connection.xtest_fake_input(kind, detail, CURRENT_TIME, NONE, 0, 0, 0)?;
        Ok(())
    }

    /// Waits until the server has done all that it was sent, and fails if it refused any of that.
    pub fn sync(&self) -> Outcome<()> {
        self.connection.get_input_focus()?.reply()?;
        let mut refusal = None;
        while let Some(event) = self.connection.poll_for_event()? {
            if let Event::Error(error) = event {
                refusal.get_or_insert(error);
            }
        }
        refusal.map_or(Ok(()), |error| Err(ReplyError::X11Error(error).into()))
    }
}
