//! The program's socket. It takes one token, which is good nowhere else, and passes each
//! connection on to the daemon as the run's agent. So a run outlasts a restart of the daemon.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use agentsd_runtime::wire::limits::{CLIENT_HELLO, HELLO_DEADLINE};
use agentsd_runtime::wire::{self, ClientHello, Frame, FrameReader, Payload};
use agentsd_runtime::{Code, Error, Result, text};
use futures_util::{Stream, StreamExt};
use subtle::ConstantTimeEq;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use super::archive::Audit;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::occasion::Occasion;
use crate::daemon::new_token;

/// Each takes two descriptors, of the usual 1,024. Further ones wait in the listener's queue.
const CONNECTIONS: usize = 256;
const HANG_UP_CHECK: Duration = Duration::from_millis(100);
/// After a failed accept, which is likely to fail again.
const PAUSE: Duration = Duration::from_millis(50);

pub struct Socket<'a> {
    pub token: String,
    occasion: &'a Occasion,
    audit: Audit,
}

impl<'a> Socket<'a> {
    pub fn new(occasion: &'a Occasion, audit: Audit) -> Outcome<Self> {
        let token = new_token()
            .map_err(|cause| Failure::failed(format!("cannot make a token: {cause}")))?;
        Ok(Self { token, occasion, audit })
    }

    /// Dropping this closes every connection.
    pub async fn serve(&self, listener: UnixListener) -> Infallible {
        let serve = async |(mut program, _)| match self.admit(&mut program).await {
            Ok(daemon) => relay(program, daemon).await,
            Err(error) => {
                if error.code == Code::Denied {
                    self.audit.note("hello", error.code.as_str(), None);
                }
                let _ = send(&mut program, Frame::Answer { id: 0, result: Err(error) }).await;
            }
        };
        accepted(async || listener.accept().await).for_each_concurrent(CONNECTIONS, serve).await;
        std::future::pending().await
    }

    async fn admit(&self, program: &mut UnixStream) -> Result<UnixStream> {
        let hello = tokio::time::timeout(HELLO_DEADLINE, read_hello(program)).await.ok().flatten();
        let hello = hello.ok_or_else(|| Error::invalid("the first frame must be a hello"))?;
        let token = hello.token.as_deref().unwrap_or_default();
        if let Some(other) = hello.agent.as_ref().filter(|agent| **agent != self.audit.agent) {
            let other = text::quote(other);
            return Err(Error::denied(format!("a run is not {other}; connect as AGENTSD_AGENT")));
        }
        if !bool::from(token.as_bytes().ct_eq(self.token.as_bytes())) {
            return Err(Error::denied(
                "wrong token for this run; the right one is in AGENTSD_TOKEN",
            ));
        }
        let endpoint =
            self.occasion.endpoint().await.map_err(|it| Error::unavailable(it.message))?;
        let unreachable = |cause| Error::unavailable(format!("cannot reach the daemon: {cause}"));
        let mut daemon = wire::connect(&endpoint.socket).await.map_err(unreachable)?;
        let hello = ClientHello { agent: Some(endpoint.agent), token: endpoint.token, ..hello };
        send(&mut daemon, Frame::Hello(Payload::of(&hello))).await.map_err(unreachable)?;
        Ok(daemon)
    }
}

/// What `accept` gives, for ever.
pub fn accepted<T>(accept: impl AsyncFn() -> io::Result<T>) -> impl Stream<Item = T> {
    futures_util::stream::unfold(accept, |accept| async move {
        loop {
            match accept().await {
                Ok(connection) => return Some((connection, accept)),
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    })
}

/// Reads no further, since calls may follow at once.
async fn read_hello(program: &mut UnixStream) -> Option<ClientHello> {
    let length = program.read_u32().await.ok()?;
    let mut bytes = length.to_be_bytes().to_vec();
    let body = u64::from(length).min(CLIENT_HELLO.bytes as u64);
    program.take(body).read_to_end(&mut bytes).await.ok()?;
    match FrameReader::new(&*bytes, CLIENT_HELLO).next().await {
        Ok(Frame::Hello(hello)) => hello.decode().ok(),
        _ => None,
    }
}

async fn send(socket: &mut UnixStream, frame: Frame) -> io::Result<()> {
    let mut bytes = Vec::new();
    frame.encode(&mut bytes);
    socket.write_all(&bytes).await
}

/// To the daemon, a closed sending half lets calls finish, and a closed connection cancels them.
/// So both must pass.
async fn relay(mut program: UnixStream, mut daemon: UnixStream) {
    let ((mut calls, mut to_program), (mut answers, mut to_daemon)) =
        (program.split(), daemon.split());
    let onward = async {
        let _ = tokio::io::copy(&mut calls, &mut to_daemon).await;
        let _ = to_daemon.shutdown().await;
        // Sending nothing fails just when nobody could receive something.
        while rustix::net::send(calls.as_ref(), &[], rustix::net::SendFlags::NOSIGNAL).is_ok() {
            tokio::time::sleep(HANG_UP_CHECK).await;
        }
    };
    tokio::select! {
        () = onward => {}
        _ = tokio::io::copy(&mut answers, &mut to_program) => {}
    }
}
