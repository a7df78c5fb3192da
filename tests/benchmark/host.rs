//! What the figures were measured on, and what the kernel says of a process.

use std::fs::read_to_string;
use std::process::Command;

use anyhow::{Context, Result};

pub fn describe() -> String {
    let line = |path| read_to_string(path).unwrap_or_default().trim().to_owned();
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|_| "an unnamed CPU".into());
    let memory = mebibytes("/proc/meminfo", "MemTotal").unwrap_or_default() / 1024.0;
    let (kernel, load) = (line("/proc/sys/kernel/osrelease"), line("/proc/loadavg"));
    let (load, disk) = (load.split(' ').next().unwrap_or_default(), file_system());
    format!("{cores} cores of {model}, {memory:.1} GiB, Linux {kernel}, {disk}, load {load}")
}

/// A `NAME: 123 kB` line of a file in `/proc`.
pub fn mebibytes(path: &str, name: &str) -> Result<f64> {
    Ok(field(path, name)?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

fn field(path: &str, name: &str) -> Result<String> {
    let text = read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let found = text.lines().filter_map(|line| line.split_once(':')).find(|it| it.0.trim() == name);
    Ok(found.with_context(|| format!("{path} has no {name}"))?.1.trim().to_owned())
}

/// Durable writes mean little on tmpfs, so the reader should know.
fn file_system() -> String {
    let listing = Command::new("df").arg("--output=fstype").arg(std::env::temp_dir()).output();
    let listing = listing.map(|listing| listing.stdout).unwrap_or_default();
    String::from_utf8_lossy(&listing).lines().nth(1).unwrap_or("an unknown file system").into()
}
