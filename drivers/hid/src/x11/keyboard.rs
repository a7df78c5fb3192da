//! Typing. XTEST presses keys and knows nothing of characters, so:
//!
//! - What the layout has is typed with its key. Shift and AltGr are *locked* for it rather than
//!   pressed, which also overrides Caps Lock, and cannot set off a shortcut that switches layouts.
//! - For anything else a spare key is *borrowed*: given that meaning, until the program with the focus
//!   has read the keystrokes.

use agentsd_runtime::Error;
use x11rb::NO_SYMBOL;
use x11rb::protocol::xkb::{ConnectionExt as _, Group};
use x11rb::protocol::xproto::{ConnectionExt as _, Keycode, ModMask};
use xkeysym::Keysym;

use super::fault::Outcome;
use super::layout::{Layout, Stroke, keyboard};
use super::ledger::{Control, Hold};
use super::{X11, listener};
use crate::caller::Caller;
use crate::keys::{self, Action, Keystrokes};

/// How many keys are sent before looking whether the caller still waits.
const BURST: usize = 32;
/// In place of a session, for the modifiers that are down only during a call.
const THE_CALL: u64 = u64::MAX;
const ALL_MODIFIERS: u16 = 0xff;

impl X11 {
    pub(super) fn play(&mut self, keystrokes: &Keystrokes, caller: &Caller) -> Outcome<()> {
        let Keystrokes { modifiers, action } = keystrokes;
        let session = caller.session;
        match *action {
            Action::Tap(ref keysyms) => {
                let layout = Layout::read(&self.server)?;
                let typed = (self.hold_all(modifiers, &layout, THE_CALL))
                    .and_then(|()| self.tap_all(keysyms, &layout, caller));
                typed.and(self.end_holds(|hold| hold.session == THE_CALL))
            }
            Action::Down(keysym) => {
                let layout = Layout::read(&self.server)?;
                self.hold_all(&[modifiers, &[keysym][..]].concat(), &layout, session)
            }
            Action::Up(keysym) => {
                let is_named = |named| named == keysym || modifiers.contains(&named);
                self.end_holds(|hold| {
                    hold.session == session && hold.keysym.map(Keysym::new).is_some_and(is_named)
                })
            }
        }
    }

    fn hold_all(&mut self, keysyms: &[Keysym], layout: &Layout, session: u64) -> Outcome<()> {
        for &keysym in keysyms {
            self.borrow_for(&[keysym], layout)?;
            let control = self.prepare(keysym, layout)?;
            self.hold(Hold { session, control, keysym: Some(keysym.raw()) })?;
        }
        Ok(())
    }

    fn tap_all(&mut self, mut keysyms: &[Keysym], layout: &Layout, caller: &Caller) -> Outcome<()> {
        while !keysyms.is_empty() {
            self.give_keys_back()?;
            let (typable, rest) = keysyms.split_at(self.borrow_for(keysyms, layout)?);
            for burst in typable.chunks(BURST) {
                caller.still_waits()?;
                for &keysym in burst {
                    let key = self.prepare(keysym, layout)?;
                    self.tap(key)?;
                }
                self.server.sync()?;
            }
            keysyms = rest;
        }
        Ok(())
    }

    /// Borrows as many keys as there are, and says how many of the keysyms can now be typed.
    fn borrow_for(&mut self, keysyms: &[Keysym], layout: &Layout) -> Outcome<usize> {
        let (before, mut typable) = (self.ledger.borrowed.len(), 0);
        for &keysym in keysyms {
            if self.find(keysym, layout).is_none() {
                let borrowed = &mut self.ledger.borrowed;
                let is_free = |key: &&Keycode| borrowed.iter().all(|(taken, _)| taken != *key);
                // A meaning alone does not make a key a modifier.
                let spare =
                    layout.spare.iter().rfind(is_free).filter(|_| !keysym.is_modifier_key());
                let Some(&key) = spare else { break };
                borrowed.push((key, keysym.raw()));
            }
            typable += 1;
        }
        if let (0, Some(&keysym)) = (typable, keysyms.first()) {
            return Err(no_key_for(keysym).into());
        }
        self.record()?;
        for &(key, keysym) in &self.ledger.borrowed[before..] {
            // Twice, or the server would take a capital for its small letter with Shift.
            self.server.connection.change_keyboard_mapping(1, key, 2, &[keysym; 2])?;
        }
        Ok(typable)
    }

    /// All but those that are held.
    pub(super) fn give_keys_back(&mut self) -> Outcome<()> {
        let is_held = |&(key, _): &(Keycode, _)| self.ledger.is_held(Control::Key(key));
        let (kept, done): (Vec<_>, Vec<_>) =
            self.ledger.borrowed.iter().copied().partition(is_held);
        if done.is_empty() {
            return Ok(());
        }
        listener::until_caught_up(&self.server)?;
        let connection = &self.server.connection;
        for (key, keysym) in done {
            // The person may have loaded another layout meanwhile.
            if connection.get_keyboard_mapping(key, 1)?.reply()?.keysyms.first() == Some(&keysym) {
                connection.change_keyboard_mapping(1, key, 2, &[NO_SYMBOL; 2])?;
            }
        }
        self.ledger.borrowed = kept;
        Ok(())
    }

    fn find(&self, keysym: Keysym, layout: &Layout) -> Option<Stroke> {
        let borrowed = self.ledger.borrowed.iter().find(|(_, meaning)| *meaning == keysym.raw());
        borrowed.map(|&(key, _)| Stroke { key, heeds: 0, needs: 0 }).or_else(|| layout.find(keysym))
    }

    /// Sets the locks under which the key that this gives means `keysym`.
    fn prepare(&mut self, keysym: Keysym, layout: &Layout) -> Outcome<Control> {
        let Stroke { key, heeds, needs } =
            self.find(keysym, layout).ok_or_else(|| no_key_for(keysym))?;
        let caps = keys::character(keysym).map_or(0, |_| ModMask::LOCK.into());
        let locks = layout.locks & !(heeds | caps) | needs;
        if locks != layout.locks && self.ledger.locks.replace(layout.locks).is_none() {
            self.record()?;
        }
        if self.ledger.locks.is_some() {
            self.lock(locks)?;
        }
        Ok(Control::Key(key))
    }

    pub(super) fn restore_locks(&mut self) -> Outcome<()> {
        self.ledger.locks.take().map_or(Ok(()), |locks| self.lock(locks))
    }

    fn lock(&self, locks: u16) -> Outcome<()> {
        let (all, locks, none) = (ALL_MODIFIERS.into(), locks.into(), ModMask::default());
        let connection = &self.server.connection;
        connection.xkb_latch_lock_state(
            keyboard(),
            all,
            locks,
            false,
            Group::M1,
            none,
            false,
            0,
        )?;
        Ok(())
    }
}

fn no_key_for(keysym: Keysym) -> Error {
    let name = keys::character(keysym).map(String::from);
    let name = name.unwrap_or_else(|| keysym.name().unwrap_or_default().replace("XK_", ""));
    Error::conflict(format!(
        "the keyboard's layout has no key for `{name}`, and none can be borrowed; choose another \
         layout with `setxkbmap`"
    ))
}
