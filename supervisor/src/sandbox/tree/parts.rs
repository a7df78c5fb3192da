//! What is to be at each path of the tree. It mounts nothing.

use std::collections::BTreeMap;

use std::path::{Path, PathBuf};

use agentsd_runtime::grant::{LastLink, Layout, Root, SYSTEM_FOLDERS, WorkspaceAccess, trace};

use super::{Access, HOME};

const SCRATCH: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", HOME];
/// Under a grant of `/`, these would show the host's devices, sockets and control groups.
const EMPTIED: [&str; 3] = ["/dev", "/run", "/sys"];
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

pub enum Part {
    /// The host's own file or folder.
    Host(Access),
    /// A folder in memory that goes with the command. Only a scratch folder can be changed.
    Private(Access),
    Link(PathBuf),
    Processes,
    Terminals,
}

/// By path, so that a folder comes before what it holds.
pub struct Parts(pub BTreeMap<PathBuf, Part>);

/// The first scratch folder that no root has taken the place of, and in which files can be removed.
pub fn temporary_folder(layout: &Layout) -> &'static str {
    let is_own = |folder: &&str| layout.roots.iter().all(|root| root.path != Path::new(folder));
    let is_free = |folder: &&str| most_access(layout, folder.as_ref()) == Access::Change;
    SCRATCH.into_iter().filter(is_own).find(is_free).unwrap_or(HOME)
}

/// For a writable folder. Landlock's rights add up along a path, so what the workspace is not to
/// have, no folder above it may.
fn most_access(layout: &Layout, folder: &Path) -> Access {
    let holds_workspace = layout.workspace.as_ref().is_some_and(|it| it.starts_with(folder));
    match layout.workspace_access {
        WorkspaceAccess::Write if holds_workspace => Access::Add,
        _ => Access::Change,
    }
}

impl Parts {
    pub fn of(layout: &Layout) -> Self {
        let mut parts = Self(BTreeMap::new());
        let mut add = |path: &str, part| parts.0.insert(path.into(), part);
        add("/", Part::Private(Access::Read));
        add("/proc", Part::Processes);
        add("/dev/pts", Part::Terminals);
        SCRATCH
            .iter()
            .for_each(|path| _ = add(path, Part::Private(most_access(layout, path.as_ref()))));
        DEVICES.iter().for_each(|path| _ = add(path, Part::Host(Access::Use)));
        DEVICE_LINKS.iter().for_each(|(path, to)| _ = add(path, Part::Link(to.into())));
        if layout.root_of(Path::new("/"), false).is_some() {
            EMPTIED.iter().for_each(|path| _ = add(path, Part::Private(Access::Read)));
        }

        if let (WorkspaceAccess::None, Some(workspace)) =
            (layout.workspace_access, &layout.workspace)
        {
            parts.show(workspace, Part::Private(Access::Read));
        }

        let system = SYSTEM_FOLDERS.map(|it| trace(Path::new("/"), it.as_ref(), LastLink::Follow));
        let system = system.iter().map(|folder| (&folder.path, Access::Read, &folder.links));
        let granted = layout.roots.iter().filter(|root| !root.path.starts_with("/proc"));
        let access = |root: &Root| {
            if root.writable { most_access(layout, &root.path) } else { Access::Read }
        };
        let mut shown: Vec<_> =
            system.chain(granted.map(|it| (&it.path, access(it), &it.links))).collect();
        shown.sort_by_key(|&(path, ..)| path);
        for &(path, access, _) in &shown {
            parts.show(path, Part::Host(access));
        }
        for link in shown.iter().flat_map(|(_, _, links)| *links) {
            link.read_link().into_iter().for_each(|target| parts.show(link, Part::Link(target)));
        }
        parts.link_into_home(layout);
        parts
    }

    /// Adds what the host has at `path`, unless a folder above shows as much.
    fn show(&mut self, path: &Path, part: Part) {
        let above = path.ancestors().find_map(|folder| self.0.get_key_value(folder));
        match (above, &part) {
            (Some((_, Part::Host(has))), Part::Host(needs)) if has >= needs => return,
            (Some((_, Part::Host(_))), Part::Link(_)) => return,
            // A write to a folder on the way would succeed, and then be lost with the command.
            (Some((scratch, Part::Private(Access::Add | Access::Change))), _) => {
                let way = path.ancestors().skip(1).find(|way| way.parent() == Some(scratch));
                self.0.extend(way.map(|way| (way.to_owned(), Part::Private(Access::Read))));
            }
            _ => {}
        }
        self.0.insert(path.to_owned(), part);
    }

    /// Tools look for `~/.cargo` and the like in the home that they are given.
    fn link_into_home(&mut self, layout: &Layout) {
        let Some(home) = std::env::home_dir().and_then(|home| home.canonicalize().ok()) else {
            return;
        };
        let mut names: Vec<_> =
            layout.roots.iter().flat_map(|root| root.links.iter().chain([&root.path])).collect();
        names.sort();
        for name in names {
            let Ok(private) = name.strip_prefix(&home).map(|rest| Path::new(HOME).join(rest))
            else {
                continue;
            };
            let is_link = |path| matches!(self.0.get(path), Some(Part::Link(_)));
            if *name != home && !private.ancestors().any(is_link) {
                self.0.insert(private, Part::Link(name.clone()));
            }
        }
    }
}
