//! `agentsd driver`

pub(super) mod command;

use std::ffi::OsString;
use std::process::ExitCode;

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::sys::{self, DriverStatus, State};
use agentsd_runtime::text::{quote, suggest};
use agentsd_runtime::wire::Payload;
use tokio::time::Instant;

use super::status::{position_of, state_style};
use crate::builtin::{self, DriverMain};
use crate::cli::context::{Context, ask_status, call_encoded};
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::style::{PLAIN, STRONG, paint};
use crate::cli::{human, output, progress};
use crate::config;

#[derive(clap::Subcommand)]
pub enum Args {
    #[command(flatten)]
    Manage(Action),
    /// Check that a program behaves as a driver must. Needs no daemon
    Check(super::check::Args),
    /// Be a built-in driver's process. The daemon starts this itself
    Run { name: String },
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Swap a driver for a new version without failing a call
    Replace {
        #[arg(required_unless_present = "all")]
        name: Option<String>,
        /// Every driver that is not stopped. With a COMMAND, every built-in one, whose name is
        /// added as the last argument
        #[arg(long, conflicts_with = "name")]
        all: bool,
        /// What to run until the daemon stops. Default: the configured command, as it is on disk now
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// Bring back the version that the last replace displaced
    Rollback { name: String },
    /// Give a driver a fresh process without failing a call
    Restart { name: String },
    /// Let a driver finish its calls, and keep it down
    Stop { name: String },
    /// Start a stopped driver
    Start { name: String },
}

impl Action {
    fn driver(&self) -> Option<&str> {
        match self {
            Self::Replace { name, .. } => name.as_deref(),
            Self::Rollback { name }
            | Self::Restart { name }
            | Self::Stop { name }
            | Self::Start { name } => Some(name),
        }
    }
}

/// The driver to be, if the command line is exactly `agentsd driver run NAME`.
pub fn requested_by(words: impl Iterator<Item = OsString>) -> Option<DriverMain> {
    match &words.collect::<Vec<_>>()[..] {
        [_, driver, run, name] if driver == "driver" && run == "run" => {
            builtin::find(name.to_str()?)
        }
        _ => None,
    }
}

pub fn become_driver(name: &str) -> Outcome<ExitCode> {
    builtin::find(name).map(|main| main()).ok_or_else(|| {
        let choices = suggest(name, builtin::names());
        Failure::usage(format!("no built-in driver is called {}; {choices}", quote(name)))
    })
}

pub async fn run(action: Action, context: &Context) -> Outcome {
    let client = &context.operator().await?;
    // Asked first, since a `not_found` from the change itself may be about a program.
    if let Some(name) = action.driver() {
        position_of(name, &ask_status(client).await?)?;
    }
    let (verbs, call) = match action {
        Action::Replace { name, command, .. } => {
            let command = (!command.is_empty()).then(|| command::absolute(&command)).transpose()?;
            return match name {
                Some(driver) => {
                    say_how_to_keep(&[replace(client, sys::Replace { driver, command }).await?])
                }
                None => replace_all(client, command).await,
            };
        }
        Action::Rollback { name: driver } => {
            (["rolling back", "rolled back"], encode(sys::Rollback { driver }))
        }
        Action::Restart { name: driver } => {
            (["restarting", "restarted"], encode(sys::Restart { driver }))
        }
        Action::Stop { name: driver } => (["stopping", "stopped"], encode(sys::Stop { driver })),
        Action::Start { name: driver } => (["starting", "started"], encode(sys::Start { driver })),
    };
    change(client, verbs, call).await.map(drop)
}

async fn replace(client: &Client, args: sys::Replace) -> Outcome<DriverStatus> {
    let pointer = format!("\n`agentsd logs {}` has whatever it printed", args.driver);
    change(client, ["replacing", "replaced"], encode(args)).await.map_err(|mut failure| {
        if failure.exit == Exit::Failed {
            failure.message += &pointer;
        }
        failure
    })
}

fn say_how_to_keep(replaced: &[DriverStatus]) -> Outcome {
    let temporary = replaced.iter().filter(|status| status.temporary);
    let lines: String = temporary
        .map(|status| format!("\n  {}", config::command_line(&status.name, &status.command)))
        .collect();
    if lines.is_empty() {
        return Ok(());
    }
    output::print(&format!(
        "This lasts until the daemon stops. To keep it, put this under `drivers:` in the \
         configuration:{lines}"
    ))
}

/// One at a time, and on past a failure: each driver that fails keeps its old version.
async fn replace_all(client: &Client, command: Option<Vec<String>>) -> Outcome {
    let report = ask_status(client).await?;
    let (mut replaced, mut failed) = (Vec::new(), Vec::new());
    for DriverStatus { name, state, .. } in report.drivers {
        if state == State::Stopped || command.is_some() && builtin::find(&name).is_none() {
            continue;
        }
        let command = command.as_ref().map(|words| [words, std::slice::from_ref(&name)].concat());
        match replace(client, sys::Replace { driver: name.clone(), command }).await {
            Ok(status) => replaced.push(status),
            Err(Failure { exit: Exit::ReaderLeft, .. }) => {}
            Err(failure @ Failure { exit: Exit::NotPermitted, .. }) => return Err(failure),
            Err(failure) => {
                failure.report();
                failed.push(name);
            }
        }
    }
    let said = say_how_to_keep(&replaced);
    if failed.is_empty() {
        return said;
    }
    Err(Failure::failed(format!("not replaced: {}", failed.join(", "))))
}

fn encode<S: Syscall<Output = DriverStatus>>(args: S) -> (&'static str, Payload) {
    (S::NAME, Payload::of(&args))
}

async fn change(
    client: &Client,
    [doing, done]: [&str; 2],
    (call, args): (&str, Payload),
) -> Outcome<DriverStatus> {
    let start = Instant::now();
    let answer = call_encoded(client, call, args);
    let status: DriverStatus =
        progress::during(&format!("{doing} the driver"), answer).await?.decode()?;
    let (name, took) = (paint(STRONG, &status.name), human::elapsed(start.elapsed()));
    let state = paint(state_style(&status), &status.state.to_string());
    let now = match (status.state, &status.reason, status.pid) {
        (State::Stopped, ..) => String::new(),
        (_, Some(reason), _) => format!(": {state} ({})", paint(PLAIN, reason)),
        (_, None, Some(pid)) => format!(": {state} as pid {pid}"),
        (_, None, None) => format!(": {state}"),
    };
    output::print(&format!("{done} {name} in {took}{now}"))?;
    Ok(status)
}
