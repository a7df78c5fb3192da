//! Work on files that the daemon, its helpers and the commands have in common.

use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use agentsd_runtime::grant::SYSTEM_FOLDERS;
use agentsd_runtime::{Error, Result};
use rustix::fs::{Access, access};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

const DRAFT: &str = ".agentsd-draft-";

/// Starts `job` on a thread that may block. It goes on if the future is dropped.
pub fn blocking<T: Send + 'static>(
    job: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let (sender, result) = tokio::sync::oneshot::channel();
    // Boxed, because tokio would make its whole task machinery anew for each type of job.
    let job: Box<dyn FnOnce() + Send> = Box::new(|| drop(sender.send(job())));
    tokio::task::spawn_blocking(job);
    async { result.await.map_err(|_| Error::internal("a thread was lost to a bug")) }
}

/// A file that only its owner can read, and that is deleted unless it is published.
pub fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::with_prefix_in(DRAFT, folder)
}

/// Deletes those that a crash has left, in a folder where nobody else writes.
pub fn delete_drafts(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(DRAFT.as_bytes()) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

/// Puts `draft` in the place of `target`, durably and in one step.
pub fn publish(draft: NamedTempFile, target: &Path) -> io::Result<()> {
    draft.as_file().sync_all()?;
    draft.persist(target)?;
    File::open(target.parent().unwrap_or(target))?.sync_all()
}

/// `None` if it has more than `most` bytes.
pub fn read_up_to(file: &Path, most: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    File::open(file)?.take(most as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= most).then_some(bytes))
}

/// Copies `from` to `to`, and gives its SHA-256 and its length.
pub fn digest(mut from: &File, to: &mut dyn Write) -> io::Result<(String, u64)> {
    let (mut hasher, mut length, mut buffer) = (Sha256::new(), 0, [0; 32 * 1024]);
    while let count @ 1.. = from.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
        length += count as u64;
    }
    Ok((hex::encode(hasher.finalize()), length))
}

/// Whether some process holds its lock, as a daemon does that of its state.
pub fn is_locked(path: &Path) -> bool {
    matches!(File::open(path).map(|it| it.try_lock_shared()), Ok(Err(TryLockError::WouldBlock)))
}

/// Whether it is one of them, or beneath one.
pub fn is_in_system_folders(path: &Path) -> bool {
    SYSTEM_FOLDERS.iter().any(|system| path.starts_with(system))
}

/// Searches as a process in `folder` would, where `which` would start a relative entry at this
/// one's. Links stay: a virtual environment's `python` is one, and loses that environment without it.
pub fn find_program(name: &str, search_path: &OsStr, folder: &Path) -> Option<PathBuf> {
    let mut files = std::env::split_paths(search_path).map(|entry| folder.join(entry).join(name));
    files.find(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok())
}
