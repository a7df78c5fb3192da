//! What every repeatable stream owes its reader, checked on one that a family provides.

use std::time::Duration;

use agentsd_runtime::Code;
use agentsd_runtime::driver::Caller;
use agentsd_runtime::wire::{Frame, Payload};
use anyhow::{Context, Result, bail, ensure};

use super::{Bench, Check, Verdict, passed};
use crate::cli::commands::check::subject::{Item, Reply, Subject, ends_in, failed};

const WINDOW: u32 = 2;
/// Time for an item that was not asked for to show itself.
const LULL: Duration = Duration::from_millis(100);

/// A stream of more than four items, whose contents are known.
pub trait Source {
    const CALL: &str;

    fn args() -> Payload;
    /// Gives the stream something to say, and returns the contents of all its items, joined.
    async fn fill(bench: &Bench, driver: &mut Subject<'_>) -> Result<Vec<u8>>;
    fn contents(item: &Payload) -> agentsd_runtime::Result<Vec<u8>>;
}

#[rustfmt::skip]
pub fn checks<S: Source + 'static>() -> [Check; 4] {
    [
        check!("credit", waits_for_credit::<S>,
            "Send `window` items, and after those only as many as `more` allows"),
        check!("stream cancel", ends_on_cancel::<S>,
            "End an open stream when its cancel comes"),
        check!("cursor", resumes_after_a_crash::<S>,
            "Send a cursor with each item, and go on after the one in a repeat's context"),
        check!("moved", moves_to_a_successor::<S>,
            "At driver.drain, end each open stream with err {code: \"moved\"}"),
    ]
}

/// A stream as its reader knows it, through all of its attempts.
struct Reading {
    caller: Caller,
    id: u64,
    expected: Vec<u8>,
    received: Vec<u8>,
}

async fn waits_for_credit<S: Source>(bench: &Bench) -> Verdict {
    let (mut driver, mut reading) = Reading::up_to_the_window::<S>(bench).await?;
    for allowed in [WINDOW, WINDOW + 1] {
        tokio::time::sleep(LULL).await;
        driver.ping().await?;
        let ran_ahead = driver.unread(reading.id).is_some();
        ensure!(!ran_ahead, "{} went on with credit for only {allowed} items", S::CALL);
        driver.probe.send(Frame::More { id: reading.id, count: 1 });
        reading.take::<S>(&mut driver).await?;
    }
    reading.finish::<S>(&mut driver).await?;
    passed(format!("{} waits for its reader", S::CALL))
}

async fn ends_on_cancel<S: Source>(bench: &Bench) -> Verdict {
    let (mut driver, Reading { id, .. }) = Reading::up_to_the_window::<S>(bench).await?;
    driver.probe.send(Frame::Cancel { id });
    while let Reply::Item(_) = driver.reply(id).await? {}
    passed(format!("{} ends when it is cancelled", S::CALL))
}

async fn resumes_after_a_crash<S: Source>(bench: &Bench) -> Verdict {
    let (driver, mut reading) = Reading::up_to_the_window::<S>(bench).await?;
    let mut driver = bench.crash(driver).await?;
    reading.repeat::<S>(&mut driver)?;
    reading.finish::<S>(&mut driver).await?;
    passed(format!("{} goes on after SIGKILL, with nothing lost or doubled", S::CALL))
}

async fn moves_to_a_successor<S: Source>(bench: &Bench) -> Verdict {
    let (mut old, mut reading) = Reading::up_to_the_window::<S>(bench).await?;
    let mut new = bench.replace(&mut old).await?;
    loop {
        match old.unread(reading.id) {
            Some(Reply::Item(item)) => reading.note::<S>(item)?,
            Some(Reply::Answer(answer)) => break ends_in(S::CALL, answer, &Code::Moved)?,
            None => bail!("it answered driver.drain while {} was open", S::CALL),
        }
    }
    reading.repeat::<S>(&mut new)?;
    reading.finish::<S>(&mut new).await?;
    passed(format!("{} moves to a successor, with nothing lost or doubled", S::CALL))
}

impl Reading {
    /// A new process, whose stream has spent its first credit.
    async fn up_to_the_window<S: Source>(bench: &Bench) -> Result<(Subject<'_>, Self)> {
        let mut driver = bench.started().await?;
        let expected = S::fill(bench, &mut driver).await?;
        let caller = Caller { key: Some("stream".into()), window: Some(WINDOW), ..bench.caller() };
        let id = driver.begin(&caller, S::CALL, S::args());
        let mut reading = Self { caller, id, expected, received: Vec::new() };
        for _ in 0..WINDOW {
            reading.take::<S>(&mut driver).await?;
        }
        Ok((driver, reading))
    }

    fn repeat<S: Source>(&mut self, driver: &mut Subject<'_>) -> Result<()> {
        ensure!(self.caller.cursor.is_some(), "an item of {} has no cursor", S::CALL);
        self.caller.repeats += 1;
        self.id = driver.begin(&self.caller, S::CALL, S::args());
        Ok(())
    }

    async fn finish<S: Source>(&mut self, driver: &mut Subject<'_>) -> Result<()> {
        while self.received.len() < self.expected.len() {
            driver.probe.send(Frame::More { id: self.id, count: 1 });
            self.take::<S>(driver).await?;
        }
        Ok(())
    }

    async fn take<S: Source>(&mut self, driver: &mut Subject<'_>) -> Result<()> {
        match driver.reply(self.id).await? {
            Reply::Item(item) => self.note::<S>(item),
            Reply::Answer(Ok(_)) => bail!("{} ended before its last item", S::CALL),
            Reply::Answer(Err(error)) => Err(failed(S::CALL, &error)),
        }
    }

    fn note<S: Source>(&mut self, Item { value, cursor }: Item) -> Result<()> {
        let contents = S::contents(&value).with_context(|| format!("an item of {}", S::CALL))?;
        self.received.extend(contents);
        self.caller.cursor = cursor.map(|cursor| cursor.decode()).transpose()?;
        let is_in_step = self.expected.starts_with(&self.received);
        ensure!(is_in_step, "{} sent an item twice, out of order or altered", S::CALL);
        Ok(())
    }
}
