//! The promises and the bounds, checked from outside: by what goes into the machine and what comes
//! out, and by what the drivers really committed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::wire::limits::{AGENT_BYTES, DEFAULT_DEADLINE, ITEM_BYTES, STREAM_WINDOW};
use agentsd_runtime::wire::{Frame, Options, Payload};
use agentsd_runtime::{Code, Result};

use super::super::lanes::{LARGE_CALLS, SHORT_CALLS};
use super::super::{AgentId, Attempt, CallId, ProcessId};
use super::Tally;
use super::workload::{Kind, Work};

/// What a full run must have come to at least once.
pub const OUTCOMES: [&str; 16] = [
    "ok",
    "ok after a repeat",
    "ok after a stream resumed",
    "interrupted by a death",
    "interrupted with no cursor",
    "interrupted by a stop",
    "convicted",
    "timeout",
    "cancelled",
    "unavailable",
    "busy",
    "followed a handle",
    "followed a handle again",
    "replaced",
    "replace refused",
    "rolled back",
];

#[derive(Default)]
pub struct Ledger {
    pub open: BTreeMap<CallId, Entry>,
    pub congested: BTreeSet<AgentId>,
    pub outcomes: Tally,
    /// The attempts that the machine has made and has not seen the end of.
    attempts: BTreeMap<(ProcessId, u64), (CallId, AgentId, Kind)>,
    seats: BTreeMap<AgentId, Seats>,
    committed: BTreeSet<CallId>,
    last_append: BTreeMap<AgentId, CallId>,
    appends: BTreeMap<CallId, AgentId>,
    /// Every handle that was ever announced, oldest first.
    pub handles: Vec<(CallId, AgentId)>,
    /// By agent and handle.
    last_send: BTreeMap<(AgentId, Option<CallId>), CallId>,
}

#[derive(Default)]
struct Seats {
    short: usize,
    large: usize,
}

pub struct Entry {
    pub agent: AgentId,
    pub work: Work,
    /// `None` with no window.
    pub credit: Option<u64>,
    pub untaken: u64,
    pub uploaded: u64,
    pub is_cancelled: bool,
    pub at: Option<(ProcessId, u64)>,
    deadline: Option<Instant>,
    /// The default, on a long call that came before the machine had a catalog to know it by.
    may_time_out: bool,
    attempts: u32,
    items_sent: u64,
    items_delivered: u64,
    has_resumed: bool,
    lost_its_process: bool,
    /// Deaths of a driver that had no other call.
    lone_deaths: u32,
    /// Deaths of a driver's own making while it was there, other than by a poisonous call.
    unexplained_deaths: u32,
}

impl Ledger {
    pub fn on_call(
        &mut self,
        call: CallId,
        agent: AgentId,
        work: Work,
        options: Options,
        now: Instant,
    ) {
        let default = (!work.kind.is_long()).then_some(DEFAULT_DEADLINE);
        let deadline =
            options.timeout_ms.map(Duration::from_millis).or(default).map(|after| now + after);
        let entry = Entry {
            agent,
            work,
            credit: options.window,
            untaken: 0,
            uploaded: 0,
            is_cancelled: false,
            deadline,
            may_time_out: false,
            attempts: 0,
            at: None,
            items_sent: 0,
            items_delivered: 0,
            has_resumed: false,
            lost_its_process: false,
            lone_deaths: 0,
            unexplained_deaths: 0,
        };
        self.open.insert(call, entry);
        self.appends.extend((work.kind == Kind::Append).then_some((call, agent)));
    }

    pub fn allow_timeout(&mut self, call: CallId) {
        self.entry(call).may_time_out = true;
    }

    pub fn on_dispatch(&mut self, attempt: &Attempt) -> Work {
        let (call, slot) = (attempt.call, (attempt.process, attempt.id));
        let entry = self.entry(call);
        let (agent, work) = (entry.agent, entry.work);
        assert_eq!(entry.at.replace(slot), None, "{call:?} is at two drivers at once");
        entry.attempts += 1;
        entry.has_resumed |= entry.items_sent > 0;
        assert_eq!(attempt.number, entry.attempts);
        assert!(entry.attempts == 1 || work.kind.is_repeatable(), "{call:?} was sent twice");

        if work.kind == Kind::Send {
            let before = self.last_send.insert((agent, work.handle), call);
            assert!(before < Some(call), "the send {call:?} went after {before:?}");
        }
        self.attempts.insert(slot, (call, agent, work.kind));
        let seats = self.seats.entry(agent).or_default();
        seats.short += usize::from(!work.kind.is_long());
        seats.large += usize::from(work.kind == Kind::Read);
        // A suspect goes alone, past the lanes.
        if attempt.number == 1 {
            assert!(work.kind.is_long() || seats.short <= SHORT_CALLS, "too many short calls");
            assert!(work.kind != Kind::Read || seats.large <= LARGE_CALLS, "too many large calls");
            let is_small = work.kind.has_effect();
            assert!(is_small || !self.congested.contains(&agent), "a congested agent's call went");
        }
        work
    }

    /// The process at which the call's handle is open, for the call's own agent.
    pub fn home_of(&self, call: CallId) -> Option<ProcessId> {
        let entry = self.open.get(&call)?;
        let opener = self.open.get(&entry.work.handle?)?;
        opener.at.filter(|_| opener.agent == entry.agent).map(|(process, _)| process)
    }

    /// No call waits for a process that is `ready` for it, while its agent has seats to spare.
    pub fn check_none_left_behind(&self, is_ready: impl Fn(ProcessId) -> bool) {
        let unsent = |entry: &Entry| entry.work.kind == Kind::Send && entry.attempts == 0;
        for (&call, entry) in self.open.iter().filter(|(_, entry)| unsent(entry)) {
            if self.home_of(call).is_some_and(&is_ready) {
                let seated = self.attempts.values().filter(|(_, agent, _)| *agent == entry.agent);
                assert!(seated.count() >= SHORT_CALLS, "{call:?} did not follow its handle");
            }
        }
    }

    pub fn on_frame(&mut self, process: ProcessId, frame: &Frame) {
        let slot = (process, frame.id());
        match frame {
            Frame::Answer { .. } => _ = self.end_attempt(slot),
            Frame::Item { .. } => {
                let Some(&(call, agent, kind)) = self.attempts.get(&slot) else { return };
                let Some(entry) = self.open.get_mut(&call) else { return };
                entry.items_sent += 1;
                self.handles.extend(
                    (kind == Kind::Connect && entry.items_sent == 1).then_some((call, agent)),
                );
            }
            _ => {}
        }
    }

    pub fn on_exit(&mut self, process: ProcessId, is_unexplained: bool) {
        let slots = self.attempts.range((process, 0)..=(process, u64::MAX));
        let slots: Vec<_> = slots.map(|(&slot, _)| slot).collect();
        for &slot in &slots {
            if let Some(entry) = self.end_attempt(slot) {
                entry.lost_its_process = true;
                entry.lone_deaths += u32::from(slots.len() == 1);
                entry.unexplained_deaths += u32::from(is_unexplained);
            }
        }
    }

    pub fn on_commit(&mut self, call: CallId) {
        assert!(self.committed.insert(call), "{call:?} took effect twice");
        if let Some(agent) = self.appends.remove(&call) {
            let before = self.last_append.insert(agent, call);
            assert!(before < Some(call), "the append {call:?} took effect after {before:?}");
        }
    }

    pub fn on_item(&mut self, call: CallId, value: &Payload) {
        let is_congested =
            self.open.get(&call).is_some_and(|entry| self.congested.contains(&entry.agent));
        assert!(!is_congested, "a congested agent was sent an item");
        let entry = self.entry(call);
        if !matches!(entry.work.kind, Kind::Flood | Kind::Connect) {
            assert_eq!(
                value.decode(),
                Ok(entry.items_delivered),
                "{call:?} lost or doubled an item"
            );
        }
        entry.items_delivered += 1;
        entry.untaken += 1;
        assert!(entry.untaken <= STREAM_WINDOW.into(), "{call:?} has too many items in the daemon");
        entry.credit =
            entry.credit.map(|credit| credit.checked_sub(1).expect("an item past its credit"));
    }

    pub fn on_answer(&mut self, call: CallId, result: &Result<Payload>, context: Circumstances) {
        let entry =
            self.open.remove(&call).unwrap_or_else(|| panic!("{call:?} was answered twice"));
        let Work { kind, items, .. } = entry.work;
        let outcome = match result.as_ref().map_err(|error| &error.code) {
            Ok(_) => {
                assert_eq!(self.committed.contains(&call), kind.has_effect(), "{call:?} was lost");
                assert!(
                    kind == Kind::Upload || entry.items_delivered == items,
                    "{call:?} lost items"
                );
                match (entry.has_resumed, entry.attempts) {
                    (true, _) => "ok after a stream resumed",
                    (_, 2..) => "ok after a repeat",
                    _ => "ok",
                }
            }
            Err(Code::Timeout)
                if entry.may_time_out || entry.deadline.is_some_and(|at| at <= context.now) =>
            {
                "timeout"
            }
            Err(Code::Cancelled) if entry.is_cancelled => "cancelled",
            Err(Code::Unavailable) if entry.attempts == 0 && context.is_refusing => "unavailable",
            Err(Code::Busy) if context.is_flooded => "busy",
            Err(Code::Interrupted) if entry.attempts > 0 => match kind {
                _ if !kind.is_repeatable() && entry.lost_its_process => "interrupted by a death",
                Kind::Tail if entry.items_sent > 0 => "interrupted with no cursor",
                _ if kind.is_repeatable() && context.last_closed >= Some(call) => {
                    "interrupted by a stop"
                }
                _ if entry.attempts >= 3
                    && entry.lone_deaths >= 2
                    && (kind.is_poison() || entry.unexplained_deaths >= 2) =>
                {
                    "convicted"
                }
                _ => panic!("{call:?}, a {kind:?}, was interrupted for no reason: {result:?}"),
            },
            _ => panic!("{call:?}, a {kind:?}, may not end so: {result:?}"),
        };
        self.count(outcome);
    }

    /// After a tick, nothing is overdue. At any time, the machine means to wake by the next deadline.
    pub fn check_deadlines(&self, next_tick: Option<Instant>) {
        if let Some(deadline) = self.open.values().filter_map(|entry| entry.deadline).min() {
            assert!(
                next_tick.is_some_and(|tick| tick <= deadline),
                "a deadline would be slept through"
            );
        }
    }

    pub fn check_none_overdue(&self, now: Instant) {
        let overdue =
            self.open.iter().find(|(_, entry)| entry.deadline.is_some_and(|at| at <= now));
        assert!(overdue.is_none(), "{:?} is past its deadline", overdue.map(|(call, _)| call));
    }

    pub fn check_backlog(&self, agent: AgentId) {
        assert!(self.backlog(agent) <= AGENT_BYTES, "{agent:?} has too much waiting in the daemon");
    }

    /// The bytes of floods that the machine has taken in for `agent` and not given out.
    pub fn backlog(&self, agent: AgentId) -> usize {
        let floods = self
            .open
            .values()
            .filter(|entry| entry.agent == agent && entry.work.kind == Kind::Flood);
        floods
            .map(|entry| {
                usize::try_from(entry.items_sent - entry.items_delivered).unwrap() * ITEM_BYTES
            })
            .sum()
    }

    pub fn has_attempts_at(&self, process: ProcessId) -> bool {
        self.attempts.range((process, 0)..=(process, u64::MAX)).next().is_some()
    }

    pub fn count(&mut self, outcome: &'static str) {
        *self.outcomes.entry(outcome).or_default() += 1;
    }

    fn end_attempt(&mut self, slot: (ProcessId, u64)) -> Option<&mut Entry> {
        let (call, agent, kind) = self.attempts.remove(&slot)?;
        let seats = self.seats.entry(agent).or_default();
        seats.short -= usize::from(!kind.is_long());
        seats.large -= usize::from(kind == Kind::Read);
        let entry = self.open.get_mut(&call)?;
        entry.at = None;
        Some(entry)
    }

    fn entry(&mut self, call: CallId) -> &mut Entry {
        self.open.get_mut(&call).unwrap_or_else(|| panic!("{call:?} is named after its answer"))
    }
}

/// What may excuse an error.
pub struct Circumstances {
    pub now: Instant,
    /// Whether the driver is, or has been during the call, failing, absent or stopped.
    pub is_refusing: bool,
    /// The last call that had been made when the driver was last absent or stopped.
    pub last_closed: Option<CallId>,
    /// Whether the agent's streams are a whole budget ahead of it.
    pub is_flooded: bool,
}

pub fn is_closed(state: State) -> bool {
    matches!(state, State::Absent | State::Stopped)
}
