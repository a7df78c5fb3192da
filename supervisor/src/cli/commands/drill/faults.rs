//! The harm that the drill can do to a driver. Each fault returns once the driver serves again.

use std::cell::Cell;
use std::time::Duration;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::sys::{self, State};
use rustix::process::Signal;
use serde::Serialize;
use tokio::time::{Instant, sleep, timeout};

use super::PATIENCE;
use super::daemon::Daemon;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::process::Process;

const GLANCE: Duration = Duration::from_millis(3);

pub struct Faults<'a> {
    pub daemon: &'a Daemon,
    dealt: Cell<Dealt>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Dealt {
    pub kill: u64,
    pub freeze: u64,
    pub replace: u64,
}

/// The process that serves a driver's calls.
pub struct Serving {
    pub driver: &'static str,
    pub process: Process,
}

impl Dealt {
    pub fn total(self) -> u64 {
        self.kill + self.freeze + self.replace
    }
}

impl<'a> Faults<'a> {
    pub fn new(daemon: &'a Daemon) -> Self {
        Self { daemon, dealt: Cell::default() }
    }

    pub fn dealt(&self) -> Dealt {
        self.dealt.get()
    }

    pub async fn serving(&self, driver: &'static str) -> Outcome<Serving> {
        self.serving_but(driver, None).await
    }

    pub async fn kill(&self, old: Serving) -> Outcome<Serving> {
        self.send_kill(&old)?;
        self.successor(old).await
    }

    /// Nothing thaws the driver: the watchdog has to notice.
    pub async fn freeze(&self, old: Serving) -> Outcome<Serving> {
        let freeze = self.dealt().freeze + signal(&old, Signal::STOP)?;
        self.dealt.update(|dealt| Dealt { freeze, ..dealt });
        self.successor(old).await
    }

    pub async fn replace(&self, old: Serving) -> Outcome<Serving> {
        self.send_replace(&old).await?;
        self.successor(old).await
    }

    /// Kills the old process `delay` into its replacement.
    pub async fn replace_and_kill(&self, old: Serving, delay: Duration) -> Outcome<Serving> {
        let kill = async {
            sleep(delay).await;
            self.send_kill(&old)
        };
        tokio::try_join!(self.send_replace(&old), kill)?;
        self.successor(old).await
    }

    /// Offers a replacement that must be refused, and gives the daemon's reason.
    pub async fn offer_unfit(&self, driver: &str, command: Vec<String>) -> Outcome<String> {
        let replace = sys::Replace { driver: driver.to_owned(), command: Some(command) };
        match self.daemon.ask(replace).await {
            Err(error) if error.code == Code::Conflict => Ok(error.message),
            Err(error) => Err(error.into()),
            Ok(_) => Err(Failure::failed(format!("{driver} took an unfit replacement"))),
        }
    }

    /// At least this many deaths were not the drill's doing: crashes, or pings missed under load.
    pub async fn other_deaths(&self) -> Outcome<u64> {
        let drivers = self.daemon.ask(sys::Status {}).await?.drivers;
        let deaths: u64 = drivers.iter().map(|driver| driver.restarts).sum();
        Ok(deaths.saturating_sub(self.dealt().kill + self.dealt().freeze))
    }

    fn send_kill(&self, old: &Serving) -> Outcome {
        let kill = self.dealt().kill + signal(old, Signal::KILL)?;
        self.dealt.update(|dealt| Dealt { kill, ..dealt });
        Ok(())
    }

    async fn send_replace(&self, old: &Serving) -> Outcome {
        let replace = sys::Replace { driver: old.driver.to_owned(), command: None };
        let refused = |error| Failure::failed(format!("cannot replace {}: {error}", old.driver));
        self.daemon.ask(replace).await.map_err(refused)?;
        self.dealt.update(|dealt| Dealt { replace: dealt.replace + 1, ..dealt });
        Ok(())
    }

    async fn successor(&self, old: Serving) -> Outcome<Serving> {
        let Serving { driver, process } = old;
        timeout(PATIENCE, process.ended()).await.map_err(|_| {
            let pid = process.pid;
            Failure::failed(format!("the old {driver} driver (pid {pid}) outlasted {PATIENCE:?}"))
        })?;
        self.serving_but(driver, Some(process.pid)).await
    }

    async fn serving_but(&self, driver: &'static str, gone: Option<u32>) -> Outcome<Serving> {
        let began = Instant::now();
        loop {
            let sys::DriverStatus { state, pid, reason, stderr_tail, .. } =
                self.daemon.status_of(driver).await?;
            if let (State::Running, Some(pid)) = (state, pid.filter(|&pid| Some(pid) != gone))
                && let Some(process) = Process::child_of(self.daemon.pid, pid)
                    .map_err(|cause| Failure::io(format!("cannot watch pid {pid}"), &cause))?
            {
                return Ok(Serving { driver, process });
            }
            if matches!(state, State::Failing | State::Absent) || began.elapsed() > PATIENCE {
                let (reason, tail) = (reason.unwrap_or_default(), stderr_tail.join("\n"));
                let words = format!("the {driver} driver is {state}: {reason}\n{tail}");
                return Err(Failure::failed(words));
            }
            sleep(GLANCE).await;
        }
    }
}

/// How many faults that made: none if the process was gone already.
fn signal(Serving { driver, process }: &Serving, signal: Signal) -> Outcome<u64> {
    let failed = |cause| Failure::io(format!("cannot signal the {driver} driver"), &cause);
    process.signal(signal).map(u64::from).map_err(failed)
}
