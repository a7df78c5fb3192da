//! What the promises need of a memory driver.

use agentsd_runtime::syscalls::memory::{Delete, List, Read, Search, Write};
use agentsd_runtime::{Any, Code};
use anyhow::{Context, Result, ensure};
use rmpv::Value;

use super::{Bench, Check, Verdict, hello, passed, repeat};
use crate::cli::commands::check::subject::Subject;

#[rustfmt::skip]
pub fn checks() -> Vec<Check> {
    vec![
        check!("table", hello::offers_the_table,
            "Offer each call as `agentsd syscalls --json` describes it"),
        check!("round trip", round_trip,
            "docs/memory.md says what each call does"),
        check!("search", finds_what_is_there,
            "Have a search see every answered write and delete, of its own scope only"),
        check!("grants", keeps_to_the_grant,
            "Keep each agent's keys apart, and open a scope only to a grant that lists it"),
        check!("durability", remembers,
            "Store a write under state_dir before answering it"),
        check!("repeat", repeats_harmlessly,
            "Commit the context's `key` with the effect, and answer a repeat with the first result"),
    ]
}

async fn round_trip(bench: &Bench) -> Verdict {
    let (mut driver, me) = (bench.started().await?, bench.caller());
    for (key, version) in [("a/2", 1), ("a/1", 1), ("b", 1), ("b", 2)] {
        let written = driver.call(&me, write(key)).await?.version;
        ensure!(written == version, "write number {version} of a key made version {written}");
    }
    let stored = driver.call(&me, read("b")).await?;
    ensure!((stored.value, stored.version) == (value(), 2), "memory.read gave another value");
    let stale = Write { if_version: Some(1), ..write("b") };
    driver.refuses("a version that is gone", &me, stale, Code::Conflict).await?;
    let keys = driver.call(&me, List { prefix: Some("a/".into()), ..List::default() }).await?.keys;
    ensure!(keys == ["a/1", "a/2"], "memory.list did not give the keys of a prefix, sorted");
    ensure!(driver.call(&me, delete("b")).await?.existed, "memory.delete did not find a key");
    driver.refuses("a deleted key", &me, read("b"), Code::NotFound).await?;
    passed("writes, reads, lists and deletes, and counts versions")
}

async fn finds_what_is_there(bench: &Bench) -> Verdict {
    let (mut driver, me) = (bench.started().await?, bench.caller());
    for (key, text) in [
        ("rewritten", "the server restarts"),
        ("deleted", "the server restarts"),
        ("second", "Servers hum"),
        ("first", "Restarted the server"),
        ("rewritten", "all is quiet"),
    ] {
        driver.call(&me, Write { value: text.into(), ..write(key) }).await?;
    }
    driver.call(&me, delete("deleted")).await?;
    let search = || Search { query: "restarting a server".into(), ..Search::default() };
    let hits = driver.call(&me, search()).await?.results;
    let keys = Vec::from_iter(hits.iter().map(|hit| hit.key.as_str()));
    ensure!(keys == ["first", "second"], "memory.search found {keys:?}, not `first` and `second`");
    let leaked = driver.call(&bench.agent("eve"), search()).await?.results;
    ensure!(leaked.is_empty(), "memory.search found another agent's keys");
    passed("ranks what the scope holds now, by stemmed words")
}

async fn keeps_to_the_grant(bench: &Bench) -> Verdict {
    let mut driver = bench.started().await?;
    let [mut ada, mut bob, eve] = ["ada", "bob", "eve"].map(|name| bench.agent(name));
    let scope = || Some("team".to_owned());
    (ada.grant.scopes, bob.grant.scopes) = (Vec::from_iter(scope()), Vec::from_iter(scope()));
    driver.call(&ada, write("own")).await?;
    driver.refuses("another agent's key", &bob, read("own"), Code::NotFound).await?;

    let (put, get) = (Write { scope: scope(), ..write("k") }, Read { scope: scope(), ..read("k") });
    driver.call(&ada, put.clone()).await?;
    driver.call(&bob, get.clone()).await?;
    driver.refuses("a scope outside the grant", &eve, get, Code::Denied).await?;
    driver.refuses("a scope outside the grant", &eve, put, Code::Denied).await?;
    passed("keeps agents apart, and shares only granted scopes")
}

async fn remembers(bench: &Bench) -> Verdict {
    let (mut driver, me) = (bench.started().await?, bench.caller());
    driver.call(&me, write("a")).await?;
    let mut driver = bench.crash(driver).await?;
    driver.call(&me, read("a")).await.context("after SIGKILL")?;
    driver.call(&me, write("b")).await?;
    bench.replace(&mut driver).await?.call(&me, read("b")).await.context("after a replace")?;
    passed("what was answered outlives SIGKILL and a replace")
}

async fn repeats_harmlessly(bench: &Bench) -> Verdict {
    let exists = async |driver: &mut Subject<'_>| -> Result<bool> {
        Ok(!driver.call(&bench.caller(), List::default()).await?.keys.is_empty())
    };
    let driver = bench.started().await?;
    let (mut driver, written) = repeat::across_a_crash(bench, driver, write("k"), exists).await?;
    let stored = driver.call(&bench.caller(), read("k")).await?;
    ensure!(
        (written.version, stored.version) == (1, 1),
        "a repeated memory.write took effect twice"
    );

    let is_gone = async |driver: &mut Subject<'_>| Ok(!exists(driver).await?);
    let (_, deleted) = repeat::across_a_crash(bench, driver, delete("k"), is_gone).await?;
    ensure!(deleted.existed, "a repeated memory.delete said that the key did not exist");
    passed("a write or a delete that is repeated after SIGKILL takes effect once")
}

/// With what JSON would lose.
fn value() -> Any {
    let items = vec![Value::Nil, Value::Binary(vec![0xff]), u64::MAX.into(), 1.0.into()];
    Any(Value::Map(vec![("z".into(), items.into()), ("a".into(), "界".into())]))
}

fn read(key: &str) -> Read {
    Read { key: key.into(), scope: None }
}

fn write(key: &str) -> Write {
    Write { key: key.into(), value: value(), ..Write::default() }
}

fn delete(key: &str) -> Delete {
    Delete { key: key.into(), scope: None }
}
