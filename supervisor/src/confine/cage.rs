//! The steps that a driver's process takes between fork and exec. None of them allocates.
#![expect(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use agentsd_runtime::wire::DRIVER_FD;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

use super::seccomp::Filter;

pub struct Cage {
    pub ruleset: Option<OwnedFd>,
    pub filter: Option<Filter>,
    /// The most that it keeps.
    pub capabilities: CapabilitySet,
}

impl Cage {
    pub fn close_around(mut self, command: &mut Command) {
        // SAFETY: `enter` makes only system calls, which are safe between fork and exec.
        unsafe { command.pre_exec(move || self.enter()) };
    }

    fn enter(&mut self) -> io::Result<()> {
        // Whatever the daemon itself inherited. Before Linux 5.11 this fails, and they stay.
        // SAFETY: it only marks descriptors, which stay open until the exec.
        unsafe {
            libc::syscall(libc::SYS_close_range, DRIVER_FD + 1, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
        };
        // With this, an exec does not give root its capabilities back.
        thread::set_no_new_privs(true)?;
        let held = thread::capabilities(None)?;
        if !held.permitted.is_empty() {
            let kept = CapabilitySets {
                effective: held.effective & self.capabilities,
                permitted: held.permitted & self.capabilities,
                inheritable: held.inheritable & self.capabilities,
            };
            thread::set_capabilities(None, kept)?;
        }
        if let Some(ruleset) = &self.ruleset
            // SAFETY: it takes a descriptor and flags, and touches no memory.
            && unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } < 0
        {
            return Err(io::Error::last_os_error());
        }
        self.filter.as_mut().map_or(Ok(()), Filter::apply_to_driver)
    }
}

/// By the cgroup that `entrance` leads into, or else by a resource limit on each process.
pub fn limit_memory(command: &mut Command, bytes: u64, entrance: Option<OwnedFd>) {
    let most = Some(getrlimit(Resource::Data).maximum.map_or(bytes, |most| most.min(bytes)));
    let limit = move || match &entrance {
        Some(entrance) => rustix::io::write(entrance, b"0").map(drop),
        None => setrlimit(Resource::Data, Rlimit { current: most, maximum: most }),
    };
    // SAFETY: `limit` makes one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(move || Ok(limit()?)) };
}
