//! The socket that clients connect to, and who they are by the kernel's word.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use agentsd_runtime::home::Home;
use anyhow::{Context, bail};
use interprocess::local_socket::traits::tokio::Listener as _;
use interprocess::local_socket::{GenericFilePath, ListenerOptions, ToFsName};
use interprocess::os::unix::uds_local_socket::tokio::Listener;
use tokio::net::UnixStream;
use tokio::sync::watch;

use crate::config::Config;
use crate::daemon::bus::Credentials;

pub struct Socket {
    listener: Listener,
    /// `None` when systemd made the socket, and looks after its file.
    file: Option<SocketFile>,
    /// Whether members of the daemon's group may ask for its status.
    is_system_service: bool,
    pub door: Door,
}

struct SocketFile {
    path: PathBuf,
    /// Device and inode, to tell it from a file that has taken its place.
    identity: (u64, u64),
}

/// Sets who may connect, while the listener owns the socket.
#[derive(Clone)]
pub struct Door {
    path: Option<PathBuf>,
    is_system_service: bool,
    mode: watch::Sender<u32>,
}

impl Socket {
    /// Call this with the state locked, since it replaces a stale socket.
    pub fn open(home: &Home, activated: Option<OwnedFd>, config: &Config) -> anyhow::Result<Self> {
        let is_system_service = home.socket == Home::system().socket;
        let (listener, file) = match activated {
            Some(socket) => {
                rustix::io::ioctl_fionbio(&socket, true)?;
                (Listener::try_from(socket).context("cannot use the socket from systemd")?, None)
            }
            None => bind(&home.socket).map(|(listener, file)| (listener, Some(file)))?,
        };
        let path = file.as_ref().map(|file| file.path.clone());
        let door = Door { path, is_system_service, mode: watch::Sender::new(0) };
        door.adjust(config);
        Ok(Self { listener, file, is_system_service, door })
    }

    pub async fn accept(&self) -> io::Result<(UnixStream, Credentials)> {
        let socket = UnixStream::from(self.listener.accept().await?);
        let (peer, group) = (socket.peer_cred()?, rustix::process::getegid().as_raw());
        let may_observe = self.is_system_service
            && (peer.gid() == group || peer_groups(&socket).contains(&group));
        Ok((socket, Credentials::User { uid: peer.uid(), may_observe }))
    }

    /// Binds again if the file has been deleted.
    pub fn mend(&mut self) {
        let Some(file) = &mut self.file else { return };
        if identity(&file.path).is_ok() {
            return;
        }
        if let Ok((listener, new)) = bind(&file.path) {
            tracing::warn!("{} was deleted; listening there again", file.path.display());
            (self.listener, file.identity) = (listener, new.identity);
            self.door.apply();
        }
    }
}

impl Door {
    /// Tokens and `users` decide who is let in, so the file need be no more open than they require.
    pub fn adjust(&self, config: &Config) {
        let shared =
            self.is_system_service || config.agents.values().any(|agent| !agent.users.is_empty());
        self.mode.send_replace(if shared { 0o666 } else { 0o600 });
        self.apply();
    }

    fn apply(&self) {
        if let Some(path) = &self.path
            && let Err(cause) =
                fs::set_permissions(path, Permissions::from_mode(*self.mode.borrow()))
        {
            tracing::warn!("cannot set who may connect to {}: {cause}", path.display());
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if let Some(file) = &self.file
            && identity(&file.path).is_ok_and(|identity| identity == file.identity)
        {
            let _ = fs::remove_file(&file.path);
        }
    }
}

fn bind(path: &Path) -> anyhow::Result<(Listener, SocketFile)> {
    let shown = path.display();
    if let Ok(existing) = fs::symlink_metadata(path) {
        if !existing.file_type().is_socket() {
            bail!("{shown} is in the way, and is not a socket; move it");
        }
        if std::os::unix::net::UnixStream::connect(path).is_ok() {
            bail!("another daemon listens at {shown}; stop it, or give this one another --home");
        }
    }
    let listen = || {
        super::state::make_private_folder(path.parent().unwrap_or(path))?;
        let options = ListenerOptions::new().name(path.to_fs_name::<GenericFilePath>()?);
        let listener = options.try_overwrite(true).reclaim_name(false).create_tokio_as()?;
        io::Result::Ok((listener, SocketFile { path: path.to_owned(), identity: identity(path)? }))
    };
    listen().with_context(|| format!("cannot listen at {shown}"))
}

fn identity(path: &Path) -> io::Result<(u64, u64)> {
    fs::symlink_metadata(path).map(|file| (file.dev(), file.ino()))
}

/// The supplementary groups that the peer had when it connected.
#[expect(unsafe_code)]
fn peer_groups(socket: &UnixStream) -> Vec<libc::gid_t> {
    const MOST_GROUPS: u32 = 65_536;
    const GROUP_BYTES: u32 = libc::gid_t::BITS / 8;
    let mut groups = vec![0; MOST_GROUPS as usize];
    let mut bytes = MOST_GROUPS * GROUP_BYTES;
    let (socket, out) = (socket.as_raw_fd(), groups.as_mut_ptr().cast());
    // SAFETY: `out` has room for `bytes`, and the kernel writes no more than that.
    let status =
        unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERGROUPS, out, &mut bytes) };
    groups.truncate(if status == 0 { (bytes / GROUP_BYTES) as usize } else { 0 });
    groups
}
