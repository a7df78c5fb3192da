//! Forking, for a process that has one thread.

#![expect(unsafe_code)]

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{Child, Command};

use rustix::process::Pid;

/// Runs `life` in a child, which has the standard descriptors and those in `keep`, and exits with
/// whether it succeeded. `life` must use no other descriptor, and nothing of an async runtime.
pub fn fork(keep: &[RawFd], life: impl FnOnce() -> bool) -> io::Result<Pid> {
    // SAFETY: with one thread, no lock is held by a thread that the child lacks.
    let child = unsafe { libc::fork() };
    if child != 0 {
        return Pid::from_raw(child.max(0)).ok_or_else(io::Error::last_os_error);
    }
    let mut keep = keep.to_vec();
    keep.sort_unstable();
    let mut first = 3;
    for kept in keep.into_iter().chain([RawFd::MAX]) {
        if first < kept {
            // SAFETY: what owns these lies in frames to which the child never returns.
            unsafe { libc::syscall(libc::SYS_close_range, first, kept - 1, 0) };
        }
        first = first.max(kept.saturating_add(1));
    }
    let succeeded = catch_unwind(AssertUnwindSafe(life)).unwrap_or(false);
    // SAFETY: it runs no destructor, so nothing of the parent's is cleaned up twice.
    unsafe { libc::_exit((!succeeded).into()) }
}

/// Spawns `command`, with every signal at its default, after `prepare` has run in the child.
pub fn spawn(
    mut command: Command,
    prepare: impl FnOnce() -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Child> {
    let mut prepare = Some(prepare);
    let before_exec = move || {
        // One that the daemon was started ignoring, as under `nohup`, would stay ignored.
        for signal in 1..=libc::SIGRTMAX() {
            // SAFETY: this installs no handler.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        prepare.take().map_or(Ok(()), |prepare| prepare())
    };
    // SAFETY: with one thread, the child may do all that its parent could.
    unsafe { command.pre_exec(before_exec) };
    command.spawn()
}

/// Has the kernel reap this process's children. A wait for one then fails, once it has ended.
pub fn leave_no_zombies() {
    // SAFETY: this installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_IGN) };
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Sends any signal, a real-time one too.
pub fn signal(process: Pid, number: u8) {
    // SAFETY: it touches no memory.
    unsafe { libc::kill(process.as_raw_pid(), number.into()) };
}
