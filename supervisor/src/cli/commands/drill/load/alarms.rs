//! Sets timers that fire at once, and hears each exactly once, on one stream that outlasts every fault.

use std::collections::BTreeSet;

use agentsd_runtime::client::OpenCall;
use agentsd_runtime::syscalls::timer;

use super::{Caller, Worker};

/// Several, so that a fault may find the stream with events on their way.
const BATCH: usize = 3;

#[derive(Default)]
pub struct Alarms {
    callback: String,
    last_alarm: u64,
    stream: Option<OpenCall<timer::Events>>,
    /// Alarms that may yet be heard, for a loss that has been counted.
    excused: BTreeSet<u64>,
}

impl Alarms {
    pub fn new(number: usize) -> Self {
        Self { callback: format!("alarm-{number}"), ..Self::default() }
    }

    async fn set(&mut self, caller: &Caller) -> BTreeSet<u64> {
        let mut due = BTreeSet::new();
        for _ in 0..BATCH {
            self.last_alarm += 1;
            let (callback, payload) = (self.callback.clone(), Some(self.last_alarm.into()));
            let once = timer::Once { delay: Some(0.0), at: None, callback, payload };
            let is_set = caller.call(once).await.is_some();
            if is_set { &mut due } else { &mut self.excused }.insert(self.last_alarm);
        }
        due
    }

    async fn hear(&mut self, due: &mut BTreeSet<u64>, caller: &Caller) -> Option<()> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => caller.open(timer::Events { callback: Some(self.callback.clone()) }).await?,
        };
        while !due.is_empty() {
            let timer::Event { seq, payload, .. } = caller.next(&mut stream).await?;
            let alarm = payload.0.as_u64().unwrap_or_default();
            if !due.remove(&alarm) && !self.excused.remove(&alarm) {
                caller.tally.run_twice(1, format_args!("{} {alarm} rang again", self.callback));
            }
            if caller.call(timer::Ack { seq }).await.is_none() {
                self.excused.insert(alarm);
            }
        }
        self.stream = Some(stream);
        Some(())
    }
}

impl Worker for Alarms {
    async fn step(&mut self, caller: &Caller) {
        let mut due = self.set(caller).await;
        if self.hear(&mut due, caller).await.is_none() {
            self.excused.append(&mut due);
        }
    }

    /// Events come in order, so one more batch flushes out any that should not be there: first
    /// from the old stream, then from the store, which offers a new one all that is unacknowledged.
    async fn check(&mut self, caller: &Caller) {
        self.step(caller).await;
        self.stream = None;
        self.step(caller).await;
    }
}
