//! `agentsd status`

mod render;

use std::io;
use std::time::Duration;

use agentsd_runtime::client::Client;
use agentsd_runtime::clock;
use agentsd_runtime::syscalls::sys;
use agentsd_runtime::text::{quote, suggest};
pub use render::state_style;

use crate::cli::context::{Context, query};
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::style::{BAD, FAINT, paint};
use crate::cli::{json, output};

const REFRESH: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if healthy, 1 if not, 3 with no daemon, 4 if not permitted.")]
pub struct Args {
    /// Show this driver in full
    name: Option<String>,
    /// Print JSON, on one line
    #[arg(long)]
    json: bool,
    /// Refresh every second, through restarts of the daemon
    #[arg(long, short)]
    watch: bool,
}

struct View {
    text: String,
    healthy: bool,
}

pub async fn run(args: Args, context: &Context) -> Outcome {
    if args.watch {
        return watch(&args, context).await;
    }
    let view = look(&args, &context.operator().await?).await?;
    let printed = output::print(&view.text);
    if view.healthy { printed } else { Err(Failure::silent(Exit::Failed)) }
}

async fn look(args: &Args, client: &Client) -> Outcome<View> {
    let encoded = query(client, sys::Status {}).await?;
    let report: sys::Report = encoded.decode()?;
    let json = args.json.then(|| json::from_payload(&encoded));
    let Some(name) = &args.name else {
        let text = json.map_or_else(|| render::overview(&report, clock::now()), |j| json::line(&j));
        return Ok(View { text, healthy: report.healthy });
    };
    let index = position_of(name, &report)?;
    let driver = &report.drivers[index];
    let text = match json {
        Some(json) => json::line(&json["drivers"][index]),
        None => render::in_full(driver, clock::now()),
    };
    Ok(View { text, healthy: driver.healthy })
}

/// Where the driver is in the report. An unknown name is bad usage.
pub fn position_of(name: &str, report: &sys::Report) -> Outcome<usize> {
    let names = report.drivers.iter().map(|driver| driver.name.as_str());
    names.clone().position(|known| known == name).ok_or_else(|| {
        Failure::usage(format!("there is no driver {}; {}", quote(name), suggest(name, names)))
    })
}

async fn watch(args: &Args, context: &Context) -> Outcome {
    let on_screen = !args.json && output::is_screen(&io::stdout());
    let mut connection = None;
    let mut first = true;
    loop {
        let text = match look_again(args, context, &mut connection).await {
            Ok(view) => view.text,
            Err(Failure { exit: Exit::NoDaemon, message }) if args.json => {
                json::line(&serde_json::json!({"healthy": false, "error": message}))
            }
            Err(Failure { exit: Exit::NoDaemon, message }) => {
                format!("{}\n{}", paint(BAD, &message), paint(FAINT, "Waiting for it."))
            }
            Err(failure) => return Err(failure),
        };
        if on_screen {
            redraw(&text, std::mem::take(&mut first))?;
        } else {
            output::print(&if args.json { text } else { text + "\n" })?;
        }
        tokio::time::sleep(REFRESH).await;
    }
}

/// After a failure the search starts over: the next daemon may have another socket or token.
async fn look_again(args: &Args, context: &Context, kept: &mut Option<Client>) -> Outcome<View> {
    let client = match kept.take() {
        Some(client) => client,
        None => context.operator().await?,
    };
    let view = look(args, &client).await?;
    *kept = Some(client);
    Ok(view)
}

/// Paints over the last frame, which does not flicker as clearing it would, and leaves the terminal
/// in no mode that Ctrl-C would have to undo.
fn redraw(text: &str, first: bool) -> Outcome {
    const CLEAR: &str = "\x1b[2J";
    const TOP: &str = "\x1b[H";
    const WIPE_LINE: &str = "\x1b[K";
    const WIPE_BELOW: &str = "\x1b[J";
    output::print_bytes([if first { CLEAR } else { "" }, TOP].concat().as_bytes())?;
    for line in text.lines() {
        output::print_bytes(WIPE_LINE.as_bytes())?;
        output::print(line)?;
    }
    output::print_bytes(WIPE_BELOW.as_bytes())
}
