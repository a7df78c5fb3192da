//! Finds a call that kills its driver, without blaming its neighbours.
//!
//! After a death of the driver's own making, the calls that were open are suspects, and go one at a
//! time. An answer or a first item clears one. So does a wait, if the driver still answers after it.
//! A suspect that kills the driver twice while alone is convicted.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::links::Links;
use super::{CallId, ProcessId, Turn};

const STRIKES: u32 = 2;
/// Doubles with each further death, so that a slow killer is caught too.
const FIRST_WAIT: Duration = Duration::from_millis(250);
const DOUBLINGS: u32 = 6;
/// Every other call is held during a hunt, so many idle streams share the waits of this many.
const WAITS_PER_ROUND: usize = 8;

/// What a death says of the calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// No call was under suspicion, so the death counts against the driver.
    Nothing,
    Hunting,
    Convicted,
}

/// What is held against one call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Record {
    deaths: u32,
    strikes: u32,
}

#[derive(Default)]
pub struct Hunt {
    suspects: VecDeque<CallId>,
    round_size: usize,
    trial: Option<Trial>,
}

struct Trial {
    call: CallId,
    process: ProcessId,
    stage: Stage,
}

enum Stage {
    Waiting {
        until: Instant,
    },
    /// The driver must show that it lives, by answering something later than this id.
    Proving {
        after: u64,
    },
}

impl Record {
    /// A call that was open for longer than any trial lasts is above suspicion.
    pub fn is_too_old(age: Duration, turn: &Turn<'_>) -> bool {
        age > FIRST_WAIT * (1 << DOUBLINGS) + turn.tuning.ping_interval + turn.tuning.ping_timeout
    }

    /// Notes a death during the call.
    pub fn accuse(&mut self, alone_on_trial: bool) -> Finding {
        self.deaths += 1;
        self.strikes += u32::from(alone_on_trial);
        match (self.strikes, self.deaths) {
            (STRIKES.., _) => Finding::Convicted,
            (_, 2..) => Finding::Hunting,
            _ => Finding::Nothing,
        }
    }
}

impl Hunt {
    pub fn is_on(&self) -> bool {
        self.trial.is_some() || !self.suspects.is_empty()
    }

    pub fn suspects(&self) -> impl Iterator<Item = CallId> {
        self.suspects.iter().copied()
    }

    /// Ends the trial that `process` held, and names the call.
    pub fn adjourn(&mut self, process: ProcessId) -> Option<CallId> {
        self.trial.take_if(|trial| trial.process == process).map(|trial| trial.call)
    }

    /// Begins a round. The call that was on trial goes first, so that this time it is alone.
    pub fn round_up(&mut self, calls: Vec<CallId>, was_on_trial: Option<CallId>) {
        self.suspects.extend(calls);
        self.suspects.make_contiguous().sort_by_key(|&call| (Some(call) != was_on_trial, call));
        self.round_size = self.suspects.len();
    }

    /// The call has answered, streamed or ended.
    pub fn clear(&mut self, call: CallId) {
        self.trial.take_if(|trial| trial.call == call);
    }

    pub fn withdraw(&mut self, call: CallId) {
        self.suspects.retain(|&suspect| suspect != call);
    }

    /// Moves the trial along, and names the next suspect once there is none.
    pub fn next(
        &mut self,
        process: ProcessId,
        links: &mut Links,
        turn: &mut Turn<'_>,
    ) -> Option<CallId> {
        self.trial.take_if(|trial| trial.process != process);
        if let Some(trial) = &self.trial {
            match trial.stage {
                Stage::Proving { after } if links.read_up_to(process) > after => self.trial = None,
                Stage::Proving { .. } => links.ask_for_receipt(process, turn),
                Stage::Waiting { .. } => {}
            }
        }
        if self.trial.is_some() { None } else { self.suspects.front().copied() }
    }

    pub fn begin_trial(&mut self, call: CallId, record: Record, process: ProcessId, now: Instant) {
        let wait = FIRST_WAIT * (1 << record.deaths.saturating_sub(1).min(DOUBLINGS));
        let share = WAITS_PER_ROUND as f64 / self.round_size.max(WAITS_PER_ROUND) as f64;
        let stage = Stage::Waiting { until: now + wait.mul_f64(share) };
        self.trial = Some(Trial { call, process, stage });
    }

    pub fn tick(&mut self, links: &Links, now: Instant) {
        if self.next_tick().is_some_and(|until| until <= now)
            && let Some(trial) = &mut self.trial
        {
            trial.stage = Stage::Proving { after: links.last_id(trial.process) };
        }
    }

    pub fn next_tick(&self) -> Option<Instant> {
        match self.trial.as_ref()?.stage {
            Stage::Waiting { until } => Some(until),
            Stage::Proving { .. } => None,
        }
    }
}
