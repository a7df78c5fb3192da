//! Commands: their output as a terminal's user would scroll it, and how they ended.

use std::future::pending;

use agentsd_runtime::Result;
use agentsd_runtime::client::{RawCall, Reply};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::proc::{self, Exit, Output, Stream, Text};
use agentsd_runtime::wire::{Options, Payload};

use super::Surroundings;
use crate::cli::commands::mcp::job::Job;
use crate::cli::commands::mcp::show::bytes::whole_characters;
use crate::cli::commands::mcp::show::transcript::{Transcript, readable};
use crate::cli::commands::mcp::show::{Answer, PAGE};
use crate::cli::commands::mcp::turn::{LONGEST_WAIT, Turn};

/// What Python makes of `cargo test`, and of `ls -l`.
const SHELL_AS_PYTHON: [&str; 2] = ["\nSyntaxError: ", "\nNameError: "];

pub fn still_running(pid: u64) -> String {
    format!("Still running, with pid={pid}. proc_wait gives what comes next, and proc_kill ends it")
}

pub async fn run(job: &mut Job, turn: &mut Turn<'_>, around: &Surroundings<'_>) -> Result<Answer> {
    let mut transcript = Transcript::from(job.shown);
    let ending = loop {
        // Without its pid there would be no coming back to it, however short the wait is to be.
        let reply = match job.args["keep"].as_bool() {
            Some(true) if job.pid.is_none() && !job.tool.asks => {
                tokio::time::timeout(LONGEST_WAIT, job.next()).await.ok()
            }
            _ => turn.wait(job.next()).await,
        };
        match reply {
            Some(Reply::Item(item)) => {
                let Text { stream, text, gap, pid } = item.decode()?;
                job.pid = job.pid.or(pid);
                // One byte for a bad one, or the offsets would run ahead of the real output's.
                let text = text.replace(char::REPLACEMENT_CHARACTER, "?");
                transcript.add(stream, gap, text.as_bytes());
                turn.mention(&text);
            }
            Some(Reply::Answer(result)) => break Some(result),
            None => break None,
        }
    };
    job.shown = transcript.ends();
    job.pid.into_iter().for_each(|pid| around.shown.put(pid.to_string(), job.shown));
    let answer = transcript.show(job.pid.filter(|_| around.catalog.allows(proc::Stdout::NAME)));
    Ok(match ending {
        Some(Ok(result)) => {
            let exit: Exit = result.decode()?;
            let may_be_shell = job.args["language"].is_nil()
                && exit.exit_code == Some(1)
                && SHELL_AS_PYTHON.iter().any(|sign| answer.text.contains(sign));
            let mut answer = answer.noting(in_words(exit));
            if may_be_shell {
                answer.note("This ran as Python. For a shell command, pass language=\"bash\"");
            }
            answer
        }
        Some(Err(error)) if answer.text.is_empty() => return Err(error),
        Some(Err(error)) => answer.failing(&error, Some(&job.tool)),
        None => answer.going_on(),
    })
}

/// `proc.wait`, with the output that has not been shown yet, as far as the agent may read it.
pub async fn wait(job: &mut Job, turn: &mut Turn<'_>, around: &Surroundings<'_>) -> Result<Answer> {
    let Some(pid) = job.args["pid"].as_u64() else {
        return Ok(job.result(turn).await?.map(in_words).map(Answer::text).unwrap_or_default());
    };
    let from = around.shown.take(&pid.to_string()).unwrap_or_default();
    around.shown.put(pid.to_string(), from);
    let mut out = open_output(around, proc::Stdout::NAME, pid, from[0]).await?;
    let mut err = open_output(around, proc::Stderr::NAME, pid, from[1]).await?;
    let (mut transcript, mut exit) = (Transcript::from(from), None);
    while exit.is_none() || out.is_some() || err.is_some() {
        let next = async {
            tokio::select! {
                reply = next_of(&mut out) => (Some(Stream::Stdout), reply),
                reply = next_of(&mut err) => (Some(Stream::Stderr), reply),
                reply = job.next(), if exit.is_none() => (None, reply),
            }
        };
        let Some(next) = turn.wait(next).await else { break };
        match next {
            (Some(stream), Reply::Item(item)) => {
                let Output { data, gap, .. } = item.decode()?;
                transcript.add(stream, gap, &data);
                turn.mention(&String::from_utf8_lossy(&data));
            }
            (Some(Stream::Stdout), Reply::Answer(_)) => out = None,
            (Some(Stream::Stderr), Reply::Answer(_)) => err = None,
            (None, Reply::Answer(result)) => exit = Some(result?.decode()?),
            (None, Reply::Item(_)) => {}
        }
    }
    around.shown.put(pid.to_string(), transcript.ends());
    let exit = exit.filter(|_| out.is_none() && err.is_none());
    Ok(transcript.show(Some(pid)).noting(exit.map_or_else(|| still_running(pid), in_words)))
}

/// One page of `proc.stdout` or `proc.stderr`.
pub async fn output(job: &mut Job, turn: &mut Turn<'_>) -> Result<Answer> {
    let (mut bytes, mut start) = (Vec::new(), job.args["offset"].as_u64().unwrap_or(0));
    let (mut answer, mut has_ended) = (Answer::default(), false);
    while bytes.len() <= PAGE && !has_ended {
        match turn.wait(job.next()).await {
            Some(Reply::Item(item)) => {
                let Output { data, offset, gap } = item.decode()?;
                if let Some(gap) = gap {
                    if !bytes.is_empty() {
                        break;
                    }
                    answer.note(format!("The {gap} bytes before these are no longer kept"));
                    start = offset;
                }
                bytes.extend(data.0);
                turn.hasten();
            }
            Some(Reply::Answer(result)) => has_ended = result.map(|_| true)?,
            None => break,
        }
    }
    let page = if has_ended { &bytes } else { whole_characters(&bytes[..bytes.len().min(PAGE)]) };
    answer.text = readable(page);
    let next = start + page.len() as u64;
    Ok(answer.noting(if has_ended {
        "End of the output".into()
    } else {
        format!("Go on with offset={next}")
    }))
}

async fn open_output(
    around: &Surroundings<'_>,
    call: &str,
    pid: u64,
    offset: u64,
) -> Result<Option<RawCall>> {
    if !around.catalog.allows(call) {
        return Ok(None);
    }
    let args = Payload::of(&proc::Stdout { pid, offset: Some(offset) });
    around.client.open_raw(call, args, Options::default()).await.map(Some)
}

async fn next_of(call: &mut Option<RawCall>) -> Reply {
    match call {
        Some(call) => call.next().await,
        None => pending().await,
    }
}

fn in_words(Exit { exit_code, signal, timed_out, reason }: Exit) -> String {
    let how = match (exit_code, signal) {
        _ if timed_out => "Killed at its `timeout`".to_owned(),
        (Some(code), _) => format!("Exit code {code}"),
        (None, Some(signal)) => format!("Killed by signal {signal}"),
        (None, None) => "Ended".to_owned(),
    };
    reason.map_or_else(|| how.clone(), |reason| format!("{how}: {reason}"))
}
