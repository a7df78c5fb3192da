//! Where the tree is mounted together, before it becomes the root.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use rustix::mount::{MountAttrFlags, UnmountFlags};

use super::Access;
use crate::sandbox::mounts::{Depth, Mount, NO_DEVICES, READ_ONLY, Spot};

const MOST_FILES: u64 = 1 << 20;
/// Any folder that every machine has would do.
const STAGE: &str = "/dev";

/// One tmpfs, which holds the new root and every private folder, and so bounds them together.
pub struct Stage {
    placed: Vec<(Mount, Access)>,
    /// Where in `placed` the private folders are that turn read-only once all is in them.
    to_seal: Vec<usize>,
}

impl Stage {
    pub fn new(bytes: Option<u64>) -> io::Result<Self> {
        let size = bytes.map_or_else(|| "25%".to_owned(), |bytes| bytes.to_string());
        // An empty file is not counted in the size, and costs the kernel about a KiB.
        let files = bytes.map_or(MOST_FILES, |bytes| (bytes / 1024).min(MOST_FILES)).to_string();
        Mount::fresh("tmpfs", &[("size", &size), ("nr_inodes", &files)], NO_DEVICES)?
            .attach(&Spot::at(STAGE.as_ref())?)?;
        Ok(Self { placed: Vec::new(), to_seal: Vec::new() })
    }

    pub fn path_of(path: &Path) -> PathBuf {
        let names = path.components().skip(1);
        Path::new(STAGE).join("root").components().chain(names).collect()
    }

    pub fn put(
        &mut self,
        path: &Path,
        mount: Mount,
        is_folder: bool,
        access: Access,
    ) -> io::Result<()> {
        let path = Self::path_of(path);
        let spot = Spot::at(&path).or_else(|_| {
            fs::create_dir_all(if is_folder { &path } else { path.parent().unwrap_or(&path) })?;
            if !is_folder {
                fs::File::create_new(&path)?;
            }
            Spot::at(&path)
        })?;
        mount.attach(&spot)?;
        self.placed.push((mount, access));
        Ok(())
    }

    pub fn put_private(&mut self, path: &Path, access: Access) -> io::Result<()> {
        let folder = Path::new(STAGE).join(self.placed.len().to_string());
        fs::create_dir(&folder)?;
        self.to_seal.extend((access == Access::Read).then_some(self.placed.len()));
        self.put(path, Spot::at(&folder)?.mirror()?, true, access)
    }

    pub fn put_link(&self, path: &Path, target: &Path) -> io::Result<()> {
        let path = Self::path_of(path);
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        symlink(target, path)
    }

    /// Read-only, since root needs no capability to write to `/proc/sys`. Where the host's has parts
    /// masked, as in a container, the kernel gives no other, and the folder stays empty.
    pub fn put_processes(&mut self, path: &Path) -> io::Result<()> {
        let flags = READ_ONLY | NO_DEVICES | MountAttrFlags::MOUNT_ATTR_NOEXEC;
        match Mount::fresh("proc", &[], flags) {
            Ok(mount) => self.put(path, mount, true, Access::Read),
            Err(_) => self.put_private(path, Access::Read),
        }
    }

    pub fn put_terminals(&mut self, path: &Path) -> io::Result<()> {
        let options = [("ptmxmode", "666"), ("mode", "620"), ("max", "256")];
        let mount = Mount::fresh("devpts", &options, MountAttrFlags::MOUNT_ATTR_NOEXEC)?;
        self.put(path, mount, true, Access::Use)
    }

    pub fn enter(self) -> io::Result<Vec<(Mount, Access)>> {
        for &index in &self.to_seal {
            self.placed[index].0.restrict(READ_ONLY, Depth::Alone)?;
        }
        std::env::set_current_dir(Self::path_of("/".as_ref()))?;
        // The old root ends up on top of the new one, from where it is taken off.
        rustix::process::pivot_root(".", ".")?;
        rustix::mount::unmount(".", UnmountFlags::DETACH)?;
        std::env::set_current_dir("/")?;
        Ok(self.placed)
    }
}
