//! `agentsd config`. It reads the file, and needs no daemon.

use std::path::PathBuf;

use agentsd_runtime::text::printable;

use crate::cli::context::Context;
use crate::cli::failure::Outcome;
use crate::cli::output;
use crate::cli::style::{GOOD, paint};
use crate::config::{self, Config};

#[derive(clap::Subcommand)]
pub enum Args {
    /// Report every problem in the file
    Check {
        /// Default: the home's agentsd.yaml
        file: Option<PathBuf>,
    },
    /// Print the configuration with its defaults filled in and its paths absolute
    Show {
        /// Default: the home's agentsd.yaml
        file: Option<PathBuf>,
    },
}

pub fn run(args: Args, context: &Context) -> Outcome {
    let (Args::Check { file } | Args::Show { file }) = &args;
    let home = context.home()?;
    let config = config::load(&home, file.as_deref())?;
    let source = match &config.file {
        Some(file) => file.display().to_string(),
        None => format!("the defaults, as there is no {}", home.config.display()),
    };
    let source = printable(&source);
    match args {
        Args::Check { .. } => {
            warn_of_idle_agents(&config);
            output::print(&format!("{} {source}\n{}", paint(GOOD, "ok:"), summary(&config)))
        }
        Args::Show { .. } => {
            output::print_bytes(format!("# From {source}\n{}", config::show(&config)).as_bytes())
        }
    }
}

/// Valid, but it looks as if the default agent's calls were expected.
fn warn_of_idle_agents(config: &Config) {
    for (name, agent) in &config.agents {
        if agent.whitelist.allow().chain(agent.whitelist.ask()).next().is_none() {
            output::warn(&format!("`{name}` may make no call; give it an `allow` list"));
        }
    }
}

fn summary(config: &Config) -> String {
    let list = |names: Vec<&str>| if names.is_empty() { "none".into() } else { names.join(", ") };
    let enabled = config.drivers.iter().filter(|(_, driver)| driver.enabled);
    let drivers = list(enabled.map(|(name, _)| name.as_str()).collect());
    let agents = list(config.agents.keys().map(String::as_str).collect());
    format!("drivers: {drivers}\nagents:  {agents}")
}
