//! What lies under a connection.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::{AsyncWriteExt, ReadBuf};
use tokio::net::{TcpStream, UdpSocket};

use crate::dial::{Io, Stream};

/// How long the peer has to close its own half.
const FAREWELL: Duration = Duration::from_secs(2);

pub enum Socket {
    Dialled(Stream),
    Accepted(TcpStream),
    Udp(UdpSocket),
    /// One peer of a UDP listener, which does the reading for all.
    Peer(Arc<UdpSocket>, SocketAddr),
}

impl Socket {
    /// Advances `data` over what has been written, and is ready once that is all.
    pub fn poll_send(&mut self, cx: &mut Context<'_>, data: &mut Bytes) -> Poll<io::Result<()>> {
        let mut stream: Pin<&mut dyn Io> = match self {
            Self::Dialled(stream) => Pin::new(stream),
            Self::Accepted(stream) => Pin::new(stream),
            Self::Udp(socket) => return socket.poll_send(cx, data).map_ok(drop),
            Self::Peer(socket, peer) => return socket.poll_send_to(cx, data, *peer).map_ok(drop),
        };
        while !data.is_empty() {
            match ready!(stream.as_mut().poll_write(cx, data))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => data.advance(count),
            }
        }
        stream.poll_flush(cx)
    }

    /// `None` is the end of a stream.
    pub fn poll_receive<'a>(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &'a mut [u8],
    ) -> Poll<io::Result<Option<&'a [u8]>>> {
        let mut read = ReadBuf::new(buffer);
        let stream: Pin<&mut dyn Io> = match self {
            Self::Dialled(stream) => Pin::new(stream),
            Self::Accepted(stream) => Pin::new(stream),
            Self::Udp(socket) => {
                ready!(socket.poll_recv(cx, &mut read))?;
                let count = read.filled().len();
                return Poll::Ready(Ok(Some(&buffer[..count])));
            }
            Self::Peer(..) => return Poll::Pending,
        };
        match ready!(stream.poll_read(cx, &mut read)) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                return Poll::Ready(Err(io::Error::other("the peer hung up without ending TLS")));
            }
            result => result?,
        }
        let count = read.filled().len();
        Poll::Ready(Ok((count > 0).then(|| &buffer[..count])))
    }

    /// To close with bytes unread would reset the connection, and lose what was sent last.
    pub async fn close(self) {
        let mut stream: Stream = match self {
            Self::Dialled(stream) => stream,
            Self::Accepted(stream) => Box::new(stream),
            Self::Udp(_) | Self::Peer(..) => return,
        };
        let farewell = async {
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
        };
        let _ = tokio::time::timeout(FAREWELL, farewell).await;
    }
}
