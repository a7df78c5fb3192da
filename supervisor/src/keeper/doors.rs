//! The two ways out of a run's sandbox: a socket for its calls, and a port for its model.
//!
//! Init listens on both from inside, where alone they have a name, and hands the listeners out.
//! So nothing is left on the host, and no secret comes into the keeper.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, OwnedFd};

use agentsd_runtime::wire::limits::CLIENT_HELLO;
use agentsd_runtime::wire::{DescriptorReader, FrameReader, Payload};
use tokio::net::{TcpListener, UnixListener, UnixStream};

use super::init::answer;

/// In the private home, where Landlock lets a command connect.
pub const SOCKET: &str = "/run/agent/home/.agentsd.sock";
/// The loopback is private, so any port would be free. This is none that a program is likely to want.
pub const GATEWAY: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::LOCALHOST, 24_680);

pub struct Doors {
    pub socket: UnixListener,
    pub gateway: TcpListener,
}

/// Call this in the sandbox.
pub(super) fn open(outside: OwnedFd) -> io::Result<()> {
    let outside = outside.into();
    let socket = std::os::unix::net::UnixListener::bind(SOCKET)?;
    let gateway = std::net::TcpListener::bind(GATEWAY)?;
    [socket.as_fd(), gateway.as_fd()]
        .into_iter()
        .try_for_each(|listener| answer(&outside, Ok(Payload::EMPTY_MAP), Some(listener)))
}

impl Doors {
    /// From the other end of the socket that rode on the brief.
    pub async fn receive(inside: UnixStream) -> io::Result<Self> {
        let (reading, _writing) = inside.into_split();
        let mut frames = FrameReader::new(DescriptorReader::new(reading), CLIENT_HELLO);
        let mut next = async || {
            let passed = frames.next().await.ok().and_then(|_| frames.source().take(1)?.pop());
            let listener = passed.ok_or(io::ErrorKind::UnexpectedEof)?;
            rustix::io::ioctl_fionbio(&listener, true)?;
            io::Result::Ok(listener)
        };
        let socket = UnixListener::from_std(next().await?.into())?;
        Ok(Self { socket, gateway: TcpListener::from_std(next().await?.into())? })
    }
}
