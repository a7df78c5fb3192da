//! The timer driver: one-shot and cron timers whose events wait on disk until acknowledged.
//!
//! `timer`, `schedule` and `quota` hold the rules, and `tables` keeps the data. Nothing lives only
//! in memory, so a start loads nothing and a crash loses nothing. `docs/timers.md` is the manual.

mod clock;
mod handlers;
mod quota;
mod schedule;
mod subscribers;
mod tables;
mod timer;

use std::process::ExitCode;

use agentsd_runtime::clock::now;
use agentsd_runtime::driver::{self, Driver, Start, Workers};
use agentsd_runtime::store::{Alarm, Store};
use agentsd_runtime::{Result, syscalls};
use subscribers::Subscribers;
use tables::write::Tables;

pub fn main() -> ExitCode {
    driver::run(syscalls::timer::routes(), env!("CARGO_PKG_VERSION"), Timers::start)
}

struct Timers {
    store: Store,
    /// Rings when the earliest timer is due.
    alarm: Alarm,
    subscribers: Subscribers,
    /// The search for an expression's next firing can be long.
    searchers: Workers,
}

impl Timers {
    async fn start(start: Start) -> Result<Self> {
        start.refuse_settings(syscalls::timer::FAMILY)?;
        let (alarm, subscribers) = (Alarm::new()?, Subscribers::default());
        let store = Store::open(start.state_dir, tables::FORMAT).await?;
        let (firing, to_wake) = (store.clone(), subscribers.clone());
        tokio::spawn(alarm.clone().run(move || fire(firing.clone(), to_wake.clone())));
        Ok(Self { store, alarm, subscribers, searchers: Workers::new(2) })
    }
}

/// Makes events of the timers that are due, and says when the next one is.
async fn fire(store: Store, subscribers: Subscribers) -> Result<Option<f64>> {
    let fired = store.upkeep(|transaction| Tables::open(transaction)?.fire(now())).await;
    // A commit that failed at its last flush may have made events all the same.
    subscribers.wake(|agent| fired.as_ref().map_or(true, |fired| fired.agents.contains(agent)));
    Ok(fired?.next_due)
}

impl Driver for Timers {
    async fn drain(&self) -> Result<()> {
        self.store.close().await
    }

    fn is_wedged(&self) -> bool {
        self.store.is_wedged() || self.searchers.is_wedged()
    }
}
