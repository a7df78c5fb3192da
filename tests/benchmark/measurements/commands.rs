//! What a confined command costs: its start, and its output.

use std::process::{Command, Stdio};
use std::time::Instant;

use agentsd_runtime::syscalls::proc;
use agentsd_runtime::wire::limits::MIB;
use anyhow::{Context, Result, ensure};

use crate::connection::{Connection, Request};
use crate::daemon::{AGENT, Daemon};
use crate::rounds::{self, median_time};
use crate::table::{Row, Target, Unit};

/// The least that gives `/bin/true` a root, `/proc` and `/dev`. It has neither Landlock nor seccomp.
const BUBBLEWRAP: &str = "--unshare-all --ro-bind / / --proc /proc --dev /dev /bin/true";
const OUTPUTS: [u64; 2] = [200_000_000, 2_000_000_000];

pub fn start() -> Result<Vec<Row>> {
    let daemon = Daemon::start()?;
    let mut agent = daemon.connect(AGENT)?;
    let mut ours = || run_true(&mut agent);
    let first = rounds::repeat(&mut || {
        let daemon = Daemon::start()?;
        let (mut agent, began) = (daemon.connect(AGENT)?, Instant::now());
        run_true(&mut agent).map(|()| began.elapsed().as_secs_f64())
    })?;
    let theirs = || {
        let status =
            Command::new("bwrap").args(BUBBLEWRAP.split(' ')).stdin(Stdio::null()).status();
        ensure!(status.context("cannot run bwrap; install bubblewrap")?.success(), "bwrap failed");
        Ok(())
    };
    let [ours, theirs] =
        rounds::alternate([&mut || median_time(&mut ours), &mut || median_time(theirs)])?;
    Ok(vec![
        Row::new("proc.spawn of /bin/true and proc.wait, median", ours, Unit::Seconds),
        Row::new("bwrap --unshare-all", theirs, Unit::Seconds),
        Row::new("ratio", ours / theirs, Unit::Times).with_target(Target::AtMost(1.0)),
        Row::new("a daemon's first command, with no keeper ready", first, Unit::Seconds),
    ])
}

fn run_true(agent: &mut Connection) -> Result<()> {
    let pid = agent.call(proc::Spawn { cmd: "/bin/true".into(), ..Default::default() })?.pid;
    ensure!(agent.call(proc::Wait { pid })?.exit_code == Some(0), "/bin/true failed");
    Ok(())
}

pub fn output() -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let mut peaks = Vec::new();
    for bytes in OUTPUTS {
        let daemon = Daemon::start()?;
        let began = Instant::now();
        read_all(&mut daemon.connect(AGENT)?, bytes)?;
        let (took, size) = (began.elapsed().as_secs_f64(), bytes / 1_000_000);
        // The keeper is still there, and holds the end of the output.
        let peak = daemon.mebibytes("status", "VmHWM")?;
        rows.push(Row::new(
            format!("{size} MB through proc.stdout, lossless"),
            took,
            Unit::Seconds,
        ));
        rows.push(Row::new("peak RSS of supervisor, drivers and keeper", peak, Unit::Mebibytes));
        peaks.push(peak);
    }
    let growth = Row::new("peak RSS at ten times the output", peaks[1] / peaks[0], Unit::Times);
    rows.push(growth.with_target(Target::AtMost(1.1)));
    Ok(rows)
}

fn read_all(agent: &mut Connection, bytes: u64) -> Result<()> {
    let args = Some(["-c", &bytes.to_string(), "/dev/zero"].map(Into::into).into());
    let spawn =
        proc::Spawn { cmd: "head".into(), args, lossless: Some(true), ..Default::default() };
    let pid = agent.call(spawn)?.pid;
    agent.queue(&Request::new(proc::Stdout { pid, offset: None }));
    let mut read = 0;
    while agent.receive()?.0 == "item" {
        let item: proc::Output = agent.item()?.decode()?;
        ensure!(item.offset == read, "a gap after {} MiB", read / MIB as u64);
        read += item.data.len() as u64;
    }
    agent.result()?;
    ensure!(read == bytes, "{read} bytes came, of {bytes}");
    Ok(())
}
