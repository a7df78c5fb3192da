//! Plays the supervisor's part towards one driver process, so that a driver can be tested alone.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::watch;

use super::launch;
use crate::syscalls::{Syscall, control};
use crate::wire::limits::{DRIVER_FRAME, DRIVER_HELLO, GRANT_SLOTS, STREAM_WINDOW};
use crate::wire::{
    self, Context, DescriptorReader, DriverHello, Frame, FrameReader, Outbox, Parcel, Payload,
    ReadError,
};
use crate::{Any, Error, Grant, Result};

/// Frames that may wait while the probe looks for another call's.
const SET_ASIDE: usize = 100_000;

/// A driver process and its socket. Dropping this kills the process.
pub struct Probe {
    pub hello: DriverHello,
    pub child: Child,
    patience: Duration,
    outbox: Outbox<watch::Receiver<()>>,
    /// Each frame in the outbox holds a receiver.
    unsent: watch::Sender<()>,
    /// The same socket, for what is not a frame.
    socket: UnixStream,
    frames: FrameReader<DescriptorReader>,
    set_aside: VecDeque<Frame>,
    /// By slot: the grants that the driver has been sent, if it asked to get each only once.
    grants: Vec<Grant>,
    last_id: u64,
}

/// The context of a call. With no `key`, each call gets a fresh one.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub agent: String,
    pub grant: Grant,
    pub key: Option<String>,
    /// Attempts before this one.
    pub repeats: u32,
    pub cursor: Option<Any>,
    /// In place of the usual window.
    pub window: Option<u32>,
}

impl Probe {
    /// Starts `command` and reads its hello. Nothing is waited for longer than `patience`.
    pub async fn launch(command: Command, patience: Duration) -> Result<Self> {
        let mut probe =
            Self::spawn(command, patience).map_err(|cause| Error::from_io("cannot run", cause))?;
        let Frame::Hello(hello) = probe.read().await? else {
            return Err(Error::invalid("the driver's first frame is not a hello"));
        };
        probe.hello = hello.decode()?;
        Ok(probe)
    }

    /// Starts `command`, and leaves it to the caller to read and set `hello`.
    pub fn spawn(command: Command, patience: Duration) -> io::Result<Self> {
        let (child, stream) = launch(command)?;
        let socket = wire::adopt(stream.as_fd().try_clone_to_owned()?)?;
        let (reading, writing) = stream.into_split();
        let (outbox, writer) = Outbox::new(writing);
        tokio::spawn(writer);
        Ok(Self {
            hello: DriverHello::default(),
            child,
            patience,
            outbox,
            unsent: watch::Sender::default(),
            socket,
            frames: FrameReader::new(DescriptorReader::new(reading), DRIVER_HELLO),
            set_aside: VecDeque::new(),
            grants: Vec::new(),
            last_id: 0,
        })
    }

    pub async fn start(&mut self, state_dir: &Path, settings: Any) -> Result<()> {
        let start = control::Start { settings, state_dir: state_dir.into(), ..Default::default() };
        let id = self.begin_control(control::START, Payload::of(&start));
        self.answer(id).await.map(drop)
    }

    /// Makes a `driver.*` call that takes no arguments, and waits for its answer.
    pub async fn control(&mut self, name: &str) -> Result<()> {
        let id = self.begin_control(name, Payload::EMPTY_MAP);
        self.answer(id).await.map(drop)
    }

    /// Makes a call and waits for its result.
    pub async fn call<S: Syscall>(&mut self, caller: &Caller, args: S) -> Result<S::Output> {
        let id = self.begin(caller, S::NAME, Payload::of(&args));
        self.answer(id).await?.decode()
    }

    /// Sends a call, and returns its id.
    pub fn begin(&mut self, caller: &Caller, name: &str, args: Payload) -> u64 {
        let id = self.next_id();
        let extra = Some(self.context(caller, id));
        self.send(Frame::Call { id, name: name.into(), args, extra });
        id
    }

    /// Sends a call that has no context, and returns its id.
    pub fn begin_control(&mut self, name: &str, args: Payload) -> u64 {
        let id = self.next_id();
        self.send(Frame::call(id, name, args));
        id
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 2;
        self.last_id
    }

    /// The context for call `id`. Send it, since later ones may rely on its grant.
    pub fn context(&mut self, caller: &Caller, id: u64) -> Payload {
        let known = self.grants.iter().position(|grant| *grant == caller.grant);
        let has_room = self.hello.grant_slots && self.grants.len() < GRANT_SLOTS;
        let slot = known.or_else(|| {
            has_room.then(|| self.grants.push(caller.grant.clone())).map(|()| self.grants.len() - 1)
        });
        let fresh = format!("{:08x}-{id:016x}", self.child.id().unwrap_or(0));
        Payload::of(&Context {
            agent: &caller.agent,
            grant: known.is_none().then_some(Cow::Borrowed(&caller.grant)),
            grant_slot: slot,
            key: caller.key.as_ref().unwrap_or(&fresh),
            attempt: caller.repeats + 1,
            cursor: caller.cursor.clone(),
            window: caller.window.unwrap_or(STREAM_WINDOW),
            ..Context::default()
        })
    }

    pub fn send(&self, frame: Frame) {
        self.send_with(frame, Vec::new());
    }

    pub fn send_with(&self, frame: Frame, descriptors: Vec<Arc<OwnedFd>>) {
        self.outbox.post(Parcel { frame, receipt: Some(self.unsent.subscribe()), descriptors });
    }

    /// Writes `bytes` as they are, after all that has been sent. It waits for as long as that takes.
    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.unsent.closed().await;
        self.socket.write_all(bytes).await
    }

    /// From now on, the driver can write no answer.
    pub fn stop_listening(&self) -> io::Result<()> {
        Ok(rustix::net::shutdown(&self.socket, rustix::net::Shutdown::Read)?)
    }

    /// The answer to call `id`, passing over its items and giving credit for them.
    pub async fn answer(&mut self, id: u64) -> Result<Payload> {
        loop {
            match self.next_of(id).await? {
                Frame::Answer { result, .. } => return result,
                Frame::Item { .. } => self.send(Frame::More { id, count: 1 }),
                _ => {}
            }
        }
    }

    /// The next frame of call `id`.
    pub async fn next_of(&mut self, id: u64) -> Result<Frame> {
        let waiting = self.set_aside.iter().position(|frame| frame.id() == id);
        if let Some(frame) = waiting.and_then(|index| self.set_aside.remove(index)) {
            return Ok(frame);
        }
        while self.set_aside.len() < SET_ASIDE {
            match self.read().await? {
                frame if frame.id() == id => return Ok(frame),
                frame => self.set_aside.push_back(frame),
            }
        }
        Err(Error::busy("the driver floods its socket"))
    }

    /// The next frame of any call.
    pub async fn next(&mut self) -> Result<Frame> {
        match self.set_aside.pop_front() {
            Some(frame) => Ok(frame),
            None => self.read().await,
        }
    }

    /// The next frame on the socket, however long that takes.
    pub async fn receive(&mut self) -> Result<Frame, ReadError> {
        let frame = self.frames.next().await?;
        self.frames.set_limits(DRIVER_FRAME);
        Ok(frame)
    }

    /// The `count` descriptors that came first, if that many came.
    pub fn take_descriptors(&mut self, count: usize) -> Option<Vec<OwnedFd>> {
        self.frames.source().take(count)
    }

    /// Closes the socket, after which the driver should exit.
    pub fn close(self) -> Child {
        self.child
    }

    async fn read(&mut self) -> Result<Frame> {
        let patience = self.patience;
        let silent = |_| Error::timeout(format!("the driver said nothing for {patience:?}"));
        let frame = tokio::time::timeout(patience, self.receive()).await.map_err(silent)?;
        frame.map_err(|cause| Error::interrupted(format!("lost the driver: {cause}")))
    }
}
