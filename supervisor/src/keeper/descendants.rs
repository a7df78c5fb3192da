//! The processes beneath this one, which adopts its orphans.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

#[derive(Default)]
pub struct Descendants {
    pub processes: Vec<Pid>,
    pub threads: u64,
}

/// Those that start or end meanwhile may be missed. It stops looking past `most_threads`.
pub fn find(most_threads: u64) -> Descendants {
    let mut found = Descendants::default();
    let mut pending = vec!["self".to_owned()];
    while let Some(process) = pending.pop().filter(|_| found.threads <= most_threads) {
        for thread in fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten()
        {
            found.threads += u64::from(process != "self");
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            pending.extend(children.split_whitespace().map(str::to_owned));
        }
        found.processes.extend(process.parse().ok().and_then(Pid::from_raw));
    }
    found
}

/// Says whether there were any. Call it until there are none.
pub fn kill() -> bool {
    let processes = find(u64::MAX).processes;
    processes.iter().for_each(|&process| _ = kill_process(process, Signal::KILL));
    !processes.is_empty()
}

/// Whether this kernel's `/proc` is there to ask.
pub fn can_be_found() -> bool {
    fs::exists("/proc/thread-self/children").unwrap_or(false)
}
