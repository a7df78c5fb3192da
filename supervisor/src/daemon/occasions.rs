//! Agents that are in no configuration: each lasts as long as the operator's `sys.occasion` does.

use std::collections::BTreeMap;
use std::sync::Arc;

use agentsd_runtime::grant::WorkspaceAccess;
use agentsd_runtime::syscalls::sys;
use agentsd_runtime::{Error, FilePath, Result, text};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::bus::Enrolment;
use super::host::blocking;
use super::host::state::new_token;
use super::kernel::Kernel;
use super::session::Tap;
use crate::config::{self, AgentConfig};

/// At one time.
const MOST: usize = 1024;
const LONGEST_ID: usize = 128;

#[derive(Default)]
pub struct Occasions {
    /// Each with what tells its call to end it.
    present: Mutex<BTreeMap<String, Arc<Notify>>>,
    is_closed: watch::Sender<bool>,
}

/// An agent for an occasion. Dropping this ends it, with its sessions and its commands.
pub struct Guest {
    kernel: Arc<Kernel>,
    name: String,
    pub token: String,
    pub reserved: Vec<FilePath>,
    pub dismissed: Arc<Notify>,
}

impl Occasions {
    pub fn has(&self, name: &str) -> bool {
        self.present.lock().contains_key(name)
    }

    pub fn dismiss(&self, name: &str) -> Result<()> {
        self.present.lock().get(name).map(|dismissed| dismissed.notify_one()).ok_or_else(|| {
            Error::not_found(format!("no occasion has an agent {}", text::quote(name)))
        })
    }

    /// The daemon is stopping.
    pub fn close(&self) {
        self.is_closed.send_replace(true);
    }

    pub async fn closed(&self) {
        let _ = self.is_closed.subscribe().wait_for(|&is_closed| is_closed).await;
    }
}

impl Guest {
    pub async fn invite(kernel: &Arc<Kernel>, args: sys::Occasion, tap: Tap) -> Result<Self> {
        let sys::Occasion { agent: name, grant, memory_scope, candidate, workspace_access, .. } =
            args;
        for (key, id) in [("memory_scope", &memory_scope), ("candidate", &candidate)] {
            if id.as_ref().is_some_and(|id| !(1..=LONGEST_ID).contains(&id.len())) {
                return Err(Error::invalid(format!("`{key}` must have 1 to {LONGEST_ID} bytes")));
            }
        }
        let access = workspace_access.unwrap_or_default();
        let (owner, agent) = (kernel.clone(), name.clone());
        let mut config = blocking(move || resolve(&owner, &agent, &grant, access)).await??;
        (config.grant.memory_scope, config.grant.candidate) = (memory_scope, candidate);
        config.grant.workspace_access = access;

        let _one_at_a_time = kernel.changing.lock().await;
        let token = new_token().map_err(|cause| Error::from_io("cannot make a token", cause))?;
        let mut present = kernel.occasions.present.lock();
        if present.len() >= MOST {
            return Err(Error::busy(format!("there are {MOST} occasions already; end one")));
        }
        if kernel.config().agents.contains_key(&name) || present.contains_key(&name) {
            let name = text::quote(&name);
            return Err(Error::exists(format!("there is an agent {name}; pick another name")));
        }
        let dismissed = present.entry(name.clone()).or_default().clone();
        let reserved = config.grant.reserved.clone();
        kernel.launcher.keepers.admit(&name);
        let (agent, enrolment) = (name.clone(), Enrolment { config, token: token.clone() });
        kernel.services.bus.tell(|directory| directory.admit(agent, enrolment, tap));
        Ok(Self { kernel: kernel.clone(), name, token, reserved, dismissed })
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        let name = std::mem::take(&mut self.name);
        self.kernel.launcher.keepers.dismiss(&name);
        self.kernel.occasions.present.lock().remove(&name);
        self.kernel.services.bus.tell(move |directory| directory.dismiss(&name));
    }
}

/// Blocks.
fn resolve(
    kernel: &Kernel,
    name: &str,
    grant: &str,
    access: WorkspaceAccess,
) -> Result<AgentConfig> {
    let agent = config::agent_for_occasion(name, grant, &kernel.config(), &kernel.state.home);
    let agent = agent.map_err(Error::invalid)?;
    let workspace = &*agent.grant.workspace;
    if access == WorkspaceAccess::None {
        return Ok(agent);
    }
    std::fs::create_dir_all(workspace).map_err(|cause| {
        Error::from_io(format_args!("the daemon cannot use {}", workspace.display()), cause)
    })?;
    Ok(agent)
}
