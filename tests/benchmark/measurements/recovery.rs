//! How long a caller waits when its driver is killed or replaced.

use std::thread;
use std::time::Instant;

use agentsd_runtime::syscalls::sys;
use agentsd_runtime::wire::OPERATOR;
use anyhow::{Context, Result, anyhow};
use rustix::process::{Pid, Signal, kill_process};

use crate::connection::Request;
use crate::daemon::{AGENT, Daemon};
use crate::rounds::{self, quantile};
use crate::table::{Row, Unit};

pub fn kill() -> Result<Vec<Row>> {
    for_each_driver("SIGKILL to next answer", |daemon, driver, probe| {
        let status = daemon.drivers()?.into_iter().find(|status| status.name == driver);
        let pid = status.and_then(|status| Pid::from_raw(status.pid?.try_into().ok()?));
        let (pid, mut agent) = (pid.context("the driver has no pid")?, daemon.connect(AGENT)?);
        let began = Instant::now();
        kill_process(pid, Signal::KILL)?;
        agent.round_trip(probe)?;
        Ok(began.elapsed().as_secs_f64())
    })
}

pub fn replace() -> Result<Vec<Row>> {
    for_each_driver("longest stall in a hot replace", |daemon, driver, probe| {
        let (mut agent, mut operator) = (daemon.connect(AGENT)?, daemon.connect(OPERATOR)?);
        let replace = sys::Replace { driver: driver.to_owned(), command: None };
        let replacing = thread::spawn(move || operator.call(replace));
        let mut times = rounds::time_each(|| !replacing.is_finished(), || agent.round_trip(probe))?;
        replacing.join().map_err(|_| anyhow!("the operator's thread panicked"))??;
        Ok(quantile(&mut times, 100))
    })
}

fn for_each_driver(
    what: &str,
    seconds: fn(&Daemon, &str, &Request) -> Result<f64>,
) -> Result<Vec<Row>> {
    let daemon = Daemon::start()?;
    let rows = daemon.probes()?.into_iter().map(|(driver, probe)| {
        let median = rounds::repeat(&mut || seconds(&daemon, driver, &probe))?;
        Ok(Row::new(format!("{what}, {driver}"), median, Unit::Seconds))
    });
    rows.collect()
}
