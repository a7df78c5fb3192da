//! What a grant comes to on the disk as it is now, and the judgement of paths by it.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentsd_runtime::{Error, Grant, Result};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::mask::Mask;
use super::patterns::Patterns;
use super::refusal::{Bar, shown};
use super::trace::{LastLink, Trace, trace};
use super::{Place, join};
use crate::walk::{Flow, Mounts, walk};

/// Linux's `PATH_MAX`, less the closing NUL.
const LONGEST_PATH: usize = 4095;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Metadata only, which the system folders allow too.
    Describe,
    Read,
    Change,
}

pub struct View {
    agent: String,
    /// What this view judges paths for.
    access: Access,
    workspace: Option<PathBuf>,
    /// The outermost first.
    roots: Vec<Root>,
    hide: Mask,
    protect: Mask,
    reserved: Vec<PathBuf>,
    /// The links by which the daemon finds what is reserved.
    reserved_links: Vec<PathBuf>,
}

struct Root {
    path: PathBuf,
    writable: bool,
}

impl View {
    pub(super) fn survey(
        agent: &str,
        grant: &Grant,
        access: Access,
        hide: &Arc<Patterns>,
        protect: &Arc<Patterns>,
    ) -> Self {
        let locate = |path, last| trace(Path::new("/"), path, last);
        let named = grant.readable_roots().filter(|root| root.is_absolute());
        let found: Vec<_> = named.map(|root| locate(root, LastLink::Follow)).collect();
        let writable = &found[..grant.writable_roots().count()];

        // The agent may have put a link there itself, and so would choose its own root.
        let is_agents = |link: &PathBuf| writable.iter().any(|root| link.starts_with(&root.path));
        let mut roots: Vec<_> = (found.iter().enumerate())
            .filter(|(_, root)| !root.links.iter().any(is_agents))
            .map(|(index, root)| Root { path: root.path.clone(), writable: index < writable.len() })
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
        let changeable = found.iter().map(|root| &*root.path).filter(|root| {
            access == Access::Change && writable.iter().any(|other| overlaps(root, &other.path))
        });
        let workspace = found.first().filter(|_| grant.workspace.is_absolute());
        Self {
            agent: agent.to_owned(),
            access,
            workspace: workspace.map(|root| root.path.clone()),
            roots,
            hide: Mask::lay(hide, found.iter().map(|root| &*root.path)),
            protect: Mask::lay(protect, changeable),
            reserved,
            reserved_links,
        }
    }

    /// Where the workspace really is, if the agent may read it.
    pub fn workspace(&self) -> Option<&Path> {
        self.workspace.as_deref().filter(|path| self.root_of(path, Access::Read).is_some())
    }

    /// The place that `asked` leads to, if the grant allows it. The verdict does not
    /// depend on whether anything is there.
    pub fn resolve(&self, asked: &Path, last: LastLink) -> Result<Place> {
        check_spelling(asked)?;
        let access = self.access;
        let start =
            if asked.is_absolute() { Some(Path::new("/")) } else { self.workspace.as_deref() };
        let start = start.ok_or_else(|| {
            let (asked, agent) = (shown(asked), &self.agent);
            Error::denied(format!("`{asked}` is relative, and `agents.{agent}.workspace` is unset"))
        })?;
        let Trace { path, links, looped, dead_end } = trace(start, asked, last);

        if let Some(bar) = links.iter().chain([&path]).find_map(|path| self.bar(path, access)) {
            return Err(bar.deny(&self.agent, asked, "is"));
        }
        let Some(root) = self.root_of(&path, access) else {
            // What a link says is the agent's to know only if the link lies within its reach.
            let may_tell = links.iter().all(|link| self.root_of(link, Access::Read).is_some());
            let path = if may_tell { path } else { start.join(asked) };
            let key = if access == Access::Change { "write" } else { "read" };
            let relation = if links.is_empty() { "is" } else { "leads" };
            return Err(Bar::Outside { key, path: &path }.deny(&self.agent, asked, relation));
        };

        let dead_end = dead_end
            .filter(|(end, _)| self.root_of(end, Access::Read).is_some() && !self.hides(end));
        if let Some(errno) = looped.then_some(Errno::LOOP).or(dead_end.map(|(_, errno)| errno)) {
            return Err(Error::from_io(format_args!("cannot follow `{}`", shown(asked)), errno));
        }
        let is_workspace = self.workspace.as_deref() == Some(root);
        Ok(Place { root: root.to_owned(), is_workspace, asked: asked.to_owned(), path, links })
    }

    /// Whether a walk must leave out `path`, which it reached from a [`Place`] by no link.
    pub fn hides(&self, path: &Path) -> bool {
        self.bar(path, Access::Read).is_some()
    }

    /// Checks that all at and beneath `from` may be taken away, and may arrive at `to`.
    pub fn check_removal(&self, from: &Place, to: Option<&Place>) -> Result<()> {
        let ends = || [from].into_iter().chain(to);
        if from.path == from.root {
            let bar = Bar::Outside { key: "write", path: from.path.parent().unwrap_or(&from.path) };
            return Err(bar.deny(&self.agent, &from.asked, "is a root, in a folder that is"));
        }
        for end in ends() {
            if let Some(bar) = self.resting_on(&end.path) {
                return Err(bar.deny(&self.agent, &end.asked, "is on the way to something"));
            }
        }

        // The message names no entry, since its name may be what is hidden.
        let mut denial = None;
        let verb = if to.is_some() { "move" } else { "delete" };
        let failed = |cause| from.failed(verb, cause);
        walk(&from.slot().map_err(failed)?, Mounts::Enter, |step| {
            let mut flow = Flow::Skip;
            for (end, arriving) in ends().zip([false, true]) {
                let path = join(&end.path, step.beneath);
                let diverts = arriving && step.kind == FileType::Symlink;
                let bar = (self.bar(&path, Access::Change))
                    .or_else(|| diverts.then(|| self.protect.diverted_by(&path)).flatten());
                if let Some(bar) = bar {
                    let relation =
                        if arriving { "would hold something" } else { "holds something" };
                    denial = Some(bar.deny(&self.agent, &end.asked, relation));
                    return Ok(Flow::Stop);
                }
                if self.hide.may_cover_beneath(&path) || self.protect.may_cover_beneath(&path) {
                    flow = Flow::Enter;
                }
            }
            Ok(flow)
        })
        .map_err(failed)?;
        denial.map_or(Ok(()), Err)
    }

    fn bar(&self, path: &Path, access: Access) -> Option<Bar<'_>> {
        if self.reserved.iter().any(|reserved| path.starts_with(reserved)) {
            return Some(Bar::Reserved);
        }
        let protected = || (access == Access::Change).then(|| self.protect.covering(path));
        self.hide.covering(path).or_else(|| protected().flatten())
    }

    /// What would be exposed or lost if `path` were taken away or replaced.
    fn resting_on(&self, path: &Path) -> Option<Bar<'_>> {
        if self.reserved.iter().chain(&self.reserved_links).any(|held| held.starts_with(path)) {
            return Some(Bar::Reserved);
        }
        self.hide.resting_on(path).or_else(|| self.protect.resting_on(path))
    }

    fn root_of<'a>(&'a self, path: &'a Path, access: Access) -> Option<&'a Path> {
        let allowing = self.roots.iter().filter(|root| root.writable || access != Access::Change);
        let granted = allowing.map(|root| &*root.path).find(|root| path.starts_with(root));
        granted.or_else(|| system_folder(path).filter(|_| access == Access::Describe))
    }
}

/// The folder of programs, libraries or settings that holds `path`.
fn system_folder(path: &Path) -> Option<&Path> {
    let top = path.ancestors().find(|folder| folder.parent() == Some(Path::new("/")))?;
    let name = top.file_name()?.to_str()?;
    (matches!(name, "usr" | "bin" | "sbin" | "etc" | "opt") || name.starts_with("lib"))
        .then_some(top)
}

fn check_spelling(path: &Path) -> Result<()> {
    let (cause, errno) = match path.as_os_str().as_bytes() {
        [] => ("the path is empty; `.` names the workspace".to_owned(), Errno::INVAL),
        bytes if bytes.len() > LONGEST_PATH => {
            let length = bytes.len();
            (
                format!("the path has {length} bytes; the limit is {LONGEST_PATH}"),
                Errno::NAMETOOLONG,
            )
        }
        bytes if bytes.contains(&0) => {
            (format!("`{}` has a NUL byte, which no path can hold", shown(path)), Errno::INVAL)
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(cause).with_errno(errno))
}
