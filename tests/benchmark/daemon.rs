//! A daemon to measure, with default settings, in a home of its own.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use agentsd_runtime::home::Home;
use agentsd_runtime::syscalls::{fs as files, memory, sys, timer};
use agentsd_runtime::wire::OPERATOR;
use agentsd_tests::process::{Signal, descendants};
use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::connection::{Connection, Request};
use crate::host;
use crate::programs::{self, Server};

pub const AGENT: &str = "agent";
pub const NEIGHBOUR: &str = "neighbour";

const CONFIGURATION: &str = "\
agents:
  agent: {allow: [fs.*, hid.*, memory.*, proc.*, timer.*]}
  neighbour: {allow: [fs.*, timer.*]}
";
const PROGRAM: &str = "agentsd";

pub struct Daemon {
    pub home: Home,
    server: Server,
}

impl Daemon {
    pub fn start() -> Result<Self> {
        Self::start_with(&[])
    }

    pub fn start_with(environment: &[(&str, &str)]) -> Result<Self> {
        Self::start_from(&programs::named_by("AGENTSD_BIN")?, environment)
    }

    pub fn start_from(program: &Path, environment: &[(&str, &str)]) -> Result<Self> {
        let folder = TempDir::new()?;
        let (home, copy) = (Home::under(&folder), folder.path().join(PROGRAM));
        // A copy, so that no other process shares its pages and lowers its PSS.
        fs::copy(program, &copy).with_context(|| format!("cannot copy {}", program.display()))?;
        // Or writing it back would compete with the first rounds.
        File::open(&copy)?.sync_all()?;
        fs::write(&home.config, CONFIGURATION)?;

        let mut serve = command_in(folder.path());
        serve.arg("serve").env_clear().envs(environment.iter().copied()).stdin(Stdio::null());
        let mut server = Server::start(folder, &mut serve)?;
        let mut agent = server.until_ready(|| Connection::to(home.endpoint_of(AGENT)?))?;
        let daemon = Self { home, server };
        daemon.probes()?.iter().try_for_each(|(_, probe)| agent.round_trip(probe))?;
        Ok(daemon)
    }

    pub fn connect(&self, agent: &str) -> Result<Connection> {
        Connection::to(self.home.endpoint_of(agent)?)
    }

    /// The command line, led to this daemon.
    pub fn command(&self) -> Command {
        command_in(self.folder())
    }

    /// What `--home` takes.
    pub fn folder(&self) -> &Path {
        self.server.folder()
    }

    pub fn reconfigure(&self, configuration: &str) -> Result<()> {
        fs::write(&self.home.config, configuration)?;
        self.connect(OPERATOR)?.call(sys::Reload {}).map(drop)
    }

    /// Puts a file into `agent`'s workspace, and gives the call that reads it.
    pub fn file_to_read(&self, agent: &str, bytes: usize) -> Result<files::Read> {
        let name = format!("{bytes}.bin");
        fs::write(self.home.workspaces.join(agent).join(&name), vec![b'x'; bytes])?;
        Ok(files::Read { path: name.into(), ..Default::default() })
    }

    /// A call by [`AGENT`] that takes next to no work, for each driver that has files or a store.
    pub fn probes(&self) -> Result<[(&'static str, Request); 3]> {
        Ok([
            (files::FAMILY, Request::new(self.file_to_read(AGENT, 1)?)),
            (memory::FAMILY, Request::new(memory::List::default())),
            (timer::FAMILY, Request::new(timer::List {})),
        ])
    }

    pub fn drivers(&self) -> Result<Vec<sys::DriverStatus>> {
        Ok(self.connect(OPERATOR)?.call(sys::Status {})?.drivers)
    }

    pub fn pid_of(&self, driver: &str) -> Result<u32> {
        let status = self.drivers()?.into_iter().find(|status| status.name == driver);
        status.and_then(|status| status.pid).with_context(|| format!("{driver} is not running"))
    }

    /// Kills `driver`, and gives the seconds until it has answered `probe` for `agent`.
    pub fn time_restart(&self, driver: &str, agent: &str, probe: &Request) -> Result<f64> {
        let (pid, mut agent, began) = (self.pid_of(driver)?, self.connect(agent)?, Instant::now());
        programs::signal(pid, Signal::KILL)?;
        agent.round_trip(probe)?;
        Ok(began.elapsed().as_secs_f64())
    }

    /// The supervisor, and all under it.
    pub fn pids(&self) -> Vec<u32> {
        let supervisor = self.server.process.id();
        [vec![supervisor], descendants(supervisor)].concat()
    }

    pub fn pss(&self) -> Result<f64> {
        self.pids().into_iter().map(host::pss).sum()
    }

    /// The sum of each process's own peak, which errs on the high side.
    pub fn peak_rss(&self) -> Result<f64> {
        // An init may be on its way out, and a spare keeper may or may not be there.
        let is_lasting = |pid: &u32| {
            let name = fs::read_to_string(format!("/proc/{pid}/comm"));
            name.is_ok_and(|name| !["agentsd-init", "agentsd-spare"].contains(&name.trim()))
        };
        self.pids().into_iter().filter(is_lasting).map(host::peak_rss).sum()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.connect(OPERATOR).and_then(|mut operator| operator.call(sys::Shutdown {})).is_ok() {
            let _ = self.server.process.wait();
        }
    }
}

fn command_in(folder: &Path) -> Command {
    let mut command = Command::new(folder.join(PROGRAM));
    command.arg("--home").arg(folder).env_remove("AGENTSD_TOKEN");
    command
}
