//! What the agent's cgroup says of its limits. A controller that it lacks says nothing.

use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

use agentsd_runtime::{Error, Result};

pub struct Usage {
    cgroup: PathBuf,
    kills_before: Option<u64>,
}

impl Usage {
    /// `members` is the cgroup's `cgroup.procs`.
    pub fn watch(members: &OwnedFd) -> Option<Self> {
        let members = fs::read_link(format!("/proc/self/fd/{}", members.as_raw_fd())).ok()?;
        let usage = Self { cgroup: members.parent()?.to_owned(), kills_before: None };
        Some(Self { kills_before: usage.kills(), ..usage })
    }

    /// The kernel refuses a fork past the limit, but not a process that moves in.
    pub fn check_room(&self, agent: &str) -> Result<()> {
        match (self.number("pids.current", ""), self.number("pids.max", "")) {
            (Some(count), Some(most)) if count >= most => Err(Error::busy(format!(
                "`{agent}` has {count} processes and threads, its limit in \
                 `agents.{agent}.limits.processes`; wait for a command, or kill it"
            ))),
            _ => Ok(()),
        }
    }

    /// Whether the kernel has killed a process for that, since the watch began.
    pub fn has_run_out_of_memory(&self) -> bool {
        self.kills() > self.kills_before
    }

    fn kills(&self) -> Option<u64> {
        self.number("memory.events", "oom_kill ")
    }

    fn number(&self, file: &str, label: &str) -> Option<u64> {
        let text = fs::read_to_string(self.cgroup.join(file)).ok()?;
        text.lines().find_map(|line| line.strip_prefix(label)?.parse().ok())
    }
}
