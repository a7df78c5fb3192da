//! Puts the kernel's marks on the folders of a watch, and follows a tree as it grows.
//!
//! The kernel watches inodes, and a call names a path. So each folder above that path is watched too,
//! for the one name that leads on: the watch then outlives a file's being replaced, and lets go of a
//! folder that is moved away.

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use agentsd_runtime::syscalls::fs::Kind;
use agentsd_runtime::{Error, Result};
use rustix::fs::inotify::WatchFlags;
use rustix::io::Errno;

use super::Watcher;
use crate::background::WATCHED_FOLDERS_PER_AGENT;
use crate::tree::{Tree, is_gone};
use crate::watch::hub::{Mark, past_sysctl};

const NAMES: WatchFlags = WatchFlags::CREATE.union(WatchFlags::DELETE).union(WatchFlags::MOVE);
const NAMES_AND_CONTENTS: WatchFlags = NAMES.union(WatchFlags::MODIFY).union(WatchFlags::ATTRIB);

/// What a survey reports as created, since it came before its folder was marked.
#[derive(Clone, Copy, PartialEq)]
pub enum Announce {
    Nothing,
    All,
    /// After a move: the folders that brought no mark along, and what is in them.
    Unmarked,
}

impl Watcher {
    pub(super) fn mark_the_way(&mut self) -> Result<()> {
        let place = &self.scope.place;
        let (mut way, mut parent, mut refusal) = (Vec::new(), None, None);
        let depth = place.path().iter().count() - 1;
        // Each folder is opened only after the one above is marked, so none can move unnoticed.
        for (step, (folder, name)) in (1..).zip(place.way()) {
            let is_parent = step == depth;
            let flags = if is_parent { NAMES_AND_CONTENTS } else { NAMES };
            let marked = folder
                .map_or_else(|cause| Ok(Err(cause)), |it| self.mark(&it, flags, Some(name)))?;
            match marked {
                Ok(mark) if is_parent => parent = Some(mark),
                Ok(mark) => way.push(mark),
                Err(cause) => refusal = Some(cause).filter(|_| is_parent),
            }
        }
        let target = place.existing().ok();
        if let Some(cause) = refusal.filter(|_| target.as_ref().is_some_and(|(_, it)| !it.is_dir()))
        {
            return Err(place.failed("watch the folder of", cause));
        }
        (self.way, self.parent, self.target_exists) = (way, parent, target.is_some());
        Ok(())
    }

    /// Makes the marks at and beneath `top` those of the folders that are there now.
    pub(super) fn survey(&mut self, top: &Path, announce: Announce) -> Result<()> {
        let mut earlier = self.folders.take(top);
        let is_watched = (self.is_recursive || top == self.target()) && self.shows(top);
        let Some(base) = is_watched.then(|| self.scope.base().ok()).flatten() else {
            return Ok(());
        };
        let mut tree = Tree::new(self.scope.clone(), top, None);
        let (mut kind, mut is_announced, mut was_mistaken) = (Kind::Dir, true, false);
        loop {
            self.wanted.check()?;
            if kind == Kind::Dir && (self.is_recursive || tree.depth() == 0) {
                let marked = match tree.open(&base) {
                    Ok(folder) => {
                        self.mark(&folder, NAMES_AND_CONTENTS, None)?.map(|it| (it, folder))
                    }
                    Err(cause) => Err(cause),
                };
                let listed = marked.and_then(|(mark, folder)| {
                    let mut old = earlier.remove(tree.path());
                    let same = old.take_if(|it| it.is_on_same_folder(&mark));
                    was_mistaken |= old.is_some();
                    let announces = announce == Announce::All
                        || announce == Announce::Unmarked && same.is_none();
                    self.folders.insert(tree.path().into(), same.unwrap_or(mark));
                    let list = || tree.list(&folder).map(|names| (names, announces));
                    (self.is_recursive || announces).then(list).transpose()
                });
                match listed {
                    Ok(Some((names, announces))) => {
                        if announces && !is_announced {
                            self.announce(tree.path());
                        }
                        tree.enter(names, announces);
                    }
                    Err(cause) if !Errno::from_io_error(&cause).is_some_and(is_gone) => {
                        self.scope.excuse(tree.path(), cause)?;
                    }
                    Ok(None) | Err(_) => {}
                }
            }
            let Some(next) = tree.next()? else { break };
            (kind, is_announced) = (next, tree.notes().next() == Some(&true));
            if is_announced {
                self.announce(tree.path());
            }
        }
        match announce {
            // A name has changed hands, so what was told of it may have been true of another folder.
            Announce::Unmarked if was_mistaken => self.has_left_some_out = true,
            // These have gone on already. The events that say how are still to come, and need them.
            Announce::Unmarked => {
                earlier.retain(|path, _| self.shows(path));
                earlier.into_iter().for_each(|(path, mark)| self.folders.insert(path, mark));
            }
            Announce::Nothing | Announce::All => {}
        }
        Ok(())
    }

    /// The outer error is a limit, which ends the watch. The inner one concerns only this folder.
    fn mark(
        &self,
        folder: &OwnedFd,
        flags: WatchFlags,
        only: Option<&OsStr>,
    ) -> Result<io::Result<Mark>> {
        let allowance = self.policy.share.watched_folders.clone().try_acquire_owned().map_err(|_| {
            Error::busy(format!(
                "an agent may watch {WATCHED_FOLDERS_PER_AGENT} folders in all; watch a smaller tree"
            ))
        })?;
        match self.hub.mark(folder, flags, only, &self.inbox, allowance) {
            Err(cause) if cause.kind() == io::ErrorKind::StorageFull => {
                Err(past_sysctl("max_user_watches"))
            }
            marked => Ok(marked),
        }
    }
}
