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
    AtomEnum, ChangeWindowAttributesAux, ClientMessageEvent, ConnectionExt, EventMask, InputFocus,
    Window,
};

use super::fault::Outcome;
use super::server::Server;

/// A process that tidies up after a dead one waits too, and must still start in time.
const PATIENCE: Duration = Duration::from_secs(3);
/// After a program's answer, for an input method that it has passed the keys on to.
const GRACE: Duration = Duration::from_millis(30);
/// How often a program that cannot be asked must be seen at rest, and the time between two looks.
const RESTS: u32 = 20;
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
const MOST_PROTOCOLS: u32 = 64;

x11rb::atom_manager! {
    Atoms: AtomsCookie { WM_PROTOCOLS, _NET_WM_PID, _NET_WM_PING, }
}

/// The program with the focus.
enum Listener {
    /// Its window answers pings, as those of all the large toolkits do.
    Answers(Window),
    /// Like xterm. With its pid, if it gives that.
    Silent(Option<u32>),
}

pub fn until_caught_up(server: &Server) -> Outcome<()> {
    let atoms = Atoms::new(&server.connection)?.reply()?;
    let waited = find(server, &atoms).and_then(|listener| match listener {
        Listener::Answers(window) => ask(server, window, &atoms).map(|()| sleep(GRACE)),
        Listener::Silent(pid) => watch(server, pid),
    });
    match waited {
        // The keystrokes have closed the window.
        Err(ReplyError::X11Error(_)) => Ok(watch(server, None)?),
        waited => Ok(waited?),
    }
}

fn find(Server { connection, root }: &Server, atoms: &Atoms) -> Result<Listener, ReplyError> {
    let mut window = connection.get_input_focus()?.reply()?.focus;
    if [InputFocus::POINTER_ROOT.into(), *root].contains(&window) {
        window = *root;
        while let child @ 1.. = connection.query_pointer(window)?.reply()?.child {
            window = child;
        }
    }
    let mut pid = None;
    while window != NONE {
        let numbers = |property| {
            let asked = connection.get_property(
                false,
                window,
                property,
                AtomEnum::ANY,
                0,
                MOST_PROTOCOLS,
            )?;
            Ok::<Vec<_>, ReplyError>(asked.reply()?.value32().into_iter().flatten().collect())
        };
        if numbers(atoms.WM_PROTOCOLS)?.contains(&atoms._NET_WM_PING) {
            return Ok(Listener::Answers(window));
        }
        pid = pid.or(numbers(atoms._NET_WM_PID)?.pop());
        window = connection.query_tree(window)?.reply()?.parent;
    }
    Ok(Listener::Silent(pid))
}

/// Keys wake a program, and so does each reply to what it asks about them. So one that sleeps on while
/// the server answers has read them. Where its process cannot be seen, this is a plain wait.
fn watch(server: &Server, pid: Option<u32>) -> Result<(), ReplyError> {
    let look = || pid.map_or(Some(0), times_fallen_asleep);
    let (deadline, mut rests, mut last) = (Instant::now() + PATIENCE, 0, look());
    while rests < RESTS && Instant::now() < deadline {
        sleep(BETWEEN_LOOKS);
        server.connection.get_input_focus()?.reply()?;
        let before = std::mem::replace(&mut last, look());
        rests += u32::from(last.is_some() && last == before);
    }
    Ok(())
}

/// `None` while it runs, waits for the disk or is stopped.
fn times_fallen_asleep(pid: u32) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or("").trim();
    let is_busy = field("State:").starts_with(['R', 'D', 'T']);
    (!is_busy).then(|| field("voluntary_ctxt_switches:").parse().unwrap_or(0))
}

/// A program reads its events in order, and sends a ping back to the root window.
fn ask(server: &Server, window: Window, atoms: &Atoms) -> Result<(), ReplyError> {
    let Server { connection, root } = server;
    let listen = |events| {
        let attributes = ChangeWindowAttributesAux::new().event_mask(events);
        connection.change_window_attributes(*root, &attributes)
    };
    // In place of a time, a number that no late answer to an earlier ping has.
    let listening = listen(EventMask::SUBSTRUCTURE_NOTIFY)?.sequence_number();
    let data = [atoms._NET_WM_PING, u32::try_from(listening).unwrap_or(0), window, 0, 0];
    let question = ClientMessageEvent::new(32, window, atoms.WM_PROTOCOLS, data);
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
