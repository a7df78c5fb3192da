//! The duty to answer one call, and the accounting of what the agent has yet to read.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use agentsd_runtime::syscalls::{family_of, sys};
use agentsd_runtime::wire::limits::{AGENT_BYTES, KIB, MIB};
use agentsd_runtime::wire::{CallSpec, Frame, Payload};
use agentsd_runtime::{Code, Error, Result};
use tokio::sync::OwnedSemaphorePermit;

use super::{Message, Peer};
use crate::daemon::account::{Charge, FRAME_OVERHEAD};
use crate::daemon::driver::Taken;
use crate::daemon::records::subject_of;

/// A connection with no more than this unread is keeping up, whatever its agent's others do.
const KEEPING_UP: usize = 256 * KIB;

/// Answers its call exactly once: by [`finish`](Self::finish), or else when it is dropped.
pub struct Reply {
    peer: Arc<Peer>,
    id: u64,
    name: Arc<str>,
    subject: Option<String>,
    /// A look at the daemon itself, which is worth an audit line only if it is denied.
    is_routine: bool,
    is_long: bool,
    is_answered: bool,
    _charge: Charge,
}

/// What is given back once a frame has been written.
#[derive(Default)]
pub struct Receipt {
    _unread: Option<Unread>,
    _taken: Option<Taken>,
    _permit: Option<OwnedSemaphorePermit>,
}

struct Unread {
    peer: Arc<Peer>,
    bytes: usize,
}

impl Reply {
    pub(super) fn new(peer: Arc<Peer>, id: u64, name: Arc<str>, charge: Charge) -> Self {
        Self {
            peer,
            id,
            name,
            subject: None,
            is_routine: false,
            is_long: false,
            is_answered: false,
            _charge: charge,
        }
    }

    pub fn peer(&self) -> &Arc<Peer> {
        &self.peer
    }

    /// Notes what the audit log and the status are to say of the call.
    pub fn describe(&mut self, spec: &CallSpec, args: &Payload) {
        self.subject = spec.subject.as_deref().and_then(|argument| subject_of(args, argument));
        self.is_routine = family_of(&spec.name) == sys::FAMILY && spec.repeatable;
        self.is_long = spec.is_long(args);
    }

    pub fn subject(&self) -> Option<&str> {
        self.subject.as_deref()
    }

    pub fn is_long(&self) -> bool {
        self.is_long
    }

    pub fn item(&self, value: Payload, taken: Taken) {
        let frame = Frame::Item { id: self.id, value, cursor: None };
        let receipt = Receipt { _taken: Some(taken), ..Receipt::unread(&self.peer, &frame) };
        self.peer.send(Message::Deliver(frame, receipt));
    }

    pub fn finish(mut self, result: Result<Payload>) {
        self.deliver(result);
    }

    /// The last frame, for the session itself to send.
    pub(super) fn conclude(mut self, result: Result<Payload>) -> (Frame, Receipt) {
        self.last_frame(result)
    }

    fn deliver(&mut self, result: Result<Payload>) {
        let (frame, receipt) = self.last_frame(result);
        self.peer.send(Message::Deliver(frame, receipt));
    }

    fn last_frame(&mut self, mut result: Result<Payload>) -> (Frame, Receipt) {
        self.is_answered = true;
        let Peer { account, records, tap, unread, .. } = &*self.peer;
        let code = result.as_ref().err().map(|error| &error.code);
        account.calls.fetch_add(1, Relaxed);
        account.denied.fetch_add(u64::from(code == Some(&Code::Denied)), Relaxed);
        if !self.is_routine || code == Some(&Code::Denied) {
            let outcome = code.map_or("ok", Code::as_str);
            records.audit(&account.name, &self.name, outcome, self.subject.as_deref());
            if let Some(tap) = tap {
                tap.copy(&account.name, &self.name, outcome, self.subject.as_deref());
            }
        }
        if let (Some(_), Err(Error { code: Code::Denied, message, .. })) = (tap, &mut result)
            && message.contains("agents.")
        {
            message.push_str(". For this agent, its profile or command line is the configuration");
        }

        let mut frame = Frame::Answer { id: self.id, result };
        if account.is_overrun()
            && frame.weight() > FRAME_OVERHEAD
            && frame.weight() + unread.load(Relaxed) > KEEPING_UP
        {
            let (name, limit) = (&self.name, AGENT_BYTES / MIB);
            let message = format!(
                "{name} ran, but its answer was dropped: the agent's unread answers are far past \
                 its limit of {limit} MiB"
            );
            frame = Frame::Answer { id: self.id, result: Err(Error::busy(message)) };
        }
        let receipt = Receipt::unread(&self.peer, &frame);
        (frame, receipt)
    }
}

impl Receipt {
    /// Counts `frame` among the agent's unread answers.
    pub(super) fn unread(peer: &Arc<Peer>, frame: &Frame) -> Self {
        let bytes = frame.weight() + FRAME_OVERHEAD;
        peer.unread.fetch_add(bytes, Relaxed);
        peer.account.add_unread(bytes);
        Self { _unread: Some(Unread { peer: peer.clone(), bytes }), ..Self::default() }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if !self.is_answered {
            let message = format!("the daemon lost {}; it may have taken effect", self.name);
            self.deliver(Err(Error::interrupted(message)));
        }
    }
}

impl From<Option<OwnedSemaphorePermit>> for Receipt {
    fn from(permit: Option<OwnedSemaphorePermit>) -> Self {
        Self { _permit: permit, ..Self::default() }
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.peer.unread.fetch_sub(self.bytes, Relaxed);
        self.peer.account.remove_unread(self.bytes);
    }
}
