//! The socket to the supervisor, with blocking reads and writes.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard};

use agentsd_runtime::wire::limits::{DESCRIPTORS, DRIVER_FRAME};
use agentsd_runtime::wire::{DRIVER_FD, Frame};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};

const ANCILLARY_BYTES: usize = rustix::cmsg_space!(ScmRights(DESCRIPTORS));

pub struct Incoming {
    socket: UnixStream,
    pub descriptors: VecDeque<OwnedFd>,
}

/// A write that fails is passed over: the reader then finds the end, and the process exits.
pub struct Outgoing(Mutex<UnixStream>);

#[expect(unsafe_code)]
pub fn open() -> (Incoming, Outgoing) {
    // SAFETY: the supervisor leaves a socket at this number, and nothing else here owns it.
    let socket = unsafe { UnixStream::from_raw_fd(DRIVER_FD) };
    let outgoing = Outgoing(Mutex::new(socket.try_clone().expect("a socket at descriptor 3")));
    (Incoming { socket, descriptors: VecDeque::new() }, outgoing)
}

impl Incoming {
    /// `None` at the end of the socket.
    pub fn next(&mut self) -> Option<Frame> {
        let mut length = [0; 4];
        self.read_exact(&mut length).ok()?;
        let mut body = vec![0; u32::from_be_bytes(length) as usize];
        self.read_exact(&mut body).ok()?;
        Some(Frame::decode(&body.into(), DRIVER_FRAME).expect("a well-formed frame"))
    }
}

impl Read for Incoming {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let (buffers, flags) = (&mut [IoSliceMut::new(bytes)], RecvFlags::CMSG_CLOEXEC);
        let received = rustix::net::recvmsg(&self.socket, buffers, &mut ancillary, flags)?;
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                self.descriptors.extend(descriptors);
            }
        }
        Ok(received.bytes)
    }
}

impl Outgoing {
    pub fn send(&self, frame: &Frame) {
        self.send_with(frame, &[]);
    }

    pub fn send_with(&self, frame: &Frame, descriptors: &[BorrowedFd<'_>]) {
        let mut bytes = Vec::new();
        frame.encode(&mut bytes);
        let mut space = [MaybeUninit::uninit(); ANCILLARY_BYTES];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() {
            ancillary.push(SendAncillaryMessage::ScmRights(descriptors));
        }
        let (mut socket, buffers) = (self.socket(), &[IoSlice::new(&bytes)]);
        if let Ok(sent) =
            rustix::net::sendmsg(&*socket, buffers, &mut ancillary, SendFlags::empty())
        {
            let _ = socket.write_all(&bytes[sent..]);
        }
    }

    pub fn write(&self, bytes: &[u8]) {
        let _ = self.socket().write_all(bytes);
    }

    pub fn hang_up(&self) {
        let _ = self.socket().shutdown(Shutdown::Write);
    }

    /// Keeps every other thread from ever writing again.
    pub fn jam(&self) -> ! {
        let _held = self.socket();
        crate::forever()
    }

    fn socket(&self) -> MutexGuard<'_, UnixStream> {
        self.0.lock().expect("no panic in a write")
    }
}
