//! Reads one process's socket to its end. Frames with even ids are for the machine; those with odd
//! ids are the driver's own calls.

use std::io;
use std::sync::Arc;

use agentsd_runtime::syscalls::control::{self, Absent, Forget};
use agentsd_runtime::wire::limits::{DRIVER_FRAME, DRIVER_HELLO};
use agentsd_runtime::wire::{
    DescriptorReader, Frame, FrameReader, Malformed, Outbox, Parcel, Payload, ReadError,
};
use agentsd_runtime::{Error, Result, text};
use tokio::net::unix::OwnedReadHalf;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::Message;
use super::commands::Request;
use super::process::Surroundings;
use crate::daemon::bus::Credentials;
use crate::daemon::machine::{Event, ProcessId};
use crate::daemon::session::{Intake, Peer, Receipt};

/// Reads that may wait in the actor's mailbox.
const BATCHES: usize = 2;
/// Answers to the driver's own calls that may wait for it to read them.
const ANSWERS: usize = 64;

pub struct Link {
    process: ProcessId,
    surroundings: Surroundings,
    /// The agent as which the driver may make syscalls, as last configured.
    agent: Option<String>,
    frames: FrameReader<DescriptorReader>,
    outbox: Outbox<Receipt>,
    batch: Vec<Frame>,
    batches: Arc<Semaphore>,
    answers: Arc<Semaphore>,
    session: Option<Intake>,
}

impl Link {
    pub fn new(
        process: ProcessId,
        surroundings: Surroundings,
        socket: OwnedReadHalf,
        outbox: Outbox<Receipt>,
    ) -> Self {
        Self {
            process,
            surroundings,
            agent: None,
            frames: FrameReader::new(DescriptorReader::new(socket), DRIVER_HELLO),
            outbox,
            batch: Vec::new(),
            batches: Arc::new(Semaphore::new(BATCHES)),
            answers: Arc::new(Semaphore::new(ANSWERS)),
            session: None,
        }
    }

    pub async fn read_to_end(mut self) {
        let end = loop {
            match self.read().await {
                Ok(()) => {}
                // Its length was sound, so answers may follow, of calls that must not run again.
                Err(ReadError::Malformed(cause)) if !matches!(cause, Malformed::TooLong { .. }) => {
                    self.pass_on().await;
                    let garbage =
                        Event::Garbage { process: self.process, cause: cause.to_string() };
                    self.surroundings
                        .driver
                        .send(Message::Event(garbage, permit(&self.batches).await));
                }
                Err(end) => break end,
            }
            self.frames.set_limits(DRIVER_FRAME);
            if !self.frames.has_frame() {
                self.pass_on().await;
            }
        };
        self.pass_on().await;
        let process = self.process;
        self.surroundings.driver.tell(match end {
            ReadError::Malformed(cause) => Event::Garbage { process, cause: cause.to_string() },
            ReadError::Io(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                Event::Garbage { process, cause: cause.to_string() }
            }
            _ => Event::HungUp { process },
        });
    }

    async fn read(&mut self) -> Result<(), ReadError> {
        let id = match self.frames.heading().await {
            Ok((kind, id)) if id % 2 == 1 && !matches!(kind, "ok" | "err" | "hello") => id,
            // A malformed frame is reported by reading it, which also gets past it.
            Ok(_) | Err(ReadError::Malformed(_)) => {
                self.batch.push(self.frames.next().await?);
                return Ok(());
            }
            Err(end) => return Err(end),
        };
        // What follows may wait, and what came before must not wait with it.
        self.pass_on().await;
        let frame = self.frames.next().await?;
        let driver = &self.surroundings.name;
        let result = match frame {
            Frame::Call { name, args, .. }
                if let Some(request) = Request::read(driver, &name, &args) =>
            {
                self.serve_keeper(id, request).await;
                return Ok(());
            }
            Frame::Call { name, args, .. } if name == control::KEEP => {
                self.surroundings.kept.serve_keep(&args, |count| self.frames.source().take(count))
            }
            Frame::Call { name, args, .. } if name == control::FORGET => {
                args.decode().map(|Forget { name }| self.surroundings.kept.forget(&name))
            }
            Frame::Call { name, args, .. } if name == control::ABSENT => {
                let permit = permit(&self.batches).await;
                args.decode().map(|Absent { reason }| {
                    let absent = Event::Absent { process: self.process, reason };
                    self.surroundings.driver.send(Message::Event(absent, permit));
                })
            }
            frame => match (self.session().await, frame) {
                (Ok(session), frame) => {
                    session.take_read(frame).await;
                    return Ok(());
                }
                (Err(refusal), Frame::Call { .. }) => Err(refusal),
                (Err(_), _) => return Ok(()),
            },
        };
        let answer = Frame::Answer { id, result: result.map(|()| Payload::EMPTY_MAP) };
        self.outbox.send_with(answer, permit(&self.answers).await.into());
        Ok(())
    }

    async fn serve_keeper(&mut self, id: u64, request: Result<Request>) {
        let receipt = Some(permit(&self.answers).await.into());
        let answer = async {
            let (sender, answer) = oneshot::channel();
            self.surroundings.driver.send(Message::Keeper(request?, sender));
            answer.await.map_err(|_| super::gone())?
        };
        let (result, socket) = answer
            .await
            .map_or_else(|error| (Err(error), None), |(result, socket)| (Ok(result), socket));
        let descriptors = socket.map(Arc::new).into_iter().collect();
        self.outbox.post(Parcel { frame: Frame::Answer { id, result }, receipt, descriptors });
    }

    async fn pass_on(&mut self) {
        if !self.batch.is_empty() {
            let permit = permit(&self.batches).await;
            let frames = std::mem::take(&mut self.batch);
            self.surroundings.driver.send(Message::Frames(self.process, frames, permit));
        }
    }

    async fn session(&mut self) -> Result<&mut Intake> {
        let Surroundings { driver, name, services, config, .. } = &self.surroundings;
        // From the file in force, so that no rollback brings back a grant that was taken away. A driver
        // that has left the file keeps its agent through its drain.
        if let Some(configured) = config.borrow().drivers.get(name)
            && configured.agent != self.agent
        {
            self.agent.clone_from(&configured.agent);
            self.session.take().inspect(|intake| intake.peer.close(None));
        }
        let intake = match self.session.take().filter(|intake| intake.peer.is_open()) {
            Some(intake) => intake,
            None => {
                let agent = self.agent.clone().ok_or_else(|| {
                    Error::denied(format!(
                        "the driver {} has no grant to make syscalls under; name an agent in \
                         `drivers.{name}.agent`",
                        text::quote(name)
                    ))
                })?;
                let (parent, outbox) = (driver.0.actor.get_cell(), self.outbox.clone());
                Intake::new(Peer::open(services, parent, agent, Credentials::Driver, outbox).await?)
            }
        };
        Ok(self.session.insert(intake))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(session) = &self.session {
            session.peer.close(None);
        }
    }
}

async fn permit(semaphore: &Arc<Semaphore>) -> Option<OwnedSemaphorePermit> {
    semaphore.clone().acquire_owned().await.ok()
}
