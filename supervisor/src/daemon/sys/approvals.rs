//! The operator's side of `ask`.

use std::collections::BTreeSet;

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::sys::{Approval, Approvals};
use agentsd_runtime::wire::limits::{ITEM_BYTES, KIB};
use agentsd_runtime::{Any, Error, Result};

use crate::daemon::bus::Bus;
use crate::daemon::host::blocking;

/// Leaves room for the rest of an item.
const ARGS_IN_AN_ITEM: usize = ITEM_BYTES - 4 * KIB;

/// Sends the difference between what is pending and what the caller has been told. So a slow reader
/// costs no memory, and misses only approvals that have ended already.
pub async fn stream(bus: &Bus, follow: bool, call: &mut Call<Approvals>) -> Result<()> {
    let mut changes = bus.ask(|directory| directory.approvals.subscribe()).await?;
    let mut told = BTreeSet::<String>::new();
    loop {
        let pending = bus.ask(|directory| directory.approvals.pending()).await?;
        let pending = BTreeSet::from_iter(pending);
        for id in told.extract_if(.., |id| !pending.contains(id)).collect::<Vec<_>>() {
            let ended = bus.ask(|directory| Approval {
                ended: Some(directory.approvals.outcome(&id).unwrap_or("unknown").to_owned()),
                id,
                ..Approval::default()
            });
            call.send(ended.await?, ()).await?;
        }
        for id in &pending - &told {
            if let Ok(approval) = describe(bus, id.clone(), ARGS_IN_AN_ITEM).await {
                call.send(approval, ()).await?;
                told.insert(id);
            }
        }
        if !follow || changes.changed().await.is_err() {
            return Ok(());
        }
    }
}

/// A pending approval, with its arguments unless they have more than `most_bytes`.
pub async fn describe(bus: &Bus, id: String, most_bytes: usize) -> Result<Approval> {
    let (approval, args) = bus.ask(move |directory| directory.approvals.describe(&id)).await??;
    if args.size() > most_bytes {
        return Ok(approval);
    }
    let args = blocking(move || rmpv::decode::read_value(&mut args.as_bytes())).await?;
    let args = args.map_err(|cause| Error::internal(cause.to_string()))?;
    Ok(Approval { args: Some(Any(args)), ..approval })
}
