//! The queue in front of a socket. Frames that wait together leave in one write.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use tokio::io::AsyncWriteExt;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::mpsc;

use super::Frame;
use super::limits::KIB;
use super::socket::write_with_descriptors;

const FRAMES_PER_TURN: usize = 256;
const WRITE_BYTES: usize = 64 * KIB;

/// A frame on its way out.
pub struct Parcel<Receipt> {
    pub frame: Frame,
    /// Dropped once the frame is in the socket, or can never be.
    pub receipt: Option<Receipt>,
    /// Passed along with the frame's first byte.
    pub descriptors: Vec<Arc<OwnedFd>>,
}

/// Sends frames in order, and never waits. The queue itself has no bound: each sender bounds what
/// it has under way, by credit or through the receipts that come back.
pub struct Outbox<Receipt = ()>(mpsc::UnboundedSender<Parcel<Receipt>>);

impl<Receipt> Outbox<Receipt> {
    /// The outbox, and the future that empties it into `socket`. That future ends, and shuts the
    /// sending half, when a write fails or when every clone is dropped and all is written.
    pub fn new(socket: OwnedWriteHalf) -> (Self, impl Future<Output = io::Result<()>>) {
        let (sender, queue) = mpsc::unbounded_channel();
        (Self(sender), Writer { socket, bytes: Vec::new(), receipts: Vec::new() }.run(queue))
    }

    pub fn send(&self, frame: Frame) {
        self.post(Parcel { frame, receipt: None, descriptors: Vec::new() });
    }

    pub fn send_with(&self, frame: Frame, receipt: Receipt) {
        self.post(Parcel { frame, receipt: Some(receipt), descriptors: Vec::new() });
    }

    pub fn post(&self, parcel: Parcel<Receipt>) {
        // The reading side is the one that reports a lost peer.
        let _ = self.0.send(parcel);
    }
}

impl<Receipt> Clone for Outbox<Receipt> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

struct Writer<Receipt> {
    socket: OwnedWriteHalf,
    bytes: Vec<u8>,
    receipts: Vec<Receipt>,
}

impl<Receipt> Writer<Receipt> {
    async fn run(mut self, mut queue: mpsc::UnboundedReceiver<Parcel<Receipt>>) -> io::Result<()> {
        let mut parcels = Vec::new();
        while queue.recv_many(&mut parcels, FRAMES_PER_TURN).await > 0 {
            for Parcel { frame, receipt, descriptors } in parcels.drain(..) {
                if !descriptors.is_empty() {
                    self.flush().await?;
                    frame.encode(&mut self.bytes);
                    let socket = self.socket.as_ref();
                    let sent = write_with_descriptors(socket, &self.bytes, &descriptors).await?;
                    self.bytes.drain(..sent);
                } else if frame.weight() >= WRITE_BYTES {
                    self.write_uncopied(&frame).await?;
                } else {
                    frame.encode(&mut self.bytes);
                }
                drop(frame);
                self.receipts.extend(receipt);
                if self.bytes.len() >= WRITE_BYTES {
                    self.flush().await?;
                }
            }
            self.flush().await?;
            if queue.is_empty() {
                self.bytes.shrink_to(WRITE_BYTES);
            }
        }
        Ok(())
    }

    async fn write_uncopied(&mut self, frame: &Frame) -> io::Result<()> {
        let mut payloads = Vec::new();
        frame.encode_with(&mut self.bytes, |_, payload| payloads.push(payload.clone()));
        for payload in payloads {
            if payload.size() < WRITE_BYTES {
                self.bytes.extend_from_slice(payload.as_bytes());
            } else {
                self.flush().await?;
                self.socket.write_all(payload.as_bytes()).await?;
            }
        }
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.socket.write_all(&self.bytes).await?;
        self.bytes.clear();
        self.receipts.clear();
        Ok(())
    }
}
