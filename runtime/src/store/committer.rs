//! Group commit: the writes that arrive during one commit make up the next.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use redb::{Database, WriteTransaction};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::file::begin_write;
use super::handle::{Handle, closed};
use super::receipts::{self, Answered, CallKey, Pruner};
use super::{Outcome, Upkeep};
use crate::driver::Workers;
use crate::wire::limits::{KIB, MIB};
use crate::{Error, Result};

/// A batch stops growing at this size, so that a small write never waits behind much.
const BATCH_BYTES: usize = 4 * MIB;

/// Several agents' whole budgets. Only a stalled disk under calls that time out fills it.
const QUEUE_BYTES: u32 = 256 << 20;

/// What a write counts as beyond its data. This bounds their number too.
const OVERHEAD_BYTES: usize = KIB;

/// Gives its encoded result.
type Job = Box<dyn FnOnce(&WriteTransaction) -> Outcome<Upkeep<Vec<u8>>> + Send>;

#[derive(Clone)]
pub(super) struct Committer {
    /// Bounded by `room`.
    queue: mpsc::UnboundedSender<(Write, Waiter)>,
    room: Arc<Semaphore>,
    is_finishing: Arc<AtomicBool>,
    thread: Workers,
}

struct Write {
    key: Option<CallKey>,
    job: Job,
}

struct Waiter {
    reply: oneshot::Sender<Result<Vec<u8>>>,
    room: OwnedSemaphorePermit,
}

impl Committer {
    pub fn spawn(handle: Arc<Handle>, answered: Answered) -> Self {
        let (queue, queued) = mpsc::unbounded_channel();
        let thread = Workers::new(1);
        tokio::spawn(commit_batches(queued, thread.clone(), handle, Pruner::new(answered)));
        let room = Arc::new(Semaphore::new(QUEUE_BYTES as usize));
        Self { queue, room, is_finishing: Arc::default(), thread }
    }

    /// Takes its place in the queue before it first waits.
    pub async fn submit(&self, key: Option<CallKey>, bytes: usize, job: Job) -> Result<Vec<u8>> {
        let bytes = u32::try_from(bytes + OVERHEAD_BYTES).unwrap_or(u32::MAX);
        if self.is_finishing.load(Relaxed) {
            return Err(closed());
        }
        let room = self.room.clone().try_acquire_many_owned(bytes).map_err(|_| {
            Error::busy(format!(
                "{} MiB of writes are waiting for the disk, which is the limit; try again shortly",
                QUEUE_BYTES >> 20
            ))
        })?;
        let (reply, result) = oneshot::channel();
        self.queue.send((Write { key, job }, Waiter { reply, room })).map_err(|_| closed())?;
        result.await.unwrap_or_else(|_| Err(Error::internal("a commit panicked; see the log")))
    }

    /// Takes no more, and waits until the queue is empty.
    pub async fn finish(&self) {
        self.is_finishing.store(true, Relaxed);
        drop(self.room.acquire_many(QUEUE_BYTES).await);
    }

    pub fn is_wedged(&self) -> bool {
        self.thread.is_wedged()
    }
}

async fn commit_batches(
    mut queued: mpsc::UnboundedReceiver<(Write, Waiter)>,
    thread: Workers,
    handle: Arc<Handle>,
    pruner: Pruner,
) {
    let pruner = Arc::new(Mutex::new(pruner));
    while let Some(first) = queued.recv().await {
        let (mut writes, mut waiters, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut next = Some(first);
        while let Some((write, waiter)) = next {
            bytes += waiter.room.num_permits();
            writes.push(write);
            waiters.push(waiter);
            next = if bytes < BATCH_BYTES { queued.try_recv().ok() } else { None };
        }
        let (handle, pruner) = (handle.clone(), pruner.clone());
        let results = thread.run(move || Ok(commit(&handle, writes, &mut pruner.lock())));
        for (waiter, result) in waiters.into_iter().zip(results.await.unwrap_or_default()) {
            let _ = waiter.reply.send(result);
        }
    }
}

/// Gives a result for each write.
fn commit(handle: &Handle, writes: Vec<Write>, pruner: &mut Pruner) -> Vec<Result<Vec<u8>>> {
    let mut recalled = vec![None; writes.len()];
    match handle.write(|database| transact(database, writes, &mut recalled, pruner)) {
        Ok(results) => results.into_iter().map(Ok).collect(),
        // What an earlier attempt committed stands, whatever became of this batch.
        Err(error) => {
            recalled.into_iter().map(|first| first.ok_or_else(|| error.clone())).collect()
        }
    }
}

fn transact(
    database: &Database,
    writes: Vec<Write>,
    recalled: &mut [Option<Vec<u8>>],
    pruner: &mut Pruner,
) -> Outcome<Vec<Vec<u8>>> {
    let transaction = begin_write(database)?;
    for (write, first_result) in writes.iter().zip(&mut *recalled) {
        if let Some(key) = write.key.as_ref().filter(|key| key.is_repeat) {
            *first_result = receipts::recall(&transaction, &key.text)?;
        }
    }

    let mut results = Vec::with_capacity(writes.len());
    let (mut has_changed, mut has_recorded) = (false, false);
    for (Write { key, job }, first_result) in writes.into_iter().zip(&*recalled) {
        if let Some(result) = first_result {
            results.push(result.clone());
            continue;
        }
        let Upkeep { result, changed } = job(&transaction)?;
        // A refusal is recorded too, or its repeat could take effect after later writes.
        if let Some(key) = &key {
            receipts::record(&transaction, &key.text, &result)?;
            has_recorded = true;
        }
        has_changed |= changed;
        results.push(result);
    }

    // Not in upkeep, which comes when it likes: the last call's receipt is then sure to be there.
    if has_recorded {
        pruner.prune(&transaction)?;
    }
    if has_changed || has_recorded {
        transaction.commit()?;
    } else {
        transaction.abort()?;
    }
    Ok(results)
}
