//! Processes, by their ids.

use std::fs;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::until;

#[track_caller]
pub fn signal(pid: u32, signal: Signal) {
    kill_process(id(pid), signal).unwrap_or_else(|cause| panic!("cannot signal {pid}: {cause}"));
}

/// Sends SIGSTOP, and waits until it has taken hold.
pub async fn freeze(pid: u32) {
    signal(pid, Signal::STOP);
    until("a process to freeze", async || state(pid) == Some('T')).await;
}

/// A zombie is not alive: in a container, nothing may ever reap it.
pub fn is_alive(pid: u32) -> bool {
    state(pid).is_some_and(|state| !matches!(state, 'Z' | 'X'))
}

pub async fn until_gone(pid: u32) {
    until(&format!("process {pid} to end"), async || !is_alive(pid)).await;
}

pub fn descendants(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let lists = lists.collect::<String>();
    let children = lists.split_whitespace().filter_map(|child| child.parse().ok());
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

/// With spaces between the words. Empty for a process that has ended.
pub fn command_line(pid: u32) -> String {
    let words = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&words).trim_end_matches('\0').replace('\0', " ")
}

/// What the process has open, as `/proc` names it.
pub fn descriptors(pid: u32) -> Vec<String> {
    let links = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let targets = links.filter_map(|link| fs::read_link(link.path()).ok());
    targets.map(|target| target.display().to_string()).collect()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub(crate) fn id(pid: u32) -> Pid {
    i32::try_from(pid).ok().and_then(Pid::from_raw).expect("the id of one process")
}

fn state(pid: u32) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next()
}
