//! `agentsd run`, which is not built yet.

use crate::cli::context::Context;
use crate::cli::failure::Outcome;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &Context) -> Outcome<std::process::ExitCode> {
    Err(agentsd_runtime::Error::unavailable("this build has no `run`").into())
}
