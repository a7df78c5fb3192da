//! What the promises need of a timer driver.

use agentsd_runtime::driver::Caller;
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::timer::{
    Ack, Cancel, Cron, Event, Events, List, Moment, Next, Now, Once,
};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::{Code, clock};
use anyhow::{Result, bail, ensure};

use super::{Bench, Check, Verdict, hello, passed, repeat, streams};
use crate::cli::commands::check::subject::{Reply, Subject};

const DAY: f64 = 86_400.0;

#[rustfmt::skip]
pub fn checks() -> Vec<Check> {
    let own = [
        check!("table", hello::offers_the_table,
            "Offer each call as `agentsd syscalls --json` describes it"),
        check!("round trip", round_trip,
            "docs/timers.md says what each call does"),
        check!("grants", keeps_agents_apart,
            "Show a timer and its events only to the `agent` that set it"),
        check!("durability", remembers,
            "Store a timer under state_dir before answering"),
        check!("repeat", repeats_harmlessly,
            "Commit the context's `key` with the effect, and answer a repeat with the first result"),
    ];
    own.into_iter().chain(streams::checks::<Backlog>()).collect()
}

async fn round_trip(bench: &Bench) -> Verdict {
    let (mut driver, me) = (bench.started().await?, bench.caller());
    let now = driver.call(&me, Now::default()).await?.timestamp;
    ensure!((now - clock::now()).abs() < DAY, "timer.now is not the Unix time, in seconds");
    let (expr, zone) = ("0 0 * * *".to_owned(), Some("UTC".to_owned()));
    let next = Next { expr, zone, after: Some(Moment::Unix(1.0)), count: Some(2) };
    let times = driver.call(&me, next).await?.times;
    ensure!(times == [DAY, 2.0 * DAY], "timer.next did not give the next two midnights");

    let cron = Cron { expr: "0 0 0 1 1 * 2199".into(), callback: "far".into(), ..Cron::default() };
    let id = driver.call(&me, cron).await?.id;
    ensure!(listed(&mut driver, &me).await? == [&*id], "timer.list did not give the one timer");
    driver.call(&me, Cancel { id }).await?;
    ensure!(listed(&mut driver, &me).await?.is_empty(), "timer.list gave a cancelled timer");

    let id = driver.call(&me, Once { payload: Some(7.into()), ..once(0.0, "soon") }).await?.id;
    let event = first_event(&mut driver, &me).await?;
    let is_its = (event.id, &*event.callback, event.payload) == (id, "soon", 7.into());
    ensure!(is_its, "an event lacks its timer's id, callback or payload");
    driver.call(&me, Ack { seq: event.seq }).await?;
    driver.call(&me, once(0.0, "next")).await?;
    let is_new = first_event(&mut driver, &me).await?.callback == "next";
    ensure!(is_new, "an event came again after timer.ack");
    passed("sets, lists, cancels and fires timers, and takes acknowledgements")
}

async fn keeps_agents_apart(bench: &Bench) -> Verdict {
    let (mut driver, ada, bob) = (bench.started().await?, bench.agent("ada"), bench.agent("bob"));
    let id = driver.call(&ada, once(DAY, "later")).await?.id;
    ensure!(listed(&mut driver, &bob).await?.is_empty(), "timer.list gave another agent's timer");
    driver.refuses("another agent's timer", &bob, Cancel { id }, Code::NotFound).await?;

    driver.call(&ada, once(0.0, "ada's")).await?;
    first_event(&mut driver, &ada).await?;
    driver.call(&bob, once(0.0, "bob's")).await?;
    let is_own = first_event(&mut driver, &bob).await?.callback == "bob's";
    ensure!(is_own, "timer.events gave another agent's event");
    passed("keeps each agent's timers and events to itself")
}

async fn remembers(bench: &Bench) -> Verdict {
    let (mut driver, me) = (bench.started().await?, bench.caller());
    driver.call(&me, once(DAY, "a")).await?;
    let mut driver = bench.crash(driver).await?;
    ensure!(listed(&mut driver, &me).await?.len() == 1, "a timer did not outlive SIGKILL");
    driver.call(&me, once(DAY, "b")).await?;
    let mut driver = bench.replace(&mut driver).await?;
    ensure!(listed(&mut driver, &me).await?.len() == 2, "a timer did not outlive a replace");
    passed("what was answered outlives SIGKILL and a replace")
}

async fn repeats_harmlessly(bench: &Bench) -> Verdict {
    let (driver, me) = (bench.started().await?, bench.caller());
    let is_set = async |driver: &mut Subject<'_>| -> Result<bool> {
        Ok(!listed(driver, &me).await?.is_empty())
    };
    let (mut driver, set) = repeat::across_a_crash(bench, driver, once(DAY, "a"), is_set).await?;
    let is_single = listed(&mut driver, &me).await? == [&*set.id];
    ensure!(is_single, "a repeated timer.once took effect twice");

    let is_gone = async |driver: &mut Subject<'_>| Ok(!is_set(driver).await?);
    repeat::across_a_crash(bench, driver, Cancel { id: set.id }, is_gone).await?;
    passed("a set or a cancel that is repeated after SIGKILL takes effect once")
}

/// Events that nobody has acknowledged.
struct Backlog;

impl streams::Source for Backlog {
    const CALL: &str = Events::NAME;

    fn args() -> Payload {
        Payload::of(&Events::default())
    }

    async fn fill(bench: &Bench, driver: &mut Subject<'_>) -> Result<Vec<u8>> {
        let callbacks = ["a", "b", "c", "d", "e", "f"];
        for callback in callbacks {
            driver.call(&bench.caller(), once(0.0, callback)).await?;
        }
        Ok(callbacks.concat().into())
    }

    fn contents(item: &Payload) -> agentsd_runtime::Result<Vec<u8>> {
        item.decode().map(|event: Event| event.callback.into())
    }
}

fn once(delay: f64, callback: &str) -> Once {
    Once { delay: Some(delay), callback: callback.into(), ..Once::default() }
}

async fn listed(driver: &mut Subject<'_>, caller: &Caller) -> Result<Vec<String>> {
    Ok(driver.call(caller, List {}).await?.timers.into_iter().map(|timer| timer.id).collect())
}

/// What a new subscriber gets first.
async fn first_event(driver: &mut Subject<'_>, caller: &Caller) -> Result<Event> {
    let id = driver.begin(caller, Events::NAME, Payload::of(&Events::default()));
    match driver.reply(id).await? {
        Reply::Item(item) => Ok(item.value.decode()?),
        Reply::Answer(_) => bail!("timer.events ended before its first event"),
    }
}
