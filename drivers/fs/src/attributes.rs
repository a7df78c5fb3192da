//! Gives a new file what an old one has besides its bytes.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};

use rustix::buffer::spare_capacity;
use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr};
use rustix::io::Errno;

/// Linux's limit for a value, and for the list of names.
const LARGEST_XATTR: usize = 64 * 1024;

/// These vouch for the old bytes, and the kernel too drops or renews them at a write.
const NOT_CARRIED: [&[u8]; 3] = [b"security.capability", b"security.ima", b"security.evm"];

const ACCESS_LIST: &str = "system.posix_acl_access";

pub fn copy_owner(old: &Metadata, new: &File) -> io::Result<()> {
    let now = new.metadata()?;
    if (now.uid(), now.gid()) == (old.uid(), old.gid()) {
        return Ok(());
    }
    fchown(new, Some(old.uid()), Some(old.gid()))
}

pub fn copy_xattrs(old: &File, new: &File) -> io::Result<()> {
    // The folder may have handed down an access list that the old file lacks.
    let _ = fremovexattr(new, ACCESS_LIST);
    let [mut names, mut value] = [(); 2].map(|()| Vec::with_capacity(LARGEST_XATTR));
    match flistxattr(old, spare_capacity(&mut names)) {
        Err(Errno::OPNOTSUPP) => return Ok(()),
        listed => listed?,
    };
    for name in names.split(|&byte| byte == 0) {
        if !name.is_empty() && !NOT_CARRIED.contains(&name) {
            value.clear();
            fgetxattr(old, name, spare_capacity(&mut value))?;
            fsetxattr(new, name, &value, XattrFlags::empty())?;
        }
    }
    Ok(())
}
