//! The file tree that a command sees: the system folders, the grant's roots where they are on the
//! host, and folders of its own. Nothing else is there, so nothing else can be named.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use agentsd_runtime::grant::{LastLink, Layout, Root, SYSTEM_FOLDERS, WorkspaceAccess, trace};
use agentsd_runtime::{Error, Result};
use rustix::mount::{MountAttrFlags, UnmountFlags};

use super::mounts::{Depth, Mount, NO_DEVICES, READ_ONLY, Spot};
use super::{Plan, refusal};

pub const HOME: &str = "/run/agent/home";
/// Where the script of a `proc.run` lies.
pub const SCRIPTS: &str = "/run/agent";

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
const MOST_FILES: u64 = 1 << 20;
/// Where the tree is put together. Any folder that every machine has would do.
const STAGE: &str = "/dev";

/// What Landlock is to allow beneath a mount.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Access {
    Read,
    /// Reading and writing what is there, and no more.
    Use,
    /// Making and writing files, but neither removing nor renaming them.
    Add,
    Change,
}

enum Part {
    /// The host's own file or folder.
    Host(Access),
    /// A folder in memory that goes with the command. Only a scratch folder can be changed.
    Private(Access),
    Link(PathBuf),
    Processes,
    Terminals,
}

/// By path, so that a folder comes before what it holds.
struct Parts(BTreeMap<PathBuf, Part>);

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

/// Builds the tree and makes it this process's root. Gives its mounts.
pub fn enter(plan: &Plan<'_>) -> Result<Vec<(Mount, Access)>> {
    check_roots(plan.layout)?;
    let parts = Parts::of(plan.layout);
    let failed = |path: &Path, cause| refusal(format_args!("mount {}", path.display()), cause);

    // Before the stage is put over any of them.
    let mut mirrors = BTreeMap::new();
    for (path, part) in &parts.0 {
        if let Part::Host(access) = part {
            mirrors.extend(
                mirror(path, *access).map_err(|cause| failed(path, cause))?.map(|it| (path, it)),
            );
        }
    }
    let mut stage =
        Stage::new(plan.scratch_bytes).map_err(|cause| failed("a tmpfs".as_ref(), cause))?;
    for (path, part) in &parts.0 {
        let placed = match (part, mirrors.remove(path)) {
            (Part::Host(access), Some((mount, is_folder))) => {
                stage.put(path, mount, is_folder, *access)
            }
            (Part::Host(_), None) => Ok(()),
            (Part::Private(access), _) => stage.put_private(path, *access),
            (Part::Link(target), _) => stage.put_link(path, target),
            (Part::Processes, _) => stage.put_processes(path),
            (Part::Terminals, _) => stage.put_terminals(path),
        };
        placed.map_err(|cause| failed(path, cause))?;
    }
    for (path, contents) in plan.files {
        // Where the grant shows one of the user's own, a link is there, and still leads to the host.
        match fs::File::create_new(Stage::path_of(path)) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            file => file.and_then(|mut file| file.write_all(contents)),
        }
        .map_err(|cause| refusal("write a private file", cause))?;
    }
    stage.enter().map_err(|cause| refusal("enter the new root", cause))
}

/// The sandbox makes files of its own in these folders, which must not be the host's.
fn check_roots(layout: &Layout) -> Result<()> {
    let is_ours =
        |root: &&Path| ["/dev", "/run"].iter().any(|it| root == it) || root.starts_with(SCRIPTS);
    layout.roots.iter().map(|root| &*root.path).find(is_ours).map_or(Ok(()), |root| {
        Err(Error::unavailable(format!(
            "a command has its own {}, so a grant cannot name that; name what it needs from there",
            root.display()
        )))
    })
}

impl Parts {
    fn of(layout: &Layout) -> Self {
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

/// The mount and whether it is a folder's, or `None` if the host has no such thing.
fn mirror(path: &Path, access: Access) -> io::Result<Option<(Mount, bool)>> {
    let spot = match Spot::at(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        spot => spot?,
    };
    if spot.is_link()? {
        return Err(rustix::io::Errno::LOOP.into());
    }
    let mut flags = MountAttrFlags::MOUNT_ATTR_NOSUID;
    flags.set(NO_DEVICES, !path.starts_with("/dev"));
    // A device can be written through a read-only mount, but its mode cannot be changed.
    flags.set(READ_ONLY, access < Access::Add);
    let mount = spot.mirror()?;
    mount.restrict(flags, Depth::WithSubmounts)?;
    Ok(Some((mount, spot.is_folder()?)))
}

/// One tmpfs, which holds the new root and every private folder, and so bounds them together.
struct Stage {
    placed: Vec<(Mount, Access)>,
    /// Where in `placed` the private folders are that turn read-only once all is in them.
    to_seal: Vec<usize>,
}

impl Stage {
    fn new(bytes: Option<u64>) -> io::Result<Self> {
        let size = bytes.map_or_else(|| "25%".to_owned(), |bytes| bytes.to_string());
        // An empty file is not counted in the size, and costs the kernel about a KiB.
        let files = bytes.map_or(MOST_FILES, |bytes| (bytes / 1024).min(MOST_FILES)).to_string();
        Mount::fresh("tmpfs", &[("size", &size), ("nr_inodes", &files)], NO_DEVICES)?
            .attach(&Spot::at(STAGE.as_ref())?)?;
        Ok(Self { placed: Vec::new(), to_seal: Vec::new() })
    }

    fn path_of(path: &Path) -> PathBuf {
        let names = path.components().skip(1);
        Path::new(STAGE).join("root").components().chain(names).collect()
    }

    fn put(
        &mut self,
        path: &Path,
        mount: Mount,
        is_folder: bool,
        access: Access,
    ) -> io::Result<()> {
        let path = Self::path_of(path);
        let spot = Spot::at(&path).or_else(|_| {
            fs::create_dir_all(if is_folder { &path } else { path.parent().unwrap_or(&path) })?;
            if !is_folder {
                fs::File::create_new(&path)?;
            }
            Spot::at(&path)
        })?;
        mount.attach(&spot)?;
        self.placed.push((mount, access));
        Ok(())
    }

    fn put_private(&mut self, path: &Path, access: Access) -> io::Result<()> {
        let folder = Path::new(STAGE).join(self.placed.len().to_string());
        fs::create_dir(&folder)?;
        self.to_seal.extend((access == Access::Read).then_some(self.placed.len()));
        self.put(path, Spot::at(&folder)?.mirror()?, true, access)
    }

    fn put_link(&self, path: &Path, target: &Path) -> io::Result<()> {
        let path = Self::path_of(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        symlink(target, path)
    }

    /// Read-only, since root needs no capability to write to `/proc/sys`. Where the host's has parts
    /// masked, as in a container, the kernel gives no other, and the folder stays empty.
    fn put_processes(&mut self, path: &Path) -> io::Result<()> {
        let flags = READ_ONLY | NO_DEVICES | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        match Mount::fresh("proc", &[], flags) {
            Ok(mount) => self.put(path, mount, true, Access::Read),
            Err(_) => self.put_private(path, Access::Read),
        }
    }

    fn put_terminals(&mut self, path: &Path) -> io::Result<()> {
        let options = [("ptmxmode", "666"), ("mode", "620"), ("max", "256")];
        let mount = Mount::fresh("devpts", &options, MountAttrFlags::MOUNT_ATTR_NOEXEC)?;
        self.put(path, mount, true, Access::Use)
    }

    fn enter(self) -> io::Result<Vec<(Mount, Access)>> {
        for &index in &self.to_seal {
            self.placed[index].0.restrict(READ_ONLY, Depth::Alone)?;
        }
        std::env::set_current_dir(Self::path_of("/".as_ref()))?;
        // The old root ends up on top of the new one, from where it is taken off.
        rustix::process::pivot_root(".", ".")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH)?;
        std::env::set_current_dir("/")?;
        Ok(self.placed)
    }
}
