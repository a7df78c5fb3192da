//! How fast trees are searched, and what ten times the files cost.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, io};

use agentsd_runtime::syscalls::fs::{FAMILY, Glob, Grep};
use agentsd_runtime::syscalls::sys;
use agentsd_runtime::wire::OPERATOR;
use anyhow::{Context, Result, ensure};

use crate::connection::{Connection, Request};
use crate::daemon::{AGENT, Daemon};
use crate::host;
use crate::rounds::{self, median_time};
use crate::table::{Row, Target, Unit};

const HEADERS: &str = "/usr/include";

/// One is on a handful of lines, and the other on thousands.
const PATTERNS: [&str; 2] = ["pthread_mutex_timedlock", r"typedef\s+struct"];

const SIZES: [usize; 2] = [100_000, 1_000_000];

/// Ten times the files, and sorting them takes a little more than ten times as long.
const GROWTH: Target = Target::AtMost(12.0);

pub fn grep() -> Result<Vec<Row>> {
    let daemon = daemon_reading(HEADERS.as_ref())?;
    let (mut agent, mut rows) = (daemon.connect(AGENT)?, Vec::new());
    for pattern in PATTERNS {
        let grep =
            Request::new(Grep { path: HEADERS.into(), pattern: pattern.into(), ..Grep::default() });
        let (lines, theirs) = (count_items(&mut agent, &grep)?, ripgrep(pattern)?);
        ensure!(lines == theirs, "for {pattern}, fs.grep found {lines} lines and ripgrep {theirs}");
        let [ours, theirs] = rounds::alternate([
            &mut || median_time(|| count_items(&mut agent, &grep).map(drop)),
            &mut || median_time(|| ripgrep(pattern).map(drop)),
        ])?;
        rows.extend([
            Row::new(format!("fs.grep of {HEADERS}, {lines} lines found"), ours, Unit::Seconds),
            Row::new("ripgrep, unsorted", theirs, Unit::Seconds),
            Row::new("ratio", ours / theirs, Unit::Times).with_target(Target::AtMost(1.3)),
        ]);
    }
    Ok(rows)
}

pub fn walks() -> Result<Vec<Row>> {
    Ok([walks_in("1,000 a folder", 1000)?, walks_in("all in one folder", usize::MAX)?]
        .into_iter()
        .flatten()
        .collect())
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
            let (mut agent, began) = (daemons[size].connect(AGENT)?, Instant::now());
            let found = count_items(&mut agent, &requests[size])?;
            ensure!(found == SIZES[size] / 10, "{call} found {found} of {} files", SIZES[size]);
            Ok(began.elapsed().as_secs_f64())
        };
        let [small, large] = rounds::alternate([&mut || time(0), &mut || time(1)])?;
        let peak =
            Row::new("the driver's peak RSS at 1,000,000", peak_of(&daemons[1])?, Unit::Mebibytes);
        rows.extend([
            Row::new(format!("{call} of 100,000 files, {shape}"), small, Unit::Seconds),
            Row::new("of 1,000,000", large, Unit::Seconds),
            Row::new("ratio", large / small, Unit::Times).with_target(GROWTH),
            Row::new("the driver's peak RSS at 100,000", peak_of(&daemons[0])?, Unit::Mebibytes),
            peak.with_target(Target::Below(2.0 * peak_of(&daemons[0])?)),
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
    fs::write(&daemon.home.config, format!("agents: {{{AGENT}: {grant}}}"))?;
    daemon.connect(OPERATOR)?.call(sys::Reload {})?;
    Ok(daemon)
}

fn peak_of(daemon: &Daemon) -> Result<f64> {
    let driver = daemon.drivers()?.into_iter().find(|driver| driver.name == FAMILY);
    let pid = driver.and_then(|driver| driver.pid).context("the fs driver is not running")?;
    host::mebibytes(&format!("/proc/{pid}/status"), "VmHWM")
}

fn count_items(agent: &mut Connection, request: &Request) -> Result<usize> {
    agent.queue(request);
    let mut items = 0;
    while agent.receive()?.0 == "item" {
        items += 1;
    }
    agent.result().map(|_| items)
}

/// The same files and the same fields, through a pipe. It keeps all its threads, and so does not sort.
fn ripgrep(pattern: &str) -> Result<usize> {
    let mut command = Command::new("rg");
    command
        .args(["--no-config", "--hidden", "--line-number", pattern, HEADERS])
        .stdout(Stdio::piped());
    let mut child = command.spawn().context("cannot run rg; install ripgrep")?;
    let mut output = Vec::new();
    child.stdout.take().context("no pipe")?.read_to_end(&mut output)?;
    ensure!(child.wait()?.success(), "rg found no {pattern} in {HEADERS}; install libc6-dev");
    Ok(output.iter().filter(|&&byte| byte == b'\n').count())
}
