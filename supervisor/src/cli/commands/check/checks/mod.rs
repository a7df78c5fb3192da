//! The checks, in the order that they run.

/// A row of a table of checks: its name, its function, and the cure for a driver that fails it.
macro_rules! check {
    ($name:literal, $run:expr, $cure:literal) => {
        $crate::cli::commands::check::checks::Check {
            name: $name,
            run: |bench| Box::pin($run(bench)),
            cure: $cure,
            is_gate: false,
        }
    };
}

mod frames;
mod fs;
mod hello;
mod lifecycle;
mod memory;
mod repeat;
mod streams;
mod timer;

use agentsd_runtime::syscalls;
use futures_util::future::LocalBoxFuture;

use super::bench::Bench;

pub struct Check {
    pub name: &'static str,
    pub run: for<'a> fn(&'a Bench) -> LocalBoxFuture<'a, Verdict>,
    pub cure: &'static str,
    /// Whether the later checks mean nothing unless this one passes.
    pub is_gate: bool,
}

pub enum Finding {
    Passed(String),
    Skipped(String),
}

/// An `Err` says what the driver did wrong.
type Verdict = anyhow::Result<Finding>;

pub fn for_driver(name: &str) -> Vec<Check> {
    let of_its_family = match name {
        syscalls::fs::FAMILY => fs::checks(),
        syscalls::memory::FAMILY => memory::checks(),
        syscalls::timer::FAMILY => timer::checks(),
        _ => Vec::new(),
    };
    [of_every_driver(), of_its_family, in_hindsight()].into_iter().flatten().collect()
}

#[rustfmt::skip]
fn of_every_driver() -> Vec<Check> {
    vec![
        gate(check!("hello", hello::is_accepted,
            "It must run, and send [\"hello\", 0, {protocol: 1, name, calls}] as a frame on descriptor 3")),
        check!("schemas", hello::has_sound_schemas,
            "Give each call the JSON Schema of an object, or none"),
        gate(check!("start", lifecycle::starts,
            "Answer driver.start with ok {}; pass what it needs with --settings")),
        gate(check!("ping", lifecycle::answers_pings,
            "Answer each driver.ping with ok {}, and flush what is written")),
        check!("unknown call", frames::refuses_unknown_calls,
            "Answer a name that it does not know with err {code: \"unknown_call\", message}"),
        check!("own calls", frames::serves_its_samples,
            "Mend the call, or what --call gives it"),
        check!("growth", frames::ignores_what_is_new,
            "Ignore array elements and context keys that it does not know"),
        check!("ended ids", frames::ignores_ended_ids,
            "Ignore a frame for a call that has ended"),
        check!("pipelining", frames::takes_many_frames_at_once,
            "One read may bring many frames; serve them all"),
        check!("split frames", frames::takes_a_frame_in_pieces,
            "One read may bring part of a frame; read on until it is whole"),
        check!("cancel", frames::answers_a_cancelled_call,
            "End a cancelled call with ok or err, like any other"),
        check!("drain", lifecycle::drains,
            "End each open repeatable call, answer driver.drain with ok {}, and go on answering pings"),
        check!("successor", lifecycle::makes_way,
            "Take locks, ports and the like only at driver.start, and let go of them at driver.drain"),
        check!("exit", lifecycle::exits,
            "Exit when a read of descriptor 3 finds its end"),
        check!("crash", lifecycle::starts_after_a_kill,
            "Start on whatever a killed process has left, such as a lock file"),
    ]
}

/// These judge what happened during all the others.
#[rustfmt::skip]
fn in_hindsight() -> Vec<Check> {
    vec![
        check!("keep", lifecycle::keeps_properly,
            "Call driver.keep with {name, value, fds?}, and driver.forget with {name}"),
        check!("one answer", frames::answers_once,
            "End each call with exactly one ok or err, and answer no other frame"),
    ]
}

fn gate(check: Check) -> Check {
    Check { is_gate: true, ..check }
}

fn passed(seen: impl Into<String>) -> Verdict {
    Ok(Finding::Passed(seen.into()))
}

fn skipped(why: impl Into<String>) -> Verdict {
    Ok(Finding::Skipped(why.into()))
}
