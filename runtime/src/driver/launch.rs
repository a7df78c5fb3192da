//! Starts a program as a driver.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::io::Errno;
use rustix::process::{self, Signal};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

use crate::wire::{self, DRIVER_FD};

/// Spawns `command` with a connected socket as descriptor 3, and returns the other end.
///
/// The child leads a session of its own, so Ctrl-C at a terminal does not reach it; it adopts its own
/// orphans, so they can be told from another driver's; and it is killed when the calling *thread*
/// ends, so call this from one that lasts.
pub fn launch(command: Command) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    Ok((launch_on(command, theirs.into())?, wire::adopt(ours.into())?))
}

/// The same, with `theirs` as its descriptor 3.
#[expect(unsafe_code)]
pub fn launch_on(mut command: Command, theirs: OwnedFd) -> io::Result<Child> {
    let (socket, parent) = (theirs.as_raw_fd(), process::getpid());
    let prepare = move || {
        // SAFETY: `socket` stays open until `spawn` returns. Whatever else the child had as
        // descriptor 3 would have been closed by the exec.
        let placed = unsafe {
            libc::dup2(socket, DRIVER_FD) >= 0 && libc::fcntl(DRIVER_FD, libc::F_SETFD, 0) >= 0
        };
        if !placed {
            return Err(io::Error::last_os_error());
        }
        process::setsid()?;
        process::set_child_subreaper(Some(process::getpid()))?;
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        // The parent may have died before the line above took effect.
        if process::getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH.into()) }
    };
    // SAFETY: `prepare` makes only system calls, which are safe between fork and exec.
    unsafe { command.pre_exec(prepare) };
    command.kill_on_drop(true).spawn()
}
