//! X11's `CLIPBOARD` selection. Its owner is asked to write to a property of a window of ours: at
//! once, or piece by piece (`INCR`) as each is deleted.

use agentsd_runtime::desktop::XDisplay;
use agentsd_runtime::wire::limits::RESULT_DATA;
use agentsd_runtime::{Error, Result};
use x11rb::connection::Connection;
use x11rb::errors::ReplyOrIdError;
use x11rb::protocol::Event;
use x11rb::protocol::xproto::{
    Atom, AtomEnum, ConnectionExt, CreateWindowAux, EventMask, GetPropertyReply, Property, Window,
    WindowClass,
};
use x11rb::rust_connection::RustConnection;
use x11rb::{CURRENT_TIME, NONE};

use crate::backend::{Deadline, Source, check_size, withdrawn};
use crate::wish::LATIN_1;

const MOST_OFFERS: usize = 256;

x11rb::atom_manager! {
    Atoms: AtomsCookie { CLIPBOARD, INCR, TARGETS, }
}

pub struct Selection {
    connection: RustConnection,
    window: Window,
    atoms: Atoms,
    deadline: Deadline,
}

impl Source for Selection {
    fn offers(&mut self) -> Result<Vec<String>> {
        let owner = self.connection.get_selection_owner(self.atoms.CLIPBOARD).map_err(lost)?;
        if owner.reply().map_err(lost)?.owner == NONE {
            return Ok(Vec::new());
        }
        let Some(list) = self.convert(self.atoms.TARGETS)? else {
            // An old program that lists nothing may still have text.
            return Ok(vec![LATIN_1.to_owned()]);
        };
        let atoms = list.as_chunks().0.iter().take(MOST_OFFERS).map(|&it| Atom::from_ne_bytes(it));
        let asked: Vec<_> = atoms.flat_map(|atom| self.connection.get_atom_name(atom)).collect();
        let names = asked.into_iter().flat_map(|name| name.reply());
        Ok(names.map(|reply| String::from_utf8_lossy(&reply.name).into()).collect())
    }

    fn fetch(&mut self, offer: &str) -> Result<Vec<u8>> {
        let target = self.connection.intern_atom(true, offer.as_bytes()).map_err(lost)?;
        self.convert(target.reply().map_err(lost)?.atom)?.ok_or_else(|| withdrawn(offer))
    }
}

impl Selection {
    pub fn open(display: &XDisplay, deadline: Deadline) -> Result<Self> {
        let connected = RustConnection::connect(Some(&display.exact_name));
        let (connection, screen) = connected.map_err(|cause| display.unreachable(cause))?;
        let prepare = || {
            let (window, root) = (connection.generate_id()?, connection.setup().roots[screen].root);
            let events = CreateWindowAux::new().event_mask(EventMask::PROPERTY_CHANGE);
            let class = WindowClass::INPUT_ONLY;
            connection.create_window(0, window, root, 0, 0, 1, 1, 0, class, 0, &events)?;
            Ok::<_, ReplyOrIdError>((window, Atoms::new(&connection)?.reply()?))
        };
        let (window, atoms) = prepare().map_err(lost)?;
        Ok(Self { connection, window, atoms, deadline })
    }

    /// `None` if the owner declines.
    fn convert(&self, target: Atom) -> Result<Option<Vec<u8>>> {
        let (selection, property) = (self.atoms.CLIPBOARD, self.atoms.CLIPBOARD);
        (self.connection.convert_selection(self.window, selection, target, property, CURRENT_TIME))
            .map_err(lost)?;
        let written = self.wait_for(|event| match event {
            Event::SelectionNotify(notice) => Some(notice.property),
            _ => None,
        })?;
        if written == NONE {
            return Ok(None);
        }
        let first = self.take(written)?;
        if first.type_ != self.atoms.INCR {
            return Ok(Some(first.value));
        }
        let (mut data, mut size) = (Vec::new(), 0_usize);
        loop {
            let piece = self.next_piece(written);
            // An owner that is left half-way may serve nobody else, so what is too much is taken too.
            let piece = piece.or_else(|error| check_size(size).and(Err(error)))?;
            if piece.is_empty() {
                return check_size(size).map(|()| Some(data));
            }
            size = size.saturating_add(piece.len());
            if size <= RESULT_DATA {
                data.extend(piece);
            }
        }
    }

    fn next_piece(&self, property: Atom) -> Result<Vec<u8>> {
        self.wait_for(|event| match event {
            Event::PropertyNotify(change) if change.atom == property => {
                (change.state == Property::NEW_VALUE).then_some(())
            }
            _ => None,
        })?;
        Ok(self.take(property)?.value)
    }

    /// Reads the property and deletes it.
    fn take(&self, property: Atom) -> Result<GetPropertyReply> {
        let words = u32::try_from(RESULT_DATA / 4 + 1).unwrap_or(u32::MAX);
        let asked =
            self.connection.get_property(true, self.window, property, AtomEnum::ANY, 0, words);
        let reply = asked.map_err(lost)?.reply().map_err(lost)?;
        check_size(reply.value.len()).map(|()| reply)
    }

    fn wait_for<T>(&self, pick: impl Fn(Event) -> Option<T>) -> Result<T> {
        self.connection.flush().map_err(lost)?;
        loop {
            self.deadline.left()?;
            match self.connection.poll_for_event().map_err(lost)?.map(&pick) {
                Some(Some(picked)) => return Ok(picked),
                Some(None) => {}
                None => self.deadline.until_readable(self.connection.stream())?,
            }
        }
    }
}

fn lost(cause: impl std::fmt::Display) -> Error {
    Error::unavailable(format!("lost the X server while reading the clipboard: {cause}"))
}
