//! Checks every line into a temporary file, and only then writes the keys.

use std::cell::Cell;
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, Seek, Write as _};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use agentsd_runtime::client::{Client, RawCall};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::memory::Write;
use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::wire::{Options, Payload};
use agentsd_runtime::{Error, clock};

use super::line::Line;
use super::{Args, keys};
use crate::cli::context::Context;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::{human, output, progress};
use crate::disk::blocking;

/// The largest value, with each of its bytes escaped.
const LINE_BYTES: usize = 100 * MIB;
/// Writes that wait together share a commit.
const WRITES_IN_FLIGHT: usize = 512;
const BYTES_IN_FLIGHT: usize = 8 * MIB;
const MOST_PROBLEMS: usize = 10;

pub async fn run(args: &Args, context: &Context) -> Outcome {
    let (name, input) = open(args.file())?;
    let client = context.connect(args.agent.as_deref()).await?;
    let checked = Arc::new(AtomicU64::new(0));
    let checking = blocking({
        let (name, checked) = (name.clone(), checked.clone());
        move || spool(&name, BufReader::new(input), &checked)
    });
    let label = || format!("checked {}", keys(checked.load(Relaxed)));
    let spool = progress::during_changing(label, checking).await??;

    let (total, written) = (checked.load(Relaxed), Cell::new(0));
    let writes = Writes { client, name, written: &written, open: VecDeque::new(), bytes: 0 };
    let label = || format!("imported {} of {}", human::count(written.get()), keys(total));
    let work = writes.make(BufReader::new(spool), total, args.scope.as_ref());
    progress::during_changing(label, work).await?;
    let expired = match total - written.get() {
        0 => String::new(),
        count => format!("; {} had expired", human::count(count)),
    };
    output::done("imported", &(keys(written.get()) + &expired))
}

fn open(file: Option<&Path>) -> Outcome<(String, Box<dyn Read + Send>)> {
    let Some(file) = file else {
        if io::stdin().is_terminal() {
            return Err(Failure::usage("name a file to import, or pipe one in"));
        }
        return Ok(("standard input".into(), Box::new(io::stdin())));
    };
    let name = file.display().to_string();
    let file = File::open(file).map_err(|cause| Failure::io(format!("cannot read {name}"), &cause));
    Ok((name, Box::new(file?)))
}

/// A file with no name that holds the lines, each with its number, if all are good.
fn spool(name: &str, mut input: impl BufRead, count: &AtomicU64) -> Outcome<File> {
    let mut spool = BufWriter::new(tempfile::tempfile().map_err(spool_failure)?);
    let (mut bytes, mut problems) = (Vec::new(), Vec::new());
    for number in 1_u64.. {
        bytes.clear();
        let read = input.by_ref().take(LINE_BYTES as u64).read_until(b'\n', &mut bytes);
        if read.map_err(|cause| Failure::io(format!("cannot read {name}"), &cause))? == 0 {
            break;
        }
        match check(&bytes) {
            Ok(None) => {}
            Ok(Some(line)) => {
                spool.write_all(Payload::of(&(number, line)).as_bytes()).map_err(spool_failure)?;
                count.fetch_add(1, Relaxed);
            }
            Err(problem) => problems.push(format!("{name}, line {number}: {problem}")),
        }
        if problems.len() == MOST_PROBLEMS || bytes.len() == LINE_BYTES {
            break;
        }
    }
    if !problems.is_empty() {
        return Err(Failure::failed(format!("nothing was imported\n{}", problems.join("\n"))));
    }
    let mut spool = spool.into_inner().map_err(|cause| spool_failure(cause.into_error()))?;
    spool.rewind().map_err(spool_failure)?;
    Ok(spool)
}

/// `None` for a blank line.
fn check(bytes: &[u8]) -> Result<Option<Line>, String> {
    if bytes.len() == LINE_BYTES {
        return Err(format!("it is over {} MiB long; put each key on a line", LINE_BYTES / MIB));
    }
    let text = str::from_utf8(bytes).map_err(|cause| format!("{cause}; save the file as UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}').trim_end();
    (!text.is_empty()).then(|| Line::parse(text, clock::now())).transpose()
}

fn spool_failure(cause: impl std::fmt::Display) -> Failure {
    let folder = std::env::temp_dir();
    let folder = folder.display();
    Failure::failed(format!(
        "cannot keep a working copy in {folder}: {cause}; set TMPDIR elsewhere"
    ))
}

/// Sent in the order of the lines, so that of two with one key the later stays.
struct Writes<'a> {
    client: Client,
    name: String,
    written: &'a Cell<u64>,
    /// Each with its line number and its size.
    open: VecDeque<(RawCall, u64, usize)>,
    bytes: usize,
}

impl Writes<'_> {
    async fn make(mut self, mut spool: impl Read, total: u64, scope: Option<&String>) -> Outcome {
        for _ in 0..total {
            let (number, Line { key, value, expires }) =
                rmp_serde::from_read(&mut spool).map_err(spool_failure)?;
            while self.open.len() >= WRITES_IN_FLIGHT || self.bytes >= BYTES_IN_FLIGHT {
                self.finish_oldest().await?;
            }
            let ttl = expires.map(|time| time - clock::now());
            if ttl.is_some_and(|ttl| ttl <= 0.0) {
                continue;
            }
            let write = Write { key, value, ttl, scope: scope.cloned(), if_version: None };
            let args = Payload::of(&write);
            let size = args.size();
            let call = self.client.open_raw(Write::NAME, args, Options::default()).await;
            let call = call.map_err(|error| self.failure(number, error))?;
            self.open.push_back((call, number, size));
            self.bytes += size;
        }
        while !self.open.is_empty() {
            self.finish_oldest().await?;
        }
        Ok(())
    }

    async fn finish_oldest(&mut self) -> Outcome {
        if let Some((call, number, size)) = self.open.pop_front() {
            call.finish().await.map_err(|error| self.failure(number, error))?;
            self.bytes -= size;
            self.written.set(self.written.get() + 1);
        }
        Ok(())
    }

    fn failure(&self, number: u64, error: Error) -> Failure {
        let Failure { exit, message } = error.into();
        let (name, written) = (&self.name, keys(self.written.get()));
        let fate = format!("It stopped after {written}, and can be run again.");
        Failure::new(exit, format!("{name}, line {number}: {message}\n{fate}"))
    }
}
