//! A daemon to measure, with default settings, in a home of its own.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use agentsd_runtime::home::Home;
use agentsd_runtime::syscalls::{fs as files, memory, sys, timer};
use agentsd_runtime::wire::OPERATOR;
use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::connection::{Connection, Request};
use crate::{host, rounds};

pub const AGENT: &str = "agent";
pub const NEIGHBOUR: &str = "neighbour";

const CONFIGURATION: &str = "\
agents:
  agent: {allow: [fs.*, hid.*, memory.*, proc.*, timer.*]}
  neighbour: {allow: [fs.*]}
";
const START: Duration = Duration::from_secs(30);

pub struct Daemon {
    pub home: Home,
    process: Child,
    _folder: TempDir,
}

impl Daemon {
    pub fn start() -> Result<Self> {
        Self::start_from("AGENTSD_BIN")
    }

    /// `variable` holds the path of the program.
    pub fn start_from(variable: &str) -> Result<Self> {
        Self::start_with(variable, &[])
    }

    /// On the X server that `display` names.
    pub fn start_on(display: &str) -> Result<Self> {
        Self::start_with("AGENTSD_BIN", &[("DISPLAY", display)])
    }

    fn start_with(variable: &str, environment: &[(&str, &str)]) -> Result<Self> {
        let program = env::var_os(variable);
        let program = program.with_context(|| format!("{variable} is not set; run tests/bench"))?;
        let folder = TempDir::new()?;
        let (home, [copy, log]) =
            (Home::under(&folder), ["agentsd", "log"].map(|name| folder.path().join(name)));
        // A copy, so that no other process shares its pages and lowers its PSS.
        fs::copy(&program, &copy).with_context(|| format!("cannot copy {}", program.display()))?;
        // Or writing it back would compete with the first rounds.
        File::open(&copy)?.sync_all()?;
        fs::write(&home.config, CONFIGURATION)?;

        let mut serve = Command::new(copy);
        serve.arg("--home").arg(folder.path()).arg("serve").env_clear();
        serve.envs(environment.iter().copied());
        let process = serve.stdin(Stdio::null()).stderr(File::create(&log)?).spawn()?;
        let mut daemon = Self { home, process, _folder: folder };
        let has_time = rounds::lasting(START);
        while daemon.connect(AGENT).is_err() {
            if daemon.process.try_wait()?.is_some() || !has_time() {
                bail!("the daemon did not start: {}", fs::read_to_string(log)?);
            }
            thread::sleep(Duration::from_millis(10));
        }
        let mut agent = daemon.connect(AGENT)?;
        daemon.probes()?.iter().try_for_each(|(_, probe)| agent.round_trip(probe))?;
        Ok(daemon)
    }

    pub fn connect(&self, agent: &str) -> Result<Connection> {
        Connection::to(self.home.endpoint_of(agent)?)
    }

    /// Puts a file into `agent`'s workspace, and gives the call that reads it.
    pub fn file_to_read(&self, agent: &str, bytes: usize) -> Result<files::Read> {
        let name = format!("{bytes}.bin");
        fs::write(self.home.workspaces.join(agent).join(&name), vec![b'x'; bytes])?;
        Ok(files::Read { path: name.into(), ..Default::default() })
    }

    /// For each driver, a call by [`AGENT`] that takes it next to no work.
    pub fn probes(&self) -> Result<[(&'static str, Request); 3]> {
        Ok([
            (files::FAMILY, Request::new(self.file_to_read(AGENT, 1)?)),
            (memory::FAMILY, Request::new(memory::List::default())),
            (timer::FAMILY, Request::new(timer::Now::default())),
        ])
    }

    pub fn drivers(&self) -> Result<Vec<sys::DriverStatus>> {
        Ok(self.connect(OPERATOR)?.call(sys::Status {})?.drivers)
    }

    /// The sum of one field of `/proc/PID/file`, over the supervisor and all under it.
    pub fn mebibytes(&self, file: &str, field: &str) -> Result<f64> {
        let pids = agentsd_tests::process::descendants(self.process.id());
        // An init may be on its way out, and a spare keeper may or may not be there.
        let is_lasting = |pid: &u32| {
            let name = fs::read_to_string(format!("/proc/{pid}/comm"));
            name.is_ok_and(|name| !["agentsd-init", "agentsd-spare"].contains(&name.trim()))
        };
        let pids = pids.into_iter().filter(is_lasting).chain([self.process.id()]);
        pids.map(|pid| host::mebibytes(&format!("/proc/{pid}/{file}"), field)).sum()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let stop = self.connect(OPERATOR).and_then(|mut operator| operator.call(sys::Shutdown {}));
        if stop.is_err() {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}
