//! `agentsd token`

use agentsd_runtime::syscalls::sys;

use crate::cli::context::Context;
use crate::cli::failure::Outcome;
use crate::cli::{output, progress};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Give an agent a new token, and end the sessions on its old one
    Rotate {
        /// An agent, or `operator`
        agent: String,
    },
}

/// Names the token's file and not the token, which would stay in the terminal's history.
pub async fn run(Args::Rotate { agent }: Args, context: &Context) -> Outcome {
    let (client, file) = (context.operator().await?, context.home()?.token_file(&agent));
    let what = format!("the token of {agent}; the new one is in {}", file.display());
    progress::during("rotating", client.call(sys::RotateToken { agent })).await?;
    output::done("rotated", &what)
}
