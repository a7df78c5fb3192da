//! `agentsd confine`: a process that confines itself, and then becomes a driver under the same pid.
//!
//! Its standard input is a file in memory that holds the [`Plan`]. If it cannot start the driver, it
//! adds the reason there.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use rustix::fs::{MemfdFlags, memfd_create};

use super::Plan;

const REASON_BYTES: usize = 2048;

/// The daemon's end.
pub struct Trampoline {
    note: File,
    plan_bytes: u64,
}

impl Trampoline {
    pub fn prepare(plan: &Plan) -> io::Result<(Command, Self)> {
        let plan = rmp_serde::to_vec_named(plan).map_err(io::Error::other)?;
        let note = File::from(memfd_create("plan", MemfdFlags::CLOEXEC)?);
        note.write_all_at(&plan, 0)?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0("agentsd").arg("confine").stdin(note.try_clone()?);
        Ok((command, Self { note, plan_bytes: plan.len() as u64 }))
    }

    /// Why the process, which has ended, never became the driver.
    pub fn failure(&self) -> Option<String> {
        let mut reason = [0; REASON_BYTES];
        let length = self.note.read_at(&mut reason, self.plan_bytes).ok()?;
        (length > 0).then(|| String::from_utf8_lossy(&reason[..length]).into())
    }
}

/// The whole `main` of `agentsd confine`.
pub fn main() -> ExitCode {
    match take_plan() {
        Ok((plan, mut note)) => {
            let Err(cause) = become_driver(&plan);
            let _ = write!(note, "{cause}");
        }
        Err(_) => _ = writeln!(io::stderr(), "agentsd: `confine` is for the daemon to start"),
    }
    ExitCode::FAILURE
}

fn take_plan() -> io::Result<(Plan, File)> {
    let (mut note, mut plan) = (File::from(io::stdin().as_fd().try_clone_to_owned()?), Vec::new());
    // Only a file in memory has seals, so nobody's terminal is waited on.
    rustix::fs::fcntl_get_seals(&note)?;
    note.read_to_end(&mut plan)?;
    Ok((rmp_serde::from_slice(&plan).map_err(io::Error::other)?, note))
}

fn become_driver(plan: &Plan) -> io::Result<Infallible> {
    let mut command = plan.confined(true)?;
    if let Some(grant) = &plan.grant {
        let own: [&Path; 2] = [&plan.state_folder, &plan.program];
        let spared: Vec<_> = own.into_iter().filter(|it| it.starts_with(&*plan.state)).collect();
        crate::sandbox::cover_in_place(grant, &spared).map_err(|error| {
            let driver = &plan.driver;
            io::Error::other(format!(
                "its agent's grant cannot be enforced: {}; see `agentsd doctor`, or set \
                 `drivers.{driver}.sandbox` to off",
                error.message
            ))
        })?;
    }
    Err(command.stdin(Stdio::null()).exec())
}
