//! Limits on memory and processes, where the daemon has a cgroup (v2) to itself.
//!
//! ```text
//! the cgroup that the daemon was started in
//! ├─ daemon           the daemon and all that has no limit, since an inner node can hold no process
//! ├─ agent-NAME       an agent's commands, together
//! ├─ driver-NAME-N    one process of a driver, and what it starts
//! └─ .control         systemd's own, for `ExecReload`
//! ```

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use agentsd_runtime::grant::Limits;

pub const CONTROLLERS: [&str; 2] = ["memory", "pids"];
const MOUNT: &str = "/sys/fs/cgroup";
const DAEMON: &str = "daemon";
/// A group can be removed only once its last process is gone.
const REMOVAL_TRIES: u32 = 100;
const REMOVAL_PAUSE: Duration = Duration::from_millis(50);
/// The kernel has no more pids than this, and refuses a higher limit.
const MOST_PROCESSES: u64 = 1 << 22;

/// The daemon's part of the cgroup tree, if it has one.
#[derive(Clone)]
pub struct Cgroups(Arc<Option<Tree>>);

struct Tree {
    folder: PathBuf,
    memory: bool,
    pids: bool,
    driver_groups: AtomicU64,
}

pub struct AgentGroup {
    /// `cgroup.procs`. A process joins by writing `0`.
    pub procs: OwnedFd,
    pub holds_memory: bool,
    pub holds_processes: bool,
}

pub struct DriverGroup(PathBuf);

impl Cgroups {
    /// Takes over the daemon's cgroup if nothing else is in it. Call this before any child is started.
    pub fn claim() -> Self {
        Self(Arc::new(Tree::claim()))
    }

    /// The group that `agent`'s commands share, set to `limits`. `None` if it would hold neither.
    pub fn for_agent(&self, agent: &str, limits: &Limits) -> io::Result<Option<AgentGroup>> {
        let Some(tree) = &*self.0 else { return Ok(None) };
        let folder = tree.folder.join(format!("agent-{agent}"));
        let holds_memory = tree.memory && limits.memory.is_some();
        let holds_processes = tree.pids && limits.processes.is_some();
        let is_needed = holds_memory || holds_processes;
        if is_needed {
            fs::create_dir_all(&folder)?;
        } else if !folder.exists() {
            return Ok(None);
        }
        if tree.memory {
            limit_memory(&folder, limits.memory)?;
        }
        if tree.pids {
            let processes = limits.processes.filter(|&count| count <= MOST_PROCESSES);
            set(&folder, "pids.max", &spell(processes))?;
        }
        let group = |procs| AgentGroup { procs, holds_memory, holds_processes };
        is_needed.then(|| entrance(&folder).map(group)).transpose()
    }

    /// A new group of so many bytes, and its `cgroup.procs`. `None` if it would not hold them.
    pub fn for_driver(
        &self,
        driver: &str,
        bytes: u64,
    ) -> io::Result<Option<(DriverGroup, OwnedFd)>> {
        let Some(tree) = (*self.0).as_ref().filter(|tree| tree.memory) else { return Ok(None) };
        let number = tree.driver_groups.fetch_add(1, Ordering::Relaxed);
        let group = DriverGroup(tree.folder.join(format!("driver-{driver}-{number}")));
        fs::create_dir_all(&group.0)?;
        limit_memory(&group.0, Some(bytes))?;
        // A driver that has lost a child to the limit is in no state that it was written for.
        set(&group.0, "memory.oom.group", "1")?;
        let entrance = entrance(&group.0)?;
        Ok(Some((group, entrance)))
    }
}

impl DriverGroup {
    /// Whether the kernel has killed in here for this group's own limit.
    pub fn ran_out_of_memory(&self) -> bool {
        let events = fs::read_to_string(self.0.join("memory.events")).unwrap_or_default();
        let counts = || events.lines().filter_map(|line| line.split_once(' '));
        ["oom", "oom_kill"].iter().all(|event| counts().any(|(it, n)| it == *event && n != "0"))
    }
}

impl Drop for DriverGroup {
    fn drop(&mut self) {
        let folder = std::mem::take(&mut self.0);
        let is_busy = move || {
            fs::remove_dir(&folder).is_err_and(|cause| cause.kind() == io::ErrorKind::ResourceBusy)
        };
        if is_busy()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move {
                for _ in (0..REMOVAL_TRIES).take_while(|_| is_busy()) {
                    tokio::time::sleep(REMOVAL_PAUSE).await;
                }
            });
        }
    }
}

/// The controllers with which the daemon that has this pid holds its limits.
pub fn controllers_of(daemon: u32) -> Vec<&'static str> {
    let group = group_of(&daemon.to_string()).filter(|group| group.ends_with(DAEMON));
    group.map(|group| controllers(&group)).unwrap_or_default()
}

/// Those that this machine has in cgroup v2 at all.
pub fn controllers_of_the_machine() -> Vec<&'static str> {
    controllers(MOUNT.as_ref())
}

fn controllers(group: &Path) -> Vec<&'static str> {
    let offered = fs::read_to_string(group.join("cgroup.controllers")).unwrap_or_default();
    let is_offered = |name: &&str| offered.split_whitespace().any(|it| it == *name);
    CONTROLLERS.into_iter().filter(is_offered).collect()
}

fn group_of(process: &str) -> Option<PathBuf> {
    let memberships = fs::read_to_string(format!("/proc/{process}/cgroup")).ok()?;
    Some(Path::new(MOUNT).join(memberships.lines().find_map(|line| line.strip_prefix("0::/"))?))
}

impl Tree {
    fn claim() -> Option<Self> {
        let folder = group_of("self")?;
        let (offered, members) =
            (controllers(&folder), fs::read_to_string(folder.join("cgroup.procs")).ok()?);
        if offered.is_empty() || members.trim() != std::process::id().to_string() {
            return None;
        }
        let leaf = folder.join(DAEMON);
        let wanted: String = offered.iter().map(|name| format!("+{name} ")).collect();
        let divided = fs::create_dir_all(&leaf)
            .and_then(|()| set(&leaf, "cgroup.procs", "0"))
            .and_then(|()| set(&folder, "cgroup.subtree_control", &wanted));
        if divided.is_err() {
            let _ = set(&folder, "cgroup.procs", "0").and_then(|()| fs::remove_dir(&leaf));
            return None;
        }
        let (memory, pids) = (offered.contains(&"memory"), offered.contains(&"pids"));
        Some(Self { folder, memory, pids, driver_groups: AtomicU64::new(1) })
    }
}

fn limit_memory(group: &Path, bytes: Option<u64>) -> io::Result<()> {
    set(group, "memory.max", &spell(bytes))?;
    // Or the limit would only move the excess to the disk. A kernel without swap lacks the file.
    match set(group, "memory.swap.max", &spell(bytes.and(Some(0)))) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

fn entrance(group: &Path) -> io::Result<OwnedFd> {
    File::options().write(true).open(group.join("cgroup.procs")).map(OwnedFd::from)
}

fn set(group: &Path, file: &str, value: &str) -> io::Result<()> {
    File::options().write(true).open(group.join(file))?.write_all(value.as_bytes())
}

fn spell(limit: Option<u64>) -> String {
    limit.map_or_else(|| "max".into(), |limit| limit.to_string())
}
