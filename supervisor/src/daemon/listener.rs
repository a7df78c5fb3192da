//! The listener: accepts connections, and is the parent of their sessions.

use std::collections::VecDeque;
use std::time::Duration;

use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, RpcReplyPort, SupervisionEvent};
use tokio::sync::{oneshot, watch};
use tokio::task::AbortHandle;

use super::host::socket::Socket;
use super::session::Services;
use super::session::connection::{self, Connection};

/// Connections that have not said hello. Past this, the one that has waited longest must go.
const STRANGERS: usize = 1024;
/// How soon a socket file that was deleted is made again.
const MEND_INTERVAL: Duration = Duration::from_secs(1);
/// Out of descriptors, `accept` fails at once and for as long as that lasts.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub struct Listener;

pub enum Message {
    /// Takes the socket away. The sessions that are open go on.
    StopAccepting,
    /// Answered once every connection has written its last frame and closed.
    AwaitConnections(RpcReplyPort<()>),
}

pub struct Listening {
    accepting: AbortHandle,
    /// Each connection holds a receiver.
    connections: watch::Sender<()>,
}

impl Actor for Listener {
    type Msg = Message;
    type State = Listening;
    type Arguments = (Socket, Services);

    async fn pre_start(
        &self,
        actor: ActorRef<Message>,
        (socket, services): Self::Arguments,
    ) -> Result<Listening, ActorProcessingErr> {
        let (connections, open) = watch::channel(());
        let accepting = tokio::spawn(accept(socket, services, actor.get_cell(), open));
        Ok(Listening { accepting: accepting.abort_handle(), connections })
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        listening: &mut Listening,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Message::StopAccepting => listening.accepting.abort(),
            Message::AwaitConnections(done) => {
                let connections = listening.connections.clone();
                tokio::spawn(async move {
                    connections.closed().await;
                    done.send(())
                });
            }
        }
        Ok(())
    }

    /// By default, the end of any session would end the listener and every other session.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Message>,
        event: SupervisionEvent,
        _: &mut Listening,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(_, cause) = event {
            tracing::error!("a session was lost to a bug: {cause}");
        }
        Ok(())
    }
}

async fn accept(
    mut socket: Socket,
    services: Services,
    listener: ActorCell,
    open: watch::Receiver<()>,
) {
    let mut strangers = VecDeque::<oneshot::Sender<()>>::new();
    let mut mend = tokio::time::interval(MEND_INTERVAL);
    mend.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let accepted = tokio::select! {
            accepted = socket.accept() => accepted,
            _ = mend.tick() => {
                socket.mend();
                continue;
            }
        };
        match accepted {
            Ok((socket, user)) => {
                if strangers.len() >= STRANGERS {
                    strangers.retain(|stranger| !stranger.is_closed());
                    strangers.drain(..(strangers.len() + 1).saturating_sub(STRANGERS));
                }
                let (place, displaced) = oneshot::channel();
                strangers.push_back(place);
                let connection = Connection { socket, user, displaced };
                let (serve, open) = (
                    connection::serve(connection, services.clone(), listener.clone()),
                    open.clone(),
                );
                tokio::spawn(async move {
                    serve.await;
                    drop(open);
                });
            }
            Err(cause) => {
                tracing::warn!("cannot accept a connection: {cause}");
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
    }
}
