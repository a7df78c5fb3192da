//! The process between the drill and its daemon, which owns that daemon and its temporary home.
//!
//! The drill cannot clean up after its own SIGKILL, but the kernel closes its pipes. So however the
//! drill ends, the warden sees the end of its input, kills the daemon and deletes the home.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, io};

use agentsd_runtime::home::Home;
use futures_util::StreamExt;
use rustix::process::{self, WaitOptions};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook_tokio::Signals;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::cli::failure::{Failure, Outcome};
use crate::cli::output;
use crate::disk::blocking;

/// The starts of the names of variables that are meant for the user's own daemon, or for whichever
/// service the drill runs in.
const FOREIGN_VARIABLES: [&str; 5] =
    ["AGENTSD_", "JOURNAL_STREAM", "LISTEN_", "NOTIFY_SOCKET", "WATCHDOG_"];
const LAST_LINES: usize = 8;
const DYING: Duration = Duration::from_millis(100);
/// Drivers die with their daemon, so this is only for a program that one of them left behind.
const STRAGGLERS: Duration = Duration::from_secs(5);

/// The drill's hold on its warden.
pub struct Warden {
    pub home: PathBuf,
    process: Child,
    lifeline: ChildStdin,
    last_words: JoinHandle<String>,
}

impl Warden {
    /// `configuration` is one line.
    pub async fn spawn(configuration: &str) -> Outcome<Self> {
        let spawned = Self::try_spawn(configuration).await;
        let warden = spawned.map_err(|cause| Failure::io("cannot start a daemon", &cause))?;
        if warden.home.as_os_str().is_empty() {
            return Err(gone(warden.last_words).await);
        }
        Ok(warden)
    }

    async fn try_spawn(configuration: &str) -> io::Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        // In a group of its own, where a Ctrl-C does not reach.
        command.args(["drill", "--warden"]).process_group(0);
        command.env_clear().envs(env::vars_os().filter(|(name, _)| !is_foreign(name)));
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (Some(mut lifeline), Some(stdout), Some(stderr)) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take())
        else {
            return Err(io::Error::other("its pipes are missing"));
        };
        lifeline.write_all(format!("{configuration}\n").as_bytes()).await?;
        let home = BufReader::new(stdout).split(0).next_segment().await?.unwrap_or_default();
        let home = OsStr::from_bytes(&home).into();
        Ok(Self { home, process, lifeline, last_words: tokio::spawn(last_lines(stderr)) })
    }

    /// Awaits `work`, unless the daemon ends by itself. Returns once nothing is left of the daemon.
    pub async fn watch_over<T>(mut self, work: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            _ = self.process.wait() => Err(Failure::failed("the drill's daemon is gone")),
        };
        drop(self.lifeline);
        // A failed call may be the first sign of the daemon's end, but the warden knows the cause.
        match self.process.wait().await {
            Ok(status) if !status.success() => Err(gone(self.last_words).await),
            _ => outcome,
        }
    }
}

async fn gone(last_words: JoinHandle<String>) -> Failure {
    let words = timeout(STRAGGLERS, last_words).await.ok().and_then(Result::ok);
    Failure::failed(format!("the drill's daemon is gone\n{}", words.unwrap_or_default()))
}

/// The warden's whole life: reads a configuration, prints the home, and waits.
pub async fn serve() -> Outcome {
    let failed = |cause| Failure::io("cannot run a daemon in a temporary home", &cause);
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP]).map_err(failed)?;
    let home = make_home().map_err(failed)?;
    // The daemon's orphans come here, so that their end can be waited for.
    let _ = process::set_child_subreaper(Some(process::getpid()));
    output::print_bytes(&[home.path().as_os_str().as_bytes(), &[0]].concat())?;

    let mut daemon = Command::new(env::current_exe().map_err(failed)?);
    daemon.arg("--home").arg(home.path()).arg("serve").stdin(Stdio::null()).stdout(Stdio::null());
    let mut daemon = daemon.spawn().map_err(failed)?;
    tokio::select! {
        _ = daemon.wait() => {}
        _ = blocking(|| io::copy(&mut io::stdin(), &mut io::sink())) => {}
        _ = signals.next() => {}
    }
    // A dying daemon's sockets close before it can be reaped, so the drill may have left first.
    let ended = timeout(DYING, daemon.wait()).await;
    let _ = daemon.kill().await;
    let reap_all = || while process::wait(WaitOptions::empty()).is_ok() {};
    let _ = timeout(STRAGGLERS, blocking(reap_all)).await;
    match ended {
        Ok(status) => Err(Failure::failed(status.map_err(failed)?.to_string())),
        Err(_) => Ok(()),
    }
}

fn make_home() -> io::Result<TempDir> {
    let mut configuration = String::new();
    io::stdin().read_line(&mut configuration)?;
    let mut folder = TempDir::with_prefix("agentsd-drill-")?;
    if Home::under(&folder).check_socket_path().is_err() {
        folder = TempDir::with_prefix_in("agentsd-drill-", "/tmp")?;
    }
    fs::write(Home::under(&folder).config, configuration)?;
    Ok(folder)
}

fn is_foreign(variable: &OsStr) -> bool {
    // A proxy on this machine would be given even the requests to the loopback.
    variable.as_bytes().to_ascii_uppercase().ends_with(b"_PROXY")
        || FOREIGN_VARIABLES.iter().any(|start| variable.as_bytes().starts_with(start.as_bytes()))
}

async fn last_lines(log: impl AsyncRead + Unpin) -> String {
    let (mut log, mut lines) = (BufReader::new(log), VecDeque::new());
    loop {
        let mut line = Vec::new();
        if !matches!((&mut log).take(4096).read_until(b'\n', &mut line).await, Ok(1..)) {
            return lines.into_iter().collect();
        }
        lines.push_back(String::from_utf8_lossy(&line).into_owned());
        lines.drain(..lines.len().saturating_sub(LAST_LINES));
    }
}
