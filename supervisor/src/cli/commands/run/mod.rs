//! `agentsd run`. `docs/runs.md` is the manual.
//!
//! ```text
//!                ┌─ keeper ── sandbox ── the program
//! agentsd run ───┤                         │      │
//!    │           ├─ socket  ◄── its calls ─┘      │
//!    │           └─ gateway ◄── its requests ─────┘
//!    └─ daemon: one agent for the calls, and one for the requests
//! ```
//!
//! The keeper is this process's child, so the program ends with it however it ends. The model's
//! key and the daemon's tokens stay on this side of the sandbox.

pub mod archive;
mod command;
mod course;
mod gateway;
mod job;
pub mod memory;
mod program;
mod screen;
mod socket;
mod workspace;

use std::path::PathBuf;

use archive::{Record, Status};
use job::Job;
use screen::Screen;
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::output;
use crate::config::profile::Refusal;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("task").required(true))]
#[command(group = clap::ArgGroup::new("action").required(true))]
pub struct Args {
    /// The profile
    #[arg(long, value_name = "FILE", default_value = "kgent.yaml")]
    config: PathBuf,
    /// The job
    #[arg(long, value_name = "TEXT", group = "task", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// The job, from a file
    #[arg(long, value_name = "FILE", group = "task")]
    prompt_file: Option<PathBuf>,
    /// The workspace, in place of the profile's
    #[arg(long, value_name = "DIR")]
    sandbox: Option<String>,
    /// Change a key of the profile, as in runtime.max_steps=5
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Let the run read this too
    #[arg(long, value_name = "PATH")]
    read: Vec<String>,
    /// Accept a profile that lets the run delete files
    #[arg(long)]
    allow_delete: bool,
    /// Where the archive goes
    #[arg(long, value_name = "DIR", default_value = archive::USUAL_PLACE)]
    runs_dir: PathBuf,
    /// End with one line of JSON
    #[arg(long)]
    json: bool,
    /// Check and archive, and start nothing
    #[arg(long, group = "action")]
    dry_run: bool,
    /// The agent's program
    #[arg(last = true, value_name = "COMMAND", group = "action")]
    command: Vec<String>,
}

/// Why there is no run to tell of.
enum Setback {
    Config(Refusal),
    Daemon(Failure),
    Archive(Failure),
}

pub async fn run(args: Args, context: &Context) -> Outcome {
    let (screen, wants_json) = (Screen::default(), args.json);
    let ran = async { course::run(&Job::check(args)?, context, &screen).await }.await;
    screen.flush().await;
    match ran {
        Ok((folder, record)) => conclude(&folder, &record, wants_json, &screen),
        Err(setback) => Err(setback.tell(wants_json, &screen)),
    }
}

fn conclude(folder: &str, record: &Record, wants_json: bool, screen: &Screen) -> Outcome {
    let Record { run_id, fingerprint, status, steps, reason, .. } = record;
    let reason_in_words = reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
    let mut lines = vec![match status {
        Status::DryRun => format!("the profile is valid; its fingerprint is {fingerprint}"),
        Status::Success => format!("run {run_id} succeeded; steps: {steps}"),
        _ => format!("run {run_id} failed{reason_in_words}"),
    }];
    lines.push(format!("its archive is {folder}"));
    if !record.staged.is_empty() {
        let count = record.staged.len();
        lines.push(format!(
            "changes to memory that wait for `agentsd runs accept {run_id}`: {count}"
        ));
    }
    screen.end_lines();
    lines.iter().for_each(|line| output::remark(line));
    if wants_json {
        let mut line = json!({
            "run_id": run_id, "run_dir": folder, "fingerprint": fingerprint, "status": status, "steps": steps
        });
        reason.iter().for_each(|reason| line["reason"] = json!(reason));
        screen.last_line(&line);
    }
    match status {
        Status::Success | Status::DryRun => Ok(()),
        _ => Err(Failure::silent(Exit::Failed)),
    }
}

impl Setback {
    fn tell(self, wants_json: bool, screen: &Screen) -> Failure {
        let plainly = |failure: Failure| Refusal { message: failure.message, ..Refusal::default() };
        let (category, exit, refusal) = match self {
            Self::Config(refusal) => ("config", Exit::Usage, refusal),
            Self::Daemon(failure) => ("daemon", Exit::Failed, plainly(failure)),
            Self::Archive(failure) => ("archive", Exit::Failed, plainly(failure)),
        };
        if wants_json {
            let mut error = json!(refusal);
            error["category"] = json!(category);
            screen.last_line(&json!({"error": error}));
        }
        Failure::new(exit, format!("{category}: {}", refusal.message))
    }
}

impl From<Refusal> for Setback {
    fn from(refusal: Refusal) -> Self {
        Self::Config(refusal)
    }
}
