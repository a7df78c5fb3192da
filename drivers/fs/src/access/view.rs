//! What a grant comes to on the disk as it is now, and the judgement of paths by it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentsd_runtime::grant::{Exceptions, LastLink, Layout, SYSTEM_FOLDERS, Trace, join, trace};
use agentsd_runtime::{Error, Grant, Result};
use rustix::fs::FileType;
use rustix::io::Errno;

use super::Place;
use super::refusal::{Bar, shown};
use crate::draft;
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
    layout: Layout,
}

impl View {
    pub(super) fn survey(
        agent: &str,
        grant: &Grant,
        access: Access,
        exceptions: &Exceptions,
    ) -> Self {
        let layout = Layout::survey(grant, exceptions, access == Access::Change);
        Self { agent: agent.to_owned(), access, layout }
    }

    /// Where the workspace really is, if the agent may read it.
    pub fn workspace(&self) -> Option<&Path> {
        self.layout.workspace.as_deref().filter(|path| self.root_of(path, Access::Read).is_some())
    }

    /// The place that `asked` leads to, if the grant allows it. The verdict does not
    /// depend on whether anything is there.
    pub fn resolve(&self, asked: &Path, last: LastLink) -> Result<Place> {
        check_spelling(asked)?;
        let access = self.access;
        let start = if asked.is_absolute() {
            Some(Path::new("/"))
        } else {
            self.layout.workspace.as_deref()
        };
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
        let is_workspace = self.layout.workspace.as_deref() == Some(root);
        Ok(Place { root: root.to_owned(), is_workspace, asked: asked.to_owned(), path, links })
    }

    /// Whether a walk must leave out `path`, which it reached from a [`Place`] by no link.
    pub fn hides(&self, path: &Path) -> bool {
        self.bar(path, Access::Read).is_some()
    }

    /// False only if [`hides`](Self::hides) is false for all that is in `folder`, which is in sight,
    /// apart from drafts. Any folder may hold those.
    pub fn may_hide_in(&self, folder: &Path) -> bool {
        self.layout.reserved.iter().any(|reserved| reserved.starts_with(folder))
            || self.layout.hide.may_cover_beneath(folder)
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
                // A draft goes with its folder. It keeps its name, and so stays out of reach.
                let bar = (self.bar_of_grant(&path, Access::Change)).or_else(|| {
                    diverts
                        .then(|| self.layout.protect.diverted_by(&path))
                        .flatten()
                        .map(Bar::Pattern)
                });
                if let Some(bar) = bar {
                    let relation =
                        if arriving { "would hold something" } else { "holds something" };
                    denial = Some(bar.deny(&self.agent, &end.asked, relation));
                    return Ok(Flow::Stop);
                }
                if self.layout.hide.may_cover_beneath(&path)
                    || self.layout.protect.may_cover_beneath(&path)
                {
                    flow = Flow::Enter;
                }
            }
            Ok(flow)
        })
        .map_err(failed)?;
        denial.map_or(Ok(()), Err)
    }

    fn bar(&self, path: &Path, access: Access) -> Option<Bar<'_>> {
        // A draft may hold the bytes of a hidden file, and its name does not say of which.
        let draft = || path.iter().any(draft::is_name).then_some(Bar::Draft);
        self.bar_of_grant(path, access).or_else(draft)
    }

    fn bar_of_grant(&self, path: &Path, access: Access) -> Option<Bar<'_>> {
        if self.layout.reserved.iter().any(|reserved| path.starts_with(reserved)) {
            return Some(Bar::Reserved);
        }
        let protected = || (access == Access::Change).then(|| self.layout.protect.covering(path));
        self.layout.hide.covering(path).or_else(|| protected().flatten()).map(Bar::Pattern)
    }

    /// What would be exposed or lost if `path` were taken away or replaced.
    fn resting_on(&self, path: &Path) -> Option<Bar<'_>> {
        if self
            .layout
            .reserved
            .iter()
            .chain(&self.layout.reserved_links)
            .any(|held| held.starts_with(path))
        {
            return Some(Bar::Reserved);
        }
        self.layout
            .hide
            .resting_on(path)
            .or_else(|| self.layout.protect.resting_on(path))
            .map(Bar::Pattern)
    }

    fn root_of<'a>(&'a self, path: &'a Path, access: Access) -> Option<&'a Path> {
        let system = || SYSTEM_FOLDERS.iter().map(Path::new).find(|it| path.starts_with(it));
        let granted = self.layout.root_of(path, access == Access::Change);
        granted.or_else(|| system().filter(|_| access == Access::Describe))
    }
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
