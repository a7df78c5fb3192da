//! Serves one process of the proc driver.

use std::collections::HashMap;
use std::rc::Rc;

use agentsd_runtime::syscalls::proc::Stream;
use agentsd_runtime::syscalls::{Syscall, keeper};
use agentsd_runtime::wire::limits::DRIVER_FRAME;
use agentsd_runtime::wire::{Frame, FrameReader, Outbox, Payload};
use agentsd_runtime::{Error, Result};
use tokio::net::UnixStream;
use tokio::task::{AbortHandle, JoinSet, spawn_local};

use super::command::Command;

/// One connection's view of the command.
struct Visit {
    command: Rc<Command>,
    /// The outputs that this driver has read.
    reading: [std::cell::Cell<bool>; 2],
}

/// The driver's client bounds the calls that are open, and so what is queued here.
pub async fn serve(socket: UnixStream, command: Rc<Command>) {
    let (reading, writing) = socket.into_split();
    let mut frames = FrameReader::new(reading, DRIVER_FRAME);
    let (outbox, writer) = Outbox::<()>::new(writing);
    spawn_local(writer);

    let visit = Rc::new(Visit { command, reading: Default::default() });
    let (mut tasks, mut open) = (JoinSet::new(), HashMap::<u64, AbortHandle>::new());
    while let Ok(frame) = frames.next().await {
        while let Some(ended) = tasks.try_join_next() {
            ended.ok().and_then(|id| open.remove(&id));
        }
        match frame {
            Frame::Call { id, name, args, .. } => {
                let (visit, outbox) = (visit.clone(), outbox.clone());
                let task = tasks.spawn_local(async move {
                    outbox.send(Frame::Answer { id, result: visit.answer(&name, args).await });
                    id
                });
                open.insert(id, task);
            }
            Frame::Cancel { id } if let Some(task) = open.remove(&id) => {
                task.abort();
                outbox
                    .send(Frame::Answer { id, result: Err(Error::cancelled("it was cancelled")) });
            }
            _ => {}
        }
    }
    visit.leave();
}

impl Visit {
    async fn answer(&self, name: &str, args: Payload) -> Result<Payload> {
        let command = &self.command;
        if name == keeper::Launch::NAME {
            let launch = args.decode()?;
            drop(args);
            return command.launch(launch).await.map(|()| Payload::EMPTY_MAP);
        }
        if name != keeper::Leave::NAME {
            command.started().await?;
        }
        match name {
            keeper::Wait::NAME => return Ok(Payload::of(&command.wait().await)),
            keeper::Digest::NAME => return Ok(Payload::of(&command.digests())),
            keeper::Read::NAME => {
                let keeper::Read { from } = args.decode()?;
                from.iter().for_each(|&(stream, _)| self.reading[stream as usize].set(true));
                return Ok(Payload::of(&keeper::Pieces { pieces: command.read(&from).await }));
            }
            keeper::Kill::NAME => {
                command.doom();
                command.announced().await;
            }
            keeper::Signal::NAME => command.signal(args.decode::<keeper::Signal>()?.number).await,
            keeper::Write::NAME => {
                let keeper::Write { data, close } = args.decode()?;
                drop(args);
                command.write(&data, close).await?;
            }
            keeper::Resize::NAME => {
                let keeper::Resize { rows, cols } = args.decode()?;
                command.resize(rows, cols)?;
            }
            keeper::Leave::NAME => self.leave(),
            _ => {
                let message =
                    format!("this daemon's keepers have no {name}; upgrade it and restart it");
                return Err(Error::unknown_call(message));
            }
        }
        Ok(Payload::EMPTY_MAP)
    }

    fn leave(&self) {
        for (stream, reading) in [Stream::Stdout, Stream::Stderr].into_iter().zip(&self.reading) {
            if reading.take() {
                self.command.hold(stream);
            }
        }
    }
}
