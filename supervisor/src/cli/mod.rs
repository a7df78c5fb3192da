//! The command line. Apart from `serve` and `driver run`, a command knows the daemon only by the
//! wire, as any other client does.
//!
//! A command is a module in `commands` with its `Args` and a `run`, and a line in each of `Command`
//! and `dispatch` below. The other modules here are what commands share.

mod commands;
mod context;
mod destination;
mod failure;
mod human;
mod interrupt;
mod json;
#[cfg(test)]
mod manual;
mod occasion;
mod output;
mod process;
mod progress;
mod schema;
mod style;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use commands::{
    approvals, backup, call, check, completions, config, console, doctor, drill, driver, init, mcp,
    memory, metrics, records, reload, restore, run, runs, service, status, stdio, stop, syscalls,
    token,
};
use context::{Context, block_on};
use failure::{Failure, Outcome};

use crate::daemon;

const EXAMPLES: &str = "\
Examples:
  agentsd serve                                 run the daemon
  agentsd call fs.write path=a.txt data=hello   make a call
  agentsd status --watch                        watch the drivers
  agentsd driver replace fs                     swap a driver while it serves
  agentsd drill                                 see what a crash costs";

/// A userspace kernel for AI agents
#[derive(Parser)]
#[command(name = "agentsd", version, after_help = EXAMPLES)]
struct Cli {
    /// Keep the configuration, socket, state and workspaces here [env: AGENTSD_HOME]
    #[arg(long, global = true, value_name = "DIR", display_order = 100)]
    home: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon in the foreground
    Serve {
        /// Read this file in place of the home's agentsd.yaml
        #[arg(long, value_name = "FILE")]
        config: Option<PathBuf>,
    },
    /// Show the health of the drivers
    Status(status::Args),
    /// Show what the daemon and its drivers have logged
    Logs(records::DriverArgs),
    /// Show what has happened: starts, deaths, replaces, reloads
    Events(records::DriverArgs),
    /// Show who made which call, and how it ended
    Audit(records::AuditArgs),
    /// Print the status as Prometheus metrics
    Metrics,
    /// Check the machine, the home and the daemon, and say how to mend what is wrong
    Doctor(doctor::Args),
    /// Make one call and print its result
    Call(call::Args),
    /// Serve the calls as tools to an MCP host, on standard input and output
    Mcp(mcp::Args),
    /// Run an agent's program under a profile, confined, and archive what it did
    Run(run::Args),
    /// List, show, accept or reject archived runs
    Runs(runs::Args),
    /// See what agents display, answer their questions, and allow or deny their calls
    Console(console::Args),
    /// List, allow or deny the calls that wait for the operator
    Approvals(approvals::Args),
    /// Carry the wire protocol on standard input and output, as for ssh
    Stdio(stdio::Args),
    /// List the calls and their arguments
    Syscalls(syscalls::Args),
    /// Replace, restart, stop, start or check a driver
    #[command(subcommand)]
    Driver(driver::Args),
    /// Kill, freeze and replace the drivers of a scratch daemon under load, and count the losses
    Drill(drill::Args),
    /// Save the state and the configuration while the daemon serves
    Backup(backup::Args),
    /// Put a backup into an empty home
    Restore(restore::Args),
    /// Export or import an agent's memory
    #[command(subcommand)]
    Memory(memory::Action),
    /// Rotate a token
    #[command(subcommand)]
    Token(token::Args),
    /// Make the daemon read its configuration again
    Reload,
    /// Stop the daemon, and wait until it is gone
    Stop,
    /// Install the daemon as a systemd service, or remove it
    Service(service::Args),
    /// Write a commented configuration file to start from
    Init,
    /// Check or print the configuration
    #[command(subcommand)]
    Config(config::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Clean up after a daemon that was killed. The daemon starts this itself
    #[command(hide = true)]
    Janitor { mark: String },
}

pub fn main() -> ExitCode {
    // Calls wait while a driver restarts, so it does not stop to build the parser.
    if let Some(driver) = driver::requested_by(std::env::args_os()) {
        crate::footprint::shed_after_start();
        return driver();
    }
    // The daemon starts these itself, and a call waits for each.
    match std::env::args_os().nth(1).as_ref().and_then(|word| word.to_str()) {
        Some("confine") => return crate::confine::main(),
        Some(crate::keeper::WORD) => return crate::keeper::main(),
        Some(crate::sandbox::TRIAL) => return crate::sandbox::trial_main(),
        _ => {}
    }
    let Cli { home, command } = Cli::parse();
    dispatch(command, &Context::new(home)).unwrap_or_else(Failure::report)
}

fn dispatch(command: Command, context: &Context) -> Outcome<ExitCode> {
    match command {
        Command::Serve { config } => return Ok(daemon::serve(context.daemon_home()?, config)),
        Command::Janitor { mark } => return Ok(daemon::janitor(&mark)),
        Command::Status(args) => block_on(status::run(args, context)),
        Command::Logs(args) => block_on(records::logs(args, context)),
        Command::Events(args) => block_on(records::events(args, context)),
        Command::Audit(args) => block_on(records::audit(args, context)),
        Command::Metrics => block_on(metrics::run(context)),
        Command::Doctor(args) => block_on(doctor::run(args, context)),
        Command::Call(args) => block_on(call::run(args, context)),
        Command::Mcp(args) => block_on(mcp::run(args, context)),
        Command::Run(args) => block_on(run::run(args, context)),
        Command::Runs(args) => block_on(runs::run(args, context)),
        Command::Console(args) => block_on(console::run(args, context)),
        Command::Approvals(args) => block_on(approvals::run(args, context)),
        Command::Stdio(args) => stdio::run(&args, context),
        Command::Syscalls(args) => block_on(syscalls::run(args, context)),
        Command::Driver(driver::Args::Run { name }) => return driver::become_driver(&name),
        Command::Driver(driver::Args::Check(args)) => block_on(check::run(args)),
        Command::Driver(driver::Args::Manage(action)) => block_on(driver::run(action, context)),
        Command::Drill(args) => block_on(drill::run(args)),
        Command::Backup(args) => block_on(backup::run(args, context)),
        Command::Restore(args) => block_on(restore::run(args, context)),
        Command::Memory(action) => block_on(memory::run(action, context)),
        Command::Token(args) => block_on(token::run(args, context)),
        Command::Reload => block_on(reload::run(context)),
        Command::Stop => block_on(stop::run(context)),
        Command::Service(args) => service::run(args, context),
        Command::Init => init::run(context),
        Command::Config(args) => config::run(args, context),
        Command::Completions(args) => completions::run(&args),
    }
    .map(|()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_definitions_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn parses_what_the_manual_shows() {
        for (line, valid) in [
            ("--home /h status fs --json", true),
            ("call fs.read path=a --raw length=1 --home /h --timeout 1.5s", true),
            ("call timer.now --timeout soon", false),
            ("driver replace fs -- ./fs --home x", true),
            ("driver replace --all", true),
            ("driver replace", false),
            ("driver replace fs --all", false),
            ("approvals --json", true),
            ("approvals allow 1f --json", true),
            ("approvals deny", false),
            ("config check a.yaml", true),
        ] {
            let words = std::iter::once("agentsd").chain(line.split(' '));
            assert_eq!(Cli::try_parse_from(words).is_ok(), valid, "{line}");
        }
    }
}
