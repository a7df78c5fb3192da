//! `sys.backup`. The state is first copied to a staging folder and streamed from there, so drivers
//! are held for as long as a local copy takes, however slow the reader is.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::sys::{BackedUp, Backup, BackupEntry, BackupPiece};
use agentsd_runtime::wire::limits::{KIB, MIB};
use agentsd_runtime::{Error, Result};
use bytesize::ByteSize;
use futures_util::future::join_all;
use rustix::io::Errno;
use tokio::sync::{Mutex, mpsc};

use crate::builtin;
use crate::daemon::driver::Paused;
use crate::daemon::host::blocking;
use crate::daemon::host::state::make_private_folder;
use crate::daemon::kernel::Kernel;

const STAGING: &str = "staging";
/// What a backup takes from `state/`, beside `drivers/`.
const OWN_PARTS: [&str; 4] = ["format", "tokens", "events", "audit"];
const PIECE_BYTES: u64 = 128 * KIB as u64;
/// The list of a part is kept in memory.
const MOST_ENTRIES: usize = 100_000;
const MOST_NOTES: usize = 100;
/// Left free, so that the drivers can go on writing beside the copy.
const HEADROOM: u64 = 8 * MIB as u64;
/// A backup that was just cancelled may still be clearing up.
const TURN_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Backups {
    kernel: Arc<Kernel>,
    turn: Arc<Mutex<()>>,
}

/// A file or a folder that is copied as a whole.
#[derive(Clone)]
struct Part {
    source: PathBuf,
    /// Its path in the backup.
    name: PathBuf,
    /// A link to a file is the operator's doing, except in a plugin's folder. There it could bring
    /// in what the plugin may not read.
    follows_links: bool,
}

#[derive(Default)]
struct Listing {
    /// Each with its source, and a folder before what is in it.
    entries: Vec<(PathBuf, BackupEntry)>,
    left_out: Vec<String>,
}

impl Backups {
    /// Clears away what a daemon that was killed during a backup left behind.
    pub async fn new(kernel: &Arc<Kernel>) -> Self {
        let backups = Self { kernel: kernel.clone(), turn: Arc::default() };
        backups.clear_staging().await;
        backups
    }

    pub async fn stream(&self, call: &mut Call<Backup>) -> Result<BackedUp> {
        let turn = tokio::time::timeout(TURN_WAIT, self.turn.clone().lock_owned()).await;
        let turn = turn.map_err(|_| Error::busy("another backup is running; wait for its end"))?;
        let (backups, (sender, mut pieces)) = (self.clone(), mpsc::channel(2));
        // In a task, which a cancel does not stop before it has cleared up.
        let job = tokio::spawn(async move {
            let result = backups.stage_and_send(sender).await;
            backups.clear_staging().await;
            drop(turn);
            result
        });
        while let Some(piece) = pieces.recv().await {
            call.send(piece, ()).await?;
        }
        job.await.map_err(|cause| Error::internal(cause.to_string()))?
    }

    async fn stage_and_send(&self, pieces: mpsc::Sender<BackupPiece>) -> Result<BackedUp> {
        let left_out = self.stage().await?;
        let staging = self.staging();
        let whole = Part { source: staging, name: PathBuf::new(), follows_links: false };
        blocking(move || send(&whole.list()?, &pieces)).await??;
        Ok(BackedUp { left_out })
    }

    async fn stage(&self) -> Result<Vec<String>> {
        // No reload may start a driver in a folder that is being copied.
        let _unchanging = self.kernel.changing.lock().await;
        self.kernel.services.records.flush().await;
        let backups = self.clone();
        let parts = blocking(move || backups.plan()).await??;

        // All are paused before any is copied, so their copies are of one moment.
        let mut paused = Vec::new();
        for wave in self.kernel.in_draining_order() {
            let pauses = wave.into_iter().filter_map(|(name, driver)| {
                let folder = self.kernel.state_dir(&name);
                let has_files = parts.iter().any(|part| part.source == folder);
                has_files.then_some(async move { Ok((folder, driver.pause().await?)) })
            });
            paused.extend(join_all(pauses).await.into_iter().collect::<Result<Vec<_>>>()?);
        }
        let (mut held, mut others) = (Vec::new(), Vec::new());
        for part in parts {
            match paused.iter().position(|(folder, _)| *folder == part.source) {
                Some(index) => held.push(self.copy(part, Some(paused.swap_remove(index).1))),
                None => others.push(part),
            }
        }
        let mut left_out = join_all(held).await.into_iter().collect::<Result<Vec<_>>>()?.concat();
        for part in others {
            left_out.extend(self.copy(part, None).await?);
        }
        left_out.truncate(MOST_NOTES);
        Ok(left_out)
    }

    /// Resumes the driver as soon as its part is copied.
    async fn copy(&self, part: Part, _paused: Option<Paused>) -> Result<Vec<String>> {
        let staging = self.staging();
        blocking(move || part.copy_into(&staging)).await?
    }

    /// The parts that have anything in them, if the disk has room for a copy of them.
    fn plan(&self) -> Result<Vec<Part>> {
        let (mut parts, mut bytes) = (Vec::new(), HEADROOM);
        for part in self.parts()? {
            let listing = part.list()?;
            bytes = bytes.saturating_add(listing.bytes());
            if !listing.is_bare() {
                parts.push(part);
            }
        }
        let state = &self.kernel.state.home.state;
        let disk = rustix::fs::statvfs(state).map_err(|cause| unreadable(state, cause.into()))?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        // A file system that does not count its blocks reports none.
        if free < bytes && disk.f_blocks > 0 {
            let ([bytes, free], state) = ([bytes, free].map(ByteSize), state.display());
            let message = format!(
                "no space for a backup: its working copy needs {bytes} under {state}, and {free} \
                 is free; make room there"
            );
            return Err(Error::io(message).with_errno(Errno::NOSPC));
        }
        Ok(parts)
    }

    fn parts(&self) -> Result<Vec<Part>> {
        let home = &self.kernel.state.home;
        let in_state = |path: &Path, follows_links| Part {
            source: home.state.join(path),
            name: Path::new("state").join(path),
            follows_links,
        };
        let source = self.kernel.config_file.as_ref().unwrap_or(&home.config).clone();
        let mut parts = vec![Part { source, name: "agentsd.yaml".into(), follows_links: true }];
        parts.extend(OWN_PARTS.map(|name| in_state(name.as_ref(), true)));
        // By folder, since a driver that has left the configuration may come back to its files.
        for name in children(&home.state.join("drivers"))? {
            let is_built_in = name.to_str().and_then(builtin::find).is_some();
            parts.push(in_state(&Path::new("drivers").join(name), is_built_in));
        }
        Ok(parts)
    }

    fn staging(&self) -> PathBuf {
        self.kernel.state.home.state.join(STAGING)
    }

    async fn clear_staging(&self) {
        let staging = self.staging();
        if let Ok(Err(cause)) = blocking(move || fs::remove_dir_all(staging)).await
            && cause.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!("cannot remove {}: {cause}", self.staging().display());
        }
    }
}

impl Part {
    fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        let mut unvisited = vec![(self.source.clone(), self.name.clone())];
        while let Some((source, name)) = unvisited.pop() {
            let mut metadata = match fs::symlink_metadata(&source) {
                Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                metadata => metadata.map_err(|cause| unreadable(&source, cause))?,
            };
            if metadata.is_symlink() && (self.follows_links || source == self.source) {
                metadata = fs::metadata(&source).map_err(|cause| unreadable(&source, cause))?;
            }
            if metadata.is_dir() {
                let inside = children(&source)?.into_iter().rev();
                unvisited.extend(inside.map(|child| (source.join(&child), name.join(&child))));
            } else if !metadata.is_file() {
                if listing.left_out.len() < MOST_NOTES {
                    listing.left_out.push(name.display().to_string());
                }
                continue;
            }
            if listing.entries.len() + unvisited.len() >= MOST_ENTRIES {
                let folder = self.source.display();
                return Err(Error::too_large(format!(
                    "a backup holds at most {MOST_ENTRIES} files, and {folder} has more"
                )));
            }
            let entry = BackupEntry {
                path: name.into(),
                size: metadata.is_file().then_some(metadata.len()),
                executable: metadata.is_file() && metadata.permissions().mode() & 0o100 != 0,
            };
            listing.entries.push((source, entry));
        }
        Ok(listing)
    }

    /// Names what it leaves out.
    fn copy_into(&self, staging: &Path) -> Result<Vec<String>> {
        let Listing { entries, left_out } = self.list()?;
        for (source, entry) in entries {
            let copy = staging.join(&*entry.path);
            let copied = match entry.size {
                None => make_private_folder(&copy),
                Some(_) => make_private_folder(copy.parent().unwrap_or(staging))
                    .and_then(|()| fs::copy(&source, &copy).map(drop)),
            };
            match copied {
                // The oldest file of a journal has made room.
                Err(cause) if cause.kind() == io::ErrorKind::NotFound && !source.exists() => {}
                copied => copied.map_err(|cause| {
                    let (source, staging) = (source.display(), staging.display());
                    Error::from_io(format!("cannot copy {source} to {staging}"), cause)
                })?,
            }
        }
        Ok(left_out)
    }
}

impl Listing {
    fn bytes(&self) -> u64 {
        self.entries.iter().filter_map(|(_, entry)| entry.size).fold(0, u64::saturating_add)
    }

    /// Whether the part is missing, or an empty folder.
    fn is_bare(&self) -> bool {
        let has_nothing = matches!(self.entries[..], [] | [(_, BackupEntry { size: None, .. })]);
        has_nothing && self.left_out.is_empty()
    }
}

fn send(staged: &Listing, pieces: &mpsc::Sender<BackupPiece>) -> Result<()> {
    let mut bytes_left = staged.bytes();
    let mut emit = |entry, data: Vec<u8>| {
        bytes_left = bytes_left.saturating_sub(data.len() as u64);
        let piece = BackupPiece { entry, data: data.into(), bytes_left };
        pieces.blocking_send(piece).map_err(|_| Error::cancelled("the reader has left"))
    };
    // The first is the staging folder itself.
    for (source, entry) in staged.entries.iter().skip(1) {
        emit(Some(entry.clone()), Vec::new())?;
        if entry.size.is_none() {
            continue;
        }
        let file = File::open(source).map_err(|cause| unreadable(source, cause))?;
        loop {
            let mut data = Vec::new();
            match (&file).take(PIECE_BYTES).read_to_end(&mut data) {
                Ok(0) => break,
                Ok(_) => emit(None, data)?,
                Err(cause) => return Err(unreadable(source, cause)),
            }
        }
    }
    Ok(())
}

/// The names in a folder, sorted. None, if it is not there.
fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let names = fs::read_dir(folder).and_then(|entries| {
        let names = entries.take(MOST_ENTRIES).map(|entry| Ok(entry?.file_name().into()));
        names.collect::<io::Result<Vec<PathBuf>>>()
    });
    let mut names = match names {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
        names => names.map_err(|cause| unreadable(folder, cause))?,
    };
    names.sort_unstable();
    Ok(names)
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    Error::from_io(format!("cannot read {}", path.display()), cause)
}
