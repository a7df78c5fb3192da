//! The call that holds an agent for an occasion.

use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::sys::{Occasion, OccasionNews};
use agentsd_runtime::{Error, Result};

use crate::daemon::kernel::Kernel;
use crate::daemon::occasions::Guest;
use crate::daemon::session::Tap;

/// How long the calls that were open at a dismissal have to end, and so to be told of.
/// The commands have as long.
const LAST_CALLS: Duration = Duration::from_secs(5);

pub async fn hold(kernel: &Arc<Kernel>, args: Occasion, call: &mut Call<Occasion>) -> Result<()> {
    let (tap, tapped) = (args.audit == Some(true)).then(Tap::open).unzip();
    let agent = args.agent.clone();
    let guest = Guest::invite(kernel, args, tap.unwrap_or_default()).await?;
    let welcome = OccasionNews {
        token: Some(guest.token.clone()),
        reserved: guest.reserved.clone(),
        ..OccasionNews::default()
    };
    call.send(welcome, ()).await?;

    let mut narrate = std::pin::pin!(async {
        if let Some(mut tapped) = tapped {
            while let Some((audit, lost)) = tapped.next().await {
                call.send(OccasionNews { audit, lost, ..OccasionNews::default() }, ()).await?;
            }
        }
        Ok(())
    });
    let mut has_narrated = false;
    loop {
        tokio::select! {
            narrated = &mut narrate, if !has_narrated => has_narrated = narrated.map(|()| true)?,
            () = guest.dismissed.notified() => break,
            () = kernel.occasions.closed() => return Err(Error::interrupted("the daemon is stopping")),
        }
    }
    // Whoever then looks at the workspace must find it at rest.
    let commands_gone = kernel.launcher.keepers.all_gone(&agent);
    drop(guest);
    let ended = async {
        commands_gone.await;
        if has_narrated { Ok(()) } else { narrate.await }
    };
    tokio::time::timeout(LAST_CALLS, ended).await.unwrap_or(Ok(()))
}
