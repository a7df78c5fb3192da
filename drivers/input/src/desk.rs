//! The calls that wait for the person.

use std::time::Duration;

use agentsd_runtime::driver::{Call, Kept, Supervisor};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::input::{Event, Question, Wants};
use agentsd_runtime::{Error, Result};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::kept::Answered;

const AGENT_QUESTIONS: usize = 16;
/// A console's cursor names them all.
pub const QUESTIONS: usize = 512;

/// The supervisor sends a new process the open calls one by one, and does not say which is the last.
/// So a question that is missing counts as gone only once none has come for this long.
const SETTLING: Duration = Duration::from_secs(2);

pub struct Desk {
    state: watch::Sender<State>,
    supervisor: Supervisor,
}

pub struct State {
    /// Oldest first.
    pub waiting: Vec<Waiter>,
    pub settled_at: Instant,
    pub answered: Answered,
}

pub struct Waiter {
    pub question: Question,
    pub deliveries: mpsc::Sender<Delivery>,
}

/// What the person has typed, on its way from `input.answer` to the call that waits.
pub struct Delivery {
    pub event: Event,
    /// The key of that `input.answer`.
    pub key: String,
    pub taken: oneshot::Sender<()>,
}

/// A call's place at the desk. Dropping it takes the question off the consoles.
pub struct Seat<'a> {
    desk: &'a Desk,
    id: String,
    deliveries: mpsc::Receiver<Delivery>,
}

impl Desk {
    pub fn open(kept: Option<Kept>, supervisor: Supervisor) -> Result<Self> {
        let answered = kept.as_ref().map(Answered::read).transpose()?.unwrap_or_default();
        let state = State { waiting: Vec::new(), settled_at: Instant::now() + SETTLING, answered };
        Ok(Self { state: watch::Sender::new(state), supervisor })
    }

    pub fn watch(&self) -> watch::Receiver<State> {
        self.state.subscribe()
    }

    pub fn seat<S: Syscall>(
        &self,
        call: &Call<S>,
        wants: Wants,
        prompt: Option<String>,
    ) -> Result<Seat<'_>> {
        let (id, agent) = (call.key().to_owned(), call.agent().to_owned());
        self.state.borrow().check_room(&agent)?;
        let (sender, deliveries) = mpsc::channel(1);
        let question = Question { id: id.clone(), agent, wants, prompt, ended: None };
        self.state.send_modify(|state| {
            state.waiting.push(Waiter { question, deliveries: sender });
            if call.is_repeat() {
                state.settled_at = Instant::now() + SETTLING;
            }
        });
        Ok(Seat { desk: self, id, deliveries })
    }
}

impl State {
    pub fn find(&self, id: &str) -> Option<&Waiter> {
        self.waiting.iter().find(|waiter| waiter.question.id == id)
    }

    /// Whether no more of an earlier process's questions will come.
    pub fn is_settled(&self) -> bool {
        self.settled_at <= Instant::now()
    }

    fn check_room(&self, agent: &str) -> Result<()> {
        let own = self.waiting.iter().filter(|waiter| waiter.question.agent == agent).count();
        let (who, limit) = match self.waiting.len() {
            _ if own >= AGENT_QUESTIONS => (format!("`{agent}` is at its"), AGENT_QUESTIONS),
            QUESTIONS.. => ("the agents are at their".to_owned(), QUESTIONS),
            _ => return Ok(()),
        };
        Err(Error::busy(format!(
            "{who} limit of {limit} calls that wait for the person; cancel one, or wait for an answer"
        )))
    }
}

impl Seat<'_> {
    /// Passes over those whose `input.answer` has ended meanwhile.
    pub async fn next(&mut self) -> Result<Delivery> {
        while let Some(delivery) = self.deliveries.recv().await {
            if !delivery.taken.is_closed() {
                return Ok(delivery);
            }
        }
        Err(Error::internal("two calls have the same key"))
    }

    /// The one answer to a question. The handler must return it without another wait: the console
    /// then hears that it is delivered only after the agent's result has left.
    pub async fn answer(mut self) -> Result<Event> {
        let Delivery { event, key, taken } = self.next().await?;
        self.desk.state.send_modify(|state| state.answered.add(self.id.clone(), key));
        self.desk.state.borrow().answered.keep(&self.desk.supervisor)?;
        let _ = taken.send(());
        Ok(event)
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let is_another = |waiter: &Waiter| waiter.question.id != self.id;
        self.desk.state.send_modify(|state| state.waiting.retain(is_another));
    }
}
