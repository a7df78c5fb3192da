//! What a job at the seat and the handler that waits for it know of each other.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agentsd_runtime::wire::limits::DEFAULT_DEADLINE;
use agentsd_runtime::{Error, Result};
use tokio::sync::Notify;

/// The job's end.
pub struct Caller {
    pub session: u64,
    line: Arc<Line>,
}

/// The handler's end. The caller waits for as long as this lasts.
pub struct Waiting(Arc<Line>);

#[derive(Default)]
struct Line {
    has_left: AtomicBool,
    progress: Notify,
}

impl Caller {
    pub fn new(session: u64) -> (Self, Waiting) {
        let line = Arc::<Line>::default();
        (Self { session, line: line.clone() }, Waiting(line))
    }

    /// To ask also shows that the job gets on.
    pub fn still_waits(&self) -> Result<()> {
        self.line.progress.notify_one();
        match self.line.has_left.load(Ordering::Relaxed) {
            true => Err(Error::cancelled("the caller gave up")),
            false => Ok(()),
        }
    }
}

impl Waiting {
    /// Returns once the job has stood still for long.
    pub async fn stalled(&self) -> Error {
        let mut fate = "it did not run";
        while tokio::time::timeout(DEFAULT_DEADLINE, self.0.progress.notified()).await.is_ok() {
            fate = "it may have taken effect";
        }
        Error::timeout(format!(
            "the call stood still for {DEFAULT_DEADLINE:?}, behind a long text or at a frozen X \
             server; {fate}"
        ))
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.has_left.store(true, Ordering::Relaxed);
    }
}
