//! Ends what the drivers started, when the daemon itself is killed.
//!
//! The kernel kills the drivers with the daemon, but their children would go to init. So every driver
//! gets a mark in its environment, and a small process waits for the daemon's end and kills whatever
//! carries it. Built-in drivers start nothing, so it runs only once some other program is a driver.

use std::ffi::OsString;
use std::process::{ExitCode, Stdio};

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use tokio::process::{Child, Command};

use super::children::Children;

pub const MARK_VARIABLE: &str = "AGENTSD_DRIVER_OF";
/// A process may fork while it is being found, so the search is made again.
const SWEEPS: usize = 100;

/// The janitor lives as long as the returned child's input stays open.
pub fn spawn(mark: &str, children: &Children) -> std::io::Result<Child> {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("agentsd").args(["janitor", mark]).env_clear().process_group(0);
    let child =
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    child.id().map(|pid| children.register(pid));
    Ok(child)
}

/// The janitor's whole `main`.
pub fn janitor(mark: &str) -> ExitCode {
    let _ = rustix::thread::set_name(c"agentsd-janitor");
    let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
    let mark = OsString::from(format!("{MARK_VARIABLE}={mark}"));
    let environment =
        ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    for _ in 0..SWEEPS {
        let Ok(mut system) = System::new() else { return ExitCode::FAILURE };
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, environment);
        let marked =
            system.processes().values().filter(|process| process.environ().contains(&mark));
        if marked.filter(|process| process.kill()).count() == 0 {
            break;
        }
    }
    ExitCode::SUCCESS
}
