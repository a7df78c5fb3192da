//! Starts the keepers of the agents' commands, and connects the proc driver to them. The daemon does
//! this because a confined driver cannot mount, and because it outlasts the driver.

mod recruit;
mod roll;
mod tend;

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::proc::{Process, Run, Spawn};
use agentsd_runtime::{Error, FilePath, Grant, Result};
use parking_lot::Mutex;
use recruit::Recruiter;
use roll::Roll;
use tend::{Secrets, Tender};
use tokio::sync::{mpsc, watch};

use super::host::children::Children;
use crate::config::{Config, Decision};
use crate::confine::cgroup::Cgroups;

/// Sockets that may wait for a keeper to take them: a few for each new process of the driver.
const WAITING_SOCKETS: usize = 64;
/// A process that is stuck in a system call cannot be killed, and must not hold up a shutdown.
const LAST_MOMENTS: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Keepers(Arc<Shared>);

struct Shared {
    /// A keeper ends when its sender is dropped.
    roll: Mutex<Roll<mpsc::Sender<OwnedFd>>>,
    agents: Mutex<Agents>,
    recruiter: Recruiter,
    cgroups: Cgroups,
    secrets: watch::Sender<Arc<Secrets>>,
    /// Each keeper's task holds a receiver until it is reaped.
    alive: watch::Sender<()>,
}

/// Those who exist. A call that was on its way when its agent went must leave no command behind.
#[derive(Default)]
struct Agents {
    configured: BTreeSet<String>,
    /// Each with the like of `alive`, for its own keepers.
    for_occasions: BTreeMap<String, watch::Sender<()>>,
}

/// A command that belongs to an open call. Dropping this ends it.
pub struct Lease {
    keepers: Keepers,
    pub pid: u64,
    /// Whether it goes on once the call has succeeded.
    lasting: bool,
    is_released: bool,
}

/// What a keeper is started for.
pub struct Commission {
    pub agent: String,
    pub grant: Arc<Grant>,
    pub cmd: String,
    pub lasting: bool,
    /// The keeper's end of the session through which its proxy reaches the agent's `hosts`.
    pub session: Option<OwnedFd>,
}

impl Keepers {
    pub fn new(children: Children, cgroups: Cgroups) -> Self {
        let (roll, agents, secrets, alive) = Default::default();
        Self(Arc::new(Shared {
            roll,
            agents,
            recruiter: Recruiter::new(children),
            cgroups,
            secrets,
            alive,
        }))
    }

    pub fn start(&self, commission: Commission) -> Result<Lease> {
        let Commission { agent, grant, cmd, lasting, session } = commission;
        let exists =
            |it: &Agents| it.configured.contains(&agent) || it.for_occasions.contains_key(&agent);
        if !exists(&self.0.agents.lock()) {
            return Err(Error::denied(format!("the grant of `{agent}` has ended")));
        }
        let (sender, sockets) = mpsc::channel(WAITING_SOCKETS);
        let pid = self.0.roll.lock().enter(&agent, &cmd, grant.limits.processes, sender)?;
        let lease = Lease { keepers: self.clone(), pid, lasting, is_released: false };

        let recruit = self.0.recruiter.recruit(grant.sandbox);
        let recruit =
            recruit.map_err(|cause| Error::from_io("cannot start the command's keeper", cause))?;
        let own = self.0.agents.lock().for_occasions.get(&agent).map(watch::Sender::subscribe);
        let tender = Tender { keepers: self.clone(), pid, agent, grant, session, sockets };
        tokio::spawn(tender.tend(recruit, [Some(self.0.alive.subscribe()), own]));
        Ok(lease)
    }

    /// A new socket to the keeper of one of `agent`'s commands.
    pub fn reach(&self, agent: &str, pid: u64) -> Result<OwnedFd> {
        let keeper = self.0.roll.lock().find(agent, pid)?.clone();
        let (ours, theirs) = UnixStream::pair()
            .map_err(|cause| Error::from_io("cannot reach the command", cause))?;
        let stuck = |_| Error::busy(format!("the keeper of command {pid} does not answer"));
        keeper.try_send(theirs.into()).map(|()| ours.into()).map_err(stuck)
    }

    pub fn list(&self, agent: &str) -> Vec<Process> {
        self.0.roll.lock().list(agent)
    }

    /// Ends the commands of each agent that may no longer start any, since it could not end them.
    pub fn adopt(&self, config: &Config) {
        let workspaces = config.agents.values().map(|agent| agent.grant.workspace.clone());
        self.0.secrets.send_replace(Arc::new(Secrets::new(workspaces.collect())));
        let mut agents = self.0.agents.lock();
        agents.configured = config.agents.keys().cloned().collect();
        self.0.roll.lock().retain_agents(|name| {
            let may = |call| config.agents.get(name).map(|agent| agent.whitelist.decide(call));
            agents.for_occasions.contains_key(name)
                || [Spawn::NAME, Run::NAME]
                    .into_iter()
                    .any(|call| matches!(may(call), Some(Decision::Allowed | Decision::Asked)))
        });
    }

    /// Lets an agent for an occasion have commands, whatever the configuration becomes.
    pub fn admit(&self, agent: &str) {
        self.0.agents.lock().for_occasions.insert(agent.to_owned(), watch::Sender::default());
    }

    /// Ask before the dismissal, and wait after it: then its commands are gone.
    pub fn all_gone(&self, agent: &str) -> impl Future<Output = ()> + use<> {
        let alive = self.0.agents.lock().for_occasions.get(agent).cloned().unwrap_or_default();
        async move { alive.closed().await }
    }

    /// Ends them.
    pub fn dismiss(&self, agent: &str) {
        self.0.agents.lock().for_occasions.remove(agent);
        self.0.roll.lock().retain_agents(|name| name != agent);
    }

    /// What a sandbox is to hide in the system folders.
    pub async fn secrets(&self) -> Result<Vec<FilePath>> {
        let secrets = self.0.secrets.borrow().clone();
        secrets.get().await
    }

    pub fn has_running(&self) -> bool {
        self.0.roll.lock().has_running()
    }

    pub async fn end_all(&self) {
        self.0.roll.lock().retain_agents(|_| false);
        let _ = tokio::time::timeout(LAST_MOMENTS, self.0.alive.closed()).await;
    }
}

impl Lease {
    /// Its call has succeeded.
    pub fn fulfil(mut self) {
        self.is_released = self.lasting;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut roll = self.keepers.0.roll.lock();
        if self.is_released { roll.on_released(self.pid) } else { roll.remove(self.pid) }
    }
}
