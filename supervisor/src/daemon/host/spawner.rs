//! The threads that start drivers. A cage, a fork and an exec take milliseconds, for which the
//! daemon's own thread would serve no call.
//!
//! They are not tokio's, which end when idle: the kernel kills a driver when the *thread* that
//! started it ends. There is one, until a start is stuck, as on a mount that hangs.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, oneshot};

/// A job that has waited this long behind others gets a new thread.
const PATIENCE: Duration = Duration::from_secs(1);
const MOST_THREADS: usize = 32;

type Job = Box<dyn FnOnce() + Send>;

/// Dropping this ends the threads.
pub struct Spawner {
    /// Bounded by the processes that each driver may have.
    queue: mpsc::UnboundedSender<Job>,
    crew: Arc<Crew>,
}

struct Crew {
    queued: Mutex<mpsc::UnboundedReceiver<Job>>,
    vacancies: Semaphore,
}

impl Spawner {
    pub fn new() -> io::Result<Self> {
        let (queue, queued) = mpsc::unbounded_channel();
        let crew =
            Arc::new(Crew { queued: queued.into(), vacancies: Semaphore::new(MOST_THREADS) });
        crew.add_thread()?;
        Ok(Self { queue, crew })
    }

    /// Queues `job` at once.
    pub fn run<T: Send + 'static, F: FnOnce() -> io::Result<T> + Send + 'static>(
        &self,
        job: F,
    ) -> impl Future<Output = io::Result<T>> + use<T, F> {
        let ((waiting, mut taken), (sender, outcome)) =
            (oneshot::channel::<()>(), oneshot::channel());
        let _ = self.queue.send(Box::new(move || {
            drop(waiting);
            drop(sender.send(job()));
        }));
        let crew = self.crew.clone();
        async move {
            while tokio::time::timeout(PATIENCE, &mut taken).await.is_err() {
                let _tried_again = crew.add_thread();
            }
            outcome.await.map_err(|_| io::Error::other("the daemon panicked; see its log"))?
        }
    }
}

impl Crew {
    fn add_thread(self: &Arc<Self>) -> io::Result<()> {
        let vacancy = self.vacancies.try_acquire().map_err(io::Error::other)?;
        let (crew, runtime) = (self.clone(), Handle::current());
        std::thread::Builder::new().spawn(move || {
            while let Some(job) = crew.next_job() {
                let _entered = runtime.enter();
                let _costs_only_its_job = catch_unwind(AssertUnwindSafe(job));
            }
        })?;
        vacancy.forget();
        Ok(())
    }

    fn next_job(&self) -> Option<Job> {
        self.queued.lock().blocking_recv()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_thread_outlives_a_panic() {
        let spawner = Spawner::new().unwrap();
        let (sender, thread) = oneshot::channel();
        let panicking = spawner.run::<(), _>(move || {
            sender.send(std::fs::canonicalize("/proc/thread-self")?).unwrap();
            panic!("on purpose")
        });
        assert!(panicking.await.is_err());
        spawner.run(|| Ok(())).await.unwrap();
        assert!(thread.await.unwrap().exists());
    }

    #[tokio::test]
    async fn a_job_that_is_stuck_keeps_no_other_from_running() {
        let spawner = Spawner::new().unwrap();
        let (release, released) = oneshot::channel();
        let stuck = spawner.run(move || Ok(released.blocking_recv()));
        spawner.run(move || Ok(release.send("by the next job"))).await.unwrap().unwrap();
        assert_eq!(stuck.await.unwrap(), Ok("by the next job"));
    }
}
