//! How fast files are streamed and trees are searched, and what ten times the files cost.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use agentsd_runtime::syscalls::fs::{FAMILY, Glob, Grep, Read};
use anyhow::{Result, ensure};

use crate::connection::{Connection, Request};
use crate::daemon::{AGENT, Daemon};
use crate::host;
use crate::peers::relay;
use crate::programs::{find, succeed};
use crate::report::Bound::{AtLeast, AtMost, Below};
use crate::report::{Bound, Row, TENTH, Unit};
use crate::rounds::{self, alternate, median_time};

const LARGE_FILE: usize = 2048 * relay::CHUNK;

const HEADERS: &str = "/usr/include";

/// One is on a handful of lines, and the other on thousands.
const PATTERNS: [&str; 2] = ["pthread_mutex_timedlock", r"typedef\s+struct"];

const SIZES: [usize; 2] = [1_000_000, 100_000];

/// Ten times the files, and sorting them takes a little more than ten times as long.
const GROWTH: Bound = AtMost(12.0);

pub fn stream() -> Result<Vec<Row>> {
    let daemon = Daemon::start()?;
    let read = Read { stream: Some(true), ..daemon.file_to_read(AGENT, LARGE_FILE)? };
    let file = daemon.home.workspaces.join(AGENT).join(&*read.path);
    fs::File::open(&file)?.sync_all()?;
    let (mut agent, mut relay) = (daemon.connect(AGENT)?, relay::streaming(&file)?);

    let rate = |connection: &mut Connection| {
        let took = rounds::time(|| {
            let (_, bytes) = connection.skim_items()?;
            ensure!(bytes > LARGE_FILE, "{bytes} bytes came, of {LARGE_FILE}");
            Ok(())
        });
        took.map(|seconds| LARGE_FILE as f64 / seconds)
    };
    let mut ours = || {
        agent.queue(&Request::new(read.clone()));
        rate(&mut agent)
    };
    let rates = alternate([&mut ours, &mut || rate(&mut relay)])?;
    let what = format!("A file of {} MB, streamed", LARGE_FILE / 1_000_000);
    Ok(vec![
        Row::beside(relay::NAME, what, rates, Unit::BytesPerSecond).ratio_must_be(AtLeast(0.4)),
    ])
}

pub fn grep() -> Result<Vec<Row>> {
    let (rg, daemon) = (find("rg", "ripgrep")?, daemon_reading(HEADERS.as_ref())?);
    let (mut agent, mut rows) = (daemon.connect(AGENT)?, Vec::new());
    for pattern in PATTERNS {
        let grep =
            Request::new(Grep { path: HEADERS.into(), pattern: pattern.into(), ..Grep::default() });
        let (lines, theirs) = (count_items(&mut agent, &grep)?, ripgrep(&rg, pattern)?);
        ensure!(lines == theirs, "for {pattern}, fs.grep found {lines} lines and ripgrep {theirs}");
        let times = alternate([
            &mut || median_time(|| count_items(&mut agent, &grep).map(drop)),
            &mut || median_time(|| ripgrep(&rg, pattern).map(drop)),
        ])?;
        let what = format!("`fs.grep` of `{HEADERS}`, {lines} lines found");
        rows.push(Row::beside("ripgrep", what, times, Unit::Seconds).ratio_must_be(AtMost(1.3)));
    }
    Ok(rows)
}

pub fn walks() -> Result<Vec<Row>> {
    let shapes = [walks_in("1,000 a folder", 1000)?, walks_in("in one folder", usize::MAX)?];
    Ok(shapes.into_iter().flatten().collect())
}

fn walks_in(shape: &str, per_folder: usize) -> Result<Vec<Row>> {
    let scratch = tempfile::tempdir()?;
    let trees = SIZES.map(|files| scratch.path().join(files.to_string()));
    trees.iter().zip(SIZES).try_for_each(|(top, files)| plant(top, files, per_folder))?;
    rustix::fs::syncfs(fs::File::open(&scratch)?)?;

    // Each finds one file in ten.
    let glob = |top: &PathBuf| {
        Request::new(Glob { path: top.into(), pattern: "**/*0.txt".into(), case_sensitive: None })
    };
    let grep = |top: &PathBuf| {
        Request::new(Grep { path: top.into(), pattern: "needle".into(), ..Grep::default() })
    };
    let mut rows = Vec::new();
    for (call, requests) in
        [("fs.glob", trees.each_ref().map(glob)), ("fs.grep", trees.each_ref().map(grep))]
    {
        // A daemon for each size, so that each has a peak of its own.
        let daemons = [daemon_reading(scratch.path())?, daemon_reading(scratch.path())?];
        let time = |size: usize| {
            let mut agent = daemons[size].connect(AGENT)?;
            rounds::time(|| {
                let (found, files) = (count_items(&mut agent, &requests[size])?, SIZES[size]);
                ensure!(found == files / 10, "{call} found {found} of {files} files");
                Ok(())
            })
        };
        let times = alternate([&mut || time(0), &mut || time(1)])?;
        let peak = |size: usize| host::peak_rss(daemons[size].pid_of(FAMILY)?);
        let what = format!("`{call}` of a million files, {shape}");
        rows.extend([
            Row::beside(TENTH, what, times, Unit::Seconds).ratio_must_be(GROWTH),
            Row::beside(TENTH, "Peak RSS of the fs driver", [peak(0)?, peak(1)?], Unit::Mebibytes)
                .ratio_must_be(Below(2.0)),
        ]);
    }
    Ok(rows)
}

/// Most of the files are links to a few, since a million inodes are slow to make and may be scarce.
fn plant(top: &Path, files: usize, per_folder: usize) -> io::Result<()> {
    let path = |n: usize| top.join(format!("{}/file-{n}.txt", n / per_folder));
    for n in 0..files {
        if n % per_folder == 0 {
            fs::create_dir_all(top.join((n / per_folder).to_string()))?;
        }
        match n % 1000 {
            0 => fs::write(path(n), "a line with a needle in it\n")?,
            1..10 => fs::write(path(n), "a line with only hay in it\n")?,
            _ => fs::hard_link(path(n - n % 1000 + n % 10), path(n))?,
        }
    }
    Ok(())
}

fn daemon_reading(folder: &Path) -> Result<Daemon> {
    let daemon = Daemon::start()?;
    let grant = format!("{{allow: [fs.*], read: [{}]}}", serde_json::to_string(folder)?);
    daemon.reconfigure(&format!("agents: {{{AGENT}: {grant}}}")).map(|()| daemon)
}

fn count_items(agent: &mut Connection, request: &Request) -> Result<usize> {
    agent.queue(request);
    Ok(agent.skim_items()?.0)
}

/// The same files and the same fields, through a pipe. It keeps all its threads, and so does not sort.
fn ripgrep(program: &Path, pattern: &str) -> Result<usize> {
    let options = ["--no-config", "--hidden", "--line-number", pattern, HEADERS];
    let output = succeed(Command::new(program).args(options))?;
    Ok(output.iter().filter(|&&byte| byte == b'\n').count())
}
