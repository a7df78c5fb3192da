//! The benchmark. `tests/bench` builds what it needs and runs it.
//!
//! A machine's speed drifts, so whatever is compared is measured in alternating rounds, and each
//! figure is the median of its rounds.

mod connection;
mod daemon;
mod host;
mod measurements;
mod relay;
mod rounds;
mod table;

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use measurements::MEASUREMENTS;

fn main() -> Result<ExitCode> {
    let names: Vec<String> = std::env::args().skip(1).collect();
    if let Some(role) = names.first().and_then(|name| relay::role(name)) {
        return role().map(|()| ExitCode::SUCCESS);
    }
    let all: Vec<_> = MEASUREMENTS.iter().map(|&(name, _)| name).collect();
    if let Some(unknown) = names.iter().find(|name| !all.contains(&name.as_str())) {
        return Err(anyhow!("there is no measurement `{unknown}`; there are: {}", all.join(", ")));
    }

    println!("{}\n\n{}", host::describe(), table::heading());
    let mut all_met = true;
    for &(name, measure) in MEASUREMENTS {
        if names.is_empty() || names.iter().any(|chosen| chosen == name) {
            let rows = measure().with_context(|| format!("cannot measure {name}"))?;
            all_met &= rows.iter().all(table::Row::is_met);
            println!("{}", table::section(name, &rows));
        }
    }
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
