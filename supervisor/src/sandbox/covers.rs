//! Lays masks as mounts.
//!
//! What is hidden gets a blank that nobody may open. An empty file would not do: `git commit -a`
//! would commit it. What is protected gets a read-only view of itself.

use std::io;
use std::path::{Path, PathBuf};

use agentsd_runtime::Result;
use rustix::fs::{FileType, Mode, mkdirat, mknodat};

use super::masks::{Masks, is_absence};
use super::mounts::{Depth, Mount, NO_DEVICES, READ_ONLY, Spot};
use super::refusal;

/// How many covers one call of `mend` looks at.
const MENDED_AT_ONCE: usize = 64;

pub struct Covers {
    laid: Vec<(PathBuf, Cover)>,
    blanks: Option<Blanks>,
    next_to_mend: usize,
}

#[derive(Clone, Copy)]
enum Cover {
    Blank,
    ReadOnly,
}

struct Blanks {
    file: Spot,
    folder: Spot,
}

impl Covers {
    /// What is `spared` stays reachable, though it lies in a hidden folder.
    pub fn lay(masks: Masks, spared: &[&Path]) -> Result<Self> {
        let failed = |path: &Path, cause| refusal(format_args!("cover {}", path.display()), cause);
        let blanks = (!masks.hidden.is_empty() || !masks.pinned.is_empty()).then(Blanks::new);
        let blanks = blanks.transpose().map_err(|cause| refusal("make blanks", cause))?;
        for (root, blanks) in
            masks.pinned_roots.iter().filter_map(|root| Some((root, blanks.as_ref()?)))
        {
            let pinned = masks.pinned.iter().filter(|path| path.starts_with(root));
            let pinned: Vec<_> = pinned.map(|path| &**path).collect();
            blanks.pin(root, &pinned).map_err(|cause| failed(root, cause))?;
        }

        // A read-only view is of all that is mounted beneath it, and a blank leaves nothing to reach.
        let protected = masks.protected.into_iter().map(|path| (path, Cover::ReadOnly));
        let hidden = masks.hidden.into_iter().rev().map(|path| (path, Cover::Blank));
        let covers = Self { laid: protected.chain(hidden).collect(), blanks, next_to_mend: 0 };
        for (path, cover) in &covers.laid {
            let spared: Vec<_> = spared.iter().filter(|it| it.starts_with(path)).copied().collect();
            let laid = Spot::at(path).and_then(|spot| match cover {
                Cover::Blank if !spared.is_empty() => hide_around(path, &spot, &spared),
                _ => covers.put(&spot, *cover),
            });
            laid.or_else(unless_gone).map_err(|cause| failed(path, cause))?;
        }
        Ok(covers)
    }

    pub fn is_empty(&self) -> bool {
        self.laid.is_empty()
    }

    pub fn mend(&mut self) {
        for _ in 0..self.laid.len().min(MENDED_AT_ONCE) {
            self.next_to_mend = (self.next_to_mend + 1) % self.laid.len();
            let (path, cover) = &self.laid[self.next_to_mend];
            if let Ok(spot) = Spot::at(path)
                && spot.is_mounted_on().is_ok_and(|covered| !covered)
            {
                // It may be in the midst of being replaced again, and gets another turn.
                let _ = self.put(&spot, *cover);
            }
        }
    }

    fn put(&self, spot: &Spot, cover: Cover) -> io::Result<()> {
        if let (Cover::Blank, Some(blanks)) = (cover, &self.blanks) {
            return blanks.put(spot);
        }
        let view = spot.mirror()?;
        view.restrict(READ_ONLY, Depth::WithSubmounts)?;
        view.attach(spot)
    }
}

impl Blanks {
    /// Older kernels mirror only what is attached, so the blanks' file system goes beneath `/proc`.
    fn new() -> io::Result<Self> {
        let stock = Mount::fresh("tmpfs", &[], NO_DEVICES)?;
        mkdirat(&stock, "folder", Mode::empty())?;
        mknodat(&stock, "file", FileType::RegularFile, Mode::empty(), 0)?;
        stock.restrict(READ_ONLY, Depth::Alone)?;
        bury("/proc".as_ref(), |spot| stock.attach(spot))?;
        let blank = |name: &str| Spot::beneath(&stock, name.as_ref());
        Ok(Self { file: blank("file")?, folder: blank("folder")? })
    }

    fn put(&self, spot: &Spot) -> io::Result<()> {
        if spot.is_folder()? { &self.folder } else { &self.file }.mirror()?.attach(spot)
    }

    /// What has a mount on it anywhere in the namespace can be neither renamed nor removed. These
    /// mounts are put out of sight, because no file can be renamed or linked from one mount to
    /// another. `paths` are sorted.
    fn pin(&self, root: &Path, paths: &[&Path]) -> io::Result<()> {
        let pin =
            |path: &&Path| Spot::at(path).and_then(|spot| self.put(&spot)).or_else(unless_gone);
        let pin_all = |paths: &[&Path]| paths.iter().rev().try_for_each(pin);
        if root != "/" {
            return bury(root, |_| pin_all(paths));
        }
        // A mount on `/` would not be seen, so here the folders at the top stand in for it.
        let mut branches = paths.chunk_by(|a, b| a.components().nth(1) == b.components().nth(1));
        branches.try_for_each(|all| bury(all[0], |_| pin_all(&all[1..])).or_else(unless_gone))
    }
}

/// Makes mounts at or beneath `path`, and then puts on top of them what was there before.
fn bury(path: &Path, mount: impl FnOnce(&Spot) -> io::Result<()>) -> io::Result<()> {
    let spot = Spot::at(path)?;
    let before = spot.mirror()?;
    mount(&spot)?;
    before.attach(&Spot::at(path)?)
}

/// Covers a folder with one that holds only the ways to what is `spared`.
fn hide_around(folder: &Path, spot: &Spot, spared: &[&Path]) -> io::Result<()> {
    let mirror = |path| Spot::at(path).and_then(|it| Ok((path, it.mirror()?, it.is_folder()?)));
    let spared = spared.iter().map(|&path| mirror(path)).collect::<io::Result<Vec<_>>>()?;
    let cover = Mount::fresh("tmpfs", &[("mode", "700")], NO_DEVICES)?;
    cover.attach(spot)?;
    for (path, mount, is_folder) in spared {
        std::fs::create_dir_all(if is_folder { path } else { path.parent().unwrap_or(folder) })?;
        if !is_folder {
            std::fs::File::options().append(true).create(true).open(path)?;
        }
        mount.attach(&Spot::at(path)?)?;
    }
    cover.restrict(READ_ONLY, Depth::Alone)
}

/// What has been removed since it was found needs no cover.
fn unless_gone(cause: io::Error) -> io::Result<()> {
    if is_absence(&cause) { Ok(()) } else { Err(cause) }
}
