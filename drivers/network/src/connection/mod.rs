//! A connection that an agent knows by its `conn_id`.
//!
//! It has no task of its own: the call that reports its events polls it. So when that call is
//! dropped, at any wait, every byte is still in the socket, in `unsent`, or in an item.

mod handles;
mod socket;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use agentsd_runtime::driver::{Items, Room};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::network::{Event, Kind, OpenConn};
use agentsd_runtime::{Error, Result};
use handles::Inbox;
pub use handles::{Handles, Parcel};
pub use socket::Socket;
use tokio::time::{Instant, Sleep};

use crate::PIECE;

/// How long a connection that is closing waits for a peer that takes nothing.
const LINGER: Duration = Duration::from_secs(30);
/// How long a listener's peer that has closed its sending half can still be answered.
const LAST_WORD: Duration = Duration::from_secs(5);
const CLOSED_BY_AGENT: &str = "closed by the agent";

pub struct Connection {
    id: String,
    /// `None` once it is closed, and only that is left to report.
    socket: Option<Socket>,
    /// `None` once the agent can send no more.
    inbox: Option<Inbox>,
    unsent: VecDeque<Parcel>,
    ending: Option<Ending>,
    /// Until then the socket and the handle outlast `closed`.
    last_word: Option<Pin<Box<Sleep>>>,
}

/// Nothing more is read, and the socket closes once all is sent.
struct Ending {
    reason: String,
    linger: Pin<Box<Sleep>>,
}

/// A connection on its way from one process to the next.
pub struct Parts {
    pub socket: Option<Socket>,
    pub unsent: VecDeque<Parcel>,
    /// Why it is closing, if it is.
    pub reason: Option<String>,
}

impl Connection {
    pub fn open(handles: &Handles, agent: &str, id: String, socket: Socket) -> Self {
        let parts = Parts { socket: Some(socket), unsent: VecDeque::new(), reason: None };
        Self::from_parts(handles, agent, id, parts)
    }

    pub fn from_parts(handles: &Handles, agent: &str, id: String, parts: Parts) -> Self {
        let Parts { socket, unsent, reason } = parts;
        let inbox = reason.is_none().then(|| handles.open(agent, &id));
        Self { id, socket, inbox, unsent, ending: reason.map(Ending::new), last_word: None }
    }

    pub fn into_parts(mut self) -> Parts {
        if let Some(inbox) = self.inbox.take() {
            let was_closed = inbox.empty_into(&mut self.unsent);
            was_closed.then(|| self.end(CLOSED_BY_AGENT));
        }
        let reason = self.ending.map(|ending| ending.reason);
        Parts { socket: self.socket, unsent: self.unsent, reason }
    }

    /// The socket, until the connection begins to close.
    pub fn socket(&self) -> Option<&Socket> {
        self.socket.as_ref().filter(|_| self.ending.is_none())
    }

    pub fn is_gone(&self) -> bool {
        self.socket.is_none()
    }

    pub fn is_sending(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn event(&self, kind: Kind) -> Event {
        Event { conn_id: Some(self.id.clone()), kind, ..Event::default() }
    }

    pub fn end(&mut self, reason: impl Into<String>) {
        self.ending.get_or_insert_with(|| Ending::new(reason.into()));
    }

    /// The whole life of an outgoing connection.
    pub async fn report(mut self, items: Items<'_, OpenConn>) -> Result<()> {
        items.send(self.event(Kind::Open), ()).await?;
        let mut buffer = vec![0; PIECE];
        loop {
            let room = room(&items, |cx| self.poll_send(cx)).await?;
            let event = poll_fn(|cx| {
                self.poll_send(cx);
                self.poll_event(cx, &mut buffer)
            });
            let event = event.await;
            let is_last = event.kind == Kind::Closed;
            room.send(event, ())?;
            if is_last {
                return Ok(());
            }
        }
    }

    /// Writes what the peer has room for, and closes the socket when its time has come.
    pub fn poll_send(&mut self, cx: &mut Context<'_>) {
        while let Some(Poll::Ready(parcel)) = self.inbox.as_mut().map(|inbox| inbox.poll(cx)) {
            if parcel.is_none() {
                self.inbox = None;
                self.end(CLOSED_BY_AGENT);
            }
            self.unsent.extend(parcel);
        }
        let Some(socket) = &mut self.socket else { return };
        let mut has_progressed = false;
        while let Some(parcel) = self.unsent.front_mut() {
            let before = parcel.data.len();
            let sent = socket.poll_send(cx, &mut parcel.data);
            has_progressed |= parcel.data.len() < before;
            let Poll::Ready(sent) = sent else { break };
            parcel.answer(sent.map_err(|cause| Error::from_io("cannot send", cause)));
            self.unsent.pop_front();
        }

        let Some(Ending { reason, linger }) = &mut self.ending else { return };
        if has_progressed {
            linger.as_mut().reset(Instant::now() + LINGER);
        }
        if self.unsent.is_empty() {
            let last_word = self.last_word.as_mut().filter(|_| self.inbox.is_some());
            if last_word.is_some_and(|it| it.as_mut().poll(cx).is_pending()) {
                return;
            }
            self.socket.take().map(|socket| tokio::spawn(socket.close()));
            self.inbox = None;
        } else if linger.as_mut().poll(cx).is_ready() {
            reason.push_str("; the peer did not take all that was sent");
            (self.socket, self.inbox, self.unsent) = Default::default();
        }
    }

    /// `data`, or at last `closed`.
    pub fn poll_event(&mut self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<Event> {
        if let (Some(socket), None) = (&mut self.socket, &self.ending) {
            match ready!(socket.poll_receive(cx, buffer)) {
                Ok(Some(data)) => {
                    return Poll::Ready(Event {
                        data: Some(data.into()),
                        ..self.event(Kind::Data)
                    });
                }
                Ok(None) => {
                    // An outgoing connection's call ends with `closed`, so nothing would poll it.
                    self.last_word = matches!(socket, Socket::Accepted(_))
                        .then(|| Box::pin(tokio::time::sleep(LAST_WORD)));
                    self.end("closed by the peer");
                }
                Err(cause) => self.end(format!("broken: {cause}")),
            }
            self.poll_send(cx);
        }
        if !self.is_gone() && (self.last_word.is_none() || self.is_sending()) {
            return Poll::Pending;
        }
        let reason = self.ending.as_ref().map(|ending| ending.reason.clone());
        Poll::Ready(Event { reason, ..self.event(Kind::Closed) })
    }
}

impl Ending {
    fn new(reason: String) -> Self {
        Self { reason, linger: Box::pin(tokio::time::sleep(LINGER)) }
    }
}

/// Waits for room for an event. An agent that is not reading its events can send meanwhile.
pub async fn room<'a, S: Syscall>(
    items: &'a Items<'_, S>,
    mut poll_send: impl FnMut(&mut Context<'_>),
) -> Result<Room<'a, S>> {
    let mut room = std::pin::pin!(items.room());
    poll_fn(|cx| {
        let room = room.as_mut().poll(cx);
        if room.is_pending() {
            poll_send(cx);
        }
        room
    })
    .await
}
