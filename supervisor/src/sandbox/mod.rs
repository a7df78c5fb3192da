//! The sandbox of a command. It needs neither root nor a helper program.
//!
//! 1. [`isolate`] gives the keeper new user, network, IPC and PID namespaces. Its next child is the
//!    sandbox's process 1.
//! 2. That child calls [`Sandbox::build`], for a file tree of the system folders and the grant's
//!    roots alone (`tree`), with `hide` and `protect` laid over it (`masks`, `covers`).
//! 3. The command passes through [`Walls`] between its fork and its exec: no capability, Landlock
//!    and seccomp. So it can undo none of this.
//!
//! The mounts are what enforces the grant. Landlock would not do alone: it stops neither `chmod`
//! nor `stat`, nor, on most kernels, a connection to a Unix socket.

mod covers;
mod masks;
mod mounts;
mod namespaces;
pub mod secrets;
mod tree;
mod walls;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use agentsd_runtime::grant::{Exceptions, Layout};
use agentsd_runtime::{Error, FilePath, Grant, Result};
use covers::Covers;
use masks::Masks;
pub use namespaces::isolate;
pub use tree::{HOME, SCRIPTS, temporary_folder};
pub use walls::Walls;

/// What a sandbox is made of.
pub struct Plan<'a> {
    pub layout: &'a Layout,
    /// What the system folders hold that is not everyone's to read, or is another agent's.
    pub secrets: &'a [FilePath],
    /// The most that the private folders may hold, which are in memory.
    pub scratch_bytes: Option<u64>,
    /// Files to put in the private folders.
    pub files: &'a [(PathBuf, &'a [u8])],
}

pub struct Sandbox {
    covers: Covers,
}

impl Sandbox {
    /// Moves this process, which is process 1 of an [`isolate`]d parent, into its own file tree.
    pub fn build(plan: &Plan<'_>) -> Result<(Self, Walls)> {
        namespaces::own_mounts()?;
        let reach = tree::enter(plan)?;
        let covers = Covers::lay(Masks::find(plan.layout, plan.secrets)?, &[])?;
        Ok((Self { covers }, Walls::raise(&reach)?))
    }

    /// Whether [`mend`](Self::mend) has anything to look after.
    pub fn has_covers(&self) -> bool {
        !self.covers.is_empty()
    }

    /// A file that is replaced from outside loses its cover. Call this often to put it back.
    pub fn mend(&mut self) {
        self.covers.mend();
    }
}

/// A grant's layout, for one who may change files.
pub fn survey(grant: &Grant) -> Result<Layout> {
    Ok(Layout::survey(grant, &Exceptions::compile(grant)?, true))
}

/// Lays the grant's `hide` and `protect`, and covers the daemon's own files, for this process and
/// its children, which keep the host's tree. What is `spared` stays reachable beneath a cover.
///
/// The process must have one thread. Afterwards it must give up mounting, or it could undo this.
pub fn cover_in_place(grant: &Grant, spared: &[&Path]) -> Result<()> {
    let mut layout = survey(grant)?;
    let reserved = std::mem::take(&mut layout.reserved);
    layout.reserved =
        reserved.into_iter().filter(|it| layout.root_of(it, false).is_some()).collect();
    let masks = Masks::find(&layout, &[])?;
    if masks.is_empty() {
        return Ok(());
    }
    let folder = std::env::current_dir();
    namespaces::own_user()?;
    namespaces::own_mounts()?;
    Covers::lay(masks, spared)?;
    // The working folder would still be the one beneath the covers.
    let moved =
        folder.and_then(std::env::set_current_dir).or_else(|_| std::env::set_current_dir("/"));
    moved.map_err(|cause| refusal("leave the working folder", cause))
}

/// Builds one sandbox, in processes of its own, and runs nothing in it. Blocks.
pub fn trial() -> Result<()> {
    let mut command = Command::new("/proc/self/exe");
    let ran = command.arg(TRIAL).stdin(Stdio::null()).output();
    let ran = ran.map_err(|cause| Error::from_io("cannot start a trial of the sandbox", cause))?;
    match String::from_utf8_lossy(&ran.stdout).trim() {
        _ if ran.status.success() => Ok(()),
        "" => Err(Error::unavailable(format!("the trial of a sandbox ended with {}", ran.status))),
        cause => Err(Error::unavailable(cause)),
    }
}

/// The word on the command line that leads to [`trial_main`].
pub const TRIAL: &str = "sandbox-trial";

pub fn trial_main() -> ExitCode {
    let tell = |error: Error| _ = writeln!(std::io::stdout(), "{}", error.message);
    let inside = || {
        let layout = survey(&Grant::default())?;
        let plan = Plan { layout: &layout, secrets: &[], scratch_bytes: None, files: &[] };
        Sandbox::build(&plan)?.1.enter().map_err(|cause| refusal("confine a process", cause))
    };
    let passed = isolate().and_then(|()| {
        let child = crate::keeper::fork(&[], || inside().map_err(tell).is_ok());
        let child = child.map_err(|cause| refusal("start a process", cause))?;
        let ended = rustix::process::waitpid(Some(child), rustix::process::WaitOptions::empty());
        Ok(matches!(ended, Ok(Some((_, status))) if status.exit_status() == Some(0)))
    });
    if passed.map_err(tell) == Ok(true) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The kernel would not `do_this`, so nothing runs.
fn refusal(do_this: impl std::fmt::Display, cause: impl Into<std::io::Error>) -> Error {
    Error::unavailable(format!(
        "the sandbox cannot be built: cannot {do_this}: {}; `agentsd doctor` says how to mend that",
        cause.into()
    ))
}
