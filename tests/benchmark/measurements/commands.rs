//! What a confined command costs: its start, and its output.

use std::process::{Command, Stdio};

use agentsd_runtime::syscalls::proc;
use agentsd_runtime::wire::limits::MIB;
use anyhow::{Result, ensure};

use crate::connection::{Connection, Request};
use crate::daemon::{AGENT, Daemon};
use crate::programs::find;
use crate::report::Bound::AtMost;
use crate::report::{Row, TENTH, Unit};
use crate::rounds::{self, alternate, median_time};

/// The least that gives `/bin/true` a root, `/proc` and `/dev`. It has neither Landlock nor seccomp.
const BUBBLEWRAP: &str = "--unshare-all --ro-bind / / --proc /proc --dev /dev /bin/true";
const OUTPUT_BYTES: u64 = 2_000_000_000;

pub fn start() -> Result<Vec<Row>> {
    let mut bwrap = Command::new(find("bwrap", "bubblewrap")?);
    bwrap.args(BUBBLEWRAP.split(' ')).stdin(Stdio::null());
    let daemon = Daemon::start()?;
    let mut agent = daemon.connect(AGENT)?;
    let mut ours = || run_true(&mut agent);
    let mut theirs = || {
        ensure!(bwrap.status()?.success(), "bwrap failed");
        Ok(())
    };
    let times = alternate([&mut || median_time(&mut ours), &mut || median_time(&mut theirs)])?;
    let first = rounds::repeat(&mut || {
        let daemon = Daemon::start()?;
        let mut agent = daemon.connect(AGENT)?;
        rounds::time(|| run_true(&mut agent))
    })?;
    Ok(vec![
        Row::beside("bubblewrap", "A confined `/bin/true`, start to end", times, Unit::Seconds)
            .ratio_must_be(AtMost(1.0)),
        Row::new("A daemon's first command", first, Unit::Seconds),
    ])
}

fn run_true(agent: &mut Connection) -> Result<()> {
    let pid = agent.call(proc::Spawn { cmd: "/bin/true".into(), ..Default::default() })?.pid;
    ensure!(agent.call(proc::Wait { pid })?.exit_code == Some(0), "/bin/true failed");
    Ok(())
}

pub fn output() -> Result<Vec<Row>> {
    let time_and_peak = |bytes| -> Result<_> {
        let daemon = Daemon::start()?;
        let took = rounds::time(|| read_all(&mut daemon.connect(AGENT)?, bytes))?;
        // The keeper is still there, and holds the end of the output.
        Ok((took, daemon.peak_rss()?))
    };
    let (whole, tenth) = (time_and_peak(OUTPUT_BYTES)?, time_and_peak(OUTPUT_BYTES / 10)?);
    Ok(vec![
        Row::beside(TENTH, "2 GB through `proc.stdout`", [whole.0, tenth.0], Unit::Seconds),
        Row::beside(TENTH, "Peak RSS of all processes", [whole.1, tenth.1], Unit::Mebibytes)
            .ratio_must_be(AtMost(1.1)),
    ])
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
