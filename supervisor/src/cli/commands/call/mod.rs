//! `agentsd call`

mod arguments;
pub mod convert;
mod upload;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::time::Duration;

use agentsd_runtime::client::{RawCall, Reply};
use agentsd_runtime::syscalls::{self, Syscall, family_of, sys};
use agentsd_runtime::wire::{CallSpec, OPERATOR, Options, Payload, limits};
use arguments::Request;
use upload::Upload;

use crate::cli::context::{Context, query};
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::interrupt::Interrupt;
use crate::cli::{json, output, progress};
use crate::config::parse_duration;

/// Where arguments, items and results keep their bytes.
const DATA: &str = "data";

const HELP: &str = "\
Arguments of the call:
  key=text     converted to the type that the call's schema names
  key:=json    a JSON value
  key=@file    the contents of a file; @- is standard input, and @@ a plain @
  key:=@file   a JSON value from a file

Examples:
  agentsd call fs.write path=notes.txt data=@notes.txt
  agentsd call fs.read path=notes.txt --raw
  agentsd call memory.write key=plan 'value:={\"steps\": 3}' ttl=60

Exits with 0, or 1 if the call failed, 2 on bad usage, 3 with no daemon.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// Such as fs.read; `agentsd syscalls` lists them
    name: String,
    #[arg(value_name = "KEY=VALUE")]
    arguments: Vec<OsString>,
    /// Call as this agent. Default: AGENTSD_AGENT; else the operator for sys.* but sys.info; else
    /// the only agent; else `default`
    #[arg(long, short)]
    agent: Option<String>,
    /// Print the bytes of `data` in place of JSON
    #[arg(long)]
    raw: bool,
    /// The call's deadline, such as 500ms or 2m. Default: 30s, and none for a stream
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<u64>,
}

pub async fn run(args: Args, context: &Context) -> Outcome {
    // To a script, a refusal is one more way for its call to fail.
    call(args, context).await.map_err(|failure| match failure.exit {
        Exit::NotPermitted => Failure::failed(failure.message),
        _ => failure,
    })
}

async fn call(args: Args, context: &Context) -> Outcome {
    let written = arguments::parse(&args.arguments)?;
    let client = context.connect(args.agent.as_deref().or_else(|| caller_of(&args.name))).await?;
    let info: sys::AgentInfo = query(&client, sys::Info::default()).await?.decode()?;
    let spec = look_up(info.calls, &args.name);
    let Request { arguments, upload } = arguments::build(written, &spec)?;
    if info.ask.contains(&args.name) && io::stderr().is_terminal() {
        output::note(&format!("{} waits for the operator; see `agentsd approvals`", args.name));
    }

    let mut interrupt = Interrupt::catch()?;
    let window = Some(limits::window(spec.small_items).into());
    let options = Options { timeout_ms: args.timeout, window, ..Options::default() };
    let mut call = client.open_raw(&args.name, arguments, options).await?;
    let outcome = converse(&mut call, upload, &args, &mut interrupt).await;
    interrupt.conclude(outcome)
}

fn caller_of(call: &str) -> Option<&'static str> {
    let chosen = std::env::var_os("AGENTSD_AGENT").is_some_and(|agent| !agent.is_empty());
    (family_of(call) == sys::FAMILY && call != sys::Info::NAME && !chosen).then_some(OPERATOR)
}

/// A call that the daemon does not list is still made: the answer says why it is not listed, or its
/// driver comes up in time to serve it.
fn look_up(listed: Vec<CallSpec>, name: &str) -> CallSpec {
    let built_in = std::iter::once_with(syscalls::all).flatten().map(|entry| entry.spec);
    let mut specs = listed.into_iter().chain(built_in);
    specs.find(|spec| spec.name == name).unwrap_or_else(|| CallSpec::named(name))
}

async fn converse(
    call: &mut RawCall,
    upload: Option<Upload>,
    args: &Args,
    interrupt: &mut Interrupt,
) -> Outcome {
    if let Some(upload) = upload {
        tokio::select! {
            sent = upload.send(call) => sent?,
            () = interrupt.pressed() => call.cancel(),
        }
    }
    let waiting = format!("waiting for {}", args.name);
    // Once items flow, a spinner would garble raw bytes, or what a pipe's reader prints.
    let mut spinner_fits = true;
    loop {
        let next = async {
            if spinner_fits {
                progress::during(&waiting, call.next()).await
            } else {
                call.next().await
            }
        };
        tokio::select! {
            reply = next => match reply {
                Reply::Item(item) => print(&item, args.raw)?,
                Reply::Answer(answer) => return print(&answer?, args.raw),
            },
            () = interrupt.pressed() => call.cancel(),
        }
        spinner_fits = !args.raw && io::stdout().is_terminal();
    }
}

fn print(value: &Payload, raw: bool) -> Outcome {
    if !raw {
        return output::print_json(&json::from_payload(value));
    }
    let value = json::decode(value);
    let bytes = value[DATA].as_slice().unwrap_or_default();
    if io::stdout().is_terminal() {
        let text = String::from_utf8_lossy(bytes).replace("\r\n", "\n");
        return output::print_bytes(output::inert(&text).as_bytes());
    }
    output::print_bytes(bytes)
}

/// In milliseconds.
fn parse_timeout(text: &str) -> Result<u64, String> {
    match parse_duration(text)? {
        timeout if timeout < Duration::from_millis(1) => Err("the least is 1ms".to_owned()),
        timeout => Ok(u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX)),
    }
}
