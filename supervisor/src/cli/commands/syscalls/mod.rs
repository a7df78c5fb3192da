//! `agentsd syscalls`

mod reference;

use agentsd_runtime::syscalls::{self, Entry, family_of, sys};
use agentsd_runtime::wire::{CallSpec, Payload};
use serde_json::{Value as Json, json};

use crate::cli::context::{Context, query};
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::style::{FAINT, PLAIN, STRONG, paint};
use crate::cli::{json, output, schema};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON, with the schema of each call's arguments
    #[arg(long)]
    json: bool,
    /// List this program's own table, and ask no daemon. Its JSON describes results and items too
    #[arg(long)]
    built_in: bool,
    /// Print the reference page of the built-in calls
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

pub async fn run(args: Args, context: &Context) -> Outcome {
    if args.markdown {
        return output::print_bytes(reference::page().as_bytes());
    }
    if args.built_in && args.json {
        let calls: Vec<_> = syscalls::all().iter().map(in_full).collect();
        return output::print_json(&json!({"calls": calls}));
    }
    // Only the daemon knows the calls of plugins, and of drivers newer than this program.
    let served = async {
        if args.built_in {
            return Ok(built_in());
        }
        query(&context.operator().await?, sys::Syscalls {}).await
    };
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

/// All that a generator of typed clients needs.
fn in_full(entry: &Entry) -> Json {
    let mut call = json::from_payload(&Payload::of(&entry.spec));
    call["result_schema"] = (entry.result_schema)().into();
    call["item_schema"] = (entry.item_schema)().into();
    call["upload_schema"] = (entry.upload_schema)().into();
    call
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
