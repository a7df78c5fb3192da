//! Whose call goes next. Each agent has a lane, and the lanes take turns.
//!
//! Calls wait here and not in the driver's socket, so a ping, a cancel or a quiet agent's call is
//! never far behind a greedy agent's.

use std::collections::{BTreeMap, VecDeque};

use agentsd_runtime::wire::ResultSize;
use agentsd_runtime::wire::limits::MIB;
use rustc_hash::FxHashMap;

use super::{AgentId, CallId};

/// Calls with a deadline that one agent may have at the driver: enough to fill a group commit.
pub const SHORT_CALLS: usize = 256;
/// Each may answer with a whole frame, whether or not the agent reads it.
pub const LARGE_CALLS: usize = 6;
/// How far one agent may run ahead of a driver that serves one call at a time.
const UNREAD_CALLS_IF_SERIAL: usize = 8;
const UNREAD_BYTES: usize = MIB;

#[derive(Default)]
pub struct Lanes {
    lanes: FxHashMap<AgentId, Lane>,
    /// The agents that may have calls waiting.
    turns: VecDeque<AgentId>,
    /// What the serving process is not yet known to have read: id, agent and bytes.
    unread: VecDeque<(u64, AgentId, usize)>,
}

#[derive(Default)]
pub struct Lane {
    /// Calls with small results overtake the others when those are held back.
    small: BTreeMap<CallId, Seat>,
    others: BTreeMap<CallId, Seat>,
    has_turn: bool,
    short_calls: usize,
    large_calls: usize,
    unread_calls: usize,
    unread_bytes: usize,
    pub congested: bool,
    /// Stream items that wait for the agent.
    pub parked_bytes: usize,
}

/// The share of the driver that a call takes up while it is there.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Seat {
    pub short: bool,
    pub large: bool,
}

pub enum Next {
    Call(CallId),
    /// A lane could go on if the driver showed how far it has read.
    NeedsReceipt,
    Nothing,
}

impl Lanes {
    pub fn lane(&mut self, agent: AgentId) -> &mut Lane {
        self.lanes.entry(agent).or_default()
    }

    pub fn hold(&mut self, agent: AgentId, call: CallId, size: Option<ResultSize>, seat: Seat) {
        let lane = self.lanes.entry(agent).or_default();
        let queue =
            if size == Some(ResultSize::Small) { &mut lane.small } else { &mut lane.others };
        queue.insert(call, seat);
        if !std::mem::replace(&mut lane.has_turn, true) {
            self.turns.push_back(agent);
        }
    }

    pub fn withdraw(&mut self, agent: AgentId, call: CallId) {
        let lane = self.lane(agent);
        lane.small.remove(&call).or_else(|| lane.others.remove(&call));
    }

    pub fn held(&self) -> impl Iterator<Item = CallId> {
        let lanes = self.turns.iter().filter_map(|agent| self.lanes.get(agent));
        lanes.flat_map(|lane| lane.small.keys().chain(lane.others.keys())).copied()
    }

    /// The oldest call that may go, of the agent whose turn it is.
    ///
    /// An agent has one share of the driver, however many processes that has. So the lanes of a
    /// replaced process go by the `seats` of the serving one's.
    pub fn next(&mut self, concurrent: bool, seats: Option<&Self>) -> Next {
        let unread_calls = if concurrent { SHORT_CALLS } else { UNREAD_CALLS_IF_SERIAL };
        let mut next = Next::Nothing;
        for _ in 0..self.turns.len() {
            let Some(agent) = self.turns.pop_front() else { break };
            let lane = self.lanes.entry(agent).or_default();
            lane.has_turn = !(lane.small.is_empty() && lane.others.is_empty());
            if lane.has_turn {
                self.turns.push_back(agent);
            }
            let share = seats.and_then(|seats| seats.lanes.get(&agent)).unwrap_or(lane);
            let Some(call) = lane.oldest_with_a_seat(share) else { continue };
            if lane.unread_calls < unread_calls && lane.unread_bytes < UNREAD_BYTES {
                return Next::Call(call);
            }
            next = Next::NeedsReceipt;
        }
        next
    }

    pub fn on_sent(&mut self, agent: AgentId, id: u64, bytes: usize) {
        self.unread.push_back((id, agent, bytes));
        let lane = self.lane(agent);
        lane.unread_calls += 1;
        lane.unread_bytes += bytes;
    }

    pub fn on_read_up_to(&mut self, read: u64) {
        while let Some((_, agent, bytes)) = self.unread.pop_front_if(|&mut (id, ..)| id <= read) {
            let lane = self.lane(agent);
            lane.unread_calls -= 1;
            lane.unread_bytes -= bytes;
        }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty() && self.turns.is_empty() && self.unread.is_empty()
    }

    /// Forgets the agents that have nothing here.
    pub fn tidy(&mut self) {
        self.lanes.retain(|_, lane| {
            let counts = [lane.short_calls, lane.large_calls, lane.unread_calls, lane.parked_bytes];
            lane.has_turn || lane.congested || counts != [0; 4]
        });
    }
}

impl Lane {
    /// Changes a call's share of the driver. The default seat is no share.
    pub fn reseat(&mut self, seat: &mut Seat, new: Seat) {
        self.short_calls = self.short_calls + usize::from(new.short) - usize::from(seat.short);
        self.large_calls = self.large_calls + usize::from(new.large) - usize::from(seat.large);
        *seat = new;
    }

    fn oldest_with_a_seat(&self, share: &Self) -> Option<CallId> {
        let others = self.others.first_key_value().filter(|_| !share.congested);
        let fronts = self.small.first_key_value().into_iter().chain(others);
        let fits = |seat: &Seat| {
            share.short_calls < SHORT_CALLS && (!seat.large || share.large_calls < LARGE_CALLS)
        };
        fronts.filter(|(_, seat)| fits(seat)).map(|(&call, _)| call).min()
    }
}
