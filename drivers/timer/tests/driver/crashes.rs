//! Kills and replacements: no timer or event is lost or doubled.

use std::collections::BTreeSet;
use std::fmt::Debug;

use agentsd_runtime::Code;
use agentsd_runtime::driver::Caller;
use agentsd_runtime::syscalls::timer::{Ack, Cancel};
use agentsd_runtime::syscalls::{Syscall, control};

use crate::rig::{Rig, agent, cron, launch, once, refused, until_the_clock_passes};

/// Makes a call, kills the driver as if before the answer, and repeats the call.
async fn twice<S>(rig: &mut Rig, args: S) -> S::Output
where
    S: Syscall<Output: PartialEq + Debug> + Clone,
{
    let caller = Caller { key: Some(S::NAME.into()), ..agent("ada") };
    let first = rig.probe.call(&caller, args.clone()).await.unwrap();
    rig.restart().await;
    assert_eq!(rig.probe.call(&Caller { repeats: 1, ..caller }, args).await.unwrap(), first);
    first
}

#[tokio::test]
async fn a_repeat_gets_the_first_result_and_has_no_effect() {
    let mut rig = Rig::new().await;
    let one_shot = twice(&mut rig, once(3600.0, "")).await.id;
    let recurring = twice(&mut rig, cron("0 0 0 1 1 * 2199")).await.id;
    assert_eq!(rig.ids().await, [one_shot.clone(), recurring.clone()]);
    twice(&mut rig, Cancel { id: one_shot }).await;
    assert_eq!(rig.ids().await, [recurring]);

    let stream = rig.subscribe();
    rig.call(once(0.0, "")).await.unwrap();
    let seq = rig.event(stream).await.seq;
    twice(&mut rig, Ack { seq }).await;
}

#[tokio::test]
async fn what_came_due_while_the_driver_was_down_fires_at_its_start() {
    let mut rig = Rig::new().await;
    let one_shot = rig.call(once(0.5, "once")).await.unwrap();
    let recurring = rig.call(cron("* * * * * *")).await.unwrap();
    rig.probe.child.kill().await.unwrap();
    until_the_clock_passes(recurring.due + 2.0).await;
    rig.restart().await;

    let stream = rig.subscribe();
    let mut events = [rig.event(stream).await, rig.event(stream).await];
    events.sort_by(|a, b| a.callback.cmp(&b.callback));
    assert_eq!((&events[0].id, events[0].missed), (&one_shot.id, 0));
    assert!(events[1].due == recurring.due && events[1].missed >= 2, "{events:?}");
    rig.assert_quiet(stream).await;
}

#[tokio::test]
async fn a_stream_resumes_from_its_cursor_through_kills_and_replacements() {
    let mut rig = Rig::new().await;
    let mut awaited = BTreeSet::new();
    for index in 0..40 {
        awaited.insert(rig.call(once(f64::from(index) * 0.02, "")).await.unwrap().id);
    }
    let mut caller = agent("ada");
    for round in 0..8 {
        let stream = rig.subscribe_as(&caller, None);
        for _ in 0..5 {
            let (event, cursor) = rig.event_and_cursor(stream).await;
            assert!(awaited.remove(&event.id), "{event:?} came twice");
            caller.cursor = Some(cursor);
        }
        caller.repeats += 1;
        if round % 2 == 0 {
            rig.restart().await;
        } else {
            rig.probe.control(control::DRAIN).await.unwrap();
            refused(rig.probe.answer(stream).await, Code::Moved, "");
            let _still_running = std::mem::replace(&mut rig.probe, launch().await);
            rig.start().await;
        }
    }
    let stream = rig.subscribe_as(&caller, None);
    rig.assert_quiet(stream).await;
}

#[tokio::test]
async fn ids_and_seqs_are_never_used_again() {
    let (mut rig, mut ids, mut seqs) = (Rig::new().await, BTreeSet::new(), BTreeSet::new());
    for _ in 0..3 {
        let stream = rig.subscribe();
        rig.call(once(0.0, "")).await.unwrap();
        let event = rig.event(stream).await;
        rig.call(Ack { seq: event.seq }).await.unwrap();
        assert!(ids.insert(event.id) && seqs.insert(event.seq));
        rig.restart().await;
    }
}
