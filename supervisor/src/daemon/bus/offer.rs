//! What an agent may call now, and the wait for that to change.

use agentsd_runtime::syscalls::sys::{AgentInfo, State};
use agentsd_runtime::wire::CallSpec;
use tokio::sync::watch;

use super::directory::Directory;
use super::policy::{self, Permission};
use crate::daemon::session::Origin;

/// Counts the changes to grants and drivers.
#[derive(Default)]
pub struct Revision(watch::Sender<u64>);

impl Revision {
    pub(super) fn advance(&self) {
        self.0.send_modify(|count| *count += 1);
    }

    /// Resolves once the revision is another than `known`.
    pub fn passes(&self, known: u64) -> impl Future<Output = ()> + use<> {
        let mut counts = self.0.subscribe();
        async move { drop(counts.wait_for(|&count| count != known).await) }
    }
}

impl Directory {
    /// All of `sys.info` but the daemon's version.
    pub fn offer_to(&self, name: String) -> AgentInfo {
        let Some(agent) = self.agents.get(&name) else { return AgentInfo::default() };
        let permission =
            |spec: &CallSpec| policy::permit(agent, &spec.name, Some(spec), Origin::Client).ok();
        let asked = self.calls().filter(|spec| permission(spec) == Some(Permission::IfApproved));
        // While a driver restarts or is replaced, its calls only wait.
        let out_of_service = self.routes.iter().filter(|(_, route)| {
            !matches!(route.state, State::Running | State::Restarting | State::Replacing)
        });
        let workspace = Some(agent.grant.workspace.clone()).filter(|folder| folder.is_absolute());
        AgentInfo {
            agent: name,
            home: workspace.clone(),
            workspace,
            calls: self.calls().filter(|spec| permission(spec).is_some()).cloned().collect(),
            ask: asked.map(|spec| spec.name.clone()).collect(),
            out_of_service: out_of_service.map(|(name, it)| (name.clone(), it.state)).collect(),
            revision: *self.revision.0.borrow(),
            ..AgentInfo::default()
        }
    }
}
