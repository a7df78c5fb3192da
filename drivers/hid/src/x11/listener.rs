//! Waits for the program that gets the keystrokes. It looks a key up when it comes to read it, so a
//! borrowed key that is given back too early types nothing, or the wrong character.

use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use x11rb::NONE;
use x11rb::connection::Connection;
use x11rb::errors::ReplyError;
use x11rb::protocol::Event;
use x11rb::protocol::xproto::{
    Atom, AtomEnum, ChangeWindowAttributesAux, ClientMessageEvent, ConnectionExt, EventMask,
    InputFocus, Window,
};

use super::fault::Outcome;
use super::server::Server;

/// For a program that cannot be asked, such as xterm.
const GUESS: Duration = Duration::from_millis(250);
/// For one that can, as those of all the large toolkits can.
const PATIENCE: Duration = Duration::from_secs(2);
/// After its answer, for an input method that it has passed the keys on to.
const GRACE: Duration = Duration::from_millis(30);
const MOST_PROTOCOLS: u32 = 64;

pub fn until_caught_up(server: &Server) -> Outcome<()> {
    server.sync()?;
    let (protocols, ping) = (server.atom("WM_PROTOCOLS")?, server.atom("_NET_WM_PING")?);
    let asked = focused(server, protocols, ping).and_then(|window| match window {
        Some(window) => ask(server, window, protocols, ping).map(|()| GRACE),
        None => Ok(GUESS),
    });
    match asked {
        Ok(pause) => sleep(pause),
        // The keystrokes have closed the window.
        Err(ReplyError::X11Error(_)) => sleep(GUESS),
        Err(lost) => return Err(lost.into()),
    }
    Ok(())
}

/// The top window of the program with the focus, if it answers pings.
fn focused(server: &Server, protocols: Atom, ping: Atom) -> Result<Option<Window>, ReplyError> {
    let Server { connection, root } = server;
    let mut window = connection.get_input_focus()?.reply()?.focus;
    if [InputFocus::POINTER_ROOT.into(), *root].contains(&window) {
        window = *root;
        while let child @ 1.. = connection.query_pointer(window)?.reply()?.child {
            window = child;
        }
    }
    while window != NONE {
        let list =
            connection.get_property(false, window, protocols, AtomEnum::ATOM, 0, MOST_PROTOCOLS)?;
        if list.reply()?.value32().is_some_and(|mut known| known.any(|atom| atom == ping)) {
            return Ok(Some(window));
        }
        window = connection.query_tree(window)?.reply()?.parent;
    }
    Ok(None)
}

/// A program reads its events in order, and sends a ping back to the root window.
fn ask(server: &Server, window: Window, protocols: Atom, ping: Atom) -> Result<(), ReplyError> {
    let Server { connection, root } = server;
    let listen = |events| {
        let attributes = ChangeWindowAttributesAux::new().event_mask(events);
        connection.change_window_attributes(*root, &attributes)
    };
    // In place of a time, a number that no late answer to an earlier ping has.
    let listening = listen(EventMask::SUBSTRUCTURE_NOTIFY)?.sequence_number();
    let data = [ping, u32::try_from(listening).unwrap_or(0), window, 0, 0];
    let question = ClientMessageEvent::new(32, window, protocols, data);
    let sent = connection.send_event(false, window, EventMask::NO_EVENT, question)?.check();

    let deadline = Instant::now() + PATIENCE;
    let left = || Timespec::try_from(deadline.checked_duration_since(Instant::now())?).ok();
    while let Some(left) = left().filter(|_| sent.is_ok()) {
        match connection.poll_for_event()? {
            Some(Event::ClientMessage(answer)) if answer.data.as_data32()[..2] == data[..2] => {
                break;
            }
            Some(Event::UnmapNotify(closed)) if closed.window == window => break,
            Some(_) => {}
            None => _ = poll(&mut [PollFd::new(connection.stream(), PollFlags::IN)], Some(&left)),
        }
    }
    listen(EventMask::NO_EVENT)?;
    sent
}
