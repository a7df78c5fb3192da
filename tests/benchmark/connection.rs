//! A blocking client that does as little as it can, so that the figures are the other side's.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use agentsd_runtime::client::Endpoint;
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::wire::limits::{DRIVER_FRAME, KIB};
use agentsd_runtime::wire::{ClientHello, Frame, PROTOCOL, Payload};
use anyhow::{Result, bail, ensure};

use crate::rounds::ROUND;

pub struct Connection {
    socket: BufReader<UnixStream>,
    /// Frames wait here until a read would block, so a batch of them takes one write.
    unsent: Vec<u8>,
    body: Vec<u8>,
    last_id: u64,
}

/// A call with its arguments encoded ahead of time.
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
        let socket = BufReader::with_capacity(64 * KIB, socket);
        Self { socket, unsent: Vec::new(), body: Vec::new(), last_id: 0 }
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

    /// One round with `in_flight` calls open at all times, and its calls a second.
    pub fn saturate(&mut self, request: &Request, in_flight: u32) -> Result<f64> {
        /// Calls between looks at the clock.
        const STRIDE: u32 = 64;

        let (began, mut calls) = (Instant::now(), in_flight);
        (0..in_flight).for_each(|_| self.queue(request));
        while began.elapsed() < ROUND {
            for _ in 0..STRIDE {
                self.receive_ok()?;
                self.queue(request);
            }
            calls += STRIDE;
        }
        (0..in_flight).try_for_each(|_| self.receive_ok().map(drop))?;
        Ok(f64::from(calls) / began.elapsed().as_secs_f64())
    }

    pub fn queue(&mut self, request: &Request) {
        self.last_id += 1;
        self.queue_frame(&Frame::call(self.last_id, request.name, request.args.clone()));
    }

    pub fn queue_frame(&mut self, frame: &Frame) {
        frame.encode(&mut self.unsent);
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.socket.get_mut().write_all(&self.unsent)?;
        self.unsent.clear();
        Ok(())
    }

    /// The kind and the id of the next frame.
    pub fn receive(&mut self) -> Result<(&str, u64)> {
        if self.socket.buffer().is_empty() {
            self.flush()?;
        }
        let mut length = [0; 4];
        self.socket.read_exact(&mut length)?;
        self.body.resize(u32::from_be_bytes(length).try_into()?, 0);
        self.socket.read_exact(&mut self.body)?;
        Ok(Frame::heading(&self.body)?)
    }

    /// The result in the frame that came last.
    pub fn result(&self) -> Result<Payload> {
        match Frame::decode(&self.body.clone().into(), DRIVER_FRAME)? {
            Frame::Answer { result, .. } => Ok(result?),
            frame => bail!("expected an answer, and got {frame:?}"),
        }
    }

    /// The item in the frame that came last.
    pub fn item(&self) -> Result<Payload> {
        match Frame::decode(&self.body.clone().into(), DRIVER_FRAME)? {
            Frame::Item { value, .. } => Ok(value),
            frame => bail!("expected an item, and got {frame:?}"),
        }
    }

    fn receive_ok(&mut self) -> Result<u64> {
        match self.receive()? {
            ("ok", id) => Ok(id),
            (_, id) => self.result().map(|_| id),
        }
    }
}
