//! Writes one key again and again. Each write adds 1 to its version, so the version counts them.

use agentsd_runtime::Any;
use agentsd_runtime::syscalls::memory;

use super::{Caller, Worker};
use crate::cli::commands::drill::tally::Effects;

#[derive(Default)]
pub struct Counter {
    key: String,
    last_value: u64,
    /// What the key must hold, unless the last write failed.
    value: Option<Any>,
    /// The version at the last check, and the writes since.
    version: u64,
    writes: Effects,
}

impl Counter {
    pub fn new(number: usize) -> Self {
        Self { key: format!("counter-{number}"), ..Self::default() }
    }
}

impl Worker for Counter {
    async fn step(&mut self, caller: &Caller) {
        self.last_value += 1;
        let (key, value) = (self.key.clone(), Any::from(self.last_value));
        let write = memory::Write { key, value: value.clone(), ..Default::default() };
        self.value = caller.call(write).await.map(|_| value);
        self.writes.add(self.value.is_some());
        // After every write, so that a loss and a repeat cannot cancel out.
        self.check(caller).await;
    }

    async fn check(&mut self, caller: &Caller) {
        let (key, tally) = (&self.key, &caller.tally);
        let read = memory::Read { key: key.clone(), scope: None };
        let Some(memory::Stored { value, version, .. }) = caller.read(read).await else {
            return;
        };
        let was = std::mem::replace(&mut self.version, version);
        let (writes, added) = (std::mem::take(&mut self.writes), version.saturating_sub(was));
        tally.compare(format_args!("writes to {key} after version {was}"), writes, added);
        if version < was {
            tally.lost(was - version, format_args!("{key} fell from version {was} to {version}"));
        }
        let is_counted = added < writes.acknowledged || version < was;
        if let Some(Any(written)) = self.value.take_if(|written| *written != value)
            && !is_counted
        {
            tally.lost(1, format_args!("{key} holds {}, not {written}", value.0));
        }
    }
}
