//! The task that moves sound from a microphone to a tape.

use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::{Error, Result};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::tape::Tape;
use crate::backend::{Handover, Microphone, Server};

/// Longer than a restart or a replace takes. After that, nobody expects the microphone to have been
/// listening, or to begin again.
const LONGEST_PAUSE: Duration = Duration::from_secs(20);

pub struct Recorder {
    order: Option<oneshot::Sender<Order>>,
    task: JoinHandle<Tape>,
}

#[derive(Clone, Copy)]
pub enum Order {
    Finish,
    /// Leaves the microphone for the next process. The server holds its sound meanwhile.
    HandOver,
    /// Closes the microphone, since no process follows.
    Abandon,
}

impl Recorder {
    pub fn start(tape: Tape, microphone: impl Microphone) -> Self {
        let (order, ordered) = oneshot::channel();
        Self { order: Some(order), task: tokio::spawn(record(tape, microphone, ordered)) }
    }

    pub fn resume<S: Server>(server: Arc<S>, mut tape: Tape, handover: Option<Handover>) -> Self {
        let (order, ordered) = oneshot::channel();
        let task = tokio::spawn(async move {
            if !tape.has_ended() {
                match regain(&*server, &mut tape, handover).await {
                    Ok(microphone) => return record(tape, microphone, ordered).await,
                    Err(cause) => tape.end(Err(cause)).await,
                }
            }
            tape
        });
        Self { order: Some(order), task }
    }

    /// Only the first order counts.
    pub fn order(&mut self, order: Order) {
        self.order.take().map(|sender| sender.send(order));
    }

    /// May be dropped and called again, until it has returned.
    pub async fn ended(&mut self) -> Result<Tape> {
        (&mut self.task).await.map_err(|_| Error::internal("the driver panicked; see its log"))
    }
}

async fn record(
    mut tape: Tape,
    mut microphone: impl Microphone,
    mut ordered: oneshot::Receiver<Order>,
) -> Tape {
    let order = loop {
        tokio::select! {
            biased;
            order = &mut ordered => break Ok(order),
            heard = microphone.next() => {
                if let Err(cause) = heard.and_then(|bytes| tape.append(&bytes)) {
                    break Err(cause);
                }
            }
        }
    };
    let outcome = match order {
        Ok(Ok(Order::HandOver)) => {
            // If this fails, the next process finds what a crash leaves, and tells of the gap.
            let _ = tape.keep(microphone.hand_over().ok()).await;
            return tape;
        }
        Ok(last) => {
            let mut rest = Vec::new();
            let finished = microphone.finish(&mut rest).await;
            tape.append(&rest).and(finished).and(match last {
                Ok(Order::Finish) => Ok(()),
                _ => Err(Error::interrupted("the driver was stopped")),
            })
        }
        Err(cause) => {
            drop(microphone);
            Err(cause)
        }
    };
    tape.end(outcome).await;
    tape
}

/// The last process's microphone if it handed that over, and else a new one.
async fn regain<S: Server>(
    server: &S,
    tape: &mut Tape,
    handover: Option<Handover>,
) -> Result<S::Microphone> {
    let (raw, pause) = (tape.target.raw, tape.pause());
    if pause > LONGEST_PAUSE {
        return Err(Error::interrupted(format!("the driver was away for {} s", pause.as_secs())));
    }
    let was_held = pause.as_secs_f64() < raw.seconds(S::Microphone::HELD_BYTES);
    let microphone = match handover.filter(|_| was_held) {
        Some(handover) => S::Microphone::take_over(handover, raw)?,
        None => {
            let microphone = server.microphone(&tape.agent, raw).await?;
            tape.note_gap(tape.pause());
            microphone
        }
    };
    // The first read makes the kept handover stale, so that must be gone by then.
    tape.keep(None).await?;
    Ok(microphone)
}
