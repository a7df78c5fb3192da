//! `agentsd memory`. It makes the agent's own calls, so it works with any memory driver.

mod export;
mod import;
mod line;
mod value;

use std::path::{Path, PathBuf};

use crate::cli::context::Context;
use crate::cli::failure::Outcome;
use crate::cli::{destination, human};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Write an agent's keys as JSON Lines
    Export(Args),
    /// Read keys from JSON Lines. Others stay; one bad line, and nothing is written
    Import(Args),
}

#[derive(clap::Args)]
pub struct Args {
    /// Default: standard output or input
    file: Option<PathBuf>,
    /// Act as this agent. Default: AGENTSD_AGENT, else the only one, else `default`
    #[arg(long)]
    agent: Option<String>,
    /// A shared scope of that agent, in place of its own keys
    #[arg(long)]
    scope: Option<String>,
}

pub async fn run(action: Action, context: &Context) -> Outcome {
    match action {
        Action::Export(args) => export::run(&args, context).await,
        Action::Import(args) => import::run(&args, context).await,
    }
}

impl Args {
    fn file(&self) -> Option<&Path> {
        destination::named_file(self.file.as_deref()?)
    }
}

fn keys(count: u64) -> String {
    format!("{} {}", human::count(count), if count == 1 { "key" } else { "keys" })
}
