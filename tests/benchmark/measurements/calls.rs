//! How fast small calls are while nothing goes wrong.

use std::fs;

use agentsd_runtime::syscalls::{Syscall, timer};
use agentsd_runtime::wire::limits::KIB;
use anyhow::{Result, ensure};

use crate::caller::Caller;
use crate::connection::Request;
use crate::daemon::{AGENT, Daemon};
use crate::peers::{dbus, nats, relay};
use crate::programs;
use crate::report::Bound::{AtLeast, AtMost, Below};
use crate::report::{Row, Unit};
use crate::rounds::alternate;

const IN_FLIGHT: u32 = 64;
const ROUND_TRIP: &str = "`timer.now`, round trip";
const SATURATED: &str = "`timer.now`, 64 in flight";

pub fn latency() -> Result<Vec<Row>> {
    let row = beside_relay(&Daemon::start()?, ROUND_TRIP, timer::Now::default())?;
    Ok(vec![row.ratio_must_be(AtMost(1.5))])
}

pub fn read() -> Result<Vec<Row>> {
    let daemon = Daemon::start()?;
    let row = beside_relay(&daemon, "`fs.read` of 1 KiB", daemon.file_to_read(AGENT, KIB)?)?;
    Ok(vec![row.ratio_must_be(AtMost(2.5))])
}

pub fn dbus() -> Result<Vec<Row>> {
    let (mut bus, daemon) = (dbus::Bus::start()?, Daemon::start()?);
    let mut agent = asking_the_time(&daemon)?;
    let (times, rates) = (latencies(&mut agent, &mut bus)?, throughputs(&mut agent, &mut bus)?);
    Ok(vec![
        Row::beside(dbus::NAME, ROUND_TRIP, times, Unit::Seconds).ratio_must_be(Below(1.0)),
        Row::beside(dbus::NAME, SATURATED, rates, Unit::PerSecond).figure_must_be(AtLeast(1e5)),
    ])
}

pub fn throughput() -> Result<Vec<Row>> {
    let (mut nats, daemon) = (nats::Nats::start()?, Daemon::start()?);
    let rates = throughputs(&mut asking_the_time(&daemon)?, &mut nats)?;
    Ok(vec![Row::beside(nats::NAME, SATURATED, rates, Unit::PerSecond).ratio_must_be(AtLeast(0.7))])
}

pub fn audit() -> Result<Vec<Row>> {
    let audited = Daemon::start()?;
    let unaudited = Daemon::start_from(&programs::named_by("AGENTSD_BIN_WITHOUT_AUDIT")?, &[])?;
    let rates = throughputs(&mut asking_the_time(&audited)?, &mut asking_the_time(&unaudited)?)?;
    ensure!(has_audited(&audited)?, "the build with the audit log wrote none");
    ensure!(!has_audited(&unaudited)?, "the build without the audit log wrote one");
    let row = Row::beside("no audit log", SATURATED, rates, Unit::PerSecond);
    Ok(vec![row.ratio_must_be(AtLeast(0.9))])
}

fn beside_relay(daemon: &Daemon, what: &str, args: impl Syscall) -> Result<Row> {
    let (mut agent, request) = (daemon.connect(AGENT)?, Request::new(args));
    agent.round_trip(&request)?;
    let mut relay = relay::answering(agent.result()?)?.repeating(request.clone());
    let times = latencies(&mut agent.repeating(request), &mut relay)?;
    Ok(Row::beside(relay::NAME, what, times, Unit::Seconds))
}

fn latencies(ours: &mut impl Caller, theirs: &mut impl Caller) -> Result<[f64; 2]> {
    alternate([&mut || ours.latency(), &mut || theirs.latency()])
}

fn throughputs(ours: &mut impl Caller, theirs: &mut impl Caller) -> Result<[f64; 2]> {
    alternate([&mut || ours.throughput(IN_FLIGHT), &mut || theirs.throughput(IN_FLIGHT)])
}

fn asking_the_time(daemon: &Daemon) -> Result<impl Caller> {
    Ok(daemon.connect(AGENT)?.repeating(Request::new(timer::Now::default())))
}

fn has_audited(daemon: &Daemon) -> Result<bool> {
    let mut files = fs::read_dir(daemon.home.state.join("audit"))?.flatten();
    Ok(files.any(|file| file.metadata().is_ok_and(|file| file.len() > 0)))
}
