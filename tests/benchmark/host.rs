//! What the figures were measured on, and what the kernel says of a process.

use std::collections::HashMap;
use std::fs::{read_dir, read_to_string};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

pub fn describe() -> String {
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|_| "an unnamed CPU".into());
    let memory = mebibytes("/proc/meminfo", "MemTotal").unwrap_or_default() / 1024.0;
    let release = first_word("/proc/sys/kernel/osrelease");
    let kernel = release.split('-').next().unwrap_or_default();
    let user = if agentsd_tests::process::is_root() { "root" } else { "an ordinary user" };
    format!(
        "{cores} cores of {model}, {memory:.0} GiB, Linux {kernel}, {}, as {user}",
        file_system()
    )
}

pub fn load() -> String {
    first_word("/proc/loadavg")
}

/// In MiB.
pub fn pss(pid: u32) -> Result<f64> {
    mebibytes(&format!("/proc/{pid}/smaps_rollup"), "Pss")
}

/// The part of that which is in no file, and so cannot be dropped when memory is short.
pub fn anonymous_pss(pid: u32) -> Result<f64> {
    mebibytes(&format!("/proc/{pid}/smaps_rollup"), "Pss_Anon")
}

/// In MiB.
pub fn peak_rss(pid: u32) -> Result<f64> {
    mebibytes(&format!("/proc/{pid}/status"), "VmHWM")
}

/// The nanoseconds that each thread has run. The ticks of `stat` are too coarse for an idle process.
pub struct ProcessorTime(HashMap<PathBuf, f64>);

impl ProcessorTime {
    pub fn of(pids: &[u32]) -> Result<Self> {
        let mut threads = HashMap::new();
        for pid in pids {
            for thread in read_dir(format!("/proc/{pid}/task"))? {
                let path = thread?.path().join("schedstat");
                let time = first_word(&path).parse::<f64>();
                let time = time.with_context(|| format!("cannot read {}", path.display()))?;
                threads.insert(path, time);
            }
        }
        Ok(Self(threads))
    }

    pub fn seconds_since(&self, earlier: &Self) -> f64 {
        let spent =
            self.0.iter().map(|(thread, time)| time - earlier.0.get(thread).unwrap_or(&0.0));
        spent.sum::<f64>() / 1e9
    }
}

/// A `NAME: 123 kB` line of a file in `/proc`.
fn mebibytes(path: &str, name: &str) -> Result<f64> {
    Ok(field(path, name)?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

fn field(path: &str, name: &str) -> Result<String> {
    let text = read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let found = text.lines().filter_map(|line| line.split_once(':')).find(|it| it.0.trim() == name);
    Ok(found.with_context(|| format!("{path} has no {name}"))?.1.trim().to_owned())
}

fn first_word(path: impl AsRef<Path>) -> String {
    read_to_string(path).unwrap_or_default().split_whitespace().next().unwrap_or_default().into()
}

/// Durable writes mean little on tmpfs, so the reader should know.
fn file_system() -> String {
    let listing = Command::new("df").arg("--output=fstype").arg(std::env::temp_dir()).output();
    let listing = listing.map(|listing| listing.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing).lines().nth(1).unwrap_or("an unknown file system").into()
}
