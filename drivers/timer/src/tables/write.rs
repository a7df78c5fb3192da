//! The changes to timers. [`Tables::replace`] keeps every index in step with them.

use std::collections::BTreeSet;

use agentsd_runtime::store::redb::{self, ReadableTable, WriteTransaction};
use agentsd_runtime::store::{self, Outcome, Upkeep};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::{Error, text};
use serde::{Deserialize, Serialize};

use super::{
    COUNTERS, EVENTS, Id, PAYLOADS, QUEUE, TIMERS, USAGE, inconsistent, indexed_timer, key,
    number_in,
};
use crate::quota::Usage;
use crate::timer::Timer;

/// Calls wait while timers fire, so that goes in short turns.
const FIRED_PER_TURN: usize = 256;

type Open<'t> = redb::Table<'t, &'static [u8], &'static [u8]>;

pub struct Tables<'t> {
    timers: Open<'t>,
    payloads: Open<'t>,
    queue: Open<'t>,
    events: Open<'t>,
    usage: Open<'t>,
    counters: Open<'t>,
}

#[derive(Serialize, Deserialize)]
pub struct Fired {
    /// Who has new events.
    pub agents: BTreeSet<String>,
    pub next_due: Option<f64>,
}

impl<'t> Tables<'t> {
    pub fn open(transaction: &'t WriteTransaction) -> Outcome<Self> {
        Ok(Self {
            timers: transaction.open_table(TIMERS)?,
            payloads: transaction.open_table(PAYLOADS)?,
            queue: transaction.open_table(QUEUE)?,
            events: transaction.open_table(EVENTS)?,
            usage: transaction.open_table(USAGE)?,
            counters: transaction.open_table(COUNTERS)?,
        })
    }

    pub fn add(&mut self, agent: &str, timer: &Timer, payload: Option<Payload>) -> Outcome<Id> {
        let usage = self.usage_of(agent)?.with(timer)?;
        store::put(&mut self.usage, agent.as_bytes(), &usage)?;
        let id = Id(self.count("id")?);
        if let Some(payload) = payload {
            self.payloads.insert(&*key(agent, id.0), payload.as_bytes())?;
        }
        self.insert(agent, id, timer)?;
        Ok(id)
    }

    /// An event that it has made already stays, for its subscriber to acknowledge.
    pub fn cancel(&mut self, agent: &str, id: &str) -> Outcome<()> {
        if let Some(id) = Id::parse(id)
            && let Some(timer) = store::get::<Timer>(&self.timers, &key(agent, id.0))?
            && timer.due.is_some()
        {
            return self.replace(agent, id, timer, |timer| timer.due = None);
        }
        let message = format!(
            "agent `{agent}` has no timer {} that is still to fire; timer.list names those",
            text::quote(id)
        );
        Err(Error::not_found(message).into())
    }

    /// Says when the event's timer wakes again.
    pub fn acknowledge(&mut self, agent: &str, seq: u64) -> Outcome<Option<f64>> {
        let id = store::get(&self.events, &key(agent, seq))?.ok_or_else(|| {
            Error::not_found(format!(
                "agent `{agent}` has no event {seq} to acknowledge; that may have been done already"
            ))
        })?;
        let timer = indexed_timer(&self.timers, agent, id)?;
        let due = timer.due;
        self.replace(agent, id, timer, |timer| timer.event = None)?;
        Ok(due)
    }

    /// Fires some of the timers that are due, earliest first.
    pub fn fire(&mut self, now: f64) -> Outcome<Upkeep<Fired>> {
        let mut agents = BTreeSet::new();
        for _ in 0..FIRED_PER_TURN {
            let Some((_, agent, id)) = self.earliest()?.filter(|(due, ..)| *due <= now) else {
                break;
            };
            let (timer, seq) = (indexed_timer(&self.timers, &agent, id)?, self.count("seq")?);
            self.replace(&agent, id, timer, |timer| timer.fire(seq, now))?;
            agents.insert(agent);
        }
        let next_due = self.earliest()?.map(|(due, ..)| due);
        Ok(Upkeep { changed: !agents.is_empty(), result: Fired { agents, next_due } })
    }

    /// Brings the `missed` of these timers' events up to `now`.
    pub fn fold(&mut self, agent: &str, ids: &[Id], now: f64) -> Outcome<Upkeep<()>> {
        let mut changed = false;
        for &id in ids {
            let timer = store::get::<Timer>(&self.timers, &key(agent, id.0))?;
            if let Some(timer) = timer.filter(|timer| timer.event.is_some() && timer.is_due(now)) {
                self.replace(agent, id, timer, |timer| timer.fold(now))?;
                changed = true;
            }
        }
        Ok(Upkeep { result: (), changed })
    }

    fn replace(
        &mut self,
        agent: &str,
        id: Id,
        mut timer: Timer,
        change: impl FnOnce(&mut Timer),
    ) -> Outcome<()> {
        if let Some(due) = timer.wakes_at() {
            self.queue.remove(&*queue_key(due, id))?;
        }
        if let Some(event) = timer.event {
            self.events.remove(&*key(agent, event.seq))?;
        }
        change(&mut timer);
        if !timer.is_spent() {
            return self.insert(agent, id, &timer);
        }
        self.timers.remove(&*key(agent, id.0))?;
        self.payloads.remove(&*key(agent, id.0))?;
        let usage = self.usage_of(agent)?.without(&timer);
        store::put(&mut self.usage, agent.as_bytes(), &usage)
    }

    fn insert(&mut self, agent: &str, id: Id, timer: &Timer) -> Outcome<()> {
        if let Some(due) = timer.wakes_at() {
            store::put(&mut self.queue, &queue_key(due, id), &agent)?;
        }
        if let Some(event) = timer.event {
            store::put(&mut self.events, &key(agent, event.seq), &id)?;
        }
        store::put(&mut self.timers, &key(agent, id.0), timer)
    }

    fn earliest(&self) -> Outcome<Option<(f64, String, Id)>> {
        let Some((key, agent)) = self.queue.first()? else { return Ok(None) };
        let due = f64::from_be_bytes(*key.value().first_chunk().ok_or_else(inconsistent)?);
        Ok(Some((due, store::decode(agent.value())?, Id(number_in(key.value())?))))
    }

    fn usage_of(&self, agent: &str) -> Outcome<Usage> {
        Ok(store::get(&self.usage, agent.as_bytes())?.unwrap_or_default())
    }

    fn count(&mut self, counter: &str) -> Outcome<u64> {
        let next = store::get(&self.counters, counter.as_bytes())?.unwrap_or(0_u64) + 1;
        store::put(&mut self.counters, counter.as_bytes(), &next)?;
        Ok(next)
    }
}

fn queue_key(due: f64, id: Id) -> Vec<u8> {
    [due.to_be_bytes(), id.0.to_be_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use redb::ReadableTableMetadata;
    use redb::backends::InMemoryBackend;

    use super::*;

    #[test]
    fn a_spent_timer_leaves_nothing_behind() {
        let database = redb::Builder::new().create_with_backend(InMemoryBackend::new()).unwrap();
        let transaction = database.begin_write().unwrap();
        let mut tables = Tables::open(&transaction).unwrap();
        for due in [5.0, 50.0] {
            let callback = "c".into();
            let timer =
                Timer { callback, cron: None, due: Some(due), event: None, payload_bytes: 1 };
            tables.add("a", &timer, Some(Payload::NIL)).unwrap();
        }
        assert!(!tables.fire(4.0).unwrap().changed);
        assert_eq!(tables.fire(5.0).unwrap().result.next_due, Some(50.0));
        tables.acknowledge("a", 1).unwrap();
        tables.cancel("a", "t2").unwrap();

        assert_eq!(tables.usage_of("a").unwrap(), Usage::default());
        for table in [tables.timers, tables.payloads, tables.queue, tables.events] {
            assert!(table.is_empty().unwrap(), "{table:?}");
        }
    }
}
