//! Calls that have ended for their caller and not yet for their driver. A driver that answers pings
//! and yet ignores the cancel of a call past its deadline is hung.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::death::{Blame, Death};
use super::lanes::{Lanes, Seat};
use super::links::Links;
use super::patience::Patience;
use super::{AgentId, ProcessId, Turn};

/// A call's id on one process's socket.
pub type Slot = (ProcessId, u64);

#[derive(Default)]
pub struct Abandoned {
    calls: BTreeMap<Slot, Call>,
    steps: BTreeSet<(Instant, Slot)>,
}

pub struct Call {
    pub name: String,
    pub agent: AgentId,
    /// It keeps a seat in its agent's lane, which is what bounds these.
    pub seat: Seat,
    pub patience: Patience,
    /// A frame for a later id than this shows that the driver has read the cancel.
    pub cancelled_after: u64,
}

impl Abandoned {
    pub fn insert(&mut self, slot: Slot, call: Call) {
        self.steps.insert((call.patience.next_step, slot));
        self.calls.insert(slot, call);
    }

    /// The driver has ended it. Says whether it was here.
    pub fn remove(&mut self, slot: Slot, lanes: &mut Lanes) -> bool {
        let Some(mut call) = self.calls.remove(&slot) else { return false };
        self.steps.remove(&(call.patience.next_step, slot));
        lanes.lane(call.agent).reseat(&mut call.seat, Seat::default());
        true
    }

    pub fn at(&self, process: ProcessId) -> impl Iterator<Item = Slot> {
        self.calls.range((process, 0)..=(process, u64::MAX)).map(|(&slot, _)| slot)
    }

    pub fn tick(&mut self, links: &mut Links, turn: &mut Turn<'_>) {
        while self.next_tick().is_some_and(|step| step <= turn.now)
            && let Some((_, slot @ (process, _))) = self.steps.pop_first()
            && let Some(call) = self.calls.get_mut(&slot)
        {
            if call.patience.has_run_out(turn.now)
                && links.read_up_to(process) > call.cancelled_after
            {
                let words =
                    format!("hung: it ignored the cancel of {}, past its deadline", call.name);
                links.condemn(process, Death::new(Blame::Own, words), turn);
            } else {
                self.steps.insert((call.patience.next_step, slot));
            }
        }
    }

    pub fn next_tick(&self) -> Option<Instant> {
        self.steps.first().map(|&(step, _)| step)
    }
}
