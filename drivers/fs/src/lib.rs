//! The fs driver: files beneath the roots of an agent's grant.
//!
//! `handlers` takes each call, `schedule` says when its job may run, `access` turns its paths into
//! descriptors or denies them, and a module named for the call does the work. What takes as long as
//! a tree or a file is large runs in the `background`.

mod access;
mod attributes;
mod background;
mod claims;
mod consume;
mod content;
mod copy;
mod delete;
mod describe;
mod draft;
mod excerpt;
mod expand;
mod glob;
mod grep;
mod handlers;
mod lines;
mod mkdir;
mod off_loop;
mod patch;
mod read;
mod rename;
mod schedule;
mod shortcut;
mod suggest;
mod tree;
mod walk;
mod watch;
mod write;

use std::path::PathBuf;
use std::process::ExitCode;

use agentsd_runtime::driver::{self, Driver, Start};
use agentsd_runtime::syscalls::fs;
use agentsd_runtime::{Error, Result};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::access::Policies;
use crate::background::Background;
use crate::schedule::Scheduler;

pub fn main() -> ExitCode {
    driver::run(fs::routes(), env!("CARGO_PKG_VERSION"), Files::start)
}

struct Files {
    policies: Policies,
    scheduler: Scheduler,
    background: Background,
    hub: watch::LazyHub,
    /// Holds uploads that cannot wait beside their target, and the names of huge folders.
    state_dir: PathBuf,
}

impl Files {
    async fn start(start: Start) -> Result<Self> {
        start.refuse_settings(fs::FAMILY)?;
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        openat2(CWD, "/", flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).map_err(|cause| {
            Error::unavailable(format!(
                "openat2 is refused ({cause}); it needs Linux 5.6, and a systemd unit without \
                 RestrictSUIDSGID or DynamicUser"
            ))
        })?;
        // Each open stream holds a descriptor, and the usual soft limit is one connection's worth.
        let limit = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
        let (policies, scheduler) = (Policies::default(), Scheduler::new());
        let (background, hub) = (Background::new(), watch::LazyHub::default());
        Ok(Self { policies, scheduler, background, hub, state_dir: start.state_dir })
    }
}

impl Driver for Files {
    async fn drain(&self) -> Result<()> {
        self.scheduler.workers.settle().await;
        Ok(())
    }

    fn is_wedged(&self) -> bool {
        self.scheduler.workers.is_wedged() || self.background.is_wedged()
    }
}
