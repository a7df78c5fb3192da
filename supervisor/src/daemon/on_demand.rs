//! A daemon that `agentsd mcp` or `agentsd run` has started: it leaves its starter, and stops once
//! it has had nothing to do for a while.

use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::Result;
use agentsd_runtime::client::{Client, Endpoint};
use agentsd_runtime::syscalls::{Syscall, timer};
use anyhow::Context;

use super::kernel::Kernel;
use super::occasions::Guest;
use super::session::Tap;
use crate::config::{AgentConfig, Decision, Whitelist, parse_duration};

/// Holds that while, as a duration.
pub const VARIABLE: &str = "AGENTSD_STOP_WHEN_IDLE";
/// How often it looks in that while. It may stay longer by the time between two looks.
const LOOKS: u32 = 20;
/// For the sessions that asked after timers.
const OWN_SESSIONS_CLOSE: Duration = Duration::from_millis(50);

pub fn idle_limit() -> anyhow::Result<Option<Duration>> {
    let text = std::env::var(VARIABLE).ok().filter(|text| !text.is_empty());
    let limit = text.as_deref().map(parse_duration).transpose();
    limit.map_err(|cause| anyhow::anyhow!("{VARIABLE}: {cause}"))
}

/// Runs `serve` in a child with a session of its own and none of the starter's descriptors. This
/// process then ends, so whoever kills the starter's group or tree spares the daemon.
pub fn detach(serve: impl FnOnce() -> bool) -> anyhow::Result<()> {
    let detached = crate::keeper::fork(&[], || rustix::process::setsid().is_ok() && serve());
    detached.map(drop).context("cannot start a process")
}

/// The starter reads standard error to its end, to learn why the daemon failed or that it listens.
pub fn release_starter() -> anyhow::Result<()> {
    let nothing = std::fs::File::options().write(true).open("/dev/null");
    let nothing = nothing.context("cannot open /dev/null")?;
    Ok(rustix::stdio::dup2_stdout(&nothing).and_then(|()| rustix::stdio::dup2_stderr(&nothing))?)
}

/// Returns once there has been no client and no command for `limit`, and no timer is set.
pub async fn until_idle(kernel: &Arc<Kernel>, limit: Option<Duration>) {
    let Some(limit) = limit else { return std::future::pending().await };
    let look = async || {
        let visits = kernel.services.bus.ask(|directory| directory.past_visits()).await;
        visits.ok().flatten().filter(|_| !kernel.launcher.keepers.has_running())
    };
    let (mut seen, mut quiet_looks) = (None, 0);
    loop {
        tokio::time::sleep(limit / LOOKS).await;
        let visits = look().await;
        quiet_looks = if visits.is_some() && visits == seen { quiet_looks + 1 } else { 0 };
        seen = visits;
        if quiet_looks == LOOKS {
            if !has_timers(kernel).await {
                // A client may have come meanwhile.
                tokio::time::sleep(OWN_SESSIONS_CLOSE).await;
                if look().await.is_some() {
                    return;
                }
            }
            quiet_looks = 0;
        }
    }
}

/// Only the timer driver knows, and it tells each agent of its own.
async fn has_timers(kernel: &Arc<Kernel>) -> bool {
    let _one_at_a_time = kernel.changing.lock().await;
    let config = kernel.config();
    let may_list =
        |agent: &AgentConfig| agent.whitelist.decide(timer::List::NAME) == Decision::Allowed;
    for (name, _) in config.agents.iter().filter(|(_, agent)| may_list(agent)) {
        if let Ok(endpoint) = kernel.state.home.endpoint_of(name)
            && lists_a_timer(endpoint).await == Ok(true)
        {
            return true;
        }
    }
    for agent in kernel.occasions.with_timers() {
        let whitelist = Whitelist::new(&[timer::List::NAME], &[], &[]);
        let config = AgentConfig { whitelist, ..AgentConfig::default() };
        let Ok(guest) = Guest::admit(kernel, agent.clone(), config, Tap::default()) else {
            continue;
        };
        let (socket, token) = (kernel.state.home.socket.clone(), Some(guest.token.clone()));
        if lists_a_timer(Endpoint { socket, agent, token }).await == Ok(true) {
            return true;
        }
    }
    false
}

async fn lists_a_timer(endpoint: Endpoint) -> Result<bool> {
    let listed = Client::connect(endpoint).await?.call(timer::List {}).await?;
    Ok(!listed.timers.is_empty())
}
