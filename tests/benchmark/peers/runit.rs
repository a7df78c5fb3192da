//! runit's `runsv`, over a service that has no state to load and answers each line with a line.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use agentsd_tests::process::Signal;
use anyhow::Result;
use tempfile::TempDir;

use crate::link::Link;
use crate::programs::{self, Server, find};
use crate::rounds;

pub const NAME: &str = "runit";
pub(super) const SERVICE: &str = "runit-service";

const SOCKET: &str = "service.sock";
/// runsv holds back a service that has run for under a second.
const STABLE_AFTER: Duration = Duration::from_millis(1100);

pub struct Runit {
    runsv: Server,
    service: Service,
}

impl Runit {
    pub fn start() -> Result<Self> {
        let folder = TempDir::new()?;
        let [run, socket] = ["run", SOCKET].map(|name| folder.path().join(name));
        fs::write(&run, format!("#!/bin/sh\nexec \"$BENCHMARK\" --play {SERVICE} {SOCKET}\n"))?;
        fs::set_permissions(run, Permissions::from_mode(0o755))?;
        let mut command = Command::new(find("runsv", "runit")?);
        let mut runsv =
            Server::start(folder, command.arg(".").env("BENCHMARK", env::current_exe()?))?;
        let service = runsv.until_ready(|| Service::over(UnixStream::connect(&socket)?))?;
        Ok(Self { runsv, service })
    }

    /// Kills the service, and gives the seconds until its successor has answered.
    pub fn time_restart(&mut self) -> Result<f64> {
        self.service.let_stabilise();
        rounds::time(|| {
            programs::signal(self.service.pid, Signal::KILL)?;
            self.reconnect()
        })
    }

    /// `kill` ends the process with this id, and calls what it is given once the process is frozen.
    pub fn answers_across(
        &mut self,
        kill: impl FnOnce(u32, &mut dyn FnMut() -> Result<()>) -> Result<()>,
    ) -> Result<bool> {
        self.service.let_stabilise();
        let Service { link, pid, .. } = &mut self.service;
        link.queue(&[b"\n"]);
        kill(*pid, &mut || Ok(link.flush()?))?;
        let is_answered = link.line().is_ok();
        self.reconnect().map(|()| is_answered)
    }

    fn reconnect(&mut self) -> Result<()> {
        let socket = self.runsv.folder().join(SOCKET);
        self.service = programs::until(|| Service::over(UnixStream::connect(&socket)?))?;
        Ok(())
    }
}

struct Service {
    link: Link,
    pid: u32,
    since: Instant,
}

impl Service {
    fn over(socket: UnixStream) -> Result<Self> {
        let mut link = Link::over(socket);
        link.queue(&[b"\n"]);
        Ok(Self { pid: link.line()?.parse()?, link, since: Instant::now() })
    }

    fn let_stabilise(&self) {
        thread::sleep(STABLE_AFTER.saturating_sub(self.since.elapsed()));
    }
}

/// The answer is its process id.
pub(super) fn serve(socket: &str) -> Result<()> {
    let _ = fs::remove_file(socket);
    let answer = format!("{}\n", std::process::id());
    for client in UnixListener::bind(socket)?.incoming() {
        let mut client = Link::over(client?);
        while client.line().is_ok() {
            client.queue(&[answer.as_bytes()]);
        }
    }
    Ok(())
}
