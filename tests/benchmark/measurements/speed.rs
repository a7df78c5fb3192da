//! How fast calls are while nothing goes wrong.

use std::time::Instant;
use std::{fs, thread};

use agentsd_runtime::syscalls::{Syscall, memory, timer};
use agentsd_runtime::wire::limits::KIB;
use anyhow::{Result, anyhow, ensure};

use crate::connection::{Connection, Request};
use crate::daemon::{AGENT, Daemon};
use crate::relay;
use crate::rounds::{self, ROUND, median_time};
use crate::table::{Row, Target, Unit};

const IN_FLIGHT: u32 = 64;
const WRITERS: usize = 64;

pub fn latency() -> Result<Vec<Row>> {
    let [ours, floor, ratio] = beside_relay(&Daemon::start()?, "timer.now", timer::Now::default())?;
    Ok(vec![ours, floor, ratio.with_target(Target::AtMost(2.0))])
}

pub fn read() -> Result<Vec<Row>> {
    let daemon = Daemon::start()?;
    Ok(beside_relay(&daemon, "fs.read of 1 KiB", daemon.file_to_read(AGENT, KIB)?)?.into())
}

pub fn throughput() -> Result<Vec<Row>> {
    let daemon = Daemon::start()?;
    let rate = rounds::repeat(&mut saturation(&daemon)?)?;
    let row = Row::new(format!("timer.now, {IN_FLIGHT} in flight"), rate, Unit::PerSecond);
    Ok(vec![row.with_target(Target::AtLeast(100_000.0))])
}

pub fn audit() -> Result<Vec<Row>> {
    let audited = Daemon::start_from("AGENTSD_BIN_WITH_AUDIT")?;
    let unaudited = Daemon::start_from("AGENTSD_BIN_WITHOUT_AUDIT")?;
    let [with, without] =
        rounds::alternate([&mut saturation(&audited)?, &mut saturation(&unaudited)?])?;
    ensure!(has_audited(&audited)?, "the build with the audit log wrote none");
    ensure!(!has_audited(&unaudited)?, "the build without the audit log wrote one");
    let cost = Row::new("its cost", 100.0 * (1.0 - with / without), Unit::Percent);
    Ok(vec![
        Row::new("throughput with the audit log", with, Unit::PerSecond),
        Row::new("throughput with it compiled out", without, Unit::PerSecond),
        cost.with_target(Target::AtMost(10.0)),
    ])
}

pub fn write() -> Result<Vec<Row>> {
    let daemon = Daemon::start()?;
    let writers = (0..WRITERS).map(|writer| {
        let (key, value) = (format!("key-{writer}"), vec![0xff_u8; 100].into());
        let write = Request::new(memory::Write { key, value, ..Default::default() });
        Ok((daemon.connect(AGENT)?, write))
    });
    let mut writers = writers.collect::<Result<Vec<_>>>()?;
    let rate = rounds::repeat(&mut || rate_on_threads(&mut writers))?;
    let what = format!("durable memory.write of 100 bytes, {WRITERS} writers");
    Ok(vec![Row::new(what, rate, Unit::PerSecond)])
}

/// The relay carries the very same frames, for the same client code.
fn beside_relay(daemon: &Daemon, what: &str, args: impl Syscall) -> Result<[Row; 3]> {
    let (mut agent, request) = (daemon.connect(AGENT)?, Request::new(args));
    agent.round_trip(&request)?;
    let [ours, floor] = relay::with(agent.result()?, |relay| {
        let mut through_daemon = || median_time(|| agent.round_trip(&request));
        let mut through_relay = || median_time(|| relay.round_trip(&request));
        rounds::alternate([&mut through_daemon, &mut through_relay])
    })?;
    Ok([
        Row::new(format!("{what}, median round trip"), ours, Unit::Seconds),
        Row::new("the same frames through a bare relay", floor, Unit::Seconds),
        Row::new("ratio", ours / floor, Unit::Times),
    ])
}

fn saturation(daemon: &Daemon) -> Result<impl FnMut() -> Result<f64>> {
    let (mut agent, now) = (daemon.connect(AGENT)?, Request::new(timer::Now::default()));
    Ok(move || agent.saturate(&now, IN_FLIGHT))
}

fn has_audited(daemon: &Daemon) -> Result<bool> {
    let mut files = fs::read_dir(daemon.home.state.join("audit"))?.flatten();
    Ok(files.any(|file| file.metadata().is_ok_and(|file| file.len() > 0)))
}

/// One round in which each caller has a thread and one call open, and its calls a second.
fn rate_on_threads(callers: &mut [(Connection, Request)]) -> Result<f64> {
    let (began, goes_on) = (Instant::now(), &rounds::lasting(ROUND));
    let calls = thread::scope(|scope| {
        let threads = callers.iter_mut().map(|(connection, request)| {
            scope.spawn(move || rounds::time_each(goes_on, || connection.round_trip(request)))
        });
        let counts = threads
            .collect::<Vec<_>>()
            .into_iter()
            .map(|thread| Ok(thread.join().map_err(|_| anyhow!("a caller panicked"))??.len()));
        counts.sum::<Result<usize>>()
    })?;
    Ok(calls as f64 / began.elapsed().as_secs_f64())
}
