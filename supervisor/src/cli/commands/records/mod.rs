//! `agentsd logs`, `events` and `audit`

mod bookmark;
mod kinds;
mod since;

use std::io::{self, IsTerminal};
use std::time::Duration;

use agentsd_runtime::client::{Client, Reply};
use agentsd_runtime::clock;
use agentsd_runtime::syscalls::sys;
use agentsd_runtime::text::{quote, suggest};
use agentsd_runtime::wire::{Options, Payload};
use bookmark::Bookmark;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use kinds::Kind;

use crate::cli::context::{Context, ask_status};
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::style::{FAINT, paint};
use crate::cli::{json, output, progress};

const RETRY: Duration = Duration::from_millis(250);
const ALL: u64 = u64::MAX;

#[derive(clap::Args)]
pub struct DriverArgs {
    /// Only this driver's
    name: Option<String>,
    #[command(flatten)]
    view: View,
}

#[derive(clap::Args)]
pub struct AuditArgs {
    /// Only this agent's
    #[arg(long)]
    agent: Option<String>,
    #[command(flatten)]
    view: View,
}

#[derive(clap::Args)]
struct View {
    /// Go on with new lines, through restarts of the daemon
    #[arg(long, short)]
    follow: bool,
    /// Only the latest N, or `all`. Default: all, but a screenful on a terminal with no --since
    #[arg(long, short = 'n', value_name = "N", value_parser = line_count)]
    lines: Option<u64>,
    /// From then on: 10m, "2 days ago", 14:30, "yesterday 9pm", "2027-01-31 14:30"
    #[arg(long, value_name = "WHEN", value_parser = since::parse, allow_hyphen_values = true)]
    since: Option<f64>,
    /// Print JSON, one object a line
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy)]
struct Range {
    last: Option<u64>,
    since: Option<f64>,
    follow: bool,
}

pub async fn logs(args: DriverArgs, context: &Context) -> Outcome {
    show::<sys::Logs>(args.name, &args.view, context).await
}

pub async fn events(args: DriverArgs, context: &Context) -> Outcome {
    show::<sys::Events>(args.name, &args.view, context).await
}

pub async fn audit(args: AuditArgs, context: &Context) -> Outcome {
    show::<sys::Audit>(args.agent, &args.view, context).await
}

async fn show<K: Kind>(subject: Option<String>, view: &View, context: &Context) -> Outcome {
    let &View { follow, lines, since, json } = view;
    let bookmark = Bookmark::at(clock::now().max(since.unwrap_or(0.0)));
    let mut printer = Printer { json, zone: TimeZone::system(), bookmark, count: 0 };
    let client = context.operator().await.map_err(|failure| with_folder::<K>(failure, context))?;
    if let Some(subject) = &subject {
        check_known::<K>(&client, subject).await?;
    }
    let screenful = screenful().filter(|_| lines.is_none() && since.is_none());
    let range = Range { last: lines.or(screenful).filter(|&last| last != ALL), since, follow };
    let mut ended = printer.print(&client, K::ask(subject.clone(), range)).await;

    while follow && matches!(ended, Err(Failure { exit: Exit::NoDaemon, .. })) {
        let client = progress::during("waiting for the daemon", reconnect(context)).await?;
        let range = printer.bookmark.resume(clock::now());
        ended = printer.print(&client, K::ask(subject.clone(), range)).await;
    }
    if ended.is_ok() && screenful == Some(printer.count) {
        output::note(&paint(FAINT, "These are the latest; -n or --since shows more."));
    }
    ended
}

struct Printer {
    json: bool,
    zone: TimeZone,
    bookmark: Bookmark,
    count: u64,
}

impl Printer {
    async fn print<K: Kind>(&mut self, client: &Client, ask: K) -> Outcome {
        let call = client.open_raw(K::NAME, Payload::of(&ask), Options::default()).await;
        let mut call = call.map_err(Failure::of_daemon)?;
        loop {
            let encoded = match call.next().await {
                Reply::Item(encoded) => encoded,
                Reply::Answer(answer) => return answer.map(drop).map_err(Failure::of_daemon),
            };
            let record = encoded.decode()?;
            if !self.bookmark.pass(K::time(&record)) {
                continue;
            }
            self.count += 1;
            if self.json {
                output::print_json(&json::from_payload(&encoded))?;
            } else {
                let time = paint(FAINT, &self.local(K::time(&record)));
                output::print(&format!("{time} {}", K::describe(&record)))?;
            }
        }
    }

    fn local(&self, time: f64) -> String {
        let since_epoch = SignedDuration::try_from_secs_f64(time).unwrap_or_default();
        let time = Timestamp::from_duration(since_epoch).unwrap_or_default();
        self.zone.to_datetime(time).strftime("%F %T%.3f").to_string()
    }
}

/// A misspelt name must not look like a quiet night. One that has left the configuration may
/// still have records.
async fn check_known<K: Kind>(client: &Client, name: &str) -> Outcome {
    let known = K::subjects(ask_status(client).await?);
    let any = K::ask(Some(name.to_owned()), Range { last: Some(1), since: None, follow: false });
    if known.iter().any(|known| known == name) || client.open(any).await?.next().await?.is_some() {
        return Ok(());
    }
    let hint = suggest(name, known.iter().map(String::as_str));
    Err(Failure::usage(format!("there is no {} {}; {hint}", K::SUBJECT, quote(name))))
}

async fn reconnect(context: &Context) -> Outcome<Client> {
    loop {
        tokio::time::sleep(RETRY).await;
        match context.operator().await {
            Err(Failure { exit: Exit::NoDaemon, .. }) => {}
            connected => return connected,
        }
    }
}

/// The records matter most when the daemon will not start.
fn with_folder<K: Kind>(mut failure: Failure, context: &Context) -> Failure {
    let folder = context.home().map(|home| home.state.join(K::FOLDER));
    if let (Exit::NoDaemon, Ok(folder)) = (failure.exit, folder)
        && folder.is_dir()
    {
        failure.message += &format!("\nits records are in {}, as JSON Lines", folder.display());
    }
    failure
}

/// Leaves room for the note below it and the prompt.
fn screenful() -> Option<u64> {
    let rows = rustix::termios::tcgetwinsize(io::stdout()).map_or(0, |size| size.ws_row);
    io::stdout().is_terminal().then(|| if rows > 4 { rows - 2 } else { 22 }.into())
}

fn line_count(text: &str) -> Result<u64, &'static str> {
    if text == "all" { Ok(ALL) } else { text.parse().map_err(|_| "give a number, or `all`") }
}
