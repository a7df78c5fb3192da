//! `agentsd doctor`. It changes nothing, and needs no daemon.
//!
//! A check is a function from [`Facts`] to its findings, and a line in [`CHECKS`].

mod confinement;
mod daemon;
mod files;
mod grants;
mod machine;

use std::path::PathBuf;

use agentsd_runtime::home::Home;
use agentsd_runtime::syscalls::memory::Keeping;
use agentsd_runtime::syscalls::sys::Report;

use crate::cli::context::{Context, ask_status};
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::style::{BAD, FAINT, GOOD, STRONG, WARNING};
use crate::cli::table::{Cell, Table};
use crate::cli::{output, progress};
use crate::config::{self, Config, ConfigError};

type Check = fn(&Facts) -> Vec<Finding>;

const CHECKS: &[(&str, Check)] = &[
    ("configuration", files::configuration),
    ("home", files::home),
    ("socket", files::socket),
    ("state format", files::state_format),
    ("tokens", files::tokens),
    ("workspaces", files::workspaces),
    ("disk", machine::disk),
    ("openat2", machine::openat2),
    ("namespaces", confinement::namespaces),
    ("landlock", confinement::landlock),
    ("seccomp", confinement::seccomp),
    ("limits", confinement::limits),
    ("user", confinement::user),
    ("sandbox", grants::sandbox),
    ("hidden files", grants::hidden_files),
    ("time zones", machine::time_zones),
    ("descriptors", machine::descriptors),
    ("daemon", daemon::daemon),
    ("drivers", daemon::drivers),
    ("database", daemon::database),
];

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if it finds a fault. A warning is not one.")]
pub struct Args {
    /// The file that `serve --config` is given
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// What several checks need, gathered once.
struct Facts {
    home: Home,
    config: Result<Config, ConfigError>,
    report: Outcome<Report>,
    /// Where the running memory driver keeps its keys, or why it cannot reach them.
    keeping: Option<agentsd_runtime::Result<Keeping>>,
}

struct Finding {
    level: Level,
    text: String,
    cure: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Level {
    Fine,
    /// Worth knowing, though the daemon can serve.
    Warning,
    Fault,
}

pub async fn run(args: Args, context: &Context) -> Outcome {
    let home = context.home()?;
    let ask = async { ask_status(&context.operator().await?).await };
    let report = progress::during("asking the daemon", ask).await;
    let keeping =
        progress::during("asking the database", daemon::ask_memory(&report, context)).await;
    let facts =
        Facts { config: config::load(&home, args.config.as_deref()), home, report, keeping };

    let (mut table, mut has_fault) = (Table::without_headings(), false);
    for (name, check) in CHECKS {
        for finding in check(&facts) {
            has_fault |= finding.level == Level::Fault;
            finding.add_to(&mut table, name);
        }
    }
    let printed = output::print(&table.render());
    if has_fault { Err(Failure::silent(Exit::Failed)) } else { printed }
}

impl Finding {
    fn add_to(&self, table: &mut Table<3>, check: &str) {
        let level = match self.level {
            Level::Fine => Cell::new(GOOD, "ok"),
            Level::Warning => Cell::new(WARNING, "warning"),
            Level::Fault => Cell::new(BAD, "fault"),
        };
        let mut lines = self.text.lines().map(Cell::plain);
        table.push([level, Cell::new(STRONG, check), lines.next().unwrap_or(Cell::plain(""))]);
        let cure = self.cure.lines().map(|cure| Cell::new(FAINT, format!("cure: {cure}")));
        lines.chain(cure).for_each(|line| table.push([Cell::plain(""), Cell::plain(""), line]));
    }
}

fn fine(text: impl Into<String>) -> Finding {
    Finding { level: Level::Fine, text: text.into(), cure: String::new() }
}

fn warning(text: impl Into<String>, cure: impl Into<String>) -> Finding {
    Finding { level: Level::Warning, text: text.into(), cure: cure.into() }
}

fn fault(text: impl Into<String>, cure: impl Into<String>) -> Finding {
    Finding { level: Level::Fault, text: text.into(), cure: cure.into() }
}

/// The problems, or else one line that says all is well.
fn or_fine(problems: impl IntoIterator<Item = Finding>, text: impl Into<String>) -> Vec<Finding> {
    let problems: Vec<_> = problems.into_iter().collect();
    if problems.is_empty() { vec![fine(text)] } else { problems }
}
