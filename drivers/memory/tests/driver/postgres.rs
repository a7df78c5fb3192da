//! What only PostgreSQL brings: other drivers, a schema, and connections that break.

use std::sync::{Arc, Mutex};

use agentsd_runtime::syscalls::memory::{Provider, Search, Write};
use agentsd_runtime::{Code, clock};
use fastrand::Rng;
use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use crate::database::Database;
use crate::oracle::{some_key, some_words};
use crate::rig::{Rig, agent, attempt, delete, read, refused, search, until, write};
use crate::server::Server;

#[tokio::test]
async fn both_back_ends_give_the_same_hits_to_the_last_bit() {
    let Some(database) = Database::new() else { return };
    let (mut rigs, random) = ([Rig::new().await, Rig::on(&database).await], &mut Rng::with_seed(3));
    let notes = Vec::from_iter((0..300).map(|_| (some_key(random, 200), some_words(random, 90))));
    for rig in &mut rigs {
        rig.write_all(notes.iter().map(|(key, text)| (&**key, &**text))).await;
        rig.call(delete(&notes[0].0)).await.unwrap();
    }
    for prefix in ["", "w1/"].repeat(5) {
        let query = some_words(random, 6);
        let args = || Search { prefix: Some(prefix.into()), limit: Some(30), ..search(&query) };
        assert_eq!(rigs[0].call(args()).await.unwrap(), rigs[1].call(args()).await.unwrap());
    }
}

#[tokio::test]
async fn drivers_that_start_at_once_make_one_schema_and_a_newer_one_is_left_alone() {
    let Some(mut database) = Database::new() else { return };
    // A role that may not create schemas, as an administrator would set it up.
    database.sql("CREATE ROLE modest LOGIN; CREATE SCHEMA agentsd_memory AUTHORIZATION modest");
    database.url = database.url.replace("admin", "modest");
    let mut rigs = join_all((0..4).map(|_| Rig::on(&database))).await;
    let mut versions = join_all(rigs.iter_mut().map(|rig| rig.version_after(write("k", 0)))).await;
    versions.sort_unstable();
    assert_eq!(versions, [1, 2, 3, 4]);

    assert_eq!(database.sql("UPDATE agentsd_memory.format SET version = 2 RETURNING version"), "2");
    let rig = &mut rigs[0];
    refused(rig.call(write("k", 0)).await, Code::Unavailable, "format 2, newer");
    rig.restart().await.unwrap();
    refused(rig.call(read("k")).await, Code::Unavailable, "format 2, newer");
    refused(
        rig.operate(Provider { check: Some(true) }).await,
        Code::Unavailable,
        "format 2, newer",
    );
    assert_eq!(rig.operate(Provider::default()).await.unwrap().provider, "postgres");
    let versions =
        "SELECT keys.version, format.version FROM agentsd_memory.keys, agentsd_memory.format";
    assert_eq!(database.sql(versions), "4|2");
}

#[tokio::test]
async fn receipts_and_expired_values_are_cleared_and_connections_are_few() {
    let Some(database) = Database::new() else { return };
    let mut rig = Rig::on(&database).await;
    let ids = Vec::from_iter((0..150).map(|call| match call % 3 {
        0 => rig.begin(&agent("ada"), write("k", 0)),
        1 => rig.begin(&agent("ada"), read("other")),
        _ => rig.begin(&agent(&call.to_string()), search("k")),
    }));
    for id in ids {
        let _ = rig.probe.answer(id).await;
    }
    let connections = "SELECT count(*) FROM pg_stat_activity \
                       WHERE datname = current_database() AND application_name = 'agentsd'";
    assert_eq!(database.sql(connections), "8");
    rig.call(Write { ttl: Some(0.01), ..write("brief", "some words") }).await.unwrap();
    let expired = clock::now() + 0.01;
    assert_eq!(database.sql("SELECT count(*) FROM agentsd_memory.receipts"), "1");

    // The crash strands that receipt.
    rig.restart().await.unwrap();
    database.sql("UPDATE agentsd_memory.receipts SET at = at - interval '8 days'");
    until(async || clock::now() > expired).await;
    rig.call(delete("k")).await.unwrap();
    let left = "SET search_path = agentsd_memory; SELECT (SELECT count(*) FROM receipts), \
                (SELECT count(value) FROM keys), (SELECT count(*) FROM postings)";
    until(async || database.sql(left) == "1|0|0").await;
    assert_eq!(rig.version_after(write("brief", 0)).await, 2);
}

#[tokio::test]
async fn a_repeat_waits_for_the_standbys_and_nothing_is_read_from_one() {
    let Some(mut database) = Database::new() else { return };
    let (other, shared_url) = (Server::create().unwrap(), database.url.clone());
    other.control("start");
    other.sql("postgres", &format!("CREATE DATABASE {}", database.name));
    database.url = other.url(&database.name);
    let mut rig = Rig::on(&database).await;
    rig.probe.call(&attempt("once", 0), write("k", "stale")).await.unwrap();

    other.write("more.conf", "synchronous_standby_names = 'absent'\n");
    other.control("restart");
    rig.restart().await.unwrap();
    rig.begin(&attempt("once", 1), write("k", "stale"));
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    until(async || other.sql("postgres", waiting) == "1").await;
    rig.kill().await;

    // As after a failover, the first of the URL's hosts is now a standby that lags.
    other.write("standby.signal", "");
    other.control("restart");
    database.url = shared_url.replace('?', &format!("?host={}&", other.folder.display()));
    let mut rig = Rig::on(&database).await;
    rig.call(write("k", "fresh")).await.unwrap();
    assert_eq!(rig.call(read("k")).await.unwrap().value, "fresh".into());
    assert_eq!(rig.found("fresh").await, ["k"]);
}

/// What a relay does to the next `COMMIT`.
#[derive(Clone, Copy, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    LoseIt,
    LoseItsAnswer,
    /// The server is left with an open transaction, and hears no more.
    Strand,
    /// And then takes no connection.
    LoseItsAnswerAndGo,
    Gone,
}

struct Relay {
    fault: Arc<Mutex<Fault>>,
    _folder: TempDir,
}

impl Relay {
    fn before(database: &mut Database) -> Self {
        let (folder, fault) = (TempDir::new().unwrap(), Arc::<Mutex<Fault>>::default());
        let (server, name) = (&database.server.folder, ".s.PGSQL.5432");
        let (listener, behind) = (UnixListener::bind(folder.path().join(name)), server.join(name));
        database.url =
            database.url.replace(server.to_str().unwrap(), folder.path().to_str().unwrap());
        let (listener, shared) = (listener.unwrap(), fault.clone());
        tokio::spawn(async move {
            while let Ok((driver, _)) = listener.accept().await {
                if *shared.lock().unwrap() != Fault::Gone {
                    let server = UnixStream::connect(&behind).await.unwrap();
                    tokio::spawn(relay(driver, server, shared.clone()));
                }
            }
        });
        Self { fault, _folder: folder }
    }

    fn set(&self, fault: Fault) -> Fault {
        std::mem::replace(&mut self.fault.lock().unwrap(), fault)
    }
}

async fn relay(
    mut driver: UnixStream,
    mut server: UnixStream,
    fault: Arc<Mutex<Fault>>,
) -> std::io::Result<()> {
    let (mut up, mut down) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        let sent = tokio::select! {
            Ok(count @ 1..) = server.read(&mut down) => {
                driver.write_all(&down[..count]).await?;
                continue;
            }
            count = driver.read(&mut up) => &up[..count?],
        };
        let is_commit = sent.windows(7).any(|word| word == b"COMMIT\0");
        let due = if is_commit { std::mem::take(&mut *fault.lock().unwrap()) } else { Fault::None };
        match due {
            _ if sent.is_empty() => return Ok(()),
            Fault::None | Fault::Gone => server.write_all(sent).await?,
            Fault::LoseIt => return Ok(()),
            Fault::Strand => {
                drop(driver);
                return server.read_to_end(&mut down).await.map(drop);
            }
            Fault::LoseItsAnswer | Fault::LoseItsAnswerAndGo => {
                if due == Fault::LoseItsAnswerAndGo {
                    *fault.lock().unwrap() = Fault::Gone;
                }
                server.write_all(sent).await?;
                return server.read(&mut down).await.map(drop);
            }
        }
    }
}

#[tokio::test]
async fn a_connection_lost_at_the_commit_neither_loses_nor_doubles_a_write() {
    let Some(mut database) = Database::new() else { return };
    let relay = Relay::before(&mut database);
    let mut rig = Rig::on(&database).await;
    let faults = [Fault::None, Fault::LoseIt, Fault::LoseItsAnswer, Fault::Strand];
    for (version, fault) in (0..).zip(faults) {
        relay.set(fault);
        let guarded = Write { if_version: Some(version), ..write("k", 0) };
        assert_eq!(rig.version_after(guarded).await, version + 1);
        assert!(relay.set(Fault::None) == Fault::None, "the relay saw no commit");
    }
}

#[tokio::test]
async fn only_a_call_that_cannot_have_run_is_unavailable() {
    let Some(mut database) = Database::new() else { return };
    let relay = Relay::before(&mut database);
    let mut rig = Rig::on(&database).await;
    rig.call(write("k", 1)).await.unwrap();
    relay.set(Fault::LoseItsAnswerAndGo);
    refused(rig.call(write("k", 2)).await, Code::Interrupted, "may have taken effect");
    refused(rig.call(write("k", 3)).await, Code::Unavailable, &database.name);
    refused(
        rig.probe.call(&attempt("again", 1), write("k", 4)).await,
        Code::Interrupted,
        "may have",
    );
    relay.set(Fault::None);
    let stored = rig.call(read("k")).await.unwrap();
    assert_eq!((stored.value, stored.version), (2.into(), 2));
}
