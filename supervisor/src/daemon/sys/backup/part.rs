//! One part of the state: what is in it, and its copy. All of this blocks.

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use agentsd_runtime::syscalls::sys::BackupEntry;
use agentsd_runtime::{Error, Result};

use crate::daemon::host::state::make_private_folder;

/// The list of a part is kept in memory.
const MOST_ENTRIES: usize = 100_000;
pub const MOST_NOTES: usize = 100;

/// A file or a folder that is copied as a whole.
#[derive(Clone)]
pub struct Part {
    pub source: PathBuf,
    /// Its path in the backup.
    pub name: PathBuf,
    /// A link to a file is the operator's doing, except in a plugin's folder. There it could bring
    /// in what the plugin may not read.
    pub follows_links: bool,
}

#[derive(Default)]
pub struct Listing {
    /// Each with its source, and a folder before what is in it.
    pub entries: Vec<(PathBuf, BackupEntry)>,
    left_out: Vec<String>,
}

impl Part {
    pub fn list(&self) -> Result<Listing> {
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
    pub fn copy_into(&self, staging: &Path) -> Result<Vec<String>> {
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
    pub fn bytes(&self) -> u64 {
        self.entries.iter().filter_map(|(_, entry)| entry.size).fold(0, u64::saturating_add)
    }

    /// Whether the part is missing, or an empty folder.
    pub fn is_bare(&self) -> bool {
        let has_nothing = matches!(self.entries[..], [] | [(_, BackupEntry { size: None, .. })]);
        has_nothing && self.left_out.is_empty()
    }
}

/// The names in a folder, sorted. None, if it is not there.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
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

pub fn unreadable(path: &Path, cause: io::Error) -> Error {
    Error::from_io(format!("cannot read {}", path.display()), cause)
}
