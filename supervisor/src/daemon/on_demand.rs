//! A daemon that `agentsd mcp` or `agentsd run` has started: it leaves its starter, and stops once
//! it has had nothing to do for a while.

use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::Code;
use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::timer;
use agentsd_runtime::wire::OPERATOR;
use anyhow::Context;

use super::kernel::Kernel;
use crate::config::parse_duration;

/// Holds that while, as a duration.
pub const VARIABLE: &str = "AGENTSD_STOP_WHEN_IDLE";
/// How often it looks in that while. It may stay longer by the time between two looks.
const LOOKS: u32 = 20;
/// For the session that asked after timers.
const OWN_SESSION_CLOSES: Duration = Duration::from_millis(50);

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
                tokio::time::sleep(OWN_SESSION_CLOSES).await;
                // Any visit but that one may have left a timer.
                if look().await.zip(seen).is_some_and(|(now, before)| now <= before + 1) {
                    return;
                }
            }
            quiet_looks = 0;
        }
    }
}

/// A driver that is slow to answer may have some. One that is stopped or disabled fires none.
async fn has_timers(kernel: &Kernel) -> bool {
    let counted = async {
        let operator = Client::connect(kernel.state.home.endpoint_of(OPERATOR)?).await?;
        operator.call(timer::Count {}).await
    };
    match counted.await {
        Ok(counted) => counted.timers > 0,
        Err(error) => matches!(error.code, Code::Busy | Code::Timeout | Code::Interrupted),
    }
}
