//! The file tree that a command sees: the system folders, the grant's roots where they are on the
//! host, and folders of its own. Nothing else is there, so nothing else can be named.

mod parts;
mod stage;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use agentsd_runtime::grant::Layout;
use agentsd_runtime::{Error, Result};
pub use parts::temporary_folder;
use parts::{Part, Parts};
use rustix::mount::MountAttrFlags;
use stage::Stage;

use super::mounts::{Depth, Mount, NO_DEVICES, READ_ONLY, Spot};
use super::{Plan, refusal};

pub const HOME: &str = "/run/agent/home";
/// Where the script of a `proc.run` lies.
pub const SCRIPTS: &str = "/run/agent";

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
