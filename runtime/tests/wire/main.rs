//! Protocol 1 as bytes.

#![expect(clippy::unwrap_used)]

mod fixed_bytes;
mod properties;
mod releases;
mod sockets;

use std::pin::Pin;
use std::task::{Context, Poll};

use agentsd_runtime::wire::limits::FrameLimits;
use agentsd_runtime::wire::{Frame, FrameReader, ReadError};
use futures_util::FutureExt;
use tokio::io::{AsyncRead, ReadBuf};

/// Gives its bytes in pieces of the sizes in `cuts`, and is not ready between two pieces.
struct Trickle<'a, Cuts> {
    bytes: &'a [u8],
    cuts: Cuts,
    is_ready: bool,
}

impl<Cuts: Iterator<Item = usize> + Unpin> AsyncRead for Trickle<'_, Cuts> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        out: &mut ReadBuf<'_>,
    ) -> Poll<std::io::Result<()>> {
        self.is_ready = !self.is_ready;
        if !self.is_ready {
            return Poll::Pending;
        }
        let count =
            self.cuts.next().unwrap_or(usize::MAX).min(self.bytes.len()).min(out.remaining());
        out.put_slice(self.bytes.split_off(..count).unwrap());
        Poll::Ready(Ok(()))
    }
}

/// Every frame, and what ended them. Each wait drops the future, as `select!` would.
fn read_all(bytes: &[u8], cuts: &[usize], limits: FrameLimits) -> (Vec<Frame>, ReadError) {
    let source = Trickle { bytes, cuts: cuts.iter().copied().cycle(), is_ready: false };
    let (mut reader, mut frames) = (FrameReader::new(source, limits), Vec::new());
    loop {
        match reader.next().now_or_never() {
            Some(Ok(frame)) => frames.push(frame),
            Some(Err(end)) => return (frames, end),
            None => {}
        }
    }
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&u32::try_from(body.len()).unwrap().to_be_bytes(), body].concat()
}
