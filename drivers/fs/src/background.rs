//! Threads for walks, searches and watches, apart from those that serve small calls.
//!
//! A job here changes nothing, so a drain does not wait for it. None waits for a reader either: it
//! gathers some items and ends, and its handler sends them.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use agentsd_runtime::driver::Workers;
use agentsd_runtime::{Error, Result};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::access::Policy;

const THREADS: u32 = 128;

/// So an agent whose walks all hang leaves threads for the others.
const THREADS_PER_AGENT: usize = 16;

pub const WATCHED_FOLDERS_PER_AGENT: usize = 100_000;

/// After this long a job hands in what it has, so that items flow and a cancel takes hold.
pub const SLICE: Duration = Duration::from_millis(20);

pub struct Background(Workers);

/// What is left of one agent's allowances.
pub struct Share {
    threads: Arc<Semaphore>,
    pub watched_folders: Arc<Semaphore>,
}

/// The threads that one agent may use.
pub struct Crew {
    workers: Workers,
    threads: Arc<Semaphore>,
}

/// Runs without being awaited. If it is dropped before it has begun, it never does.
pub struct Job<T>(JoinHandle<Result<T>>);

/// Held by a handler whose job cannot be cut into slices.
#[derive(Default)]
pub struct Interest(Arc<()>);

/// Tells that job whether its call is still open.
#[derive(Default)]
pub struct Wanted(Weak<()>);

impl Background {
    pub fn new() -> Self {
        Self(Workers::new(THREADS))
    }

    pub fn crew(&self, policy: &Policy) -> Crew {
        Crew { workers: self.0.clone(), threads: policy.share.threads.clone() }
    }

    pub fn is_wedged(&self) -> bool {
        self.0.is_wedged()
    }
}

impl Default for Share {
    fn default() -> Self {
        Self {
            threads: Semaphore::new(THREADS_PER_AGENT).into(),
            watched_folders: Semaphore::new(WATCHED_FOLDERS_PER_AGENT).into(),
        }
    }
}

impl Crew {
    pub fn start<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Job<T> {
        let (workers, threads) = (self.workers.clone(), self.threads.clone());
        Job(tokio::spawn(async move {
            let thread = threads.acquire_owned().await;
            let job = move || {
                let _held = thread;
                job()
            };
            workers.run(job).await
        }))
    }
}

impl<T> Job<T> {
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }
}

impl<T> Future for Job<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let lost = |_| Err(Error::internal("the driver panicked; see its log"));
        Pin::new(&mut self.0).poll(context).map(|ended| ended.unwrap_or_else(lost))
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Interest {
    pub fn wanted(&self) -> Wanted {
        Wanted(Arc::downgrade(&self.0))
    }
}

impl Wanted {
    pub fn check(&self) -> Result<()> {
        match self.0.strong_count() {
            0 => Err(Error::cancelled("the call has ended")),
            _ => Ok(()),
        }
    }
}
