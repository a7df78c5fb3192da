//! One inotify instance for all watches. A user has only about a hundred, shared with every editor.

use std::ffi::{OsStr, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Error, Result};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use tokio::io::unix::AsyncFd;
use tokio::sync::{Notify, OwnedSemaphorePermit};

/// About 8,000 events.
const INBOX_BYTES: usize = 512 * KIB;

/// One read takes a few hundred events, which is short enough for the loop.
const READ_BYTES: usize = 16 * KIB;

/// Enough reads to empty the kernel's queue, and few enough to end while it is being refilled.
const READS_TO_EMPTY: usize = 300;

/// A pause after the queue is empty lets a program that writes all the time cost few reads.
const BREATHER: Duration = Duration::from_millis(2);

/// Each removal leaves an event, and too many of those would overflow the queue for everyone.
const REMOVALS_PER_READ: u64 = 256;

/// Opened by the first watch, so that a driver with none takes no instance.
#[derive(Default)]
pub struct LazyHub(Mutex<Option<Arc<Hub>>>);

pub struct Hub {
    inotify: AsyncFd<OwnedFd>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    /// By the kernel's number for a folder, which is the same whoever watches it.
    routes: FxHashMap<i32, Vec<Route>>,
    last_mark: u64,
    removals: u64,
}

struct Route {
    mark: u64,
    only: Option<OsString>,
    inbox: Arc<Inbox>,
}

/// One watch's hold on one folder. Its events stop when this is dropped.
pub struct Mark {
    pub id: u64,
    folder: i32,
    hub: Arc<Hub>,
    _allowance: OwnedSemaphorePermit,
}

pub struct Event {
    pub mark: u64,
    pub flags: ReadFlags,
    /// The same in the two halves of a rename.
    pub cookie: u32,
    pub name: OsString,
}

#[derive(Default)]
pub struct Inbox {
    queue: Mutex<Queue>,
    filled: Notify,
}

#[derive(Default)]
struct Queue {
    events: Vec<Event>,
    bytes: usize,
    has_lost: bool,
}

impl LazyHub {
    pub fn get(&self) -> Result<Arc<Hub>> {
        let mut opened = self.0.lock();
        if let Some(hub) = &*opened {
            return Ok(hub.clone());
        }
        let inotify = match inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK) {
            Err(Errno::MFILE) => return Err(past_sysctl("max_user_instances")),
            made => made.map_err(Into::into).and_then(register),
        };
        let inotify = inotify.map_err(|cause| Error::from_io("cannot start inotify", cause))?;
        let hub = Arc::new(Hub { inotify, table: Mutex::default() });
        tokio::spawn(hub.clone().serve());
        Ok(opened.insert(hub).clone())
    }
}

#[expect(unsafe_code)]
fn register(inotify: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` keeps its descriptor open and the same, and this one is never swapped out.
    Ok(unsafe { AsyncFd::register(inotify) }?)
}

pub fn past_sysctl(name: &str) -> Error {
    Error::busy(format!(
        "the daemon's user has reached the system's `fs.inotify.{name}`; watch less, or raise it \
         with sysctl"
    ))
}

impl Hub {
    /// Sends `inbox` the events in `folder`: all, or `only` those of one name. This may block.
    pub fn mark(
        self: &Arc<Self>,
        folder: &OwnedFd,
        flags: WatchFlags,
        only: Option<&OsStr>,
        inbox: &Arc<Inbox>,
        allowance: OwnedSemaphorePermit,
    ) -> io::Result<Mark> {
        // By its descriptor, so that no link can have been swapped in.
        let handle = format!("/proc/self/fd/{}", folder.as_raw_fd());
        let flags = flags | WatchFlags::MASK_ADD | WatchFlags::EXCL_UNLINK;
        loop {
            let removals = self.table.lock().removals;
            let folder = inotify::add_watch(&self.inotify, &handle, flags)?;
            let mut table = self.table.lock();
            // The folder's last other mark may have gone meanwhile, and taken this number along.
            if table.removals == removals || table.routes.contains_key(&folder) {
                table.last_mark += 1;
                let route = Route {
                    mark: table.last_mark,
                    only: only.map(Into::into),
                    inbox: inbox.clone(),
                };
                table.routes.entry(folder).or_insert_with(|| Vec::with_capacity(1)).push(route);
                return Ok(Mark {
                    id: table.last_mark,
                    folder,
                    hub: self.clone(),
                    _allowance: allowance,
                });
            }
        }
    }

    /// Delivers all that has happened so far.
    pub fn flush(&self) {
        let _ = (0..READS_TO_EMPTY).all(|_| self.deliver(&self.table.lock()));
    }

    async fn serve(self: Arc<Self>) {
        while let Ok(mut ready) = self.inotify.readable().await {
            if self.deliver(&self.table.lock()) {
                tokio::task::yield_now().await;
            } else {
                ready.clear_ready();
                tokio::time::sleep(BREATHER).await;
            }
        }
    }

    /// Reads once, and says whether there was anything. Holding the table keeps events in order.
    fn deliver(&self, table: &Table) -> bool {
        let mut buffer = [MaybeUninit::uninit(); READ_BYTES];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        while let Ok(event) = reader.next() {
            let (flags, cookie) = (event.events(), event.cookie());
            let routes = table.routes.get(&event.wd()).into_iter().flatten();
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                table.routes.values().flatten().for_each(|route| route.inbox.lose());
            } else if flags.contains(ReadFlags::UNMOUNT) {
                routes.for_each(|route| route.inbox.lose());
            } else if let Some(name) =
                event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()))
            {
                for route in
                    routes.filter(|route| route.only.as_ref().is_none_or(|only| only == name))
                {
                    route.inbox.put(|| Event {
                        mark: route.mark,
                        flags,
                        cookie,
                        name: name.into(),
                    });
                }
            }
            if reader.is_buffer_empty() {
                return true;
            }
        }
        false
    }
}

impl Mark {
    pub fn is_on_same_folder(&self, other: &Self) -> bool {
        self.folder == other.folder
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        let mut table = self.hub.table.lock();
        let Some(routes) = table.routes.get_mut(&self.folder) else { return };
        routes.retain(|route| route.mark != self.id);
        if routes.is_empty() {
            table.routes.remove(&self.folder);
            table.removals += 1;
            // It fails if the folder is gone, and then so is the kernel's watch.
            let _ = inotify::remove_watch(&self.hub.inotify, self.folder);
            if table.removals.is_multiple_of(REMOVALS_PER_READ) {
                self.hub.deliver(&table);
            }
        }
    }
}

impl Inbox {
    /// Returns when there may be something to take.
    pub async fn wait(&self) {
        self.filled.notified().await;
    }

    /// The events so far, or `None` if some were lost.
    pub fn take(&self) -> Option<Vec<Event>> {
        let queue = std::mem::take(&mut *self.queue.lock());
        (!queue.has_lost).then_some(queue.events)
    }

    fn put(&self, event: impl FnOnce() -> Event) {
        let mut queue = self.queue.lock();
        if queue.has_lost {
            return;
        }
        let event = event();
        queue.bytes += size_of::<Event>() + event.name.len();
        queue.events.push(event);
        if queue.bytes > INBOX_BYTES {
            *queue = Queue { has_lost: true, ..Queue::default() };
        }
        self.filled.notify_one();
    }

    fn lose(&self) {
        *self.queue.lock() = Queue { has_lost: true, ..Queue::default() };
        self.filled.notify_one();
    }
}
