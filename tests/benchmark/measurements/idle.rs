//! A daemon with nothing to do, beside supervisord.

use std::thread;
use std::time::Duration;

use agentsd_runtime::syscalls::sys;
use agentsd_runtime::wire::OPERATOR;
use anyhow::{Result, bail};

use crate::daemon::{AGENT, Daemon};
use crate::desktop;
use crate::host::{self, ProcessorTime};
use crate::peers::supervisord::{NAME, Supervisord};
use crate::programs::{self, succeed};
use crate::report::Bound::{AtLeast, AtMost, Below};
use crate::report::{Row, Unit};
use crate::rounds::{alternate, median_time};

const REST: Duration = Duration::from_secs(10);
/// Longer than a process waits before it lets go of the code of its start.
const SETTLE: Duration = Duration::from_secs(2);

pub fn footprint() -> Result<Vec<Row>> {
    let (screen, (_sound, pulse)) = (desktop::screen()?, desktop::sound_server()?);
    let mut peer = Supervisord::start()?;
    let daemon = Daemon::start_with(&[("DISPLAY", &screen.display()), ("PULSE_SERVER", &pulse)])?;
    let drivers = programs::until(|| count_if_all_run(&daemon))?;
    use_briefly(&daemon)?;
    peer.status()?;

    let times = || [ProcessorTime::of(&daemon.pids()), ProcessorTime::of(&[peer.pid()])];
    let [ours, theirs] = times();
    thread::sleep(REST);
    let [ours_now, theirs_now] = times();
    let spent = [ours_now?.seconds_since(&ours?), theirs_now?.seconds_since(&theirs?)];
    let shares = spent.map(|seconds| 100.0 * seconds / REST.as_secs_f64());
    let sizes = [daemon.pss()?, host::pss(peer.pid())?];
    let ours = daemon.pids().into_iter().map(host::anonymous_pss).sum::<Result<_>>()?;
    let anonymous = [ours, host::anonymous_pss(peer.pid())?];
    drop(daemon);

    let what = format!("Idle PSS, with all {drivers} drivers");
    Ok(vec![
        Row::beside(NAME, what, sizes, Unit::Mebibytes).ratio_must_be(Below(1.0)),
        Row::beside(NAME, "The part of it that no file backs", anonymous, Unit::Mebibytes),
        Row::beside(NAME, "Their share of a core", shares, Unit::Percent)
            .figure_must_be(Below(0.5)),
        Row::new("Idle PSS, with only fs, memory and timer", pss_with_three()?, Unit::Mebibytes)
            .figure_must_be(AtMost(15.0)),
    ])
}

pub fn status() -> Result<Vec<Row>> {
    let (mut peer, daemon) = (Supervisord::start()?, Daemon::start()?);
    let times = alternate([&mut || time_status(&daemon), &mut || median_time(|| peer.status())])?;
    let row = Row::beside("supervisorctl", "`agentsd status`", times, Unit::Seconds);
    Ok(vec![row.speedup_must_be(AtLeast(20.0))])
}

/// One round, from the command's start to its end.
pub fn time_status(daemon: &Daemon) -> Result<f64> {
    median_time(|| succeed(daemon.command().arg("status")).map(drop))
}

fn count_if_all_run(daemon: &Daemon) -> Result<usize> {
    let drivers = daemon.drivers()?;
    match drivers.iter().find(|driver| driver.state != sys::State::Running) {
        Some(it) => bail!("{} is {}: {}", it.name, it.state, it.reason.as_deref().unwrap_or("")),
        None => Ok(drivers.len()),
    }
}

fn pss_with_three() -> Result<f64> {
    let daemon = Daemon::start()?;
    let kept = daemon.probes()?.map(|(driver, _)| driver);
    for other in daemon.drivers()?.into_iter().filter(|it| !kept.contains(&it.name.as_str())) {
        daemon.connect(OPERATOR)?.call(sys::Stop { driver: other.name })?;
    }
    use_briefly(&daemon)?;
    thread::sleep(REST);
    daemon.pss()
}

/// So that the code of a call and of `status` is in the figure.
fn use_briefly(daemon: &Daemon) -> Result<()> {
    thread::sleep(SETTLE);
    let mut agent = daemon.connect(AGENT)?;
    for (_, probe) in daemon.probes()? {
        agent.round_trip(&probe)?;
    }
    succeed(daemon.command().arg("status")).map(drop)
}
