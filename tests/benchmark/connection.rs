//! A client of agentsd that does as little as it can, so that the figures are the other side's.

use std::io;
use std::os::unix::net::UnixStream;

use agentsd_runtime::client::Endpoint;
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::wire::limits::DRIVER_FRAME;
use agentsd_runtime::wire::{ClientHello, Frame, PROTOCOL, Payload};
use anyhow::{Result, bail, ensure};

use crate::caller::Caller;
use crate::link::Link;

pub struct Connection {
    link: Link,
    last_id: u64,
}

/// A call with its arguments encoded ahead of time.
#[derive(Clone)]
pub struct Request {
    name: &'static str,
    args: Payload,
}

impl Request {
    pub fn new<S: Syscall>(args: S) -> Self {
        Self { name: S::NAME, args: Payload::of(&args) }
    }
}

impl Connection {
    pub fn over(socket: UnixStream) -> Self {
        Self { link: Link::over(socket), last_id: 0 }
    }

    pub fn to(Endpoint { socket, agent, token }: Endpoint) -> Result<Self> {
        let mut connection = Self::over(UnixStream::connect(socket)?);
        let hello = ClientHello { protocol: PROTOCOL, agent: Some(agent), token };
        connection.queue_frame(&Frame::Hello(Payload::of(&hello)));
        connection.receive_ok()?;
        Ok(connection)
    }

    pub fn call<S: Syscall>(&mut self, args: S) -> Result<S::Output> {
        self.round_trip(&Request::new(args))?;
        Ok(self.result()?.decode()?)
    }

    pub fn round_trip(&mut self, request: &Request) -> Result<()> {
        self.queue(request);
        ensure!(self.receive_ok()? == self.last_id, "the answer is to another call");
        Ok(())
    }

    /// Makes all these calls, many at a time.
    pub fn call_all(&mut self, calls: impl IntoIterator<Item = impl Syscall>) -> Result<()> {
        const IN_FLIGHT: usize = 256;

        let mut open = 0;
        for args in calls {
            if open == IN_FLIGHT {
                self.receive_ok()?;
            }
            self.queue(&Request::new(args));
            open = IN_FLIGHT.min(open + 1);
        }
        (0..open).try_for_each(|_| self.receive_ok().map(drop))
    }

    pub fn repeating(self, request: Request) -> impl Caller + Send {
        self.calling(move || request.clone())
    }

    pub fn calling(self, next: impl FnMut() -> Request + Send) -> impl Caller + Send {
        Calling { connection: self, next }
    }

    pub fn queue(&mut self, request: &Request) {
        self.last_id += 1;
        self.queue_frame(&Frame::call(self.last_id, request.name, request.args.clone()));
    }

    pub fn queue_frame(&mut self, frame: &Frame) {
        frame.encode(self.link.unsent());
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.link.flush()
    }

    /// The kind and the id of the next frame.
    pub fn receive(&mut self) -> Result<(&str, u64)> {
        let length = u32::from_be_bytes(self.link.array()?);
        Ok(Frame::heading(self.link.bytes(length.try_into()?)?)?)
    }

    pub fn receive_ok(&mut self) -> Result<u64> {
        match self.receive()? {
            ("ok", id) => Ok(id),
            (_, id) => self.result().map(|_| id),
        }
    }

    /// Reads a stream to its end, and decodes no item. Gives their number, and their frames' bytes.
    pub fn skim_items(&mut self) -> Result<(usize, usize)> {
        let (mut items, mut bytes) = (0, 0);
        while self.receive()?.0 == "item" {
            items += 1;
            bytes += self.link.received().len();
        }
        self.result().map(|_| (items, bytes))
    }

    /// The result in the frame that came last.
    pub fn result(&self) -> Result<Payload> {
        match self.last_frame()? {
            Frame::Answer { result, .. } => Ok(result?),
            frame => bail!("expected an answer, and got {frame:?}"),
        }
    }

    /// The item in the frame that came last.
    pub fn item(&self) -> Result<Payload> {
        match self.last_frame()? {
            Frame::Item { value, .. } => Ok(value),
            frame => bail!("expected an item, and got {frame:?}"),
        }
    }

    fn last_frame(&self) -> Result<Frame> {
        Ok(Frame::decode(&self.link.received().to_vec().into(), DRIVER_FRAME)?)
    }
}

struct Calling<F> {
    connection: Connection,
    next: F,
}

impl<F: FnMut() -> Request> Caller for Calling<F> {
    fn send(&mut self) {
        self.connection.queue(&(self.next)());
    }

    fn receive(&mut self) -> Result<()> {
        self.connection.receive_ok().map(drop)
    }
}
