//! `agentsd syscalls`

mod reference;

use agentsd_runtime::syscalls::{self, family_of, sys};
use agentsd_runtime::wire::{CallSpec, Payload};

use crate::cli::context::{Context, query};
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::style::{FAINT, PLAIN, STRONG, paint};
use crate::cli::{json, output, schema};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with the schema of each call's arguments
    #[arg(long)]
    json: bool,
    /// Print the reference page of the built-in calls
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub async fn run(args: Args, context: &Context) -> Outcome {
    if args.markdown {
        return output::print_bytes(reference::page().as_bytes());
    }
    // Only the daemon knows the calls of plugins, and of drivers newer than this program.
    let served = async { query(&context.operator().await?, sys::Syscalls {}).await };
    let calls = match served.await {
        Ok(calls) => calls,
        Err(Failure { exit: Exit::NoDaemon, .. }) => built_in(),
        Err(Failure { message, .. }) => {
            output::note(&paint(FAINT, &format!("listing only the built-in calls: {message}")));
            built_in()
        }
    };
    if args.json {
        return output::print_json(&json::from_payload(&calls));
    }
    output::print(&listing(&calls.decode::<sys::Calls>()?.calls))
}

fn built_in() -> Payload {
    Payload::of(&sys::Calls { calls: syscalls::all().into_iter().map(|row| row.spec).collect() })
}

fn listing(calls: &[CallSpec]) -> String {
    let families = calls.chunk_by(|a, b| family_of(&a.name) == family_of(&b.name));
    let families = families.map(|calls| calls.iter().map(entry).collect::<Vec<_>>().join("\n"));
    families.collect::<Vec<_>>().join("\n\n")
}

fn entry(call: &CallSpec) -> String {
    let arguments = schema::properties(call.schema.as_ref().unwrap_or_default());
    let arguments = arguments.map(|(name, _, required)| {
        if required { paint(PLAIN, name) } else { paint(FAINT, &format!("[{name}]")) }
    });
    let words: Vec<_> = std::iter::once(paint(STRONG, &call.name)).chain(arguments).collect();
    let summary = call.summary.as_ref().map(|text| format!("\n    {}", paint(PLAIN, text)));
    words.join(" ") + &summary.unwrap_or_default()
}
