//! The bus: checks each call against its agent's whitelist and rate, holds it if the operator must be
//! asked, and routes it by the family in its name.

mod approvals;
mod directory;
mod offer;
mod passage;
mod policy;
mod rate;
mod waiting;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use agentsd_runtime::syscalls::family_of;
use agentsd_runtime::{Error, Result};
pub use directory::{Credentials, Directory, Enrolment};
pub use policy::AuthorizedCall;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::machine::{AgentId, CallId, Event, NewCall};
use super::mailbox::{Mail, Mailbox, Tray};
use super::session::Reply;

#[derive(Clone)]
pub struct Bus(Mailbox<Message>);

enum Message {
    Call(NewCall, Reply),
    /// More of a call that is open. It takes the call's way, so that it cannot overtake it.
    Follow {
        call: (AgentId, CallId),
        name: Arc<str>,
        event: Event,
        permit: Option<OwnedSemaphorePermit>,
    },
    With(Box<dyn FnOnce(&mut Directory) + Send>),
}

impl Bus {
    pub async fn spawn(root: ActorCell) -> anyhow::Result<Self> {
        let (actor, _) = Actor::spawn_linked(None, BusActor, (), root).await?;
        Ok(Self(Mailbox::new(actor, Tray::default())))
    }

    pub fn call(&self, call: NewCall, reply: Reply) {
        self.0.send(Message::Call(call, reply));
    }

    pub fn follow(
        &self,
        call: (AgentId, CallId),
        name: Arc<str>,
        event: Event,
        permit: Option<OwnedSemaphorePermit>,
    ) {
        self.0.send(Message::Follow { call, name, event, permit });
    }

    /// Changes the directory, between one call and the next.
    pub fn tell(&self, change: impl FnOnce(&mut Directory) + Send + 'static) {
        self.0.send(Message::With(Box::new(change)));
    }

    pub async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Directory) -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, answer) = oneshot::channel();
        self.tell(|directory| drop(sender.send(question(directory))));
        answer.await.map_err(|_| Error::internal("the bus did not answer"))
    }
}

struct BusActor;

impl Actor for BusActor {
    type Msg = Mail<Message>;
    type State = Directory;
    type Arguments = ();

    async fn pre_start(
        &self,
        _: ActorRef<Self::Msg>,
        (): (),
    ) -> Result<Directory, ActorProcessingErr> {
        Ok(Directory::default())
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        mail: Self::Msg,
        directory: &mut Directory,
    ) -> Result<(), ActorProcessingErr> {
        for message in mail.open() {
            // Everything holds this actor's address, so a panic here must cost only its one message.
            let _ = catch_unwind(AssertUnwindSafe(|| match message {
                Message::Call(call, reply) => directory.on_call(call, reply),
                Message::Follow { call, name, event, permit } => {
                    directory.on_follow(call, family_of(&name), event, permit);
                }
                Message::With(change) => change(directory),
            }));
        }
        Ok(())
    }
}
