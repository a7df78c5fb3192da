//! `agentsd driver check`: the conformance suite. It plays the daemon's part, and needs no daemon.
//!
//! Each check starts processes of its own on an empty state folder, so a failure does not spread.

mod bench;
mod checks;
mod subject;

use std::time::Duration;

use agentsd_runtime::home::{NAME_RULE, is_valid_name};
use agentsd_runtime::syscalls::family_of;
use agentsd_runtime::text::quote;
use agentsd_runtime::wire::Payload;
use bench::{Bench, Plan, Sample};
use checks::{Check, Finding};
use serde_json::{Map, Value};

use super::driver::command;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::interrupt::Interrupt;
use crate::cli::style::{BAD, FAINT, GOOD, PLAIN, WARNING, paint};
use crate::cli::{output, progress};
use crate::config::parse_duration;

const LAST_LINES: usize = 5;

const HELP: &str = "\
Examples:
  agentsd driver check fs -- target/debug/agentsd-fs
  agentsd driver check dice --call 'dice.roll={\"sides\": 20}' -- python3 dice.py

Exits with 0, or 1 if a check failed.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Args {
    /// The driver's name. For a built-in one, its calls are checked too
    name: String,
    /// One of its own calls that is safe to make many times, and that ends by itself. A plugin gets
    /// no others
    #[arg(long, value_name = "CALL[=JSON]", value_parser = parse_sample)]
    call: Vec<Sample>,
    /// What it gets as its `settings`
    #[arg(long, value_name = "JSON", value_parser = parse_map, default_value = "{}")]
    settings: Payload,
    /// The longest wait for any one answer
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout, default_value = "10s")]
    timeout: Duration,
    /// What to run
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub async fn run(Args { name, call: samples, settings, timeout, command }: Args) -> Outcome {
    if !is_valid_name(&name) {
        return Err(Failure::usage(format!("{} cannot be a driver: {NAME_RULE}", quote(&name))));
    }
    if let Some(other) = samples.iter().find(|sample| family_of(&sample.call) != name) {
        let call = quote(&other.call);
        return Err(Failure::usage(format!("--call {call} does not start with `{name}.`")));
    }
    let (command, settings) = (command::absolute(&command)?, settings.decode()?);
    let mut interrupt = Interrupt::catch()?;
    let bench = Bench::new(Plan { name, command, settings, samples, patience: timeout });
    let mut bench = bench.map_err(|cause| Failure::io("cannot set up the checks", &cause))?;
    let outcome = tokio::select! {
        outcome = run_all(&mut bench) => outcome,
        () = interrupt.pressed() => Err(Failure::silent(Exit::Failed)),
    };
    bench.close().await;
    interrupt.conclude(outcome)
}

async fn run_all(bench: &mut Bench) -> Outcome {
    let (checks, mut passed, mut failed) = (checks::for_driver(&bench.plan.name), 0, 0);
    for check in &checks {
        let finding = progress::during(check.name, bench.run(check)).await;
        match finding {
            Ok(Finding::Passed(_)) => passed += 1,
            Ok(Finding::Skipped(_)) => {}
            Err(_) => failed += 1,
        }
        print(&lines(check, &finding, &bench.last_words()))?;
        if check.is_gate && !matches!(finding, Ok(Finding::Passed(_))) {
            break;
        }
    }
    let skipped = checks.len() - passed - failed;
    let verdict =
        if failed == 0 { paint(GOOD, "conforms") } else { paint(BAD, "does not conform") };
    let name = &bench.plan.name;
    print(&format!("\n{name} {verdict}: {passed} passed, {failed} failed, {skipped} skipped"))?;
    if failed == 0 { Ok(()) } else { Err(Failure::silent(Exit::Failed)) }
}

fn lines(check: &Check, finding: &anyhow::Result<Finding>, last_words: &[String]) -> String {
    let line = |style, mark: &str, text: &str| {
        format!("{} {:14}{}", paint(style, &format!("{mark:4}")), check.name, paint(PLAIN, text))
    };
    match finding {
        Ok(Finding::Passed(seen)) => line(GOOD, "ok", seen),
        Ok(Finding::Skipped(why)) => line(WARNING, "skip", why),
        Err(cause) => {
            let said = last_words[last_words.len().saturating_sub(LAST_LINES)..].iter();
            let said = said.map(|words| format!("\n     {}", paint(FAINT, &format!("| {words}"))));
            line(BAD, "FAIL", &format!("{cause:#}. {}", check.cure)) + &said.collect::<String>()
        }
    }
}

/// The exit code is the verdict, so the checks go on when nobody reads of them.
fn print(text: &str) -> Outcome {
    match output::print(text) {
        Err(Failure { exit: Exit::ReaderLeft, .. }) => Ok(()),
        outcome => outcome,
    }
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let sensible = Duration::from_millis(1)..=Duration::from_hours(24);
    let timeout = Some(parse_duration(text)?).filter(|timeout| sensible.contains(timeout));
    timeout.ok_or_else(|| "expected from 1ms to 24h".to_owned())
}

fn parse_sample(text: &str) -> Result<Sample, String> {
    let (call, args) = text.split_once('=').unwrap_or((text, "{}"));
    Ok(Sample { call: call.to_owned(), args: parse_map(args)? })
}

fn parse_map(text: &str) -> Result<Payload, String> {
    let map = serde_json::from_str::<Map<String, Value>>(text);
    map.map(|map| Payload::of(&map)).map_err(|cause| format!("expected a JSON object: {cause}"))
}
