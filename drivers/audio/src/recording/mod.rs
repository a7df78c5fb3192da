//! Recordings between `audio.record_start` and `audio.record_stop`, one for each agent.

mod recorder;
mod tape;
mod target;

use std::collections::BTreeMap;
use std::sync::Arc;

use agentsd_runtime::driver::{Kept, Supervisor};
use agentsd_runtime::syscalls::audio::Recording;
use agentsd_runtime::{Error, Result};
use parking_lot::Mutex;
pub use recorder::Order;
use recorder::Recorder;
use tape::{PREFIX, Tape};
pub use target::Target;

use crate::backend::{OPENING, Server};

/// Its lock puts an agent's starts and stops in order.
type Deck = Arc<tokio::sync::Mutex<Option<Recorder>>>;

pub struct Recordings<S> {
    server: Arc<S>,
    supervisor: Supervisor,
    decks: Mutex<BTreeMap<String, Deck>>,
}

pub fn is_any_in(kept: &BTreeMap<String, Kept>) -> bool {
    kept.keys().any(|name| name.starts_with(PREFIX))
}

impl<S: Server> Recordings<S> {
    pub fn resume(
        server: Arc<S>,
        kept: BTreeMap<String, Kept>,
        supervisor: Supervisor,
    ) -> Result<Self> {
        // All are read before any is touched, since one may be refused.
        let tapes = kept.into_iter().filter_map(|(name, kept)| {
            Some(Tape::inherit(name.strip_prefix(PREFIX)?, kept, supervisor.clone()))
        });
        let decks = tapes.collect::<Result<Vec<_>>>()?.into_iter().map(|(tape, handover)| {
            let agent = tape.agent.clone();
            (agent, Arc::new(Some(Recorder::resume(server.clone(), tape, handover)).into()))
        });
        Ok(Self { decks: Mutex::new(decks.collect()), server, supervisor })
    }

    pub async fn start(&self, agent: &str, target: Target) -> Result<()> {
        // Or a queue of starts at a frozen server would outlast a drain.
        let deck = tokio::time::timeout(OPENING / 2, self.deck(agent).lock_owned()).await;
        let mut deck = deck.map_err(|_| {
            Error::busy("this agent's last audio.record_start or record_stop has not ended")
        })?;
        if deck.is_some() {
            let message = "this agent has a recording already; audio.record_stop returns it";
            return Err(Error::conflict(message));
        }
        let microphone = self.server.microphone(agent, target.raw).await?;
        let mut tape = Tape::blank(agent, target, self.supervisor.clone())?;
        // In a task, because a cancel must not leave a tape kept that no recorder has.
        let starting = tokio::spawn(async move {
            tape.keep(None).await?;
            *deck = Some(Recorder::start(tape, microphone));
            Ok(())
        });
        starting.await.map_err(|_| Error::internal("the driver panicked; see its log"))?
    }

    pub async fn stop(&self, agent: &str) -> Result<Recording> {
        let mut deck = self.deck(agent).lock_owned().await;
        let recorder = deck.as_mut().ok_or_else(|| {
            Error::not_found("this agent has no recording; audio.record_start begins one")
        })?;
        recorder.order(Order::Finish);
        let tape = recorder.ended().await;
        *deck = None;
        tape?.into_recording()
    }

    /// Leaves each recording with the supervisor.
    pub async fn let_go(&self, order: Order) {
        let (decks, mut recorders) = (std::mem::take(&mut *self.decks.lock()), Vec::new());
        for deck in decks.into_values() {
            recorders.extend(deck.lock().await.take());
        }
        recorders.iter_mut().for_each(|recorder| recorder.order(order));
        for mut recorder in recorders {
            drop(recorder.ended().await);
        }
    }

    fn deck(&self, agent: &str) -> Deck {
        self.decks.lock().entry(agent.to_owned()).or_default().clone()
    }
}
