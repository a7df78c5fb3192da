//! A client's connection, from its `hello` to its end.

use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::home::DEFAULT_AGENT;
use agentsd_runtime::wire::limits::{CLIENT_FRAME, CLIENT_HELLO, HELLO_DEADLINE};
use agentsd_runtime::wire::{
    ClientHello, Frame, FrameReader, Outbox, PROTOCOL, Payload, ReadError,
};
use agentsd_runtime::{Error, Result, text};
use ractor::ActorCell;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::intake::HANG_UP_CHECK;
use super::{Intake, Peer, Receipt, Services};
use crate::daemon::VERSION;
use crate::daemon::bus::Credentials;

/// How long a connection that the daemon closes has to read its last frames.
const FAREWELL: Duration = Duration::from_secs(1);

pub struct Connection {
    pub socket: UnixStream,
    /// The credentials that hold if no token is sent.
    pub user: Credentials,
    /// Ends when too many newer connections have not said hello either.
    pub displaced: oneshot::Receiver<()>,
}

pub async fn serve(connection: Connection, services: Services, parent: ActorCell) {
    let Connection { socket, user, displaced } = connection;
    let (reading, writing) = socket.into_split();
    let mut frames = FrameReader::new(reading, CLIENT_HELLO);
    let (outbox, writer) = Outbox::new(writing);
    let writer = tokio::spawn(writer);
    let peer = greet(&mut frames, displaced, user, &services, parent, outbox).await;
    converse(frames, writer, peer).await;
}

/// Serves the proxy in the sandbox of one of `agent`'s commands, until the socket ends or the agent
/// leaves the configuration. There is no `hello`; a refusal is an `err` with id 0.
///
/// `parent` must not stop when a child of its does.
pub async fn serve_command(
    services: Services,
    parent: ActorCell,
    agent: String,
    socket: UnixStream,
) {
    let (reading, writing) = socket.into_split();
    let (outbox, writer) = Outbox::new(writing);
    let writer = tokio::spawn(writer);
    let opened = Peer::open(&services, parent, agent, Credentials::Command, outbox.clone()).await;
    let peer = opened.map_err(|error| outbox.send(Frame::Answer { id: 0, result: Err(error) }));
    drop(outbox);
    converse(FrameReader::new(reading, CLIENT_FRAME), writer, peer.ok()).await;
}

/// Feeds the session, if one was admitted, and then lets the last frames leave.
async fn converse<T>(
    mut frames: FrameReader<OwnedReadHalf>,
    mut writer: JoinHandle<T>,
    peer: Option<Arc<Peer>>,
) {
    if let Some(peer) = peer {
        frames.set_limits(CLIENT_FRAME);
        let why = tokio::select! {
            biased;
            why = read(&mut frames, &peer) => why,
            _ = &mut writer => return peer.close(None),
        };
        peer.close(why);
    }
    let _ = tokio::time::timeout(FAREWELL, &mut writer).await;
    writer.abort();
}

/// Answers the `hello`, and gives the session if it is admitted.
async fn greet(
    frames: &mut FrameReader<OwnedReadHalf>,
    displaced: oneshot::Receiver<()>,
    user: Credentials,
    services: &Services,
    parent: ActorCell,
    outbox: Outbox<Receipt>,
) -> Option<Arc<Peer>> {
    let first = tokio::select! {
        biased;
        first = tokio::time::timeout(HELLO_DEADLINE, frames.next()) => first,
        _ = displaced => return None,
    };
    let hello = match first {
        Ok(Ok(Frame::Hello(hello))) => check(&hello),
        Ok(Ok(_)) => Err(Error::invalid("the first frame must be a hello")),
        Ok(Err(ReadError::Malformed(cause))) => Err(cause.into()),
        Ok(Err(_)) => return None,
        Err(_) => Err(Error::timeout(format!("no hello came within {HELLO_DEADLINE:?}"))),
    };
    let opened = async {
        let ClientHello { agent, token, .. } = hello?;
        let agent = agent.unwrap_or_else(|| DEFAULT_AGENT.to_owned());
        let credentials = token.filter(|token| !token.is_empty()).map_or(user, Credentials::Token);
        let opened = Peer::open(services, parent, agent.clone(), credentials, outbox.clone()).await;
        opened.inspect_err(|error| {
            services.records.audit(&text::clip(&agent, 64), "hello", error.code.as_str(), None);
        })
    };
    let opened = opened.await;
    let (protocol, version) = (Payload::of(&PROTOCOL), Payload::of(VERSION));
    let welcome = |_| Payload::map([("protocol", &protocol), ("version", &version)]);
    outbox.send(Frame::Answer { id: 0, result: opened.clone().map(welcome) });
    opened.ok()
}

fn check(hello: &Payload) -> Result<ClientHello> {
    let bad = |error: Error| Error::invalid(format!("bad hello: {}", error.message));
    match hello.decode::<ClientHello>().map_err(bad)? {
        hello @ ClientHello { protocol: PROTOCOL, .. } => Ok(hello),
        ClientHello { protocol, .. } => Err(Error::invalid(format!(
            "the client speaks protocol {protocol}, and this daemon speaks {PROTOCOL}"
        ))),
    }
}

/// Feeds the session until the connection should be closed, and says why if the agent is at fault.
async fn read(frames: &mut FrameReader<OwnedReadHalf>, peer: &Arc<Peer>) -> Option<Error> {
    let intake = Intake::new(peer.clone());
    let feed = async {
        loop {
            if let Err(end) = intake.take(frames, |socket| has_hung_up(socket.as_ref())).await {
                return end;
            }
        }
    };
    let end = tokio::select! {
        biased;
        end = feed => end,
        () = peer.closed() => return None,
    };
    match end {
        ReadError::Malformed(cause) => return Some(cause.into()),
        ReadError::Io(_) => return None,
        ReadError::CutOff | ReadError::Closed => intake.finish(),
    }
    // An agent that closed only its sending half gets its answers, however slowly it reads them.
    while !has_hung_up(frames.source().as_ref()) {
        tokio::time::sleep(HANG_UP_CHECK).await;
    }
    None
}

/// Whether the agent has closed both halves.
fn has_hung_up(socket: &UnixStream) -> bool {
    // Sending nothing fails just when nobody could receive something.
    rustix::net::send(socket, &[], rustix::net::SendFlags::NOSIGNAL) == Err(rustix::io::Errno::PIPE)
}

#[cfg(test)]
mod tests {
    use agentsd_runtime::Code;
    use agentsd_runtime::wire::limits::DRIVER_FRAME;
    use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};

    use super::*;
    use crate::daemon::bus::{Bus, Enrolment};
    use crate::daemon::records::Records;

    struct Parent;

    impl Actor for Parent {
        type Msg = ();
        type State = ();
        type Arguments = ();

        async fn pre_start(&self, _: ActorRef<()>, (): ()) -> Result<(), ActorProcessingErr> {
            Ok(())
        }

        async fn handle_supervisor_evt(
            &self,
            _: ActorRef<()>,
            _: SupervisionEvent,
            (): &mut (),
        ) -> Result<(), ActorProcessingErr> {
            Ok(())
        }
    }

    #[tokio::test]
    async fn a_command_needs_no_hello_may_only_tunnel_and_lasts_as_long_as_its_agent() {
        let state = tempfile::tempdir().unwrap();
        let parent = Actor::spawn(None, Parent, ()).await.unwrap().0.get_cell();
        let bus = Bus::spawn(parent.clone()).await.unwrap();
        let services = Services { bus: bus.clone(), records: Records::open(state.path()).unwrap() };
        bus.tell(|directory| directory.enrol([("a".into(), Enrolment::default())].into()));

        let (ours, theirs) = UnixStream::pair().unwrap();
        let served = tokio::spawn(serve_command(services, parent, "a".into(), theirs));
        let (reading, writing) = ours.into_split();
        let (outbox, writer) = Outbox::<()>::new(writing);
        tokio::spawn(writer);
        let mut frames = FrameReader::new(reading, DRIVER_FRAME);
        let mut next_error = async || match frames.next().await {
            Ok(Frame::Answer { id, result: Err(error) }) => (id, error.code),
            other => panic!("expected an error, and got {other:?}"),
        };

        outbox.send(Frame::call(1, "sys.info", Payload::EMPTY_MAP));
        assert_eq!(next_error().await, (1, Code::Denied));
        bus.tell(|directory| directory.set_token("a", "rotated".into(), None));
        // This bus has no drivers, so a call that is let through gets no further.
        outbox.send(Frame::call(2, "network.tunnel", Payload::EMPTY_MAP));
        assert_eq!(next_error().await, (2, Code::UnknownCall));
        bus.tell(|directory| directory.enrol([].into()));
        assert_eq!(next_error().await, (0, Code::Denied));
        served.await.unwrap();
    }
}
