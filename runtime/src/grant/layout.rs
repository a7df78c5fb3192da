//! What a grant comes to on the disk as it is now.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::patterns::Patterns;
use super::{Grant, LastLink, Mask, WorkspaceAccess, trace};
use crate::Result;

/// The programs, libraries and settings that every command and driver may read.
pub const SYSTEM_FOLDERS: [&str; 12] = [
    "/bin",
    "/etc",
    "/gnu/store",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/opt",
    "/sbin",
    "/usr",
    "/var/lib/ca-certificates",
];

/// A grant's `hide` and `protect`, compiled.
pub struct Exceptions {
    hide: Arc<Patterns>,
    protect: Arc<Patterns>,
}

/// Every path here is absolute and free of links.
pub struct Layout {
    /// Where the workspace leads, whether or not that is among the roots.
    pub workspace: Option<PathBuf>,
    pub workspace_access: WorkspaceAccess,
    /// The outermost first.
    pub roots: Vec<Root>,
    pub hide: Mask,
    pub protect: Mask,
    pub reserved: Vec<PathBuf>,
    /// The links by which the daemon finds what is reserved.
    pub reserved_links: Vec<PathBuf>,
}

pub struct Root {
    pub path: PathBuf,
    pub writable: bool,
    /// The links by which the grant's name for the root leads to it.
    pub links: Vec<PathBuf>,
}

impl Exceptions {
    pub fn compile(grant: &Grant) -> Result<Self> {
        let hide = Patterns::compile("hide", &grant.hide)?.into();
        Ok(Self { hide, protect: Patterns::compile("protect", &grant.protect)?.into() })
    }
}

impl Layout {
    /// Looks at the disk, so it may block. `protect` is laid only for one who means `to_change` files.
    pub fn survey(grant: &Grant, exceptions: &Exceptions, to_change: bool) -> Self {
        let locate = |path, last| trace(Path::new("/"), path, last);
        let named = grant.readable_roots().filter(|root| root.is_absolute());
        let found: Vec<_> = named.map(|root| locate(root, LastLink::Follow)).collect();
        let writable = &found[..grant.writable_roots().count()];

        // The agent may have put a link there itself, and so would choose its own root.
        let is_agents = |link: &PathBuf| writable.iter().any(|root| link.starts_with(&root.path));
        let mut roots: Vec<_> = (found.iter().enumerate())
            .filter(|(_, root)| !root.links.iter().any(is_agents))
            .map(|(index, root)| Root {
                path: root.path.clone(),
                writable: index < writable.len(),
                links: root.links.clone(),
            })
            .collect();
        roots.sort_by_key(|root| root.path.as_os_str().len());

        let (mut reserved, mut reserved_links) = (Vec::new(), Vec::new());
        for path in grant.reserved.iter().filter(|path| path.is_absolute()) {
            let traced = locate(path, LastLink::Follow);
            if !traced.links.is_empty() {
                reserved.push(locate(path, LastLink::Keep).path);
            }
            reserved.push(traced.path);
            reserved_links.extend(traced.links);
        }

        // Look beneath no root without need: it may be a mount that hangs.
        let overlaps = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
        let changeable = found
            .iter()
            .map(|root| &*root.path)
            .filter(|root| to_change && writable.iter().any(|other| overlaps(root, &other.path)));
        let workspace = match grant.workspace_access {
            _ if !grant.workspace.is_absolute() => None,
            WorkspaceAccess::Write | WorkspaceAccess::Full => {
                found.first().map(|it| it.path.clone())
            }
            _ => Some(locate(&grant.workspace, LastLink::Follow).path),
        };
        Self {
            workspace,
            workspace_access: grant.workspace_access,
            roots,
            hide: Mask::lay(&exceptions.hide, found.iter().map(|root| &*root.path)),
            protect: Mask::lay(&exceptions.protect, changeable),
            reserved,
            reserved_links,
        }
    }

    /// The outermost root that holds `path`, among the writable ones if it is `to_change`.
    pub fn root_of(&self, path: &Path, to_change: bool) -> Option<&Path> {
        let allowing = self.roots.iter().filter(|root| root.writable || !to_change);
        allowing.map(|root| &*root.path).find(|root| path.starts_with(root))
    }
}
