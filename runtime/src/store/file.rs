//! The store's file: claiming, creating, inspecting and opening it.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use redb::backends::FileBackend;
use redb::{Builder, Database, ReadableDatabase, WriteTransaction};

use super::failure::contain;
use super::rehearsal::Rehearsal;
use super::{Failure, Format, Outcome, Upgrade};
use crate::Error;
use crate::wire::limits::MIB;

/// The kernel caches the file too, so a miss here costs one `pread`.
const CACHE_BYTES: usize = 8 * MIB;

/// Verifying checksums reads everything. Up to this size, a restart hardly feels it.
const ALWAYS_VERIFIED_BYTES: u64 = 8 * MIB as u64;

/// The drivers of a daemon that was just killed may take a moment to go.
const PREDECESSOR_GRACE: Duration = Duration::from_secs(2);

pub(super) struct StoreFile {
    path: PathBuf,
    format: Format,
    upgrade: Option<Upgrade>,
    /// Locked. Unlike redb's own lock, this one also covers creation, inspection and reopening.
    folder: File,
}

impl StoreFile {
    /// Takes the store at `path` for this process, creating it if there is none.
    pub fn claim(
        folder: &Path,
        path: PathBuf,
        format: Format,
        upgrade: Option<Upgrade>,
    ) -> Outcome<Self> {
        let file = Self { path, format, upgrade, folder: File::open(folder)? };
        file.lock()?;
        // A link to a disk that is not mounted must not pass for a first start.
        if !file.path.is_symlink() && !file.path.try_exists()? {
            file.create()?;
        }
        Ok(file)
    }

    /// Opens the file if it is sound. With `verify`, checks every page however many there are.
    pub fn open(&self, verify: bool) -> Outcome<Database> {
        contain(|| {
            let Some(earlier) = self.inspect(verify)? else {
                return Ok(builder().open(&self.path)?);
            };
            let unknown = || Failure::Damaged(format!("no driver ever wrote format {earlier}"));
            let upgrade = self.upgrade.ok_or_else(unknown)?;
            let database = builder().open(&self.path)?;
            // One commit, so a kill leaves the old format or the new.
            let transaction = begin_write(&database)?;
            self.format.lay_out(&transaction)?;
            upgrade(&transaction, earlier)?;
            transaction.commit()?;
            Ok(database)
        })
    }

    fn lock(&self) -> Outcome<()> {
        let deadline = Instant::now() + PREDECESSOR_GRACE;
        loop {
            match self.folder.try_lock() {
                Ok(()) => return Ok(()),
                Err(TryLockError::Error(cause)) => return Err(cause.into()),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(2));
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(Failure::Refused(Error::busy(format!(
                        "another process has {} open; stop that one first",
                        self.path.display()
                    ))));
                }
            }
        }
    }

    /// The file gets its name only once it is whole, so a kill leaves a store or none.
    fn create(&self) -> Outcome<()> {
        let draft = self.path.with_extension("new");
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(true).mode(0o600);
        let database = builder().create_with_backend(FileBackend::new(options.open(&draft)?))?;
        let transaction = begin_write(&database)?;
        self.format.lay_out(&transaction)?;
        transaction.commit()?;
        database.close()?;
        fs::rename(&draft, &self.path)?;
        Ok(self.folder.sync_all()?)
    }

    fn inspect(&self, verify: bool) -> Outcome<Option<u32>> {
        let file = File::open(&self.path)?;
        let length = file.metadata()?.len();
        if length == 0 {
            return Err(Failure::Damaged("it is empty".into()));
        }
        let database = builder()
            .set_check_integrity_on_open(verify || length <= ALWAYS_VERIFIED_BYTES)
            .create_with_backend(Rehearsal::of(file, length))?;
        self.format.check(&database.begin_read()?, &self.path)
    }
}

/// Each commit saves the allocator's state, so that opening after a crash needs no scan.
pub(super) fn begin_write(database: &Database) -> Outcome<WriteTransaction> {
    let mut transaction = database.begin_write()?;
    transaction.set_quick_repair(true);
    Ok(transaction)
}

fn builder() -> Builder {
    let mut builder = Builder::new();
    builder.set_cache_size(CACHE_BYTES);
    builder
}
