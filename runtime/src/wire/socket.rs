//! Local sockets, and the descriptors that ride on them.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use interprocess::local_socket::traits::tokio::Stream as _;
use interprocess::local_socket::{GenericFilePath, ToFsName};
use interprocess::os::unix::uds_local_socket::tokio::Stream;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use tokio::io::{AsyncRead, Interest, ReadBuf};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;

use super::limits::DESCRIPTORS;

const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(DESCRIPTORS));

/// Connects to the socket at `path`.
pub async fn connect(path: &Path) -> io::Result<UnixStream> {
    Ok(Stream::connect(path.to_fs_name::<GenericFilePath>()?).await?.into())
}

/// Takes over a socket that is connected already.
pub fn adopt(socket: OwnedFd) -> io::Result<UnixStream> {
    rustix::io::ioctl_fionbio(&socket, true)?;
    Ok(Stream::try_from(socket)?.into())
}

/// Reads a socket and collects the descriptors that arrive, which a plain read would close.
pub struct DescriptorReader {
    socket: OwnedReadHalf,
    received: VecDeque<OwnedFd>,
}

impl DescriptorReader {
    pub fn new(socket: OwnedReadHalf) -> Self {
        Self { socket, received: VecDeque::new() }
    }

    /// The `count` descriptors that came first, if that many came.
    pub fn take(&mut self, count: usize) -> Option<Vec<OwnedFd>> {
        (count <= self.received.len()).then(|| self.received.drain(..count).collect())
    }
}

impl AsyncRead for DescriptorReader {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { socket, received } = self.get_mut();
        let socket: &UnixStream = socket.as_ref();
        loop {
            ready!(socket.poll_read_ready(context))?;
            let mut count = None;
            let attempt = socket.try_io(Interest::READABLE, || {
                let (room, held) = (out.remaining(), received.len());
                let read = *count.insert(receive(socket, out.initialize_unfilled(), received)?);
                // A short read that no descriptor cut short emptied the socket. Saying so now
                // saves the system call that would find it empty.
                let emptied = 0 < read && read < room && received.len() == held;
                if emptied { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
            });
            match (count, attempt) {
                // Two frames' worth may wait to be claimed: the one being read, and the next.
                _ if received.len() > 2 * DESCRIPTORS => {
                    let cause = "descriptors arrived that no frame accounts for";
                    return Poll::Ready(Err(io::Error::new(io::ErrorKind::InvalidData, cause)));
                }
                (Some(count), _) => {
                    out.advance(count);
                    return Poll::Ready(Ok(()));
                }
                (None, Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
                (None, failure) => return Poll::Ready(failure),
            }
        }
    }
}

fn receive(
    socket: &UnixStream,
    bytes: &mut [u8],
    received: &mut VecDeque<OwnedFd>,
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(bytes)];
    let message = rustix::net::recvmsg(socket, buffers, &mut ancillary, RecvFlags::CMSG_CLOEXEC)?;
    for part in ancillary.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = part {
            received.extend(descriptors);
        }
    }
    Ok(message.bytes)
}

/// Sends the start of `bytes` with `descriptors` attached, and says how many bytes went.
pub(super) async fn write_with_descriptors(
    socket: &UnixStream,
    bytes: &[u8],
    descriptors: &[Arc<OwnedFd>],
) -> io::Result<usize> {
    let descriptors: Vec<_> = descriptors.iter().map(AsFd::as_fd).collect();
    let send = || {
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !ancillary.push(SendAncillaryMessage::ScmRights(&descriptors)) {
            return Err(io::Error::other("too many descriptors for one frame"));
        }
        let buffers = &[IoSlice::new(bytes)];
        Ok(rustix::net::sendmsg(socket, buffers, &mut ancillary, SendFlags::NOSIGNAL)?)
    };
    socket.async_io(Interest::WRITABLE, send).await
}
