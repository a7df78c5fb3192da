//! The workers. Each makes calls that leave a mark, and looks for those marks in the stored data.
//!
//! A worker checks as it goes and then forgets, so a drill of any length needs the same memory and
//! disk. None of them knows of the faults, and none sends a call again.

mod alarms;
mod caller;
mod counter;
mod document;
mod journal;
mod requests;
mod scripts;
mod texts;
mod ticker;
mod timers;

use std::cell::Cell;

use alarms::Alarms;
pub use caller::Caller;
use counter::Counter;
use document::Document;
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use journal::Journal;
use requests::Requests;
pub use requests::Website;
use scripts::Scripts;
use texts::Texts;
use ticker::Ticker;
use timers::Timers;

trait Worker {
    /// Makes a few calls.
    async fn step(&mut self, caller: &Caller);

    /// Compares what is stored with what should be.
    async fn check(&mut self, caller: &Caller);
}

/// Lets workers of all kinds be in one list.
trait AnyWorker {
    fn step<'a>(&'a mut self, caller: &'a Caller) -> LocalBoxFuture<'a, ()>;
    fn check<'a>(&'a mut self, caller: &'a Caller) -> LocalBoxFuture<'a, ()>;
}

impl<W: Worker> AnyWorker for W {
    fn step<'a>(&'a mut self, caller: &'a Caller) -> LocalBoxFuture<'a, ()> {
        Box::pin(Worker::step(self, caller))
    }

    fn check<'a>(&'a mut self, caller: &'a Caller) -> LocalBoxFuture<'a, ()> {
        Box::pin(Worker::check(self, caller))
    }
}

pub struct Load(Vec<Box<dyn AnyWorker>>);

impl Load {
    pub fn new(site: &Website) -> Self {
        fn crew<W: Worker + 'static>(
            size: usize,
            new: impl Fn(usize) -> W,
        ) -> Vec<Box<dyn AnyWorker>> {
            (1..=size).map(|number| Box::new(new(number)) as _).collect()
        }

        let crews = [
            crew(4, Journal::new),
            crew(2, Document::new),
            crew(8, Counter::new),
            crew(4, Timers::new),
            crew(2, Alarms::new),
            crew(2, Scripts::new),
            crew(1, |_| Ticker::default()),
            crew(2, |number| Requests::new(number, site)),
            crew(1, |_| Texts::default()),
        ];
        Self(crews.into_iter().flatten().collect())
    }

    pub fn workers(&self) -> usize {
        self.0.len()
    }

    /// Works for as long as `harm` lasts. If that ends well, each worker then finishes its step.
    pub async fn run_during<T, E>(
        &mut self,
        caller: &Caller,
        harm: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let is_over = Cell::new(false);
        let workers = self.0.iter_mut().map(async |worker| {
            while !is_over.get() {
                worker.step(caller).await;
            }
        });
        let work = async { Ok(workers.collect::<FuturesUnordered<_>>().count().await) };
        let harm = async { harm.await.inspect(|_| is_over.set(true)) };
        tokio::try_join!(work, harm).map(|(_, result)| result)
    }

    pub async fn check(&mut self, caller: &Caller) {
        futures_util::future::join_all(self.0.iter_mut().map(|worker| worker.check(caller))).await;
    }
}
