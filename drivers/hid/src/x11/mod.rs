//! The desktop of an X server with the XTEST and XKB extensions.

mod fault;
mod keyboard;
mod layout;
mod ledger;
mod listener;
mod mouse;
mod screen;
mod server;

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use agentsd_runtime::Result;
use agentsd_runtime::desktop::XDisplay;
use fault::Outcome;
use image::RgbImage;
use ledger::{Control, Hold, Ledger};
use server::Server;
pub use server::display;
use x11rb::protocol::xproto::{Atom, ConnectionExt};

use crate::backend::Desktop;
use crate::caller::Caller;
use crate::gesture::Gesture;
use crate::keys::Keystrokes;
use crate::region::{Rectangle, Region};

pub struct X11 {
    server: Server,
    ledger: Ledger,
    /// The property that the ledger is written to.
    page: Atom,
}

impl X11 {
    pub fn connect(display: &XDisplay, state_dir: &Path) -> Result<Self> {
        let server = Server::connect(display)?;
        let page = ledger::page(&server, state_dir).map_err(|fault| fault.before_any_effect())?;
        Ok(Self { server, ledger: Ledger::default(), page })
    }

    pub fn socket(&self) -> io::Result<OwnedFd> {
        self.server.connection.stream().as_fd().try_clone_to_owned()
    }

    fn inherit(&mut self, holders: &BTreeSet<u64>) -> Outcome<()> {
        let Some(left) = Ledger::read(&self.server, self.page)? else { return Ok(()) };
        self.ledger = left;
        self.ledger.holds.retain(|hold| holders.contains(&hold.session));
        // The server passes over those that XTEST did not press.
        let down = self.server.connection.query_keymap()?.reply()?.keys;
        let keys = (0..=u8::MAX).filter(|&key| down[usize::from(key / 8)] >> (key % 8) & 1 == 1);
        let controls = keys.map(Control::Key).chain(mouse::BUTTONS.map(Control::Button));
        for control in controls.filter(|&control| !self.ledger.is_held(control)) {
            self.server.release(control)?;
        }
        self.tidy()
    }

    /// Whatever `action` borrows is given back, however it ends.
    fn act(
        &mut self,
        caller: &Caller,
        action: impl FnOnce(&mut Self) -> Outcome<()>,
    ) -> Result<()> {
        // A call that was given up while the server was frozen must not take effect at the thaw.
        self.server.sync().map_err(|fault| fault.before_any_effect())?;
        caller.still_waits()?;
        let acted = self.record().and_then(|()| action(self));
        Ok(acted.and(self.tidy())?)
    }

    fn tidy(&mut self) -> Outcome<()> {
        self.restore_locks()?;
        self.give_keys_back()?;
        match self.ledger.holds.is_empty() {
            true => Ledger::erase(&self.server, self.page)?,
            false => self.record()?,
        }
        self.server.sync()
    }

    fn record(&self) -> Outcome<()> {
        self.ledger.write(&self.server, self.page)
    }

    fn hold(&mut self, hold: Hold) -> Outcome<()> {
        let was_down = self.ledger.is_held(hold.control);
        self.ledger.add(hold)?;
        if was_down { Ok(()) } else { self.server.press(hold.control) }
    }

    /// What another session holds too stays down.
    fn end_holds(&mut self, ends: impl Fn(&Hold) -> bool) -> Outcome<()> {
        while let Some(last) = self.ledger.holds.iter().rposition(&ends) {
            let Hold { control, .. } = self.ledger.holds.remove(last);
            if !self.ledger.is_held(control) {
                self.server.release(control)?;
            }
        }
        Ok(())
    }

    /// One that is held ends up down again.
    fn tap(&self, control: Control) -> Outcome<()> {
        match self.ledger.is_held(control) {
            true => self.server.release(control).and(self.server.press(control)),
            false => self.server.press(control).and(self.server.release(control)),
        }
    }
}

impl Desktop for X11 {
    fn take_over(&mut self, holders: &BTreeSet<u64>) -> Result<()> {
        self.inherit(holders).map_err(|fault| fault.before_any_effect())
    }

    fn capture(&mut self, region: Region) -> Result<(Rectangle, RgbImage)> {
        screen::capture(&self.server, region).map_err(|fault| fault.before_any_effect())
    }

    fn point(&mut self, gesture: &Gesture, caller: &Caller) -> Result<()> {
        self.act(caller, |desktop| desktop.perform(gesture, caller))
    }

    fn strike(&mut self, keystrokes: &Keystrokes, caller: &Caller) -> Result<()> {
        self.act(caller, |desktop| desktop.play(keystrokes, caller))
    }

    fn let_go(&mut self, session: Option<u64>) -> Result<()> {
        let ends = |hold: &Hold| session.is_none_or(|session| hold.session == session);
        if self.ledger.holds.iter().any(ends) {
            self.end_holds(ends).and(self.tidy())?;
        }
        Ok(())
    }
}
