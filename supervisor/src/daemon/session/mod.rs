//! A session: one agent's open calls on one connection, which may be a plugin's own socket.

pub mod connection;
mod intake;
mod reply;
mod tap;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use agentsd_runtime::wire::limits::OPEN_CALLS;
use agentsd_runtime::wire::{Frame, OPERATOR, Options, Outbox, Payload};
use agentsd_runtime::{Error, Result, text};
pub use connection::serve_command;
pub use intake::Intake;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, ActorStatus};
pub use reply::{Receipt, Reply};
use rustc_hash::FxHashMap;
pub use tap::Tap;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::account::{Account, Charge};
use super::bus::{Bus, Credentials};
use super::machine::{CallId, Event, NewCall};
use super::mailbox::{Mail, Mailbox, Tray};
use super::records::Records;

const LONGEST_NAME: usize = 256;

static SESSIONS: AtomicU64 = AtomicU64::new(1);
static CALLS: AtomicU64 = AtomicU64::new(1);

/// What every session needs.
#[derive(Clone)]
pub struct Services {
    pub bus: Bus,
    pub records: Records,
}

/// A session, as the rest of the daemon sees it.
pub struct Peer {
    pub id: u64,
    pub account: Arc<Account>,
    pub origin: Origin,
    records: Records,
    /// If its agent is for an occasion.
    tap: Option<Tap>,
    mailbox: Mailbox<Message>,
    /// This connection's part of the agent's unread answers.
    unread: AtomicUsize,
}

/// What is at the other end of a session.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Client,
    /// A driver. Its socket outlives its session.
    Plugin,
    /// The proxy in a command's sandbox.
    Command,
}

enum Message {
    Call {
        id: u64,
        name: String,
        args: Payload,
        options: Option<Payload>,
        charge: Charge,
    },
    /// Any other frame from the agent.
    Frame(Frame, Option<OwnedSemaphorePermit>),
    /// A call that was too much for the budget, and was not kept.
    Refuse {
        id: u64,
        error: Error,
        permit: Option<OwnedSemaphorePermit>,
    },
    /// An open call that must end with this error.
    Abort {
        id: u64,
        error: Error,
    },
    /// An item or an answer for the agent.
    Deliver(Frame, Receipt),
    /// An item that the agent uploaded has left the daemon.
    Credit {
        id: u64,
        call: CallId,
    },
    /// The agent will send no more. End once its calls have.
    Finish,
    /// End now, saying why if there is someone to tell.
    Close(Option<Error>),
}

impl Peer {
    /// Opens a session as `agent`, which writes to `outbox` and is fed through an [`Intake`].
    pub async fn open(
        services: &Services,
        parent: ActorCell,
        agent: String,
        credentials: Credentials,
        outbox: Outbox<Receipt>,
    ) -> Result<Arc<Self>> {
        let bus = &services.bus;
        let asked = bus.ask(move |directory| {
            (directory.authenticate(&agent, &credentials), credentials, directory.tap_of(&agent))
        });
        let (admitted, credentials, tap) = asked.await?;
        let (account, _) = admitted?;
        let origin = match credentials {
            Credentials::Token(_) | Credentials::User { .. } => Origin::Client,
            Credentials::Driver => Origin::Plugin,
            Credentials::Command => Origin::Command,
        };

        let (opened, peer) = oneshot::channel();
        let arguments =
            Arguments { services: services.clone(), account, tap, outbox, origin, opened };
        let failed = || Error::unavailable("the daemon is stopping");
        Actor::spawn_linked(None, SessionActor, arguments, parent).await.map_err(|_| failed())?;
        let peer: Arc<Self> = peer.await.map_err(|_| failed())?;

        let entering = peer.clone();
        let entered =
            bus.ask(move |directory| directory.open_session(entering, &credentials)).await;
        entered.flatten().inspect_err(|_| peer.close(None))?;
        Ok(peer)
    }

    pub fn close(&self, why: Option<Error>) {
        self.send(Message::Close(why));
    }

    pub fn is_open(&self) -> bool {
        self.mailbox.actor.get_status() < ActorStatus::Draining
    }

    pub async fn closed(&self) {
        let _ = self.mailbox.actor.wait(None).await;
    }

    fn send(&self, message: Message) {
        self.mailbox.send(message);
    }
}

struct Session {
    peer: Arc<Peer>,
    bus: Bus,
    outbox: Outbox<Receipt>,
    /// By the agent's own ids.
    open: FxHashMap<u64, OpenCall>,
    finishing: bool,
}

struct OpenCall {
    id: CallId,
    name: Arc<str>,
    wants_upload_credit: bool,
}

/// Rides with an uploaded item, and tells its session when that is dropped.
struct Credit {
    peer: Arc<Peer>,
    id: u64,
    call: CallId,
}

impl Drop for Credit {
    fn drop(&mut self) {
        self.peer.send(Message::Credit { id: self.id, call: self.call });
    }
}

impl Session {
    /// An error ends the session, and is what the agent is told.
    fn handle(&mut self, message: Message) -> Result<(), Option<Error>> {
        match message {
            Message::Call { id, name, args, options, charge } => {
                self.check_id(id)?;
                self.on_call(id, &name, args, options.as_ref(), charge);
            }
            Message::Refuse { id, error, permit } => {
                self.check_id(id)?;
                self.outbox.send_with(Frame::Answer { id, result: Err(error) }, permit.into());
            }
            Message::Abort { id, error } => {
                if let Some(open) = self.open.get(&id) {
                    self.follow(open, Event::Abort { call: open.id, error }, None);
                }
            }
            Message::Frame(frame, permit) => self.on_frame(frame, permit)?,
            Message::Deliver(frame, receipt) => {
                if let Frame::Answer { id, .. } = frame {
                    self.open.remove(&id);
                }
                self.outbox.send_with(frame, receipt);
            }
            Message::Credit { id, call } => {
                if self.open.get(&id).is_some_and(|open| open.id == call) {
                    let frame = Frame::More { id, count: 1 };
                    let receipt = Receipt::unread(&self.peer, &frame);
                    self.outbox.send_with(frame, receipt);
                }
            }
            Message::Finish => {
                self.finishing = true;
                for open in self.open.values() {
                    self.follow(open, Event::CallerSilent { call: open.id }, None);
                }
            }
            Message::Close(why) => return Err(why),
        }
        if self.finishing && self.open.is_empty() { Err(None) } else { Ok(()) }
    }

    /// Two answers with one id could not be told apart, so this is no fault of a single call.
    fn check_id(&self, id: u64) -> Result<()> {
        match id {
            0 => Err(Error::invalid("a call has the id 0; number calls from 1")),
            _ if self.open.contains_key(&id) => {
                Err(Error::invalid(format!("a call has the id {id}, which is still open")))
            }
            _ => Ok(()),
        }
    }

    fn on_call(
        &mut self,
        id: u64,
        name: &str,
        args: Payload,
        options: Option<&Payload>,
        charge: Charge,
    ) {
        let name = Arc::<str>::from(text::clip(name, LONGEST_NAME));
        let reply = Reply::new(self.peer.clone(), id, name.clone(), charge);
        match self.check_call(&args, options) {
            Ok(options) => {
                let call = CallId(CALLS.fetch_add(1, Relaxed));
                let wants_upload_credit = options.upload_credit;
                self.open
                    .insert(id, OpenCall { id: call, name: name.clone(), wants_upload_credit });
                let account = &self.peer.account;
                let (agent, by_operator) = (account.id, account.name == OPERATOR);
                self.bus.call(NewCall { id: call, agent, by_operator, name, args, options }, reply);
            }
            Err(refusal) => {
                let (frame, receipt) = reply.conclude(Err(refusal));
                self.outbox.send_with(frame, receipt);
            }
        }
    }

    fn check_call(&self, args: &Payload, options: Option<&Payload>) -> Result<Options> {
        if self.open.len() >= OPEN_CALLS {
            return Err(Error::busy(format!(
                "this connection is at its limit of {OPEN_CALLS} open calls; wait for an answer"
            )));
        }
        if !args.is_map() || options.is_some_and(|options| !options.is_map()) {
            return Err(Error::invalid("a call's arguments and options must each be a map"));
        }
        let options = options.map_or(Ok(Options::default()), Payload::decode);
        options.map_err(|error| Error::invalid(format!("bad option {}", error.message)))
    }

    fn on_frame(&self, frame: Frame, permit: Option<OwnedSemaphorePermit>) -> Result<()> {
        let open = self.open.get(&frame.id());
        let (open, event) = match (frame, open) {
            (Frame::Hello(_), _) => return Err(Error::invalid("hello was sent twice")),
            (Frame::Item { id, mut value, .. }, Some(open)) => {
                if open.wants_upload_credit {
                    value = value.holding(Credit { peer: self.peer.clone(), id, call: open.id });
                }
                (open, Event::Upload { call: open.id, item: Some(value) })
            }
            (Frame::End { .. }, Some(open)) => (open, Event::Upload { call: open.id, item: None }),
            (Frame::More { count, .. }, Some(open)) => (open, Event::More { call: open.id, count }),
            (Frame::Cancel { .. }, Some(open)) => (open, Event::Cancel { call: open.id }),
            _ => return Ok(()),
        };
        self.follow(open, event, permit);
        Ok(())
    }

    fn follow(&self, open: &OpenCall, event: Event, permit: Option<OwnedSemaphorePermit>) {
        self.bus.follow((self.peer.account.id, open.id), open.name.clone(), event, permit);
    }
}

/// Here and not in `post_stop`, which a panic or a kill would skip.
impl Drop for Session {
    fn drop(&mut self) {
        for (&id, open) in &self.open {
            self.follow(open, Event::Cancel { call: open.id }, None);
            if self.peer.origin == Origin::Plugin {
                let error =
                    Error::interrupted("the driver's grant ended; the call may have taken effect");
                self.outbox.send(Frame::Answer { id, result: Err(error) });
            }
        }
        let peer = self.peer.clone();
        self.bus.tell(move |directory| directory.close_session(&peer));
    }
}

struct SessionActor;

struct Arguments {
    services: Services,
    account: Arc<Account>,
    tap: Option<Tap>,
    outbox: Outbox<Receipt>,
    origin: Origin,
    opened: oneshot::Sender<Arc<Peer>>,
}

impl Actor for SessionActor {
    type Msg = Mail<Message>;
    /// `None` once it has ended. A parent is handed its child's last state, and may sit on it.
    type State = Option<Session>;
    type Arguments = Arguments;

    async fn pre_start(
        &self,
        actor: ActorRef<Self::Msg>,
        Arguments { services: Services { bus, records }, account, tap, outbox, origin, opened }: Arguments,
    ) -> Result<Self::State, ActorProcessingErr> {
        let id = SESSIONS.fetch_add(1, Relaxed);
        let peer = Arc::new(Peer {
            id,
            account,
            origin,
            records,
            tap,
            mailbox: Mailbox::new(actor, Tray::default()),
            unread: AtomicUsize::new(0),
        });
        opened.send(peer.clone()).map_err(|_| "nobody waits for the session")?;
        Ok(Some(Session { peer, bus, outbox, open: FxHashMap::default(), finishing: false }))
    }

    async fn handle(
        &self,
        actor: ActorRef<Self::Msg>,
        mail: Self::Msg,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        if let Some(session) = state
            && let Err(why) =
                mail.open().into_iter().try_for_each(|message| session.handle(message))
        {
            if let Some(why) = why {
                session.outbox.send(Frame::Answer { id: 0, result: Err(why) });
            }
            *state = None;
            actor.stop(None);
        }
        Ok(())
    }
}
