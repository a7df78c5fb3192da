//! One socket to the daemon, and the calls that are open on it.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::AbortHandle;

use super::upload::RawUploader;
use super::{Endpoint, RawCall, Reply};
use crate::wire::limits::{
    CLIENT_FRAME, DRIVER_FRAME, FrameLimits, HELLO_DEADLINE, OPEN_CALLS, STREAM_WINDOW,
};
use crate::wire::{self, ClientHello, Frame, FrameReader, Options, Outbox, PROTOCOL, Payload};
use crate::{Error, Result};

/// Arguments or an item, with room for the frame around them.
pub(super) const OUTGOING: FrameLimits = FrameLimits {
    bytes: CLIENT_FRAME.bytes - 512,
    values: CLIENT_FRAME.values - 16,
    ..CLIENT_FRAME
};

/// Enough to keep the socket busy while the next item is made.
const UPLOADS_QUEUED: usize = 2;

pub(super) struct Connection {
    pub outbox: Outbox<OwnedSemaphorePermit>,
    calls: Arc<Mutex<Calls>>,
    /// A caller past the daemon's limit of open calls waits here, and is not refused there.
    room: Arc<Semaphore>,
    tasks: [AbortHandle; 2],
}

#[derive(Default)]
struct Calls {
    last_id: u64,
    open: FxHashMap<u64, Waiter>,
    lost: bool,
}

struct Waiter {
    /// Bounded by the call's window.
    replies: mpsc::UnboundedSender<Reply>,
    /// For the items that the call may upload now.
    upload_room: Arc<Semaphore>,
    _room: Option<OwnedSemaphorePermit>,
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.upload_room.close();
    }
}

impl Connection {
    pub async fn open(endpoint: &Endpoint) -> Result<Arc<Self>> {
        let path = endpoint.socket.display();
        let greeted = tokio::time::timeout(HELLO_DEADLINE, Self::greet(endpoint)).await;
        greeted.unwrap_or_else(|_| {
            Err(Error::unavailable(format!("the daemon at {path} does not answer; is it frozen?")))
        })
    }

    async fn greet(endpoint: &Endpoint) -> Result<Arc<Self>> {
        let socket = wire::connect(&endpoint.socket).await;
        let (reading, writing) =
            socket.map_err(|cause| unreachable(endpoint, &cause))?.into_split();
        let (outbox, writer) = Outbox::new(writing);
        let writer = tokio::spawn(writer).abort_handle();
        outbox.send(Frame::Hello(Payload::of(&ClientHello {
            protocol: PROTOCOL,
            agent: Some(endpoint.agent.clone()),
            token: endpoint.token.clone(),
        })));

        let mut frames = FrameReader::new(reading, DRIVER_FRAME);
        match frames.next().await {
            Ok(Frame::Answer { id: 0, result }) => result?,
            _ => {
                let path = endpoint.socket.display();
                return Err(Error::unavailable(format!(
                    "what listens at {path} did not say hello"
                )));
            }
        };
        Ok(Self::begin_reading(frames, outbox, writer))
    }

    /// On a socket whose other end needs no `hello`.
    pub fn over(socket: UnixStream) -> Arc<Self> {
        let (reading, writing) = socket.into_split();
        let (outbox, writer) = Outbox::new(writing);
        let writer = tokio::spawn(writer).abort_handle();
        Self::begin_reading(FrameReader::new(reading, DRIVER_FRAME), outbox, writer)
    }

    fn begin_reading(
        frames: FrameReader<OwnedReadHalf>,
        outbox: Outbox<OwnedSemaphorePermit>,
        writer: AbortHandle,
    ) -> Arc<Self> {
        let calls = Arc::default();
        let reader = tokio::spawn(deliver(frames, Arc::clone(&calls))).abort_handle();
        let room = Arc::new(Semaphore::new(OPEN_CALLS));
        Arc::new(Self { outbox, calls, room, tasks: [reader, writer] })
    }

    pub fn is_lost(&self) -> bool {
        self.calls.lock().lost
    }

    pub async fn begin(
        self: Arc<Self>,
        name: &str,
        args: Payload,
        options: Options,
    ) -> Result<RawCall> {
        args.fits(OUTGOING)?;
        let room = self.room.clone().acquire_owned().await.ok();
        let (sender, replies) = mpsc::unbounded_channel();
        let uploads = if options.upload_credit { STREAM_WINDOW as usize } else { UPLOADS_QUEUED };
        let upload_room = Arc::new(Semaphore::new(uploads));
        let id = {
            let mut calls = self.calls.lock();
            if calls.lost {
                return Err(Error::unavailable("the connection to the daemon was lost"));
            }
            calls.last_id += 1;
            let id = calls.last_id;
            calls.open.insert(
                id,
                Waiter { replies: sender, upload_room: upload_room.clone(), _room: room },
            );
            id
        };
        let extra = Some(Payload::of(&options));
        self.outbox.send(Frame::Call { id, name: name.to_owned(), args, extra });
        let uploader = RawUploader {
            connection: self,
            id,
            room: upload_room,
            needs_credit: options.upload_credit,
        };
        Ok(RawCall::new(uploader, replies, options.window.unwrap_or(1)))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.tasks.iter().for_each(AbortHandle::abort);
    }
}

async fn deliver(mut frames: FrameReader<OwnedReadHalf>, calls: Arc<Mutex<Calls>>) {
    let cause = loop {
        match frames.next().await {
            Ok(Frame::Answer { id: 0, result: Err(error) }) => break error.message,
            Ok(Frame::Answer { id, result }) => {
                if let Some(waiter) = calls.lock().open.remove(&id) {
                    let _ = waiter.replies.send(Reply::Answer(result));
                }
            }
            Ok(Frame::Item { id, value, .. }) => {
                if let Some(waiter) = calls.lock().open.get(&id) {
                    let _ = waiter.replies.send(Reply::Item(value));
                }
            }
            Ok(Frame::More { id, count }) => {
                if let Some(waiter) = calls.lock().open.get(&id) {
                    waiter
                        .upload_room
                        .add_permits(count.min(STREAM_WINDOW.into()).try_into().unwrap_or(0));
                }
            }
            Ok(_) => {}
            Err(cause) => break cause.to_string(),
        }
    };
    let error = Error::interrupted(format!("lost the daemon: {cause}"));
    let mut calls = calls.lock();
    calls.lost = true;
    for (_, waiter) in calls.open.drain() {
        let _ = waiter.replies.send(Reply::Answer(Err(error.clone())));
    }
}

fn unreachable(endpoint: &Endpoint, cause: &io::Error) -> Error {
    let path = endpoint.socket.display();
    match cause.kind() {
        io::ErrorKind::PermissionDenied => {
            Error::denied(format!("this user may not connect to {path}"))
        }
        io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => Error::unavailable(format!(
            "no daemon listens at {path}; start one with `agentsd serve`"
        )),
        _ => Error::unavailable(format!("cannot connect to {path}: {cause}")),
    }
}
