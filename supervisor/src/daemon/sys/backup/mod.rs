//! `sys.backup`. The state is first copied to a staging folder and streamed from there, so drivers
//! are held for as long as a local copy takes, however slow the reader is.

mod part;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::driver::Call;
use agentsd_runtime::syscalls::sys::{BackedUp, Backup, BackupPiece};
use agentsd_runtime::wire::limits::{KIB, MIB};
use agentsd_runtime::{Error, Result};
use bytesize::ByteSize;
use futures_util::future::join_all;
use part::{Listing, MOST_NOTES, Part, children, unreadable};
use rustix::io::Errno;
use tokio::sync::{Mutex, mpsc};

use crate::builtin;
use crate::daemon::driver::Paused;
use crate::daemon::host::blocking;
use crate::daemon::kernel::Kernel;

const STAGING: &str = "staging";
/// What a backup takes from `state/`, beside `drivers/`.
const OWN_PARTS: [&str; 4] = ["format", "tokens", "events", "audit"];
const PIECE_BYTES: u64 = 128 * KIB as u64;
/// Left free, so that the drivers can go on writing beside the copy.
const HEADROOM: u64 = 8 * MIB as u64;
/// A backup that was just cancelled may still be clearing up.
const TURN_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Backups {
    kernel: Arc<Kernel>,
    turn: Arc<Mutex<()>>,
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
