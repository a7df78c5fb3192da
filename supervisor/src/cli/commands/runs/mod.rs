//! `agentsd runs`. `list` and `show` read only the archives, and need no daemon.

mod show;

use std::path::{Path, PathBuf};

use agentsd_runtime::syscalls::memory;
use agentsd_runtime::{Code, clock, text};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::run::archive::{self, Archive, Record};
use crate::cli::context::Context;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::occasion::Summons;
use crate::cli::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Where the archives are
    #[arg(long, global = true, value_name = "DIR", default_value = archive::USUAL_PLACE)]
    runs_dir: PathBuf,
    /// Print JSON, one line for each run
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the runs, oldest first
    List,
    /// Tell what a run did
    Show { id: String },
    /// Apply a run's changes to memory, all or none
    Accept {
        id: String,
        /// Even to keys that have changed since
        #[arg(long)]
        overwrite: bool,
    },
    /// Discard a run's changes to memory
    Reject { id: String },
}

/// `review.json`.
#[derive(Serialize, Deserialize)]
struct Review {
    format: u32,
    /// `accepted` or `rejected`.
    decision: String,
    time: f64,
    /// How many keys that concerned.
    keys: u64,
}

pub async fn run(Args { action, runs_dir, json }: Args, context: &Context) -> Outcome {
    match action.unwrap_or(Action::List) {
        Action::List => show::list(&archives(&runs_dir)?, &runs_dir, json),
        Action::Show { id } => show::show(&find(&runs_dir, &id)?, json),
        Action::Accept { id, overwrite } => {
            review(&find(&runs_dir, &id)?, Some(overwrite), json, context).await
        }
        Action::Reject { id } => review(&find(&runs_dir, &id)?, None, json, context).await,
    }
}

fn archives(runs: &Path) -> Outcome<Vec<Archive>> {
    let entries = match std::fs::read_dir(runs) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries
            .map_err(|it| Failure::io(format_args!("cannot read {}", runs.display()), &it))?,
    };
    let archives = entries.flatten().filter_map(|entry| {
        let archive = Archive { id: entry.file_name().into_string().ok()?, folder: entry.path() };
        archive.folder.join(archive::CONFIG).is_file().then_some(archive)
    });
    let mut archives: Vec<_> = archives.collect();
    archives.sort_by(|a, b| a.id.cmp(&b.id));
    Ok(archives)
}

/// By its id, or a start or an end that no other id has.
fn find(runs: &Path, id: &str) -> Outcome<Archive> {
    let id = id.trim_end_matches('/').rsplit('/').next().unwrap_or(id);
    let mut found = archives(runs)?;
    found.retain(|it| !id.is_empty() && (it.id.starts_with(id) || it.id.ends_with(id)));
    let (id, count, runs) = (text::quote(id), found.len(), runs.display());
    found.pop().filter(|_| count == 1).ok_or_else(|| {
        Failure::failed(match count {
            0 => format!("there is no run {id} in {runs}; see `agentsd runs list`, and --runs-dir"),
            _ => format!("{count} runs match {id}; give more of the id"),
        })
    })
}

/// `accept` says whether to overwrite, and is `None` to reject.
async fn review(
    archive: &Archive,
    accept: Option<bool>,
    wants_json: bool,
    context: &Context,
) -> Outcome {
    let id = &archive.id;
    if let Some(Review { decision, .. }) = archive.read_json(archive::REVIEW)? {
        return Err(Failure::failed(format!("run {id} was {decision} already")));
    }
    let record = archive.read_json::<Record>(archive::RESULT)?;
    if record.is_none() && archive.is_going_on() {
        return Err(Failure::failed(format!("run {id} is still going on; wait for it, or end it")));
    }
    let (_, operator) = Summons::new(context)?.operator().await?;
    let staged = super::run::memory::staged(&operator, id).await?;
    if staged.is_empty() {
        return Err(Failure::failed(match record.is_some_and(|it| !it.staged.is_empty()) {
            true => {
                format!("this daemon has none of the changes of run {id}; is --home the run's?")
            }
            false => format!("run {id} made no change to memory that waits for a review"),
        }));
    }
    let candidate = id.clone();
    let (decision, keys) = match accept {
        Some(overwrite) => {
            match operator.call(memory::Accept { candidate, overwrite: Some(overwrite) }).await {
                Ok(accepted) => ("accepted", accepted.written + accepted.deleted),
                Err(error) if error.code == Code::Conflict => {
                    return Err(Failure::failed(format!(
                        "{}\n`agentsd runs accept {id} --overwrite` applies it all the same",
                        error.message
                    )));
                }
                Err(error) => return Err(error.into()),
            }
        }
        None => ("rejected", operator.call(memory::Reject { candidate }).await?.discarded),
    };
    let review =
        Review { format: archive::FORMAT, decision: decision.into(), time: clock::now(), keys };
    archive.write_json(archive::REVIEW, &review)?;
    match wants_json {
        true => output::print_json(&json!({"run_id": id, "decision": decision, "keys": keys})),
        false => output::print(&output::inert(&format!("{decision} run {id}; keys: {keys}"))),
    }
}
