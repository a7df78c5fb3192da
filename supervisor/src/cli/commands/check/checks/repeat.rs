//! The crash that matters: after a call's effect, and before its answer.

use std::time::Duration;

use agentsd_runtime::driver::Caller;
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::wire::Payload;
use anyhow::Result;

use super::Bench;
use crate::cli::commands::check::subject::Subject;

const FIRST_WAIT: Duration = Duration::from_millis(50);

/// Has `call` take effect unanswered, kills the driver, and repeats the call with the same key.
///
/// A driver may forget a key once it has written the answer, so it is kept from writing. That also
/// hides when it is done, so the kill comes later and later until `has_effect` says that it was.
pub async fn across_a_crash<'a, S: Syscall + Clone>(
    bench: &'a Bench,
    mut driver: Subject<'a>,
    call: S,
    has_effect: impl AsyncFn(&mut Subject<'_>) -> Result<bool>,
) -> Result<(Subject<'a>, S::Output)> {
    let mut caller = Caller { key: Some(format!("repeated-{}", S::NAME)), ..bench.caller() };
    let mut wait = FIRST_WAIT;
    loop {
        driver.probe.stop_listening()?;
        driver.begin(&caller, S::NAME, Payload::of(&call));
        tokio::time::sleep(wait).await;
        driver = bench.crash(driver).await?;
        (caller.repeats, wait) = (caller.repeats + 1, wait * 4);
        if has_effect(&mut driver).await? || wait > bench.plan.patience {
            let result = driver.call(&caller, call).await?;
            return Ok((driver, result));
        }
    }
}
