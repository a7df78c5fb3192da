//! What a caller notices when its driver is killed or replaced.

use std::thread;
use std::time::Duration;

use agentsd_runtime::syscalls::sys;
use agentsd_runtime::wire::OPERATOR;
use agentsd_tests::process::Signal;
use anyhow::Result;

use crate::caller::Caller;
use crate::connection::Request;
use crate::daemon::{AGENT, Daemon};
use crate::peers::{nginx, runit};
use crate::programs;
use crate::report::Bound::AtMost;
use crate::report::{Row, Unit};
use crate::rounds::{ROUND, alternate};

/// Of each of the three drivers.
const KILLS_WITH_A_CALL_OPEN: usize = 2;

type Probe = (&'static str, Request);

pub fn kill() -> Result<Vec<Row>> {
    let (mut runit, daemon) = (runit::Runit::start()?, Daemon::start()?);
    let probes = daemon.probes()?;
    let ours = |(driver, probe): &Probe| daemon.time_restart(driver, AGENT, probe);
    let (ours, theirs) = each_beside(&probes, ours, || runit.time_restart())?;
    let mut rows = Vec::from_iter(probes.iter().zip(ours).map(|((driver, _), ours)| {
        let what = format!("SIGKILL of {driver} to its next answer");
        Row::beside(runit::NAME, what, [ours, theirs], Unit::Seconds).ratio_must_be(AtMost(1.5))
    }));

    let (kills, mut lost) = (KILLS_WITH_A_CALL_OPEN * probes.len(), [0.0; 2]);
    for (driver, probe) in probes.iter().cycle().take(kills) {
        let mut agent = daemon.connect(AGENT)?;
        agent.queue(probe);
        kill_with_a_call_open(daemon.pid_of(driver)?, &mut || Ok(agent.flush()?))?;
        lost[0] += f64::from(agent.receive_ok().is_err());
        lost[1] += f64::from(!runit.answers_across(kill_with_a_call_open)?);
    }
    let what = format!("Open calls lost, in {kills} kills");
    rows.push(Row::beside(runit::NAME, what, lost, Unit::Count).figure_must_be(AtMost(0.0)));
    Ok(rows)
}

pub fn replace() -> Result<Vec<Row>> {
    let ((nginx, mut client), daemon) = (nginx::Nginx::start()?, Daemon::start()?);
    let probes = daemon.probes()?;
    let ours = |(driver, probe): &Probe| {
        let mut operator = daemon.connect(OPERATOR)?;
        let replace = sys::Replace { driver: (*driver).into(), command: None };
        let mut agent = daemon.connect(AGENT)?.repeating(probe.clone());
        agent.longest_stall(|| operator.call(replace).map(drop))
    };
    let (ours, theirs) = each_beside(&probes, ours, || client.longest_stall(|| nginx.upgrade()))?;
    let [fs, memory, timer] = [0, 1, 2].map(|index| {
        let what = format!("Longest stall in a hot replace of {}", probes[index].0);
        Row::beside(nginx::NAME, what, [ours[index], theirs], Unit::Seconds)
    });
    Ok(vec![fs.ratio_must_be(AtMost(1.5)), memory, timer])
}

/// Each turn begins with a rest, so that none meets the aftermath of the one before.
fn each_beside(
    probes: &[Probe; 3],
    ours: impl Fn(&Probe) -> Result<f64>,
    mut theirs: impl FnMut() -> Result<f64>,
) -> Result<([f64; 3], f64)> {
    let rested = |turn: &mut dyn FnMut() -> Result<f64>| {
        thread::sleep(ROUND);
        turn()
    };
    let [ours @ .., theirs] = alternate([
        &mut || rested(&mut || ours(&probes[0])),
        &mut || rested(&mut || ours(&probes[1])),
        &mut || rested(&mut || ours(&probes[2])),
        &mut || rested(&mut theirs),
    ])?;
    Ok((ours, theirs))
}

/// The process is frozen first, so the call reaches it and gets no answer.
fn kill_with_a_call_open(pid: u32, send: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    const TAKES_HOLD: Duration = Duration::from_millis(20);

    programs::signal(pid, Signal::STOP)?;
    thread::sleep(TAKES_HOLD);
    send()?;
    thread::sleep(TAKES_HOLD);
    programs::signal(pid, Signal::KILL)
}
