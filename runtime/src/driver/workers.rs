//! Threads for what would block a driver's loop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{Error, Result};

/// Longer than any healthy disk stalls, and as long as a call waits by default.
const WEDGED_AFTER: Duration = crate::wire::limits::DEFAULT_DEADLINE;

/// A bounded pool. Jobs begin in the order that they were asked for.
#[derive(Clone)]
pub struct Workers {
    count: u32,
    idle: Arc<Semaphore>,
    last_begun: Arc<Mutex<Instant>>,
}

impl Workers {
    pub fn new(count: u32) -> Self {
        let idle = Arc::new(Semaphore::new(count as usize));
        Self { count, idle, last_begun: Arc::new(Mutex::new(Instant::now())) }
    }

    /// Runs `job` on a thread. Once it has begun it runs to its end, even if this future is dropped.
    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let worker = self.idle.clone().acquire_owned().await;
        *self.last_begun.lock() = Instant::now();
        let ran = tokio::task::spawn_blocking(move || {
            let _worker = worker;
            job()
        });
        ran.await.unwrap_or_else(|_| Err(Error::internal("the driver panicked; see its log")))
    }

    /// Waits for the jobs that have begun, those of cancelled calls too. A driver's drain needs this,
    /// or a late job could undo what its successor acknowledges.
    pub async fn settle(&self) {
        drop(self.idle.acquire_many(self.count).await);
    }

    /// Whether every thread has been stuck in its job for a long time.
    pub fn is_wedged(&self) -> bool {
        let last_begun = *self.last_begun.lock();
        self.idle.available_permits() == 0 && last_begun.elapsed() > WEDGED_AFTER
    }
}
