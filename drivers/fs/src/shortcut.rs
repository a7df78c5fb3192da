//! Small reads in the workspace, answered on the loop from the kernel's caches.
//!
//! A trip to a worker costs several times what such a read does. Every step here tells the kernel to
//! fail rather than wait, and any failure or doubt sends the call the ordinary way.

use std::fs::File;
use std::io::IoSliceMut;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::fs::Contents;
use agentsd_runtime::wire::limits::KIB;
use parking_lot::{Mutex, MutexGuard};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, fstatfs, openat2};
use rustix::io::{ReadWriteFlags, preadv2};

use crate::access::{View, open_beneath};
use crate::read::Span;

/// Copying this much takes about as long as the trip that it saves.
const LARGEST_FILE: u64 = 64 * KIB as u64;

/// Matching patterns costs the square of a path's length.
const LONGEST_PATH: usize = 512;

/// How long a view is trusted. All that it can miss is a new link, from a hidden or reserved name
/// to a file that was in plain sight.
const FRESH_FOR: Duration = Duration::from_millis(100);

/// ext4, XFS, Btrfs, F2FS and tmpfs: to open a file whose name is cached, they ask no server.
const LOCAL: [u64; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x0102_1994];

#[derive(Default)]
pub struct Shortcut(Mutex<Option<Arc<Known>>>);

struct Known {
    view: View,
    /// The workspace's device and inode.
    identity: (u64, u64),
    since: Instant,
}

impl Shortcut {
    /// Keeps what a worker has found out, for the reads that follow. This may block.
    pub fn learn(&self, view: View, since: Instant) {
        let identity = view.workspace().and_then(|workspace| {
            let folder = open_folder(workspace, ResolveFlags::NO_SYMLINKS)?;
            let kind = u64::try_from(fstatfs(&folder).ok()?.f_type).ok()?;
            LOCAL.contains(&kind).then(|| identity(&folder))?
        });
        *self.known() = identity.map(|identity| Arc::new(Known { view, identity, since }));
    }

    /// `workspace` is as the grant spells it.
    pub fn read(&self, workspace: &Path, asked: &Path, span: Span) -> Option<Contents> {
        let known = self.known().clone().filter(|known| known.since.elapsed() < FRESH_FOR)?;
        let real = known.view.workspace()?;
        let within = |root| asked.strip_prefix(root).ok();
        let path = if asked.is_absolute() { within(workspace).or(within(real))? } else { asked };
        let spelling = asked.as_os_str().as_encoded_bytes();
        let is_plain = spelling.len() <= LONGEST_PATH
            && !matches!(spelling.last(), Some(b'/' | b'.'))
            && path.components().all(|component| component != Component::ParentDir);
        if !is_plain || known.view.hides(&real.join(path).components().collect::<PathBuf>()) {
            return None;
        }

        let root = open_folder(workspace, ResolveFlags::CACHED)?;
        if identity(&root)? != known.identity {
            return None;
        }
        let open_small = |flags| {
            let resolve = ResolveFlags::CACHED | ResolveFlags::NO_XDEV;
            let file = File::from(open_beneath(&root, path, flags, resolve).ok()?);
            let metadata = file.metadata().ok()?;
            (metadata.is_file() && metadata.len() <= LARGEST_FILE).then_some((file, metadata.len()))
        };
        // Look first: merely to open a FIFO or a device has effects.
        open_small(OFlags::PATH)?;
        // To note the time of access could wait for the journal.
        let (file, size) = open_small(OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::NOATIME)?;

        let range = span.within(size);
        let mut data = vec![0; usize::try_from(range.end - range.start).ok()?];
        let buffers = &mut [IoSliceMut::new(&mut data)];
        let count = preadv2(&file, buffers, range.start, ReadWriteFlags::NOWAIT).ok()?;
        (count == data.len()).then(|| Contents { data: Some(data.into()), size })
    }

    fn known(&self) -> MutexGuard<'_, Option<Arc<Known>>> {
        self.0.lock()
    }
}

fn open_folder(path: &Path, resolve: ResolveFlags) -> Option<File> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    openat2(CWD, path, flags, Mode::empty(), resolve).ok().map(File::from)
}

fn identity(folder: &File) -> Option<(u64, u64)> {
    folder.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}
