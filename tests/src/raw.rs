//! A connection with no client on it, for what a well-behaved client would never do.

use std::io::ErrorKind;
use std::path::Path;

use agentsd_runtime::client::Endpoint;
use agentsd_runtime::wire::limits::DRIVER_FRAME;
use agentsd_runtime::wire::{Frame, Payload};
use agentsd_runtime::{Code, Result};
use serde::Serialize;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use crate::{fails, within};

/// It reads only when it is told to. Its halves may be used side by side.
pub struct Connection {
    pub reader: Reader,
    pub writer: Writer,
}

pub struct Reader(BufReader<OwnedReadHalf>);

pub struct Writer(OwnedWriteHalf);

impl Connection {
    pub async fn open(socket: &Path) -> Self {
        let stream = within("a connection", UnixStream::connect(socket)).await;
        let (reading, writing) = stream.expect("a connection").into_split();
        Self { reader: Reader(BufReader::new(reading)), writer: Writer(writing) }
    }

    pub async fn hello(&mut self, endpoint: &Endpoint) -> Result<Payload> {
        self.send(&hello(endpoint)).await;
        self.answer(0).await
    }

    /// Sends any value as a frame, whether or not it has the shape of one.
    pub async fn send(&mut self, frame: &impl Serialize) {
        self.writer.send(frame).await;
    }

    /// Sends a call, whose answer must be the next frame.
    pub async fn call(&mut self, id: u64, name: &str, args: &impl Serialize) -> Result<Payload> {
        self.send(&("call", id, name, args)).await;
        self.answer(id).await
    }

    pub async fn next(&mut self) -> Frame {
        self.reader.next().await
    }

    /// The next frame, which must end the call `id`.
    pub async fn answer(&mut self, id: u64) -> Result<Payload> {
        match self.next().await {
            Frame::Answer { id: answered, result } if answered == id => result,
            other => panic!("expected the answer to {id}, and got {other:?}"),
        }
    }

    /// The next frame, which must be an item of the call `id`.
    pub async fn item(&mut self, id: u64) -> Payload {
        match self.next().await {
            Frame::Item { id: streamed, value, .. } if streamed == id => value,
            other => panic!("expected an item of {id}, and got {other:?}"),
        }
    }

    /// Asserts that the connection serves, and that nothing else was on its way.
    pub async fn is_quiet(&mut self) {
        self.call(u64::from(u32::MAX), "timer.now", &json!({})).await.expect("the time");
    }

    /// Asserts that the daemon sends this error with id 0 and hangs up. Gives the message.
    pub async fn is_dismissed(&mut self, code: Code) -> String {
        let message = fails(self.answer(0).await, code);
        self.is_closed().await;
        message
    }

    pub async fn is_closed(&mut self) {
        assert_eq!(self.reader.body().await, None, "expected the end of the connection");
    }
}

impl Reader {
    pub async fn next(&mut self) -> Frame {
        let body = self.body().await.expect("a frame before the end of the connection");
        Frame::decode(&body.into(), DRIVER_FRAME).expect("a well-formed frame")
    }

    /// The bytes of the next frame after its length, or `None` at the end of the connection.
    pub async fn body(&mut self) -> Option<Vec<u8>> {
        let length = match within("a frame", self.0.read_u32()).await.map_err(|cause| cause.kind())
        {
            // A socket that is closed with bytes unread resets its peer.
            Err(ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => return None,
            length => length.expect("the length of a frame"),
        };
        let mut body = vec![0; length as usize];
        within("the rest of a frame", self.0.read_exact(&mut body)).await.expect("a whole frame");
        Some(body)
    }
}

impl Writer {
    pub async fn send(&mut self, frame: &impl Serialize) {
        self.bytes(&framed(Payload::of(frame).as_bytes())).await;
    }

    /// If the daemon has hung up, the reader shows that, and why.
    pub async fn bytes(&mut self, bytes: &[u8]) {
        let _ = within("the daemon to read", self.0.write_all(bytes)).await;
    }

    /// Closes only the sending half.
    pub async fn close(&mut self) {
        self.0.shutdown().await.expect("an open connection");
    }
}

pub fn hello(Endpoint { agent, token, .. }: &Endpoint) -> serde_json::Value {
    json!(["hello", 0, {"protocol": 1, "agent": agent, "token": token}])
}

/// `body` with its length before it.
pub fn framed(body: &[u8]) -> Vec<u8> {
    let length = u32::try_from(body.len()).expect("a frame below 4 GiB");
    [&length.to_be_bytes(), body].concat()
}
