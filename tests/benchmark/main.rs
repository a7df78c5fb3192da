//! The benchmark. `tests/bench` installs the peers, builds what is needed and runs this.
//!
//! A machine's speed drifts, so whatever is compared is measured in alternating rounds, and each
//! figure is the median of its rounds. `docs/performance.md` has the method.

mod caller;
mod connection;
mod daemon;
mod desktop;
mod host;
mod language;
mod link;
mod measurements;
mod peers;
mod programs;
mod report;
mod rounds;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use clap::builder::PossibleValuesParser;
use report::{Row, terminal};

/// Measures agentsd beside its peers. Exits 1 if a target is missed, or a measurement fails.
#[derive(Parser)]
#[command(name = "tests/bench", bin_name = "tests/bench")]
struct Options {
    /// What to measure. Default: all but the slow ones, which are the last three
    #[arg(value_parser = PossibleValuesParser::new(measurements::names()))]
    names: Vec<String>,
    /// Write these figures into docs/performance.md and its chart, and keep the others
    #[arg(long)]
    record: bool,
    /// Be a process that a peer needs
    #[arg(long, hide = true, num_args = 2, value_names = ["ROLE", "ARGUMENT"])]
    play: Vec<String>,
}

fn main() -> Result<ExitCode> {
    let Options { names, record, play } = Options::parse();
    if let [role, argument] = &play[..] {
        return peers::play(role, argument).map(|()| ExitCode::SUCCESS);
    }

    let (mut out, host, mut all_met) = (io::stdout(), host::describe(), true);
    writeln!(out, "{host}, load {}\n\n{}", host::load(), terminal::heading())?;
    for (name, measure) in measurements::chosen(&names) {
        match measure() {
            Ok(rows) => {
                all_met &= rows.iter().all(Row::is_met);
                writeln!(out, "{}", terminal::section(name, &rows))?;
                if record {
                    report::record(name, &host, rows)?;
                }
            }
            Err(cause) => {
                all_met = false;
                writeln!(out, "{}", terminal::failure(name, &cause))?;
            }
        }
    }
    Ok(if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
