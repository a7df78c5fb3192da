//! What was acknowledged is on disk, and comes back the same.

use std::fs;
use std::path::PathBuf;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::{memory, timer};
use agentsd_tests::{Daemon, fails, skip, until};
use futures_util::future::join_all;

use crate::shorthand::{read, recall, remember, write};

#[tokio::test]
async fn real_files_come_back_the_same() {
    let licences = fs::read_dir("/usr/share/common-licenses");
    if licences.is_err() {
        skip("a round trip of /usr/share/common-licenses", "run the tests on Debian");
    }
    let licences = licences.into_iter().flatten().map(|entry| entry.unwrap().path());
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    for path in licences.chain([PathBuf::from("/bin/bash")]) {
        let (name, bytes) = (path.file_name().unwrap().to_str().unwrap(), fs::read(&path).unwrap());
        let written = client.call(write(name, bytes.clone())).await.unwrap().written;
        assert_eq!(written, bytes.len() as u64);
        assert!(fs::read(daemon.path("workspaces/default").join(name)).unwrap() == bytes, "{name}");
        assert!(client.call(read(name)).await.unwrap().data.unwrap().0 == bytes, "{name}");
    }
}

#[tokio::test]
async fn memory_outlives_a_sigkill_of_the_daemon_and_its_drivers() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    client.call(remember("kept", "old")).await.unwrap();
    client.call(remember("deleted", 0)).await.unwrap();
    client.call(memory::Delete { key: "deleted".into(), scope: None }).await.unwrap();
    client.call(remember("kept", "new")).await.unwrap();

    let next = Daemon::start_in(&daemon.crash()).await;
    let client = next.client().await;
    let kept = client.call(recall("kept")).await.unwrap();
    assert_eq!((kept.value, kept.version), ("new".into(), 2));
    fails(client.call(recall("deleted")).await, Code::NotFound);
    assert_eq!(client.call(remember("deleted", 0)).await.unwrap().version, 2);
}

#[tokio::test]
async fn a_sigkill_amid_writes_loses_none_that_was_acknowledged() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    let mut calls = Vec::new();
    for number in 0..1000 {
        calls.push(client.open(remember(&number.to_string(), number)).await.unwrap());
    }
    let first = calls.remove(0).finish().await;
    let site = daemon.crash();
    let rest = join_all(calls.into_iter().map(|call| call.finish())).await;

    let next = Daemon::start_in(&site).await;
    let client = next.client().await;
    for (outcome, number) in [Ok(first.unwrap())].into_iter().chain(rest).zip(0..) {
        let stored = client.call(recall(&number.to_string())).await;
        match outcome {
            Ok(_) => assert_eq!(stored.unwrap().value, number.into()),
            failure => drop(fails(failure, Code::Interrupted)),
        }
    }
}

#[tokio::test]
async fn timers_and_unacknowledged_events_outlive_a_sigkill_of_the_daemon_and_its_drivers() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    let set = async |callback: &str, delay| {
        let once =
            timer::Once { delay: Some(delay), callback: callback.into(), ..Default::default() };
        client.call(once).await.unwrap()
    };
    let mut events = client.open(timer::Events::default()).await.unwrap();
    set("acknowledged", 0.0).await;
    client.call(timer::Ack { seq: events.next().await.unwrap().unwrap().seq }).await.unwrap();
    set("unacknowledged", 0.0).await;
    let unacknowledged = events.next().await.unwrap().unwrap();
    let yearly =
        timer::Cron { expr: "@yearly".into(), callback: "cron".into(), ..Default::default() };
    let (yearly, far) = (client.call(yearly).await.unwrap(), set("far", 86_400.0).await);
    let soon = set("soon", 0.3).await;

    let site = daemon.crash();
    let has_passed = async || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() > soon.due;
    until("the timer to fall due while nothing runs", has_passed).await;
    let next = Daemon::start_in(&site).await;
    let client = next.client().await;
    let mut events = client.open(timer::Events::default()).await.unwrap();
    assert_eq!(events.next().await.unwrap().unwrap(), unacknowledged);
    assert_eq!(events.next().await.unwrap().unwrap().id, soon.id);

    let listed = client.call(timer::List {}).await.unwrap().timers;
    for waiting in [yearly, far] {
        assert!(listed.iter().any(|timer| (&timer.id, timer.due) == (&waiting.id, waiting.due)));
    }
}

#[tokio::test]
async fn two_clients_write_200_keys_each_while_the_driver_is_replaced_and_then_killed() {
    let daemon = Daemon::with_defaults().await;
    let writer = async |name: &str| {
        let client = daemon.client().await;
        for number in 0..200 {
            let call = client.open(remember(&format!("{name}/{number}"), number)).await.unwrap();
            // The other client does not pause for this.
            match (name, number) {
                ("a", 50) => drop(daemon.replace("memory", "").await.unwrap()),
                ("b", 150) => drop(daemon.kill_driver("memory").await),
                _ => {}
            }
            assert_eq!(call.finish().await.unwrap().version, 1);
        }
    };
    tokio::join!(writer("a"), writer("b"));

    let client = daemon.client().await;
    for (name, number) in (0..200).flat_map(|number| [("a", number), ("b", number)]) {
        let stored = client.call(recall(&format!("{name}/{number}"))).await.unwrap();
        assert_eq!((stored.value, stored.version), (number.into(), 1));
    }
}
