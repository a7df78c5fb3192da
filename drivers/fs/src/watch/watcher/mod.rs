//! Turns the kernel's events into changes that the agent may see.

mod marks;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::Result;
use agentsd_runtime::grant::join;
use agentsd_runtime::syscalls::fs::{Change, ChangeKind};
use marks::Announce;
use rustc_hash::FxHashMap;
use rustix::fs::OFlags;
use rustix::fs::inotify::ReadFlags;

use super::folders::Folders;
use super::hub::{Event, Hub, Inbox, Mark};
use crate::access::{Access, Policy};
use crate::background::Wanted;
use crate::draft;
use crate::tree::Scope;

const ARRIVAL: ReadFlags = ReadFlags::CREATE.union(ReadFlags::MOVED_TO);
const DEPARTURE: ReadFlags = ReadFlags::DELETE.union(ReadFlags::MOVED_FROM);

/// The kernel queues the two halves of a rename one after the other, not together.
const SECOND_HALF: Duration = Duration::from_millis(5);

/// What is found in new folders is announced up to this many at a time. Past it comes `rescan`.
const MOST_ANNOUNCED: usize = 4096;

pub struct Watcher {
    pub wanted: Wanted,
    hub: Arc<Hub>,
    inbox: Arc<Inbox>,
    policy: Arc<Policy>,
    scope: Arc<Scope>,
    is_recursive: bool,
    /// On the folders above the target's own.
    way: Vec<Mark>,
    /// On the folder that holds the target.
    parent: Option<Mark>,
    folders: Folders,
    target_exists: bool,
    /// Found in new folders, in this batch and in the last. The kernel may tell of them as well.
    announced: [HashSet<PathBuf>; 2],
    has_left_some_out: bool,
    changes: Vec<Change>,
}

impl Watcher {
    pub fn new(hub: Arc<Hub>, policy: Arc<Policy>, scope: Arc<Scope>, is_recursive: bool) -> Self {
        Self {
            wanted: Wanted::default(),
            hub,
            inbox: Arc::default(),
            policy,
            scope,
            is_recursive,
            way: Vec::new(),
            parent: None,
            folders: Folders::default(),
            target_exists: false,
            announced: Default::default(),
            has_left_some_out: false,
            changes: Vec::new(),
        }
    }

    pub fn inbox(&self) -> Arc<Inbox> {
        self.inbox.clone()
    }

    /// A change that concerns all that is watched.
    pub fn of_all(&self, kind: ChangeKind) -> Change {
        Change { path: self.target().into(), kind, from: None }
    }

    /// Marks the folders as they are now.
    pub fn establish(&mut self) -> Result<()> {
        self.mark_the_way()?;
        let target = self.target().to_owned();
        self.survey(&target, Announce::Nothing)
    }

    /// The changes since the last time.
    pub fn catch_up(&mut self) -> Result<Vec<Change>> {
        // What is hidden can change while a watch lasts, since patterns follow links.
        let (view, old) = (self.policy.view(Access::Read)?, &self.scope);
        self.scope = Arc::new(Scope::new(view, old.place.clone(), old.state_dir.clone()));
        self.announced = [HashSet::new(), std::mem::take(&mut self.announced[0])];
        match self.take_events() {
            Some(events) => self.on_events(events)?,
            None => {
                self.announced = Default::default();
                self.has_left_some_out = true;
                self.establish()?;
            }
        }
        if std::mem::take(&mut self.has_left_some_out) {
            self.changes.push(self.of_all(ChangeKind::Rescan));
        }
        Ok(std::mem::take(&mut self.changes))
    }

    fn target(&self) -> &Path {
        self.scope.place.path()
    }

    fn take_events(&self) -> Option<Vec<Event>> {
        self.hub.flush();
        let mut events = self.inbox.take()?;
        if events.last().is_some_and(|last| last.flags.contains(ReadFlags::MOVED_FROM)) {
            std::thread::sleep(SECOND_HALF);
            self.hub.flush();
            events.extend(self.inbox.take()?);
        }
        Some(events)
    }

    fn on_events(&mut self, events: Vec<Event>) -> Result<()> {
        let arrivals = events.iter().filter(|event| event.flags.contains(ReadFlags::MOVED_TO));
        let arrivals: FxHashMap<_, _> = arrivals.map(|event| (event.cookie, event)).collect();
        // By cookie: the first half of a rename whose second half is watched too.
        let mut origins = FxHashMap::default();
        for event in &events {
            let (flags, is_folder) = (event.flags, event.flags.contains(ReadFlags::ISDIR));
            if flags.intersects(ARRIVAL | DEPARTURE)
                && self.way.iter().any(|it| it.id == event.mark)
            {
                self.on_way_changed()?;
            }
            let Some(path) = self.path_of(event) else { continue };
            if flags.contains(ReadFlags::MOVED_FROM)
                && arrivals.get(&event.cookie).is_some_and(|&to| self.path_of(to).is_some())
            {
                origins.insert(event.cookie, path);
            } else if flags.intersects(DEPARTURE) {
                self.on_departure(&path, is_folder)?;
            } else if flags.intersects(ARRIVAL) {
                match origins.remove(&event.cookie) {
                    Some(from) => self.on_rename(&from, &path, is_folder)?,
                    None => self.on_arrival(&path, is_folder, flags.contains(ReadFlags::CREATE))?,
                }
            } else if !self.is_nameless(&path, &event.name) {
                self.report(ChangeKind::Modified, &path, None);
            }
        }
        // Their second halves were in folders that have been let go of since.
        origins.values().try_for_each(|from| self.on_departure(from, true))
    }

    fn path_of(&self, event: &Event) -> Option<PathBuf> {
        match &self.parent {
            Some(parent) if parent.id == event.mark => Some(self.target().into()),
            _ => Some(self.folders.path_of(event.mark)?.join(&event.name)),
        }
    }

    fn on_way_changed(&mut self) -> Result<()> {
        let (existed, target) = (self.target_exists, self.target().to_owned());
        self.mark_the_way()?;
        match (existed, self.target_exists) {
            (false, false) => {}
            (false, true) => self.report(ChangeKind::Created, &target, None),
            (true, false) => self.report(ChangeKind::Removed, &target, None),
            (true, true) => self.has_left_some_out = true,
        }
        self.survey(&target, if existed { Announce::Nothing } else { Announce::All })
    }

    fn on_arrival(&mut self, path: &Path, is_folder: bool, is_new: bool) -> Result<()> {
        if self.unannounce(path) && is_new {
            return Ok(());
        }
        let replaces = path == self.target() && std::mem::replace(&mut self.target_exists, true);
        let kind = if replaces && !is_new { ChangeKind::Modified } else { ChangeKind::Created };
        self.report(kind, path, None);
        if is_folder { self.survey(path, Announce::All) } else { Ok(()) }
    }

    fn on_departure(&mut self, path: &Path, is_folder: bool) -> Result<()> {
        self.target_exists &= path != self.target();
        self.report(ChangeKind::Removed, path, None);
        self.vacate(path, is_folder)
    }

    fn on_rename(&mut self, from: &Path, to: &Path, is_folder: bool) -> Result<()> {
        match (self.shows(from), self.shows(to)) {
            (true, true) => self.report(ChangeKind::Renamed, to, Some(from)),
            // This is how the driver replaces a file.
            (false, true) if !is_folder && from.file_name().is_some_and(draft::is_name) => {
                self.report(ChangeKind::Modified, to, None);
            }
            _ => {
                self.on_departure(from, is_folder)?;
                return self.on_arrival(to, is_folder, false);
            }
        }
        self.unannounce(to);
        if is_folder {
            // The marks move along, so that the events that they have queued are not lost.
            let moved = self.folders.take(from);
            self.folders.take(to);
            for (path, mark) in moved {
                self.folders.insert(join(to, path.strip_prefix(from).unwrap_or(&path)), mark);
            }
            self.survey(to, Announce::Unmarked)?;
        }
        self.vacate(from, is_folder)
    }

    fn vacate(&mut self, path: &Path, was_folder: bool) -> Result<()> {
        self.unannounce(path);
        if !was_folder {
            return Ok(());
        }
        self.announced.iter_mut().for_each(|paths| paths.retain(|it| !it.starts_with(path)));
        self.folders.take(path);
        // When two folders are exchanged, the other has arrived here already.
        self.survey(path, Announce::Nothing)
    }

    fn unannounce(&mut self, path: &Path) -> bool {
        let [latest, earlier] = &mut self.announced;
        latest.remove(path) | earlier.remove(path)
    }

    fn report(&mut self, kind: ChangeKind, path: &Path, from: Option<&Path>) {
        let change = Change { path: path.into(), kind, from: from.map(Into::into) };
        if self.shows(path) && self.changes.last() != Some(&change) {
            self.changes.push(change);
        }
    }

    fn shows(&self, path: &Path) -> bool {
        !self.scope.view.hides(path)
    }

    /// The kernel calls a file that has no name yet `#` and its inode.
    fn is_nameless(&self, path: &Path, name: &OsStr) -> bool {
        let number = name.to_str().and_then(|name| name.strip_prefix('#'));
        let open = || self.scope.base()?.open(path, OFlags::PATH | OFlags::NOFOLLOW);
        number.is_some_and(|number| number.parse::<u64>().is_ok()) && open().is_err()
    }

    fn announce(&mut self, path: &Path) {
        if self.announced[0].len() >= MOST_ANNOUNCED {
            self.has_left_some_out = true;
        } else {
            self.announced[0].insert(path.into());
            self.report(ChangeKind::Created, path, None);
        }
    }
}
