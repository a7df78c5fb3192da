//! Grants, compiled once and kept.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use agentsd_runtime::grant::Exceptions;
use agentsd_runtime::wire::limits::GRANT_SLOTS;
use agentsd_runtime::{Grant, Result};
use parking_lot::Mutex;

use super::{Access, View};
use crate::background::Share;
use crate::shortcut::Shortcut;

pub struct Policy {
    pub agent: String,
    pub grant: Arc<Grant>,
    pub shortcut: Shortcut,
    pub share: Share,
    /// `hide` and `protect`. The first job compiles them, since that is too slow for the loop.
    exceptions: OnceLock<Result<Exceptions>>,
}

impl Policy {
    /// Looks at the disk, so it may block.
    pub fn view(&self, access: Access) -> Result<View> {
        let compiled = self.exceptions.get_or_init(|| Exceptions::compile(&self.grant));
        Ok(View::survey(&self.agent, &self.grant, access, compiled.as_ref().map_err(Clone::clone)?))
    }
}

/// The policies in use, the latest first.
#[derive(Default)]
pub struct Policies(Mutex<VecDeque<Arc<Policy>>>);

impl Policies {
    pub fn of(&self, agent: &str, grant: &Arc<Grant>) -> Arc<Policy> {
        let mut kept = self.0.lock();
        let found = kept.iter().position(|policy| {
            policy.agent == agent && (Arc::ptr_eq(&policy.grant, grant) || policy.grant == *grant)
        });
        let policy = found.and_then(|index| kept.remove(index)).unwrap_or_else(|| {
            let (shortcut, share, exceptions) = Default::default();
            let (agent, grant) = (agent.to_owned(), grant.clone());
            Arc::new(Policy { agent, grant, shortcut, share, exceptions })
        });
        kept.truncate(GRANT_SLOTS - 1);
        kept.push_front(policy.clone());
        policy
    }
}
