//! Entering new namespaces.

#![expect(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;

use agentsd_runtime::Result;
use rustix::mount::{MountPropagationFlags, mount_change};
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::process::{getegid, geteuid};
use rustix::thread::{UnshareFlags, unshare_unsafe};

use super::refusal;

/// Leaves this process with a loopback of its own and no other network, and makes its next child
/// process 1 of a new tree. It must have one thread, and can start no other afterwards.
pub fn isolate() -> Result<()> {
    own_user()?;
    let flags = UnshareFlags::NEWNET | UnshareFlags::NEWIPC | UnshareFlags::NEWPID;
    unshare(flags).map_err(|cause| refusal("make network and PID namespaces", cause))?;
    raise_loopback().map_err(|cause| refusal("bring up the private loopback", cause))
}

/// The user keeps its own ids, and has every capability over the namespaces that it makes next.
pub fn own_user() -> Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    unshare(UnshareFlags::NEWUSER).map_err(|cause| refusal("make a user namespace", cause))?;
    let maps = [
        ("/proc/self/setgroups", "deny".to_owned()),
        ("/proc/self/uid_map", format!("{user} {user} 1")),
        ("/proc/self/gid_map", format!("{group} {group} 1")),
    ];
    maps.into_iter().try_for_each(|(file, map)| {
        std::fs::write(file, map)
            .map_err(|cause| refusal(format_args!("write {file} in a user namespace"), cause))
    })
}

/// No mount that the host makes later comes in, and none goes out.
pub fn own_mounts() -> Result<()> {
    unshare(UnshareFlags::NEWNS)
        .and_then(|()| {
            mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
        })
        .map_err(|cause| refusal("make a mount namespace", cause))
}

fn unshare(flags: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: only `FILES` is unsafe, as it parts threads from their descriptors. No caller gives it.
    unsafe { unshare_unsafe(flags) }
}

fn raise_loopback() -> io::Result<()> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as libc::c_char));
    request.ifr_ifru.ifru_flags = libc::IFF_UP.try_into().unwrap_or_default();
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
