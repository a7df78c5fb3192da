//! How many writes reach the disk, where each writer waits for its own.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};

use agentsd_runtime::syscalls::memory;
use anyhow::Result;

use super::search::wait_for_index;
use crate::caller::rate_together;
use crate::connection::Request;
use crate::daemon::{AGENT, Daemon};
use crate::language::Language;
use crate::peers::{fts5, redis};
use crate::report::Bound::AtLeast;
use crate::report::{Row, Unit};
use crate::rounds::alternate;

const WRITERS: usize = 64;
/// Not UTF-8, so it has no words to index.
const VALUE: [u8; 100] = [0xff; 100];
/// More than a round writes.
const TEXTS: usize = 10_000;

/// Each writer has one key.
pub fn bytes() -> Result<Vec<Row>> {
    let (mut redis, daemon) = (redis::Redis::start()?, Daemon::start()?);
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for key in (0..WRITERS).map(|writer| format!("key-{writer}")) {
        theirs.push(redis.writer(&key, &VALUE)?);
        let write = memory::Write { key, value: VALUE.to_vec().into(), ..Default::default() };
        ours.push(daemon.connect(AGENT)?.repeating(Request::new(write)));
    }
    let mut our_round = || rate_together(&mut ours, || Ok(()));
    let rates = alternate([&mut our_round, &mut || rate_together(&mut theirs, || Ok(()))])?;
    let what = format!("Durable writes of 100 bytes, {WRITERS} writers");
    Ok(vec![Row::beside(redis::NAME, what, rates, Unit::PerSecond).ratio_must_be(AtLeast(0.5))])
}

/// Each note has a new key.
pub fn notes() -> Result<Vec<Row>> {
    let (sqlite, daemon) = (RefCell::new(fts5::Fts5::start()?), Daemon::start()?);
    let (mut language, numbers) = (Language::new(), AtomicUsize::new(0));
    let texts = Vec::from_iter((0..TEXTS).map(|_| language.note()));
    let next_note = || {
        let number = numbers.fetch_add(1, Ordering::Relaxed);
        let (key, value) = (format!("note/{number}"), texts[number % TEXTS].as_str().into());
        Request::new(memory::Write { key, value, ..Default::default() })
    };
    let writers = (0..WRITERS).map(|_| Ok(daemon.connect(AGENT)?.calling(next_note)));
    let (mut writers, mut reader) = (writers.collect::<Result<Vec<_>>>()?, daemon.connect(AGENT)?);

    let [ours, apart, batched] = alternate([
        &mut || rate_together(&mut writers, || wait_for_index(&mut reader)),
        &mut || sqlite.borrow_mut().write(WRITERS, 1, &texts),
        &mut || sqlite.borrow_mut().write(1, WRITERS, &texts),
    ])?;
    let what = format!("Durable, searchable notes, {WRITERS} writers");
    let in_batches = format!("The same, where SQLite commits {WRITERS} at a time");
    Ok(vec![
        Row::beside(fts5::NAME, what, [ours, apart], Unit::PerSecond).ratio_must_be(AtLeast(1.0)),
        Row::beside(fts5::NAME, in_batches, [ours, batched], Unit::PerSecond),
    ])
}
