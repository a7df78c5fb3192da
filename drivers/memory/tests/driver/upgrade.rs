//! A store of format 1, which had no index.

use std::time::Duration;

use agentsd_runtime::Code;
use agentsd_runtime::store::redb::{Database, ReadableDatabase};
use agentsd_runtime::store::{self, Table};
use agentsd_runtime::syscalls::memory::Search;
use fastrand::Rng;
use rmpv::Value;

use crate::oracle::{Oracle, some_words};
use crate::rig::{Rig, agent, delete, read, refused, search, write};

/// More than one step of the backfill takes.
const KEYS: usize = 4500;

/// Lays the file out row by row, so that no later change to the driver changes what is tested.
fn write_format_1(rig: &Rig, notes: &Oracle) {
    let database = Database::create(rig.file()).unwrap();
    let transaction = database.begin_write().unwrap();
    let mut tables = ["format", "heads", "values", "retired", "expiries", "receipts"]
        .map(|name| transaction.open_table(Table::new(name)).unwrap());
    let [format, heads, values, retired, expiries, _] = &mut tables;
    store::put(format, b"memory", &1).unwrap();
    store::put(retired, b"a\0\0\0\x03adadeleted", &5).unwrap();
    let mut keep = |address: &[u8], text: &str, expires: Option<f64>| {
        let mut head = vec![("version".into(), 3.into())];
        if let Some(expires) = expires {
            head.push(("expires".into(), expires.into()));
            expiries.insert(&*[&expires.to_be_bytes(), address].concat(), &[][..]).unwrap();
        }
        store::put(heads, address, &Value::Map(head)).unwrap();
        store::put(values, address, &text).unwrap();
    };
    for (key, text) in &notes.0 {
        keep(&[b"a\0\0\0\x03ada", key.as_bytes()].concat(), text, None);
    }
    keep(b"a\0\0\0\x03adaexpired", "w1", Some(1.0));
    keep(b"a\0\0\0\x03boblease", "w1", Some(4e9));
    drop(tables);
    transaction.commit().unwrap();
    database.close().unwrap();
}

fn format_of(rig: &Rig) -> store::Outcome<Option<u32>> {
    let database = Database::open(rig.file())?;
    store::get(&database.begin_read()?.open_table(Table::new("format"))?, b"memory")
}

#[tokio::test]
async fn it_opens_whole_and_becomes_searchable_through_kills_and_writes() {
    let (mut rig, random) = (Rig::unstarted().await, &mut Rng::with_seed(3));
    let mut oracle =
        Oracle((0..KEYS).map(|key| (format!("w1/{key}"), some_words(random, 3))).collect());
    write_format_1(&rig, &oracle);

    for round in 0..4 {
        rig.restart().await.unwrap();
        // Keys that the backfill reaches early, and late.
        for start in ["w1/10", "w1/99"] {
            let [rewritten, deleted] = [round, round + 4].map(|end| format!("{start}{end}"));
            assert_eq!(rig.version_after(write(&rewritten, "w2 w2")).await, 4);
            assert!(rig.call(delete(&deleted)).await.unwrap().existed);
            oracle.0.insert(rewritten, "w2 w2".into());
            oracle.0.remove(&deleted);
        }
        tokio::time::sleep(Duration::from_millis(random.u64(..50))).await;
    }
    for query in ["w1", "w2 runs", "the"] {
        let found = rig.call(Search { limit: Some(10_000), ..search(query) }).await.unwrap();
        oracle.check(query, "", 10_000, &found.results);
    }

    let stored = rig.call(read("w1/0")).await.unwrap();
    assert_eq!((stored.value, stored.version), (oracle.0["w1/0"].as_str().into(), 3));
    refused(rig.call(read("expired")).await, Code::NotFound, "`expired`");
    assert_eq!(rig.probe.call(&agent("bob"), read("lease")).await.unwrap().expires, Some(4e9));
    assert_eq!(rig.probe.call(&agent("bob"), search("w1")).await.unwrap().results.len(), 1);
    assert_eq!(rig.version_after(write("deleted", 0)).await, 6);
    rig.kill().await;
    assert_eq!(format_of(&rig).unwrap(), Some(2));
}
