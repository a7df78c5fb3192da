//! Which paths a grant's exceptions come to, of those that exist now.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use agentsd_runtime::grant::{Layout, Mask};
use agentsd_runtime::{Error, FilePath, Result, text};

/// Each is a mount, and the kernel allows 100,000 of those.
const MOST_PATHS: usize = 30_000;
/// The entries of a folder with a longer path might not be named within `PATH_MAX`.
const LONGEST_FOLDER: usize = 3800;

#[derive(Default)]
pub struct Masks {
    pub hidden: BTreeSet<PathBuf>,
    pub protected: BTreeSet<PathBuf>,
    /// Folders and links that lead to either, and so must keep their names. Otherwise `mv .git x`
    /// would leave the next command free to write `x/hooks`.
    pub pinned: BTreeSet<PathBuf>,
    /// The writable roots that hold those.
    pub pinned_roots: BTreeSet<PathBuf>,
}

impl Masks {
    pub fn find(layout: &Layout, secrets: &[FilePath]) -> Result<Self> {
        let is_writable = |path: &Path| layout.root_of(path, true).is_some();
        let mut masks = Self { hidden: matches(&layout.hide)?, ..Self::default() };
        masks.protected = matches(&layout.protect)?;

        for path in &layout.reserved {
            if is_writable(path) && path.symlink_metadata().is_err() {
                hold_place(path)?;
            }
        }
        let is_ungranted = |path: &&PathBuf| {
            layout.root_of(path, false).is_none()
                && layout.roots.iter().all(|root| !root.path.starts_with(path))
        };
        let ungranted = secrets.iter().map(|path| &path.0).filter(is_ungranted);
        let ungranted = ungranted.filter(|path| super::secrets::is_within_reach(path));
        let daemons = layout.reserved.iter().chain(ungranted);
        masks.hidden.extend(daemons.filter(|path| path.symlink_metadata().is_ok()).cloned());

        let links = layout.hide.links().chain(layout.protect.links());
        let links = links.chain(layout.reserved_links.iter().map(|link| &**link));
        let folders = masks.hidden.iter().chain(&masks.protected).filter_map(|path| path.parent());
        for path in links.chain(folders) {
            let Some(root) = layout.root_of(path, true).filter(|root| *root != path) else {
                continue;
            };
            masks
                .pinned
                .extend(path.ancestors().take_while(|way| *way != root).map(Path::to_owned));
            masks.pinned_roots.insert(root.to_owned());
        }
        check_count(masks.hidden.len() + masks.protected.len() + masks.pinned.len())?;
        Ok(masks)
    }

    pub fn is_empty(&self) -> bool {
        self.hidden.is_empty() && self.protected.is_empty() && self.pinned.is_empty()
    }
}

/// The outermost paths that `mask` covers.
fn matches(mask: &Mask) -> Result<BTreeSet<PathBuf>> {
    let mut found = BTreeSet::new();
    let mut folders = Vec::new();
    let visit = |path: PathBuf, is_folder, found: &mut BTreeSet<_>, folders: &mut Vec<_>| {
        if mask.covers_entry(&path) {
            found.insert(path);
        } else if is_folder && mask.may_cover_beneath(&path) {
            folders.push(path);
        }
        check_count(found.len())
    };
    for start in mask.starts().collect::<BTreeSet<_>>() {
        match start.symlink_metadata() {
            Ok(_) if mask.covering(start).is_some() => _ = found.insert(start.to_owned()),
            Ok(file) => visit(start.to_owned(), file.is_dir(), &mut found, &mut folders)?,
            Err(cause) if is_absence(&cause) => {}
            // What cannot be looked into now may be opened later, by a `chmod`.
            Err(_) => found.extend(start.ancestors().find(|way| way.exists()).map(Path::to_owned)),
        }
    }
    while let Some(folder) = folders.pop() {
        let entries = match fs::read_dir(&folder) {
            Ok(entries) if folder.as_os_str().len() <= LONGEST_FOLDER => entries,
            Err(cause) if is_absence(&cause) => continue,
            _ => {
                found.insert(folder);
                continue;
            }
        };
        for entry in entries {
            match entry.and_then(|entry| Ok((entry.path(), entry.file_type()?))) {
                Ok((path, kind)) => visit(path, kind.is_dir(), &mut found, &mut folders)?,
                Err(cause) if is_absence(&cause) => {}
                Err(_) => _ = found.insert(folder.clone()),
            }
        }
    }
    if let Some(rule) = found.get(Path::new("/")).and_then(|root| mask.covering(root)) {
        return Err(Error::denied(format!(
            "{} in `{}` leads through a link to `/`, which cannot be covered; remove that link",
            text::quote(rule.pattern),
            rule.key
        )));
    }
    Ok(found)
}

pub fn is_absence(cause: &std::io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Only what exists can be covered, and a command must not be the one to write the configuration.
/// An empty file stands for the same as none.
fn hold_place(path: &Path) -> Result<()> {
    let made = fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| fs::File::options().append(true).create(true).mode(0o600).open(path));
    match made {
        // Then the command cannot make it either, unless it owns the folder and opens it up.
        Err(cause) if cause.kind() == ErrorKind::ReadOnlyFilesystem => Ok(()),
        made => made.map(drop).map_err(|cause| {
            super::refusal(format_args!("keep {} from the command", path.display()), cause)
        }),
    }
}

fn check_count(paths: usize) -> Result<()> {
    if paths <= MOST_PATHS {
        return Ok(());
    }
    Err(Error::too_large(format!(
        "`hide` and `protect` cover more than {MOST_PATHS} paths, the limit for a command; name the \
         folders that hold them instead"
    )))
}
