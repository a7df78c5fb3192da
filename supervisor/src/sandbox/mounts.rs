//! Mounts, by descriptor. No path here is followed through a link, so a folder that is swapped for
//! one meanwhile makes a step fail, and never leads elsewhere.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags,
};

pub const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
pub const NO_DEVICES: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NODEV;

/// A file, a folder or a link, where a mount can be taken from or put.
pub struct Spot(OwnedFd);

pub struct Mount(OwnedFd);

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Alone,
    WithSubmounts,
}

impl Spot {
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::beneath(CWD, path)
    }

    pub fn beneath(folder: impl AsFd, path: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::openat2(
            folder,
            path,
            flags,
            Mode::empty(),
            ResolveFlags::NO_SYMLINKS,
        )?))
    }

    pub fn is_folder(&self) -> io::Result<bool> {
        Ok(FileType::from_raw_mode(rustix::fs::fstat(&self.0)?.st_mode).is_dir())
    }

    pub fn is_link(&self) -> io::Result<bool> {
        Ok(FileType::from_raw_mode(rustix::fs::fstat(&self.0)?.st_mode).is_symlink())
    }

    pub fn is_mounted_on(&self) -> io::Result<bool> {
        let found = rustix::fs::statx(&self.0, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?;
        Ok(found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }

    /// A second view of what is here, with all that is mounted beneath it. It is attached nowhere.
    pub fn mirror(&self) -> io::Result<Mount> {
        let flags = OpenTreeFlags::OPEN_TREE_CLONE
            | OpenTreeFlags::OPEN_TREE_CLOEXEC
            | OpenTreeFlags::AT_EMPTY_PATH
            | OpenTreeFlags::AT_RECURSIVE;
        Ok(Mount(mount::open_tree(&self.0, "", flags)?))
    }
}

impl Mount {
    /// A new file system, attached nowhere.
    pub fn fresh(kind: &str, options: &[(&str, &str)], flags: MountAttrFlags) -> io::Result<Self> {
        let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
        for (key, value) in options {
            mount::fsconfig_set_string(&context, *key, *value)?;
        }
        mount::fsconfig_create(&context)?;
        let flags = flags | MountAttrFlags::MOUNT_ATTR_NOSUID;
        Ok(Self(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?))
    }

    #[expect(unsafe_code)]
    pub fn restrict(&self, flags: MountAttrFlags, depth: Depth) -> io::Result<()> {
        let change = libc::mount_attr {
            attr_set: flags.bits().into(),
            attr_clr: 0,
            propagation: 0,
            userns_fd: 0,
        };
        let how = libc::AT_EMPTY_PATH | if depth == Depth::Alone { 0 } else { libc::AT_RECURSIVE };
        let (mount, size) = (self.0.as_raw_fd(), size_of_val(&change));
        // SAFETY: the call reads a C string and `size` bytes of `change`, which both outlive it.
        let outcome = unsafe {
            libc::syscall(
                libc::SYS_mount_setattr,
                mount,
                c"".as_ptr(),
                how,
                &raw const change,
                size,
            )
        };
        if outcome == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub fn attach(&self, spot: &Spot) -> io::Result<()> {
        let flags =
            MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
        Ok(mount::move_mount(&self.0, "", &spot.0, "", flags)?)
    }
}

impl AsFd for Mount {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.0.as_fd()
    }
}
