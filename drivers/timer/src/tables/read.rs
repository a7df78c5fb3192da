//! What an agent sees of its timers and events.

use agentsd_runtime::store::redb::{ReadTransaction, ReadableTable};
use agentsd_runtime::store::{self, Outcome};
use agentsd_runtime::syscalls::timer::{self, Event};
use agentsd_runtime::wire::limits::ITEM_BYTES;

use super::{EVENTS, Id, PAYLOADS, TIMERS, inconsistent, indexed_timer, key, number_in};
use crate::timer::{Firing, Timer};

/// With [`ITEM_BYTES`] of payloads, the most that a slow subscriber holds in memory.
const PAGE_LENGTH: usize = 64;

/// Where a subscriber is, and what it wants.
#[derive(Clone)]
pub struct Subscription {
    pub agent: String,
    pub callback: Option<String>,
    pub after_seq: u64,
}

#[derive(Default)]
pub struct Page {
    pub events: Vec<Event>,
    /// The timers of these events that have come due again since.
    pub overdue: Vec<Id>,
    /// The last event looked at, whether it was wanted or not. `None` if there was none.
    pub last_seq: Option<u64>,
}

/// The timers that will fire again, soonest first.
pub fn timers(snapshot: &ReadTransaction, agent: &str) -> Outcome<Vec<timer::Timer>> {
    let mut listed = Vec::new();
    for row in snapshot.open_table(TIMERS)?.range(&*key(agent, 0)..=&*key(agent, u64::MAX))? {
        let (key, timer) = row?;
        if let Timer { callback, cron, due: Some(due), .. } = store::decode(timer.value())? {
            let id = Id(number_in(key.value())?).to_string();
            listed.push(timer::Timer { id, callback, due, expr: cron.map(|cron| cron.expr) });
        }
    }
    listed.sort_by(|a, b| a.due.total_cmp(&b.due));
    Ok(listed)
}

/// How many timers will fire again, whoever set them.
pub fn count(snapshot: &ReadTransaction) -> Outcome<u64> {
    let mut count = 0;
    for row in snapshot.open_table(TIMERS)?.iter()? {
        let timer: Timer = store::decode(row?.1.value())?;
        count += u64::from(timer.due.is_some());
    }
    Ok(count)
}

/// The next unacknowledged events, in the order of their seqs.
pub fn events(snapshot: &ReadTransaction, subscription: &Subscription, now: f64) -> Outcome<Page> {
    let Subscription { agent, callback, after_seq } = subscription;
    let (timers, payloads) = (snapshot.open_table(TIMERS)?, snapshot.open_table(PAYLOADS)?);
    let (first, last) = (key(agent, after_seq.saturating_add(1)), key(agent, u64::MAX));
    let (mut page, mut bytes) = (Page::default(), 0);
    for row in snapshot.open_table(EVENTS)?.range(&*first..=&*last)?.take(PAGE_LENGTH) {
        let id: Id = store::decode(row?.1.value())?;
        let timer = indexed_timer(&timers, agent, id)?;
        let Firing { seq, due, fired, missed } = timer.event.ok_or_else(inconsistent)?;
        page.last_seq = Some(seq);
        if callback.as_ref().is_some_and(|wanted| *wanted != timer.callback) {
            continue;
        }
        page.overdue.extend(timer.is_due(now).then_some(id));
        let payload = store::get(&payloads, &key(agent, id.0))?.unwrap_or_default();
        let (id, callback) = (id.to_string(), timer.callback);
        page.events.push(Event { seq, id, callback, payload, due, fired, missed });
        bytes += timer.payload_bytes;
        if bytes >= ITEM_BYTES {
            break;
        }
    }
    Ok(page)
}
