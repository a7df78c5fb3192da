//! The calls that wait for the operator, and those that must not overtake them.
//!
//! They wait here, before their driver's machine has heard of them. So no deadline runs, and a
//! repeat after a crash is not asked about again.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use agentsd_runtime::syscalls::sys;
use agentsd_runtime::wire::Payload;
use agentsd_runtime::{Error, Result, text};
use tokio::sync::watch;

use super::waiting::{Line, Stage, Waiting};
use crate::daemon::machine::{AgentId, CallId};

const AGENT_CALLS: usize = 256;
/// How many ends are remembered, for those who follow the approvals.
const OUTCOMES: usize = 1024;

pub type Key = (AgentId, CallId);

#[derive(Default)]
pub struct Approvals {
    waiting: BTreeMap<Key, Waiting>,
    /// By the id of the approval.
    asking: BTreeMap<u64, Key>,
    last_id: u64,
    outcomes: VecDeque<(u64, String)>,
    changed: watch::Sender<()>,
    /// The daemon is stopping, and nobody could answer any more.
    is_closed: bool,
}

impl Approvals {
    /// The ids of the pending approvals, oldest first.
    pub fn pending(&self) -> Vec<String> {
        self.asking.keys().copied().map(spell).collect()
    }

    /// Wakes when an approval begins or ends.
    pub fn subscribe(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// A pending approval, and its arguments.
    pub fn describe(&self, id: &str) -> Result<(sys::Approval, Payload)> {
        let waiting = &self.waiting[&self.find(id)?];
        Ok((waiting.describe(id.to_owned()), waiting.call.args.clone()))
    }

    /// How an approval ended, if that was lately.
    pub fn outcome(&self, id: &str) -> Option<&str> {
        let id = parse(id)?;
        self.outcomes.iter().rev().find(|(ended, _)| *ended == id).map(|(_, outcome)| &**outcome)
    }

    pub(super) fn find(&self, id: &str) -> Result<Key> {
        parse(id).and_then(|id| self.asking.get(&id)).copied().ok_or_else(|| {
            let ended = self.outcome(id).map(|outcome| format!(" any more ({outcome})"));
            Error::not_found(format!(
                "no call waits under the id {}{}; `agentsd approvals` lists those that do",
                text::quote(id),
                ended.unwrap_or_default()
            ))
        })
    }

    /// In the order sent, for each agent.
    pub(super) fn keys(&self, agent: Option<AgentId>) -> Vec<Key> {
        let all = (AgentId(0), CallId(0))..=(AgentId(u64::MAX), CallId(u64::MAX));
        self.waiting.range(agent.map_or(all, calls_of)).map(|(&key, _)| key).collect()
    }

    pub(super) fn get(&self, key: Key) -> Option<&Waiting> {
        self.waiting.get(&key)
    }

    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut Waiting> {
        self.waiting.get_mut(&key)
    }

    pub(super) fn count_asking(&self, agent: AgentId) -> usize {
        self.asking.values().filter(|&&(own, _)| own == agent).count()
    }

    pub(super) fn holds_any_of(&self, agent: AgentId) -> bool {
        self.waiting.range(calls_of(agent)).next().is_some()
    }

    /// Whether an earlier call in the same line still waits.
    pub(super) fn is_behind(&self, (agent, call): Key, line: Option<&Line>) -> bool {
        let mut earlier = self.waiting.range((agent, CallId(0))..(agent, call));
        line.is_some() && earlier.any(|(_, waiting)| waiting.line.as_ref() == line)
    }

    /// Holds a call, or refuses it if there is no room.
    pub(super) fn hold(&mut self, waiting: Waiting, asks: bool) {
        let key @ (agent, _) = (waiting.call.agent, waiting.call.id);
        if self.is_closed {
            return waiting.reply.finish(Err(stopping()));
        }
        if self.waiting.range(calls_of(agent)).count() >= AGENT_CALLS {
            let name = &waiting.reply.peer().account.name;
            let message = format!(
                "`{name}` is at its limit of {AGENT_CALLS} calls that wait for the operator; see \
                 `agentsd approvals`"
            );
            return waiting.reply.finish(Err(Error::busy(message)));
        }
        self.waiting.insert(key, waiting);
        if asks {
            self.ask(key);
        }
    }

    pub(super) fn ask(&mut self, key: Key) {
        let Some(waiting) = self.waiting.get_mut(&key) else { return };
        // From the clock, so that an id of an earlier run of the daemon never means a new call.
        let now = u64::try_from(agentsd_runtime::clock::since_epoch().as_micros());
        self.last_id = now.unwrap_or_default().max(self.last_id + 1);
        waiting.stage = Stage::Asking(self.last_id);
        self.asking.insert(self.last_id, key);
        self.changed.send_replace(());
    }

    /// Ends the call's approval, if it has one pending, and leaves the call at `next`.
    pub(super) fn conclude(&mut self, key: Key, outcome: &str, next: Stage) {
        let Some(waiting) = self.waiting.get_mut(&key) else { return };
        if let Stage::Asking(id) = std::mem::replace(&mut waiting.stage, next) {
            self.asking.remove(&id);
            if self.outcomes.len() >= OUTCOMES {
                self.outcomes.pop_front();
            }
            self.outcomes.push_back((id, outcome.to_owned()));
            self.changed.send_replace(());
        }
    }

    /// Takes out a call that asks no more.
    pub(super) fn release(&mut self, key: Key) -> Option<Waiting> {
        self.waiting.remove(&key)
    }

    pub(super) fn refuse(&mut self, key: Key, error: Error) {
        self.conclude(key, error.code.as_str(), Stage::Behind);
        if let Some(waiting) = self.release(key) {
            waiting.reply.finish(Err(error));
        }
    }

    /// Ends every call that waits, and lets no other begin to.
    pub fn close(&mut self) {
        self.is_closed = true;
        self.keys(None).into_iter().for_each(|key| self.refuse(key, stopping()));
    }
}

fn calls_of(agent: AgentId) -> RangeInclusive<Key> {
    (agent, CallId(0))..=(agent, CallId(u64::MAX))
}

fn stopping() -> Error {
    Error::unavailable("the daemon is stopping; the call did not run")
}

fn spell(id: u64) -> String {
    format!("{id:x}")
}

fn parse(id: &str) -> Option<u64> {
    u64::from_str_radix(id, 16).ok()
}
