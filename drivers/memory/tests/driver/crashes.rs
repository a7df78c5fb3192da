//! Kills and replacements: nothing acknowledged is lost, and nothing happens twice.

use std::time::{Duration, Instant};

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::control;
use agentsd_runtime::syscalls::memory::{Write, Written};
use agentsd_runtime::wire::{Frame, Payload};

use crate::database::on_both;
use crate::rig::{Rig, agent, attempt, delete, launch, read, refused, write};

on_both!(
    a_repeat_gets_the_first_result_and_has_no_effect,
    writes_take_effect_once_and_in_order_through_many_kills,
    a_drain_finishes_even_cancelled_writes_and_frees_the_store,
);

async fn a_repeat_gets_the_first_result_and_has_no_effect(mut rig: Rig) {
    for repeats in 0..3 {
        assert_eq!(
            rig.probe.call(&attempt("w", repeats), write("k", "a")).await.unwrap().version,
            1
        );
        // Upkeep that comes before the kill must leave the receipt.
        rig.until_indexed().await;
        rig.restart().await.unwrap();
    }
    assert!(rig.probe.call(&attempt("d", 0), delete("k")).await.unwrap().existed);
    rig.restart().await.unwrap();
    let guarded = || Write { if_version: Some(2), ..write("k", 0) };
    refused(rig.probe.call(&attempt("c", 0), guarded()).await, Code::Conflict, "`k`");
    rig.restart().await.unwrap();

    assert_eq!(rig.version_after(write("k", "later")).await, 2);
    assert!(rig.probe.call(&attempt("d", 1), delete("k")).await.unwrap().existed);
    refused(rig.probe.call(&attempt("c", 1), guarded()).await, Code::Conflict, "`k`");
    assert_eq!(rig.call(read("k")).await.unwrap().value, "later".into());
}

/// Every call writes one key, so a loss, a double or a swap shows in the versions.
async fn writes_take_effect_once_and_in_order_through_many_kills(mut rig: Rig) {
    let (mut answered, mut sent) = (0, 0);
    for round in 1..=30 {
        let (repeated, mut open) = (sent, Vec::new());
        sent = answered + 40;
        for call in answered..sent {
            let caller = attempt(call, if call < repeated { round } else { 0 });
            open.push(rig.begin(&caller, write("k", call)));
            if fastrand::bool() {
                tokio::task::yield_now().await;
            }
        }
        if round < 30 {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..40))).await;
            rig.kill().await;
        }
        for id in open {
            match rig.probe.answer(id).await {
                Ok(result) => assert_eq!(result.decode(), Ok(Written { version: answered + 1 })),
                Err(error) if error.code == Code::Interrupted => break,
                Err(error) => panic!("{error}"),
            }
            answered += 1;
        }
        rig.restart().await.unwrap();
    }
    let stored = rig.call(read("k")).await.unwrap();
    assert_eq!((stored.version, stored.value), (sent, (sent - 1).into()));
}

#[tokio::test]
async fn a_kill_at_any_moment_of_a_start_leaves_a_store_that_opens() {
    const MOMENTS: u32 = 15;
    let mut timed = Rig::unstarted().await;
    let began = Instant::now();
    timed.start().await.unwrap();
    let whole_start = began.elapsed();

    for moment in 0..MOMENTS {
        let mut rig = Rig::unstarted().await;
        // The first start creates the store, and the second finds it after a crash.
        for version in 1..=2 {
            rig.kill().await;
            rig.probe = launch().await;
            let _ = tokio::time::timeout(whole_start * moment / MOMENTS, rig.start()).await;
            rig.restart().await.unwrap();
            assert_eq!(rig.version_after(write("k", 0)).await, version);
        }
        assert_eq!(std::fs::read_dir(&rig.folder).unwrap().count(), 1);
    }
}

async fn a_drain_finishes_even_cancelled_writes_and_frees_the_store(mut rig: Rig) {
    for call in 0..200 {
        let id = rig.begin(&agent(["ada", "bob"][call % 2]), write(&format!("{call:03}"), 0));
        rig.probe.send(Frame::Cancel { id });
    }
    let drain = rig.probe.begin_control(control::DRAIN, Payload::EMPTY_MAP);
    rig.probe.answer(drain).await.unwrap();

    let successor = rig.successor().await;
    let mut old = std::mem::replace(&mut rig.probe, successor);
    rig.start().await.unwrap();
    assert_eq!(rig.keys("").await.len(), 100);
    refused(old.call(&agent("ada"), write("late", 0)).await, Code::Moved, "handed");
    assert!(old.close().wait().await.unwrap().success());
    assert_eq!(rig.version_after(write("000", 0)).await, 2);
}
