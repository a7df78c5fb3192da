//! A hold on a process that cannot slip to another one when its pid is used again.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::disk::blocking;

pub struct Process {
    pub pid: u32,
    handle: Arc<OwnedFd>,
}

impl Process {
    /// `None` if there is no such process.
    pub fn hold(pid: u32) -> io::Result<Option<Self>> {
        let Some(number) = i32::try_from(pid).ok().and_then(Pid::from_raw) else { return Ok(None) };
        match pidfd_open(number, PidfdFlags::empty()) {
            Err(Errno::SRCH) => Ok(None),
            handle => Ok(Some(Self { pid, handle: Arc::new(handle?) })),
        }
    }

    /// `None` unless `pid` is a child of `parent`.
    pub fn child_of(parent: u32, pid: u32) -> io::Result<Option<Self>> {
        // Asked second: if the pid has changed hands since, the handle leads to the dead one.
        Ok(Self::hold(pid)?.filter(|_| parent_of(pid) == Some(parent)))
    }

    /// Says whether the process was still there to get it.
    pub fn signal(&self, signal: Signal) -> io::Result<bool> {
        match pidfd_send_signal(&self.handle, signal) {
            Err(Errno::SRCH) => Ok(false),
            sent => Ok(sent.map(|()| true)?),
        }
    }

    pub async fn ended(&self) {
        let handle = self.handle.clone();
        let wait = move || retry_on_intr(|| poll(&mut [PollFd::new(&handle, PollFlags::IN)], None));
        let _ = blocking(wait).await;
    }
}

fn parent_of(pid: u32) -> Option<u32> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn takes_hold_only_of_a_child_of_the_parent_named() {
        let child = tokio::process::Command::new("sleep").arg("60").kill_on_drop(true).spawn();
        let mut child = child.unwrap();
        let (us, pid) = (std::process::id(), child.id().unwrap());
        assert!(Process::child_of(pid, pid).unwrap().is_none());

        let process = Process::child_of(us, pid).unwrap().unwrap();
        assert!(process.signal(Signal::KILL).unwrap());
        process.ended().await;
        child.wait().await.unwrap();
        assert!(!process.signal(Signal::KILL).unwrap());
    }
}
