//! Limits on memory and processes, where the daemon has a cgroup (v2) to itself.
//!
//! ```text
//! the cgroup that the daemon was started in
//! ├─ daemon           the daemon and all that has no limit, since an inner node can hold no process
//! ├─ agent-NAME       an agent's commands, together
//! └─ .control         systemd's own, for `ExecReload`
//! ```

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentsd_runtime::grant::Limits;

const MOUNT: &str = "/sys/fs/cgroup";
/// The kernel has no more pids than this, and refuses a higher limit.
const MOST_PROCESSES: u64 = 1 << 22;

/// The daemon's part of the cgroup tree, or why it has none.
#[derive(Clone)]
pub struct Cgroups(Arc<Result<Tree, String>>);

struct Tree {
    folder: PathBuf,
    memory: bool,
    pids: bool,
}

pub struct AgentGroup {
    /// `cgroup.procs`. A process joins by writing `0`.
    pub procs: OwnedFd,
    pub holds_memory: bool,
    pub holds_processes: bool,
}

impl Cgroups {
    /// Takes over the daemon's cgroup if nothing else is in it. Call this before any child is started.
    pub fn claim() -> Self {
        Self(Arc::new(Tree::claim()))
    }

    /// The group that `agent`'s commands share, set to `limits`. `None` if it would hold neither.
    pub fn for_agent(&self, agent: &str, limits: &Limits) -> io::Result<Option<AgentGroup>> {
        let Ok(tree) = &*self.0 else { return Ok(None) };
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
}

impl Tree {
    fn claim() -> Result<Self, String> {
        let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let own = memberships.lines().find_map(|line| line.strip_prefix("0::/"));
        let folder = Path::new(MOUNT).join(own.ok_or("this machine has no cgroup v2")?);
        let read = |file| fs::read_to_string(folder.join(file)).unwrap_or_default();

        let offered = read("cgroup.controllers");
        let has = |name: &str| offered.split_whitespace().any(|controller| controller == name);
        let wanted = ["memory", "pids"].into_iter().filter(|name| has(name));
        let wanted: String = wanted.map(|name| format!("+{name} ")).collect();
        if wanted.is_empty() {
            return Err("the daemon's cgroup has no v2 controller for memory or pids".into());
        }
        if read("cgroup.procs").trim() != std::process::id().to_string() {
            return Err("the daemon shares its cgroup with other processes".into());
        }

        let leaf = folder.join("daemon");
        let divided = fs::create_dir_all(&leaf)
            .and_then(|()| set(&leaf, "cgroup.procs", "0"))
            .and_then(|()| set(&folder, "cgroup.subtree_control", &wanted));
        if let Err(cause) = divided {
            let _ = set(&folder, "cgroup.procs", "0").and_then(|()| fs::remove_dir(&leaf));
            return Err(format!("the daemon's cgroup is not delegated to it: {cause}"));
        }
        Ok(Self { folder, memory: has("memory"), pids: has("pids") })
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
