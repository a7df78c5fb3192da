//! A real `agentsd serve`, and the ways to reach it.

use std::fs::File;
use std::ops::Deref;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use agentsd_runtime::Result;
use agentsd_runtime::client::{Client, Endpoint};
use agentsd_runtime::home::DEFAULT_AGENT;
use agentsd_runtime::syscalls::sys::{self, DriverStatus, Report, State};
use agentsd_runtime::wire::{OPERATOR, Options, Payload};
use rustix::process::{PidfdFlags, pidfd_open, pidfd_send_signal};
use serde_json::Value;

use crate::process::{self, Signal};
use crate::{Site, raw, until, until_some};

/// The daemon is killed after this, which ends any call that a test would wait on for ever.
const LONGEST_LIFE: Duration = Duration::from_secs(300);
const LOG: &str = "daemon.log";
const LOG_LINES_SHOWN: usize = 60;

/// Dropping this kills the daemon and all under it. If the test has failed, it prints the daemon's
/// log; if the daemon or a driver has panicked, it fails the test.
pub struct Daemon {
    site: Site,
    child: Child,
    _lifeline: mpsc::Sender<()>,
}

impl Daemon {
    /// In a new site, with [this configuration](Site::configure).
    pub async fn start(config: &str) -> Self {
        Self::start_in(&Site::new(config)).await
    }

    /// In a new site, with no configuration file.
    pub async fn with_defaults() -> Self {
        Self::start_in(&Site::empty()).await
    }

    pub async fn start_in(site: &Site) -> Self {
        Self::start_by(site, site.command("serve")).await
    }

    /// Runs a command that becomes the daemon, and waits until no driver is still `starting`.
    pub async fn start_by(site: &Site, mut command: Command) -> Self {
        let log = File::options().create(true).append(true).open(site.path(LOG)).expect("a log");
        command.stdout(log.try_clone().expect("a log")).stderr(log);
        let mut daemon = Self::spawn(site, command);
        until("the daemon to serve", async || {
            assert_eq!(daemon.exit_status(), None, "the daemon has ended");
            let report = daemon.try_status().await;
            report.is_ok_and(|report| report.drivers.iter().all(|d| d.state != State::Starting))
        })
        .await;
        daemon
    }

    /// Does not wait, and leaves the command's output where it goes.
    pub fn spawn(site: &Site, mut command: Command) -> Self {
        end_with_this_thread(&mut command);
        let child = command.spawn().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
        let (lifeline, cut) = mpsc::channel();
        let handle = handle_of(child.id());
        std::thread::spawn(move || {
            if cut.recv_timeout(LONGEST_LIFE) == Err(RecvTimeoutError::Timeout) {
                eprintln!("the test has run for {LONGEST_LIFE:?}; killing its daemon");
                handle.iter().for_each(kill);
            }
        });
        Self { site: site.clone(), child, _lifeline: lifeline }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The standard error of every daemon that this site has had.
    pub fn log(&self) -> String {
        self.site.read(LOG)
    }

    pub fn signal(&self, signal: Signal) {
        process::signal(self.pid(), signal);
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the daemon's status")
    }

    pub async fn until_ended(&mut self) -> ExitStatus {
        until_some("the daemon to end", async || self.exit_status()).await
    }

    /// Stops it with SIGTERM, and gives back the site for the next.
    pub async fn stop(mut self) -> Site {
        self.signal(Signal::TERM);
        assert_eq!(self.until_ended().await.code(), Some(0));
        self.site.clone()
    }

    /// Sends SIGKILL to it and to all under it, and gives back the site for the next.
    pub fn crash(self) -> Site {
        self.site.clone()
    }

    pub fn endpoint(&self, agent: &str) -> Endpoint {
        self.home().endpoint_of(agent).expect("an agent's name")
    }

    /// A new connection as the agent `default`.
    pub async fn client(&self) -> Client {
        self.client_as(DEFAULT_AGENT).await
    }

    pub async fn operator(&self) -> Client {
        self.client_as(OPERATOR).await
    }

    pub async fn client_as(&self, agent: &str) -> Client {
        let client = self.connect(agent).await;
        client.unwrap_or_else(|error| panic!("cannot connect as {agent}: {error}"))
    }

    /// A new connection as the agent `default`, past its `hello`.
    pub async fn raw(&self) -> raw::Connection {
        self.raw_as(DEFAULT_AGENT).await
    }

    pub async fn raw_as(&self, agent: &str) -> raw::Connection {
        let mut connection = self.stranger().await;
        let greeted = connection.hello(&self.endpoint(agent)).await;
        greeted.unwrap_or_else(|error| panic!("cannot connect as {agent}: {error}"));
        connection
    }

    /// A new connection that has said nothing yet.
    pub async fn stranger(&self) -> raw::Connection {
        raw::Connection::open(&self.home().socket).await
    }

    pub async fn status(&self) -> Report {
        self.try_status().await.expect("the daemon's status")
    }

    pub async fn driver(&self, name: &str) -> DriverStatus {
        let found = self.status().await.drivers.into_iter().find(|driver| driver.name == name);
        found.unwrap_or_else(|| panic!("there is no driver {name}"))
    }

    /// `what` completes the sentence "waiting for the driver to".
    pub async fn until_driver(
        &self,
        name: &str,
        what: &str,
        holds: impl Fn(&DriverStatus) -> bool,
    ) -> DriverStatus {
        let what = format!("the {name} driver to {what}");
        until_some(&what, async || Some(self.driver(name).await).filter(&holds)).await
    }

    pub async fn until_state(&self, name: &str, state: State) -> DriverStatus {
        self.until_driver(name, &format!("be {state}"), |driver| driver.state == state).await
    }

    /// Waits until the driver runs as another process than `old`.
    pub async fn until_renewed(&self, name: &str, old: u32) -> DriverStatus {
        let renewed = |d: &DriverStatus| d.state == State::Running && d.pid != Some(old);
        self.until_driver(name, "run as a new process", renewed).await
    }

    /// Waits until the driver runs.
    pub async fn pid_of(&self, name: &str) -> u32 {
        self.until_state(name, State::Running).await.pid.expect("the pid of a running driver")
    }

    /// Sends the driver SIGKILL, and waits for its successor.
    pub async fn kill_driver(&self, name: &str) -> DriverStatus {
        let pid = self.pid_of(name).await;
        process::signal(pid, Signal::KILL);
        self.until_renewed(name, pid).await
    }

    /// With the [words](Site::words) of `command`, or the configured command if it is empty.
    pub async fn replace(&self, name: &str, command: &str) -> Result<DriverStatus> {
        let command = Some(self.words(command)).filter(|words| !words.is_empty());
        self.operator().await.call(sys::Replace { driver: name.into(), command }).await
    }

    /// Writes [the configuration](Site::configure), and reloads it.
    pub async fn reload(&self, config: &str) -> Result<sys::Reloaded> {
        self.configure(config);
        self.operator().await.call(sys::Reload {}).await
    }

    async fn connect(&self, agent: &str) -> Result<Client> {
        Client::connect(self.endpoint(agent)).await
    }

    async fn try_status(&self) -> Result<Report> {
        self.connect(OPERATOR).await?.call(sys::Status {}).await
    }
}

impl Deref for Daemon {
    type Target = Site;

    fn deref(&self) -> &Site {
        &self.site
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let family = process::descendants(self.pid()).into_iter().filter_map(handle_of);
            let family: Vec<_> = family.collect();
            let _ = self.child.kill();
            family.iter().for_each(kill);
            let _ = self.child.wait();
        }
        let log = self.log();
        if std::thread::panicking() {
            let lines: Vec<_> = log.lines().collect();
            let last = &lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..];
            eprintln!("The daemon's log ends:\n{}", last.join("\n"));
        } else {
            assert!(!log.contains("panicked at"), "the daemon or a driver panicked:\n{log}");
        }
    }
}

/// Calls that the syscall table has no type for, such as misspelt ones.
pub trait ByName {
    fn by_name(&self, name: &str, args: Value) -> impl Future<Output = Result<Value>> + Send;
}

impl ByName for Client {
    async fn by_name(&self, name: &str, args: Value) -> Result<Value> {
        self.open_raw(name, Payload::of(&args), Options::default()).await?.finish().await?.decode()
    }
}

/// Unlike a pid, this can never come to mean another process.
fn handle_of(pid: u32) -> Option<OwnedFd> {
    pidfd_open(process::id(pid), PidfdFlags::empty()).ok()
}

fn kill(handle: &OwnedFd) {
    let _ = pidfd_send_signal(handle, Signal::KILL);
}

/// So that a test run that is itself killed leaves no daemon.
#[expect(unsafe_code)]
pub(crate) fn end_with_this_thread(command: &mut Command) {
    let arm = || Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?);
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(arm) };
}
