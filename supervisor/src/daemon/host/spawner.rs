//! The thread that starts drivers. A cage, a fork and an exec take milliseconds, for which the
//! daemon's own thread would serve no call.
//!
//! It is not one of a pool, because the kernel kills a driver when the *thread* that started it ends.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

type Job = Box<dyn FnOnce() + Send>;

/// The queue is bounded by the processes that each driver may have. Dropping this ends the thread.
pub struct Spawner(mpsc::UnboundedSender<Job>);

impl Spawner {
    pub fn new() -> io::Result<Self> {
        let (queue, mut queued) = mpsc::unbounded_channel::<Job>();
        let runtime = Handle::current();
        std::thread::Builder::new().spawn(move || {
            while let Some(job) = queued.blocking_recv() {
                let _entered = runtime.enter();
                let _costs_only_its_job = catch_unwind(AssertUnwindSafe(job));
            }
        })?;
        Ok(Self(queue))
    }

    /// Queues `job` at once.
    pub fn run<T: Send + 'static, F: FnOnce() -> io::Result<T> + Send + 'static>(
        &self,
        job: F,
    ) -> impl Future<Output = io::Result<T>> + use<T, F> {
        let (sender, outcome) = oneshot::channel();
        let _ = self.0.send(Box::new(move || drop(sender.send(job()))));
        async { outcome.await.map_err(|_| io::Error::other("the daemon panicked; see its log"))? }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn one_thread_runs_every_job_and_outlives_a_panic() {
        let spawner = Spawner::new().unwrap();
        let thread = || Ok(std::thread::current().id());
        let first = spawner.run(thread).await.unwrap();
        assert_ne!(first, std::thread::current().id());
        assert!(spawner.run::<(), _>(|| panic!("on purpose")).await.is_err());
        assert_eq!(spawner.run(thread).await.unwrap(), first);
    }
}
