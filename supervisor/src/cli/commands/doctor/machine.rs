//! Checks of what the daemon needs from the machine.

use std::fs;

use agentsd_runtime::wire::limits::{AGENT_CONNECTIONS, MIB};
use jiff::tz::{self, TimeZone};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, statvfs};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

use super::{Facts, Finding, fault, fine, warning};
use crate::cli::human;

/// Below this, a store can hardly grow.
const LEAST_FREE: u64 = 16 * MIB as u64;
/// The logs at their caps, and a backup's working copy of them.
const AMPLE_FREE: u64 = 512 * MIB as u64;
/// One agent at its limit of connections must leave some for the others.
const AMPLE_DESCRIPTORS: u64 = 4 * AGENT_CONNECTIONS as u64;

pub fn disk(facts: &Facts) -> Vec<Finding> {
    let state = &facts.home.state;
    let disk = state.ancestors().find_map(|folder| statvfs(folder).ok());
    let Some(disk) = disk.filter(|disk| disk.f_blocks > 0) else { return Vec::new() };
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    let text = format!("{} free under {}", human::size(free), state.display());
    let finding = match free {
        _ if disk.f_files > 0 && disk.f_favail == 0 => {
            fault(format!("no inodes left under {}", state.display()), "delete files on that disk")
        }
        ..LEAST_FREE => fault(text, "make room; writes fail on a full disk"),
        LEAST_FREE..AMPLE_FREE => warning(text, "make room; logs, stores and backups need it"),
        _ => fine(text),
    };
    vec![finding]
}

/// It must both open a path and refuse one, since a filter or an emulator may fake either.
pub fn openat2(_: &Facts) -> Vec<Finding> {
    let (flags, mode) = (OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
    let escape = rustix::fs::openat2(CWD, "/", flags, mode, ResolveFlags::NO_SYMLINKS)
        .map(|root| rustix::fs::openat2(root, "..", flags, mode, ResolveFlags::BENEATH));
    let text = match escape {
        Ok(Err(Errno::XDEV)) => return vec![fine("keeps paths beneath a folder")],
        Ok(Ok(_)) => "it lets a path leave its folder".to_owned(),
        Ok(Err(cause)) | Err(cause) => format!("it is refused: {cause}"),
    };
    vec![fault(text, "the fs driver needs Linux 5.6, and no seccomp filter on this call")]
}

pub fn time_zones(_: &Facts) -> Vec<Finding> {
    let finding = match TimeZone::try_system() {
        _ if tz::db().get("Europe/Paris").is_err() => {
            warning("there is no zone data, so timers know only UTC", "install the package tzdata")
        }
        Ok(zone) => fine(format!("local time is {}", zone.iana_name().unwrap_or("set"))),
        Err(_) => warning("the local zone is unknown, so UTC is used", "set TZ or /etc/localtime"),
    };
    vec![finding]
}

/// The running daemon's limit. Else the one that it would have, as it raises its own to the most.
pub fn descriptors(facts: &Facts) -> Vec<Finding> {
    let running = facts.report.as_ref().ok().and_then(|report| {
        let limits = fs::read_to_string(format!("/proc/{}/limits", report.pid)).ok()?;
        let line = limits.lines().find_map(|line| line.strip_prefix("Max open files"))?;
        line.split_whitespace().next()?.parse().ok()
    });
    let limit = running.or(getrlimit(Resource::Nofile).maximum).unwrap_or(u64::MAX);
    let text = format!("the daemon may open {}", human::count(limit));
    if limit >= AMPLE_DESCRIPTORS {
        return vec![fine(text)];
    }
    vec![warning(
        text,
        format!("raise `ulimit -Hn`, or LimitNOFILE, to {AMPLE_DESCRIPTORS} or more"),
    )]
}
