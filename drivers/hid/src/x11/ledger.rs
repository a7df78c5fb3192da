//! What the driver has done to the server that would outlast its death, for its next process to undo.
//!
//! The ledger is a property of the root window, written ahead of each change on the same connection.
//! So no kill can come between the two, it outlives the daemon, and it ends with the server that it is
//! about. That it exists at all says that some key or button may be down.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentsd_runtime::{Error, Result};
use serde::{Deserialize, Serialize};
use x11rb::protocol::xproto::{Atom, AtomEnum, ConnectionExt as _, Keycode, Keysym, PropMode};
use x11rb::wrapper::ConnectionExt as _;

use super::fault::Outcome;
use super::server::Server;

/// In the property's name, so that no process meets a ledger that it cannot read.
const FORMAT: u32 = 1;
const MOST_HOLDS: usize = 256;
const MOST_WORDS: u32 = 16 * 1024;

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    /// In the order that they went down.
    pub holds: Vec<Hold>,
    /// Keys that had no meaning, and have been given one.
    pub borrowed: Vec<(Keycode, Keysym)>,
    /// The locked modifiers as they were, if they have been changed.
    pub locks: Option<u16>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub session: u64,
    pub control: Control,
    /// What the caller named, which is still let go of after a change of layout.
    pub keysym: Option<Keysym>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Control {
    Key(Keycode),
    Button(u8),
}

/// Named for the driver's state folder, since several daemons may share a screen.
pub fn page(server: &Server, state_dir: &Path) -> Outcome<Atom> {
    let folder = state_dir.as_os_str().as_bytes().escape_ascii();
    server.atom(&format!("_AGENTSD_HID_{FORMAT} {folder}"))
}

impl Ledger {
    pub fn read(server: &Server, page: Atom) -> Outcome<Option<Self>> {
        let asked =
            server.connection.get_property(false, server.root, page, page, 0, MOST_WORDS)?;
        let found = Some(asked.reply()?).filter(|found| found.type_ != Atom::from(AtomEnum::NONE));
        Ok(found.map(|found| rmp_serde::from_slice(&found.value).unwrap_or_default()))
    }

    pub fn write(&self, server: &Server, page: Atom) -> Outcome<()> {
        let bytes = agentsd_runtime::wire::Payload::of(self);
        let Server { connection, root } = server;
        connection.change_property8(PropMode::REPLACE, *root, page, page, bytes.as_bytes())?;
        Ok(())
    }

    pub fn erase(server: &Server, page: Atom) -> Outcome<()> {
        server.connection.delete_property(server.root, page)?;
        Ok(())
    }

    pub fn is_held(&self, control: Control) -> bool {
        self.holds.iter().any(|hold| hold.control == control)
    }

    pub fn add(&mut self, hold: Hold) -> Result<()> {
        if self.holds.contains(&hold) {
            return Ok(());
        }
        if self.holds.len() >= MOST_HOLDS {
            return Err(Error::busy(format!(
                "{MOST_HOLDS} keys and buttons are held; let some go"
            )));
        }
        self.holds.push(hold);
        Ok(())
    }
}
