//! The command's own process, from a request to its exec.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use agentsd_runtime::grant::{LastLink, Layout, WorkspaceAccess, trace};
use agentsd_runtime::syscalls::keeper::Launch;
use agentsd_runtime::text::quote;
use agentsd_runtime::{Error, Result};
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};

use super::environment::{self, Environment};
use super::fork;
use super::protocol::Brief;
use crate::disk::{find_program, is_in_system_folders};
use crate::sandbox::Walls;

/// What programs expect, and `select` can take. The daemon's own is far higher.
const OPEN_FILES: u64 = 1024;
/// The keeper and init count against a resource limit too.
const OWN_PROCESSES: u64 = 2;

pub struct Program<'a> {
    pub brief: &'a Brief,
    pub launch: &'a Launch,
    pub environment: &'a Environment,
    pub folder: &'a Path,
    pub script: Option<&'a Path>,
    /// The cgroup's `cgroup.procs`.
    pub cgroup: Option<OwnedFd>,
    pub walls: Option<Walls>,
}

impl Program<'_> {
    pub fn start(self, [input, output, errors]: [OwnedFd; 3]) -> Result<Pid> {
        let Self { brief, launch, environment, folder, script, cgroup, walls } = self;
        let mut command = Command::new(find(&launch.program, environment, folder)?);
        command.arg0(&launch.program).args(launch.args.iter().map(|arg| OsStr::from_bytes(arg)));
        command.args(script).env_clear().envs(environment).current_dir(folder);
        command.stdin(input).stdout(output).stderr(errors);

        let (limits, has_terminal) = (resource_limits(brief), launch.pty);
        let prepare = move || {
            rustix::process::setsid()?;
            if has_terminal {
                rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            cgroup.map(|members| rustix::io::write(members, b"0")).transpose()?;
            walls.map_or(Ok(()), Walls::enter)?;
            Ok(limits.into_iter().try_for_each(|(resource, limit)| setrlimit(resource, limit))?)
        };
        let child =
            fork::spawn(command, prepare).map_err(|cause| not_run(&launch.program, cause))?;
        Ok(Pid::from_child(&child))
    }
}

/// The folder to start in. Call it outside the sandbox, where the links of the host can be followed.
pub fn folder(brief: &Brief, layout: &Layout, asked: Option<&Path>) -> Result<PathBuf> {
    let agent = &brief.agent;
    let workspace = layout.workspace.as_deref().unwrap_or(Path::new("/"));
    let folder = trace(workspace, asked.unwrap_or(Path::new("")), LastLink::Follow).path;
    let name = quote(&asked.unwrap_or(workspace).to_string_lossy());
    let is_shown = layout.root_of(&folder, false).is_some()
        || is_in_system_folders(&folder)
        || layout.workspace_access == WorkspaceAccess::None && folder == workspace
        || folder == Path::new("/tmp");
    let is_covered = layout.hide.covering(&folder).is_some()
        || layout.reserved.iter().any(|reserved| folder.starts_with(reserved));
    if brief.grant.sandbox && (is_covered || !is_shown) {
        return Err(Error::denied(format!(
            "a command cannot start in {name}, which is hidden or outside the grant; to allow it, \
             see `read`, `write` and `hide` under `agents.{agent}` in the configuration"
        )));
    }
    let what = if folder.starts_with(workspace) && !workspace.is_dir() {
        format!("cannot start in the workspace {}; make it again", workspace.display())
    } else {
        format!("cannot start in {name}")
    };
    rustix::fs::stat(folder.join(".")).map(|_| folder).map_err(|cause| Error::from_io(what, cause))
}

/// The system's own rules, but for an error that says where it looked.
fn find(program: &str, environment: &Environment, folder: &Path) -> Result<PathBuf> {
    if program.contains('/') {
        let path = folder.join(program);
        return path
            .metadata()
            .map(|_| path)
            .map_err(|cause| Error::from_io(format_args!("cannot run {}", quote(program)), cause));
    }
    let path = environment::search_path(environment);
    find_program(program, &path, folder).ok_or_else(|| {
        let (program, path) = (quote(program), path.to_string_lossy());
        Error::not_found(format!("there is no program {program} on the PATH, {path}"))
            .with_errno(Errno::NOENT)
    })
}

fn not_run(program: &str, cause: io::Error) -> Error {
    let program = quote(program);
    match Errno::from_io_error(&cause) {
        Some(Errno::NOENT) => Error::not_found(format!(
            "cannot run {program}: the interpreter that it names is missing, or outside the grant, or \
             its first line has a Windows line end"
        ))
        .with_errno(Errno::NOENT),
        Some(Errno::TOOBIG) => Error::too_large(format!(
            "cannot run {program}: Linux allows 128 KiB for an argument or a variable, and about 2 \
             MiB for all; pass it on the input, or in a file"
        )),
        _ => Error::from_io(format_args!("cannot run {program}"), cause),
    }
}

/// Whether init must count the processes itself. The resource limit does not bind root, and outside
/// a sandbox it counts all of a user's.
pub fn needs_counting(brief: &Brief) -> Option<u64> {
    let by_kernel = brief.cgroup.unwrap_or_default().holds_processes
        || brief.grant.sandbox && !rustix::process::getuid().is_root();
    brief.grant.limits.processes.filter(|_| !by_kernel)
}

fn resource_limits(brief: &Brief) -> Vec<(Resource, Rlimit)> {
    let (limits, cgroup) = (brief.grant.limits, brief.cgroup.unwrap_or_default());
    let processes = limits.processes.filter(|_| brief.grant.sandbox && !cgroup.holds_processes);
    let hard = [
        (Resource::Fsize, limits.max_file_bytes),
        // Not the address space, of which Node, Go and Java reserve far more than they use.
        (Resource::Data, limits.memory.filter(|_| !cgroup.holds_memory)),
        (Resource::Nproc, processes.map(|most| most.saturating_add(OWN_PROCESSES))),
        // A dump would go to the host's handler, and not into the grant.
        (Resource::Core, Some(0)),
    ];
    let within = |resource, most: u64| Some(most.min(getrlimit(resource).maximum.unwrap_or(most)));
    let hard = hard.into_iter().filter_map(|(resource, most)| {
        let most = within(resource, most?);
        Some((resource, Rlimit { current: most, maximum: most }))
    });
    let files =
        Rlimit { current: within(Resource::Nofile, OPEN_FILES), ..getrlimit(Resource::Nofile) };
    hard.chain([(Resource::Nofile, files)]).collect()
}
