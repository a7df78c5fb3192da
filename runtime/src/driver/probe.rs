//! Plays the supervisor's part towards one driver process, so that a driver can be tested alone.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::path::Path;
use std::time::Duration;

use tokio::net::unix::OwnedReadHalf;
use tokio::process::{Child, Command};

use super::launch;
use crate::syscalls::{Syscall, control};
use crate::wire::limits::{DRIVER_FRAME, DRIVER_HELLO, STREAM_WINDOW};
use crate::wire::{Context, DriverHello, Frame, FrameReader, Outbox, Payload};
use crate::{Any, Error, Grant, Result};

/// Frames that may wait while the probe looks for another call's.
const SET_ASIDE: usize = 100_000;

/// A driver process and its socket. Dropping this kills the process.
pub struct Probe {
    pub hello: DriverHello,
    pub child: Child,
    patience: Duration,
    outbox: Outbox,
    frames: FrameReader<OwnedReadHalf>,
    set_aside: VecDeque<Frame>,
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
}

impl Probe {
    /// Starts `command` and reads its hello. Nothing is waited for longer than `patience`.
    pub async fn launch(command: Command, patience: Duration) -> Result<Self> {
        let (child, socket) =
            launch(command).map_err(|cause| Error::from_io("cannot run", cause))?;
        let (reading, writing) = socket.into_split();
        let (outbox, writer) = Outbox::new(writing);
        tokio::spawn(writer);
        let frames = FrameReader::new(reading, DRIVER_HELLO);
        let (hello, set_aside) = Default::default();
        let mut probe = Self { hello, child, patience, outbox, frames, set_aside, last_id: 0 };
        let Frame::Hello(hello) = probe.read().await? else {
            return Err(Error::invalid("the driver's first frame is not a hello"));
        };
        probe.hello = hello.decode()?;
        probe.frames.set_limits(DRIVER_FRAME);
        Ok(probe)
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
        self.last_id += 2;
        let fresh = format!("{:08x}-{:016x}", self.child.id().unwrap_or(0), self.last_id);
        let context = Payload::of(&Context {
            agent: &caller.agent,
            grant: Some(Cow::Borrowed(&caller.grant)),
            key: caller.key.as_ref().unwrap_or(&fresh),
            attempt: caller.repeats + 1,
            cursor: caller.cursor.clone(),
            window: STREAM_WINDOW,
            ..Context::default()
        });
        self.send(Frame::Call { id: self.last_id, name: name.into(), args, extra: Some(context) });
        self.last_id
    }

    /// Sends a call that has no context, and returns its id.
    pub fn begin_control(&mut self, name: &str, args: Payload) -> u64 {
        self.last_id += 2;
        self.send(Frame::call(self.last_id, name, args));
        self.last_id
    }

    pub fn send(&self, frame: Frame) {
        self.outbox.send(frame);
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

    /// Closes the socket, after which the driver should exit.
    pub fn close(self) -> Child {
        self.child
    }

    async fn read(&mut self) -> Result<Frame> {
        let silent = |_| Error::timeout(format!("the driver said nothing for {:?}", self.patience));
        let frame =
            tokio::time::timeout(self.patience, self.frames.next()).await.map_err(silent)?;
        frame.map_err(|cause| Error::interrupted(format!("lost the driver: {cause}")))
    }
}
