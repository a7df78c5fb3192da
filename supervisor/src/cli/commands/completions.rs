//! `agentsd completions`

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::failure::Outcome;
use crate::cli::{Cli, output};

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: &Args) -> Outcome {
    // The generator panics if a write fails, so it gets no pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "agentsd", &mut script);
    output::print_bytes(&script)
}
