//! Group commit on one connection: the changes that arrive during one commit make up the next.
//!
//! A batch may be tried any number of times, since its receipts commit with it. Its calls are *in
//! doubt* once a `COMMIT` has gone out unanswered, and only another attempt can settle that.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use agentsd_runtime::driver::Workers;
use agentsd_runtime::store::Answered;
use agentsd_runtime::wire::limits::{KIB, MIB};
use agentsd_runtime::{Error, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::batch::{Batch, Job};
use super::connection::{Connection, Database, PATIENCE, patience_for};
use super::rows;
use super::trouble::{Outcome, Trouble};

/// A batch stops growing at this size, so that a small write never waits behind much.
const BATCH_BYTES: usize = MIB;
const QUEUE_BYTES: u32 = 256 << 20;
/// What a change counts as for each of its places, beyond its data. This bounds their number too.
const OVERHEAD_BYTES: usize = KIB;
/// Outlasts the locks of a daemon that froze in the middle of a batch.
const LOCK_PATIENCE: Duration = PATIENCE.saturating_mul(2);
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

pub struct Writer {
    pub answered: Answered,
    /// Bounded by `room`.
    queue: mpsc::UnboundedSender<(Job, Waiter)>,
    room: Arc<Semaphore>,
    is_finishing: AtomicBool,
}

struct Waiter {
    reply: oneshot::Sender<Result<Vec<u8>>>,
    /// An earlier process may have committed it.
    is_repeat: bool,
    room: OwnedSemaphorePermit,
}

struct Committer {
    database: Arc<Database>,
    connection: Option<Connection>,
    thread: Workers,
    answered: Answered,
    next_sweep: Instant,
}

impl Writer {
    pub fn spawn(database: Arc<Database>) -> Self {
        let ((queue, queued), answered) = (mpsc::unbounded_channel(), Answered::default());
        let committer = Committer {
            database,
            connection: None,
            thread: Workers::new(1),
            answered: answered.clone(),
            next_sweep: Instant::now(),
        };
        tokio::spawn(committer.run(queued));
        let room = Arc::new(Semaphore::new(QUEUE_BYTES as usize));
        Self { answered, queue, room, is_finishing: AtomicBool::default() }
    }

    /// Takes its place in the queue before it first waits.
    pub async fn submit(&self, job: Job, bytes: usize, is_repeat: bool) -> Result<Vec<u8>> {
        if self.is_finishing.load(Relaxed) {
            return Err(Error::moved("the driver has handed its work over"));
        }
        let bytes = u32::try_from(bytes + job.places.len() * OVERHEAD_BYTES).unwrap_or(u32::MAX);
        let room = self.room.clone().try_acquire_many_owned(bytes).map_err(|_| {
            Error::busy(format!(
                "{} MiB of writes are waiting for the database, which is the limit; try again shortly",
                QUEUE_BYTES >> 20
            ))
        })?;
        let (reply, result) = oneshot::channel();
        let _ = self.queue.send((job, Waiter { reply, is_repeat, room }));
        result.await.unwrap_or_else(|_| Err(Error::internal("a commit panicked; see the log")))
    }

    /// Takes no more, and waits until the queue is empty.
    pub async fn finish(&self) {
        self.is_finishing.store(true, Relaxed);
        drop(self.room.acquire_many(QUEUE_BYTES).await);
    }
}

impl Committer {
    async fn run(mut self, mut queued: mpsc::UnboundedReceiver<(Job, Waiter)>) {
        while let Some(first) = queued.recv().await {
            let (mut jobs, mut waiters, mut bytes) = (Vec::new(), Vec::new(), 0);
            let mut next = Some(first);
            while let Some((job, waiter)) = next {
                bytes += waiter.room.num_permits();
                jobs.push(job);
                waiters.push(waiter);
                next = if bytes < BATCH_BYTES { queued.try_recv().ok() } else { None };
            }
            let batch =
                Batch { jobs, answered: self.answered.take(), patience: patience_for(bytes) };
            let (batch, mut in_doubt) = (Arc::new(batch), false);
            let has_repeats = waiters.iter().any(|waiter| waiter.is_repeat);
            let trouble = match self.commit(&batch, has_repeats, &mut in_doubt).await {
                Ok(results) => {
                    for (waiter, result) in waiters.into_iter().zip(results) {
                        let _ = waiter.reply.send(Ok(result));
                    }
                    self.sweep().await;
                    continue;
                }
                Err(trouble) => trouble,
            };
            batch.answered.iter().for_each(|call| drop(self.answered.guard(call)));
            waiters.into_iter().for_each(|waiter| self.fail(waiter, &trouble, in_doubt));
        }
    }

    async fn commit(
        &mut self,
        batch: &Arc<Batch>,
        has_repeats: bool,
        in_doubt: &mut bool,
    ) -> Outcome<Vec<Vec<u8>>> {
        let (began, mut losses) = (Instant::now(), 0);
        loop {
            let attempted = Instant::now();
            let trouble = match self.attempt(batch, in_doubt).await {
                Ok(results) => return Ok(results),
                Err(trouble) => trouble,
            };
            self.database.take_note(&trouble, attempted);
            losses += u32::from(matches!(trouble, Trouble::Lost(_)));
            // A server that is restarting is worth a short wait, if only it can say what happened.
            let is_open = (*in_doubt || has_repeats) && began.elapsed() < PATIENCE;
            match trouble {
                Trouble::Contended if began.elapsed() < LOCK_PATIENCE => {}
                Trouble::Lost(_) if losses == 1 => {}
                Trouble::Lost(_) | Trouble::Away(_) if is_open => {
                    tokio::time::sleep(RECONNECT_PAUSE).await;
                }
                trouble => return Err(trouble),
            }
        }
    }

    async fn attempt(&mut self, batch: &Arc<Batch>, in_doubt: &mut bool) -> Outcome<Vec<Vec<u8>>> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.database.connect().await?,
        };
        let results = batch.clone().prepare(&connection, &self.thread).await?;
        *in_doubt = true;
        connection.query_within(batch.patience, "COMMIT", &[]).await?;
        self.connection = Some(connection);
        Ok(results)
    }

    /// Follows writes, so that an idle driver does nothing. If it fails, a later one catches up.
    async fn sweep(&mut self) {
        let is_due = self.next_sweep <= Instant::now();
        let Some(connection) = self.connection.take_if(|_| is_due) else { return };
        let swept = rows::sweep(&connection).await;
        if !matches!(swept, Ok(true)) {
            self.next_sweep = Instant::now() + SWEEP_INTERVAL;
        }
        self.connection = swept.is_ok().then_some(connection);
    }

    fn fail(&self, waiter: Waiter, trouble: &Trouble, in_doubt: bool) {
        let mut error = self.database.explain(trouble);
        if in_doubt || waiter.is_repeat {
            error =
                Error::interrupted(format!("{}; the call may have taken effect", error.message));
        }
        let _ = waiter.reply.send(Err(error));
    }
}
