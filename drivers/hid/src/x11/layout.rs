//! Which key gives which keysym, in the keyboard's layout and group of the moment.

use std::collections::HashMap;

use x11rb::connection::Connection;
use x11rb::protocol::xkb::{self, ConnectionExt, KeySymMap, KeyType, MapPart};
use x11rb::protocol::xproto::{Keycode, ModMask};
use xkeysym::Keysym;

use super::fault::Outcome;
use super::ledger::Control;
use super::server::Server;
use crate::keys;

pub struct Layout {
    strokes: HashMap<Keysym, Stroke>,
    /// Keys that mean nothing.
    pub spare: Vec<Keycode>,
    /// The modifiers that are locked, such as by Caps Lock.
    pub locks: u16,
}

#[derive(Clone, Copy)]
pub struct Stroke {
    pub key: Keycode,
    /// The modifiers that choose among the key's keysyms.
    pub heeds: u16,
    /// Those of them that must be on.
    pub needs: u16,
}

pub fn keyboard() -> xkb::DeviceSpec {
    xkb::ID::USE_CORE_KBD.into()
}

impl Layout {
    pub fn read(server: &Server) -> Outcome<Self> {
        let connection = &server.connection;
        // Programs see the layout of whichever keyboard spoke last, so XTEST's speaks first. To let go
        // of a key that is not down does nothing else.
        let unused = connection.setup().min_keycode;
        server.release(Control::Key(unused))?;
        let state = connection.xkb_get_state(keyboard())?;
        let parts = MapPart::KEY_TYPES | MapPart::KEY_SYMS | MapPart::MODIFIER_MAP;
        let request =
            xkb::GetMapRequest { device_spec: keyboard(), full: parts, ..Default::default() };
        let map = x11rb::connection::RequestConnection::send_trait_request_with_reply(
            connection, request,
        )?;
        let (state, reply) = (state.reply()?, map.reply()?);

        let types = reply.map.types_rtrn.unwrap_or_default();
        let modifiers = reply.map.modmap_rtrn.unwrap_or_default();
        let mut layout =
            Self { strokes: HashMap::new(), spare: Vec::new(), locks: state.locked_mods.into() };
        for (key, symbols) in
            (reply.first_key_sym..=Keycode::MAX).zip(reply.map.syms_rtrn.unwrap_or_default())
        {
            if symbols.syms.iter().any(|&symbol| symbol != x11rb::NO_SYMBOL) {
                layout.learn(key, &symbols, &types, state.group.into());
            } else if key != unused && modifiers.iter().all(|it| it.keycode != key) {
                layout.spare.push(key);
            }
        }
        Ok(layout)
    }

    pub fn find(&self, keysym: Keysym) -> Option<Stroke> {
        self.strokes.get(&keysym).copied()
    }

    /// The lowest key wins, since the odd ones of remote controls and keypads come last.
    fn learn(&mut self, key: Keycode, symbols: &KeySymMap, types: &[KeyType], group: u8) {
        let group = usize::from(group_of(symbols, group));
        let Some(kind) = symbols.kt_index.get(group).and_then(|&it| types.get(usize::from(it)))
        else {
            return;
        };
        // With one of these, a program would see a shortcut, or change the letter's case.
        let unfit = u16::from(ModMask::LOCK | ModMask::CONTROL | ModMask::M1 | ModMask::M4);
        let chosen = kind.map.iter().filter(|entry| entry.active);
        let mut levels: Vec<_> = chosen.map(|it| (u16::from(it.mods_mask), it.level)).collect();
        if levels.iter().all(|&(needs, _)| needs != 0) {
            levels.push((0, 0));
        }
        levels.sort_by_key(|(needs, _)| needs.count_ones());
        for (needs, level) in levels.into_iter().filter(|(needs, _)| needs & unfit == 0) {
            let symbol = symbols.syms.get(group * usize::from(symbols.width) + usize::from(level));
            if let Some(&symbol) = symbol {
                let stroke = Stroke { key, heeds: kind.mods_mask.into(), needs };
                self.strokes.entry(keys::canonical(symbol.into())).or_insert(stroke);
            }
        }
    }
}

/// A key with fewer groups than the keyboard has its own rule for the rest.
fn group_of(&KeySymMap { group_info, .. }: &KeySymMap, group: u8) -> u8 {
    const CLAMP: u8 = 0x40;
    const REDIRECT: u8 = 0x80;
    let count = (group_info & 0x0f).max(1);
    match group_info & (CLAMP | REDIRECT) {
        _ if group < count => group,
        CLAMP => count - 1,
        REDIRECT => Some(group_info >> 4 & 3).filter(|&group| group < count).unwrap_or(0),
        _ => group % count,
    }
}
