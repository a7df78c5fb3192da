//! Calls that follow a handle to a process that has been replaced.
//!
//! An *opener* is a call whose items have announced handles, such as a connection's id. It stays with
//! its process through a replace. Once that process has drained, a call that names one of the handles
//! is a *follower*, and waits in that process's own lanes. When the opener ends, its followers go
//! back to wait for the serving process.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use agentsd_runtime::wire::Payload;
use rustc_hash::FxHashMap;

use super::lanes::Lanes;
use super::traits::Traits;
use super::{AgentId, CallId, ProcessId};

/// Nothing says when a handle is closed. So past this many for one agent, a call that announces
/// another gives up its oldest.
const AGENT_HANDLES: usize = 16_384;
const HANDLE_BYTES: usize = 256;

/// The same whichever of MessagePack's forms it was written in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Handle {
    Number(u64),
    Text(Box<str>),
}

/// Whom a follower follows, and where to.
#[derive(Clone, Copy)]
pub struct Lead {
    opener: CallId,
    pub process: ProcessId,
}

#[derive(Default)]
pub struct Handles {
    announced: BTreeMap<AgentId, BTreeSet<(Handle, CallId)>>,
    openers: FxHashMap<CallId, Opener>,
    /// The followers that wait for each process that has drained.
    drained: BTreeMap<ProcessId, Lanes>,
}

struct Opener {
    process: ProcessId,
    /// Oldest first.
    handles: VecDeque<Handle>,
    followers: BTreeSet<CallId>,
}

impl Handle {
    pub fn under(key: &str, map: &Payload) -> Option<Self> {
        let encoded = map.get(key).filter(|encoded| encoded.len() <= HANDLE_BYTES + 5)?;
        match rmpv::decode::read_value_ref(&mut &*encoded).ok()? {
            rmpv::ValueRef::Integer(number) => number.as_u64().map(Self::Number),
            rmpv::ValueRef::String(text) => {
                let text = text.as_str().filter(|text| text.len() <= HANDLE_BYTES)?;
                Some(Self::Text(text.into()))
            }
            _ => None,
        }
    }
}

impl Handles {
    pub fn announce(&mut self, handle: Handle, call: CallId, agent: AgentId, process: ProcessId) {
        let announced = self.announced.entry(agent).or_default();
        let entry = (handle, call);
        if announced.contains(&entry) {
            return;
        }
        let opener = self.openers.entry(call).or_insert_with(|| Opener {
            process,
            handles: VecDeque::new(),
            followers: BTreeSet::new(),
        });
        if announced.len() >= AGENT_HANDLES
            && let Some(oldest) = opener.handles.pop_front()
        {
            announced.remove(&(oldest, call));
        }
        opener.handles.push_back(entry.0.clone());
        announced.insert(entry);
    }

    /// The call has left its process. Gives the followers that it leaves without a lead.
    pub fn forget(&mut self, call: CallId, agent: AgentId) -> BTreeSet<CallId> {
        let Some(opener) = self.openers.remove(&call) else { return BTreeSet::new() };
        if let Some(announced) = self.announced.get_mut(&agent) {
            for handle in opener.handles {
                announced.remove(&(handle, call));
            }
            if announced.is_empty() {
                self.announced.remove(&agent);
            }
        }
        opener.followers
    }

    /// Where such a call must go, if not to the serving process.
    pub fn lead(&self, agent: AgentId, traits: &Traits) -> Option<Lead> {
        let handle = traits.handle.as_ref().filter(|_| !self.drained.is_empty())?;
        let same = (handle.clone(), CallId(0))..=(handle.clone(), CallId(u64::MAX));
        self.announced.get(&agent)?.range(same).find_map(|&(_, opener)| {
            let process = self.openers.get(&opener)?.process;
            self.drained.contains_key(&process).then_some(Lead { opener, process })
        })
    }

    pub fn hold(&mut self, lead: Lead, call: CallId, agent: AgentId, traits: &Traits) {
        self.openers.get_mut(&lead.opener).map(|opener| opener.followers.insert(call));
        if let Some(lanes) = self.drained.get_mut(&lead.process) {
            lanes.hold(agent, call, traits.size, traits.seat());
        }
    }

    pub fn withdraw(&mut self, lead: Lead, call: CallId, agent: AgentId) {
        self.openers.get_mut(&lead.opener).map(|opener| opener.followers.remove(&call));
        if let Some(lanes) = self.drained.get_mut(&lead.process) {
            lanes.withdraw(agent, call);
        }
    }

    pub fn on_drained(&mut self, process: ProcessId) {
        self.drained.insert(process, Lanes::default());
    }

    pub fn on_lost(&mut self, process: ProcessId) {
        self.drained.remove(&process);
    }

    pub fn processes(&self) -> impl Iterator<Item = ProcessId> {
        self.drained.keys().copied()
    }

    pub fn lanes(&mut self, process: ProcessId) -> Option<&mut Lanes> {
        self.drained.get_mut(&process)
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.announced.is_empty() && self.openers.is_empty() && self.drained.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_handle_is_a_whole_number_or_a_short_text() {
        let under = |value| Handle::under("id", &Payload::of(&json!({"id": value})));
        assert_eq!(under(json!(7)), Some(Handle::Number(7)));
        assert_eq!(under(json!("7")), Some(Handle::Text("7".into())));
        assert!(under(json!("x".repeat(HANDLE_BYTES))).is_some());
        for other in [json!("x".repeat(HANDLE_BYTES + 1)), json!(null), json!([7]), json!(0.5)] {
            assert_eq!(under(other), None);
        }
    }

    #[test]
    fn a_call_that_announces_without_end_forgets_only_its_own_oldest() {
        let (agent, process, mut handles) = (AgentId(1), ProcessId(1), Handles::default());
        let last = 2 * AGENT_HANDLES as u64;
        handles.announce(Handle::Number(0), CallId(1), agent, process);
        (1..=last).for_each(|n| handles.announce(Handle::Number(n), CallId(2), agent, process));
        handles.on_drained(process);

        assert_eq!(handles.announced[&agent].len(), AGENT_HANDLES);
        let followed = [0, 1, last].map(|number| {
            let mut traits = Traits::default();
            traits.handle = Some(Handle::Number(number));
            handles.lead(agent, &traits).is_some()
        });
        assert_eq!(followed, [true, false, true]);
    }
}
