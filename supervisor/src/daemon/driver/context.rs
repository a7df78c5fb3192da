//! The context that travels with each call to one process.

use std::borrow::Cow;

use agentsd_runtime::wire::limits::GRANT_SLOTS;
use agentsd_runtime::wire::{Context, Frame, Payload};
use rustc_hash::FxHashMap;

use super::actor::Caller;
use crate::daemon::machine::{Attempt, CallId};

/// Which grant the process holds in each slot.
#[derive(Default)]
pub struct Contexts(FxHashMap<usize, u64>);

/// The call that [`Contexts::frame`] gave this `key`.
pub fn call_of(key: &str, mark: &str) -> Option<CallId> {
    let number = key.strip_prefix(mark)?.strip_prefix('-')?;
    u64::from_str_radix(number, 16).ok().map(CallId)
}

impl Contexts {
    /// `mark` is unique to this run of the daemon.
    pub fn frame(&mut self, attempt: Attempt, caller: &Caller, mark: &str) -> Frame {
        let serial = caller.grant_serial;
        let slot =
            usize::try_from(serial % GRANT_SLOTS as u64).ok().filter(|_| attempt.grant_slots);
        let is_known = slot.is_some_and(|slot| self.0.insert(slot, serial) == Some(serial));
        let peer = caller.reply.peer();
        // Of one width, so that keys sort by age and a store appends them.
        let key = format!("{mark}-{:012x}", attempt.call.0);
        let context = Payload::of(&Context {
            agent: &peer.account.name,
            grant: (!is_known).then_some(Cow::Borrowed(&*caller.grant)),
            grant_slot: slot,
            session: peer.id,
            key: &key,
            attempt: attempt.number,
            cursor: attempt.cursor.and_then(|cursor| cursor.decode().ok()),
            window: attempt.window,
            timeout_ms: attempt.time_left.and_then(|left| left.as_millis().try_into().ok()),
        });
        Frame::Call { id: attempt.id, name: attempt.name, args: attempt.args, extra: Some(context) }
    }
}
