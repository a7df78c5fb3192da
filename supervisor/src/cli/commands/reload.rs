//! `agentsd reload`

use agentsd_runtime::syscalls::sys;

use crate::cli::context::Context;
use crate::cli::failure::Outcome;
use crate::cli::style::{GOOD, PLAIN, paint};
use crate::cli::{output, progress};

pub async fn run(context: &Context) -> Outcome {
    let client = context.operator().await?;
    let changes = progress::during("reloading", client.call(sys::Reload {})).await?.changes;
    let reloaded = paint(GOOD, "reloaded");
    if changes.is_empty() {
        return output::print(&format!("{reloaded}; nothing changed"));
    }
    let lines = changes.iter().map(|change| format!("\n  {}", paint(PLAIN, change)));
    output::print(&format!("{reloaded}:{}", lines.collect::<String>()))
}
