//! Calls that go on in the background while a test deals its faults. None of them may fail.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use agentsd_runtime::Result;
use agentsd_tests::puppet::{Kind, Puppet};
use agentsd_tests::{until, within};
use tokio::task::JoinSet;

const IN_FLIGHT: u64 = 8;

pub struct Load {
    begun: Arc<AtomicU64>,
    stopping: Arc<AtomicBool>,
    callers: JoinSet<Result<()>>,
}

impl Load {
    /// Gives `call` each number from 0 once, and waits until calls are being answered.
    pub async fn start<F>(call: impl Fn(u64) -> F + Clone + Send + 'static) -> Self
    where
        F: Future<Output = Result<()>> + Send,
    {
        let (begun, stopping, callers) = Default::default();
        let mut load = Self { begun, stopping, callers };
        for _ in 0..IN_FLIGHT {
            let (call, begun, stopping) = (call.clone(), load.begun.clone(), load.stopping.clone());
            load.callers.spawn(async move {
                while !stopping.load(Relaxed) {
                    call(begun.fetch_add(1, Relaxed)).await?;
                }
                Ok(())
            });
        }
        load.goes_on().await;
        load
    }

    /// Each call's tag is its number.
    pub async fn on(puppet: &Puppet, kind: Kind) -> Self {
        let puppet = puppet.clone();
        Self::start(move |number| {
            let puppet = puppet.clone();
            async move { puppet.run(kind, &number.to_string(), &[]).await.map(drop) }
        })
        .await
    }

    /// Waits until calls that began after now have been answered.
    pub async fn goes_on(&mut self) {
        let goal = self.begun.load(Relaxed) + 3 * IN_FLIGHT;
        until("the load to go on", async || {
            if let Some(ended) = self.callers.try_join_next() {
                panic!("a call failed under load: {:?}", ended.unwrap());
            }
            self.begun.load(Relaxed) >= goal
        })
        .await;
    }

    /// How many calls were made.
    pub async fn finish(mut self) -> u64 {
        self.goes_on().await;
        self.stopping.store(true, Relaxed);
        for ended in within("the load to end", self.callers.join_all()).await {
            ended.expect("a call under load");
        }
        self.begun.load(Relaxed)
    }
}
