//! How much memory the supervisor and its drivers take, at rest and at worst.

use std::time::Duration;

use agentsd_runtime::syscalls::sys;
use agentsd_runtime::wire::OPERATOR;
use agentsd_runtime::wire::limits::{KIB, MIB};
use anyhow::Result;

use crate::connection::Request;
use crate::daemon::{AGENT, Daemon, NEIGHBOUR};
use crate::rounds::{self, quantile};
use crate::table::{Row, Target, Unit};

const UNREAD_BYTES: usize = 2048 * MIB;
/// As many answers as a connection may have open, and answers as large as a frame allows.
const ANSWER_BYTES: [usize; 2] = [2 * MIB, 15 * MIB];
/// Enough for a daemon with no bound to take it all in.
const NEGLECT: Duration = Duration::from_secs(5);

pub fn idle() -> Result<Vec<Row>> {
    let without = |stopped: &[&str]| {
        let daemon = Daemon::start()?;
        for &driver in stopped {
            daemon.connect(OPERATOR)?.call(sys::Stop { driver: driver.into() })?;
        }
        daemon.mebibytes("smaps_rollup", "Pss")
    };
    let others = ["display", "input", "network", "proc"];
    let [all, three] = rounds::alternate([&mut || without(&[]), &mut || without(&others)])?;
    Ok(vec![
        Row::new("PSS of the supervisor and its idle drivers", all, Unit::Mebibytes)
            .with_target(Target::Below(27.0)),
        Row::new("the same with only fs, memory and timer", three, Unit::Mebibytes)
            .with_target(Target::AtMost(15.0)),
    ])
}

pub fn unread() -> Result<Vec<Row>> {
    let sections = ANSWER_BYTES.map(unread_in_answers_of).into_iter().collect::<Result<Vec<_>>>();
    Ok(sections?.into_iter().flatten().collect())
}

fn unread_in_answers_of(bytes: usize) -> Result<[Row; 4]> {
    let daemon = Daemon::start()?;
    let (mut agent, mut neighbour) = (daemon.connect(AGENT)?, daemon.connect(NEIGHBOUR)?);
    // From the driver that the neighbour keeps busy, which is the harder case.
    let small = Request::new(daemon.file_to_read(AGENT, KIB)?);
    let large = Request::new(daemon.file_to_read(NEIGHBOUR, bytes)?);
    let calls = UNREAD_BYTES.div_ceil(bytes);
    (0..calls).for_each(|_| neighbour.queue(&large));
    neighbour.flush()?;

    let mut times = rounds::time_each(rounds::lasting(NEGLECT), || agent.round_trip(&small))?;
    // Each process's own peak, so their sum errs on the high side.
    let peak = daemon.mebibytes("status", "VmHWM")?;
    // Refusing the calls would be a cheap way to stay small.
    let mut delivered = 0;
    for _ in 0..calls {
        delivered += u32::from(neighbour.receive()?.0 == "ok");
    }

    let what = format!("peak RSS, 2 GiB unread in answers of {} MiB", bytes / MIB);
    let share = 100.0 * f64::from(delivered) / calls as f64;
    Ok([
        Row::new(what, peak, Unit::Mebibytes).with_target(Target::Below(400.0)),
        Row::new("another agent's fs.read, median", quantile(&mut times, 50), Unit::Seconds),
        Row::new("another agent's fs.read, slowest", quantile(&mut times, 100), Unit::Seconds),
        Row::new("answers that were `ok` when read at last", share, Unit::Percent),
    ])
}
