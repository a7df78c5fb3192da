//! A driver's actor. It turns messages into events for its [`Machine`], and does what the effects say.

mod actor;
mod commands;
mod context;
mod health;
mod kept;
mod link;
mod lookout;
mod output;
mod process;

use std::path::PathBuf;
use std::sync::Arc;

use agentsd_runtime::syscalls::sys::DriverStatus;
use agentsd_runtime::wire::Frame;
use agentsd_runtime::{Error, Result};
pub use kept::Kept;
pub use output::Output;
pub use process::Launcher;
use ractor::{Actor, ActorCell, ActorId};
use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};

use super::bus::AuthorizedCall;
use super::machine::{CallId, Command, Event, ProcessId};
use super::mailbox::{Mailbox, Tray};
use super::session::Services;
use super::version::Version;
use crate::config::{Config, Supervision};

#[derive(Clone)]
pub struct Driver(Mailbox<Message>);

/// What a driver's actor is made from. It begins stopped.
pub struct Blueprint {
    pub name: String,
    pub version: Arc<Version>,
    pub tuning: Supervision,
    pub state_dir: PathBuf,
    pub services: Services,
    pub launcher: Arc<Launcher>,
    pub config: watch::Receiver<Arc<Config>>,
}

pub enum Message {
    Call(AuthorizedCall),
    /// The permit is given back once the event has been handled.
    Event(Event, Option<OwnedSemaphorePermit>),
    Frames(ProcessId, Vec<Frame>, Option<OwnedSemaphorePermit>),
    Command(Command, oneshot::Sender<Result<()>>),
    Keeper(commands::Request, oneshot::Sender<commands::Answer>),
    Inspect(oneshot::Sender<Inspection>),
}

pub struct Inspection {
    /// Less what only the configuration and the system can say.
    pub status: DriverStatus,
    pub version: Arc<Version>,
}

/// Tells the driver's actor, when dropped, that one item of a stream has left the daemon.
pub struct Taken(Driver, CallId);

/// While this lives, the driver's calls are held and no process of it uses its files.
pub struct Paused(Driver);

impl Driver {
    pub async fn spawn(blueprint: Blueprint, root: ActorCell) -> Result<Self> {
        let tray = Tray::default();
        let spawned =
            Actor::spawn_linked(None, actor::DriverActor, (blueprint, tray.clone()), root).await;
        let (actor, _) = spawned.map_err(|cause| Error::internal(cause.to_string()))?;
        Ok(Self(Mailbox::new(actor, tray)))
    }

    pub fn send(&self, message: Message) {
        self.0.send(message);
    }

    /// Queues the command at once, and waits for its end.
    pub fn command(&self, command: Command) -> impl Future<Output = Result<()>> + use<> {
        let (sender, done) = oneshot::channel();
        self.send(Message::Command(command, sender));
        async { done.await.map_err(|_| gone())? }
    }

    pub async fn pause(&self) -> Result<Paused> {
        let (driver, paused) = (self.clone(), self.command(Command::Pause));
        // In a task, so that the driver is resumed even if nobody waits by the time it is paused.
        tokio::spawn(async move { paused.await.map(|()| Paused(driver)) })
            .await
            .map_err(|_| gone())?
    }

    pub async fn inspect(&self) -> Result<Inspection> {
        let (sender, inspection) = oneshot::channel();
        self.send(Message::Inspect(sender));
        inspection.await.map_err(|_| gone())
    }

    pub fn id(&self) -> ActorId {
        self.0.actor.get_id()
    }

    pub fn end(&self) {
        self.0.actor.stop(None);
    }

    pub fn tell(&self, event: Event) {
        self.send(Message::Event(event, None));
    }
}

fn gone() -> Error {
    Error::unavailable("the driver has just been removed")
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.0.tell(Event::Taken { call: self.1 });
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        self.0.tell(Event::Resume);
    }
}
