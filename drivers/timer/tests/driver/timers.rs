//! Setting, listing and cancelling timers.

use std::collections::BTreeMap;
use std::time::Duration;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::timer::{Ack, Cancel, List, Moment, Once};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::wire::limits::KIB;

use crate::rig::{Rig, agent, cron, launch, once, refused};

const DAY: f64 = 24.0 * 3600.0;

fn at(at: Moment) -> Once {
    Once { at: Some(at), ..Once::default() }
}

/// How often the driver's loop has slept, and the processor time of all its threads.
fn activity(rig: &Rig) -> Vec<String> {
    let pid = rig.probe.child.id().unwrap();
    let read = |file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let (status, stat) = (read("status"), read("stat"));
    let switches = status.lines().filter(|line| line.contains("ctxt_switches"));
    switches.chain(stat.split(' ').skip(13).take(2)).map(Into::into).collect()
}

#[tokio::test]
async fn distant_timers_and_unacknowledged_ones_wake_nothing() {
    let mut rig = Rig::new().await;
    let stream = rig.subscribe();
    let decade = rig.call(once(3653.0 * DAY, "decade")).await.unwrap().id;
    let month = rig.call(once(30.0 * DAY, "month")).await.unwrap().id;
    let ticking = rig.call(cron("* * * * * *")).await.unwrap().id;
    assert_eq!(rig.event(stream).await.id, ticking);
    assert_eq!(rig.ids().await, [ticking, month, decade]);

    for _ in 0..20 {
        let before = activity(&rig);
        tokio::time::sleep(Duration::from_millis(1200)).await;
        if activity(&rig) == before {
            return rig.assert_quiet(stream).await;
        }
    }
    panic!("the driver never came to rest");
}

#[tokio::test]
async fn a_time_is_a_number_or_text() {
    let mut rig = Rig::new().await;
    let text = at(Moment::Text("2100-01-01T02:00:00.25+02:00".into()));
    assert_eq!(rig.call(text).await.unwrap().due, 4_102_444_800.25);
    let exact = 4_102_444_800.123_456_5;
    assert_eq!(rig.call(at(Moment::Unix(exact))).await.unwrap().due, exact);

    let stream = rig.subscribe();
    for past in [-0.0, 1e9] {
        rig.call(at(Moment::Unix(past))).await.unwrap();
        assert_eq!(rig.event(stream).await.due, past);
    }
}

#[tokio::test]
async fn bad_arguments_are_named() {
    let mut rig = Rig::new().await;
    for number in [1e300, f64::NAN, f64::INFINITY, -1.0, 1.8e12] {
        refused(rig.call(once(number, "")).await, Code::Invalid, "`delay`");
        refused(rig.call(at(Moment::Unix(number))).await, Code::Invalid, "`at`");
    }
    refused(rig.call(at(Moment::Text("2100-01-01 09:00".into()))).await, Code::Invalid, "offset");
    refused(rig.call(Once::default()).await, Code::Invalid, "exactly one");
    let both = Once { delay: Some(1.0), ..at(Moment::Unix(1.0)) };
    refused(rig.call(both).await, Code::Invalid, "exactly one");
    refused(rig.call(once(1.0, &"c".repeat(257))).await, Code::TooLarge, "`callback`");
    assert!(rig.ids().await.is_empty());
}

#[tokio::test]
async fn the_largest_payload_fits_an_event() {
    let mut rig = Rig::new().await;
    let sized =
        |bytes| Once { payload: Some(vec![7_u8; bytes].into()), ..once(0.0, &"c".repeat(256)) };
    refused(rig.call(sized(255 * KIB)).await, Code::TooLarge, "`payload`");
    let (stream, largest) = (rig.subscribe(), sized(255 * KIB - 5));
    rig.call(largest.clone()).await.unwrap();
    assert!(Some(rig.event(stream).await.payload) == largest.payload);
}

#[tokio::test]
async fn handles_belong_to_their_agent() {
    let (mut rig, bob) = (Rig::new().await, agent("bob"));
    let (stream, bobs_stream) = (rig.subscribe(), rig.subscribe_as(&bob, None));
    let id = rig.call(cron("* * * * * *")).await.unwrap().id;
    let seq = rig.event(stream).await.seq;
    rig.probe.call(&bob, once(0.0, "bob's")).await.unwrap();
    assert_eq!(rig.event(bobs_stream).await.callback, "bob's");

    refused(rig.probe.call(&bob, Cancel { id: id.clone() }).await, Code::NotFound, &id);
    refused(rig.probe.call(&bob, Ack { seq }).await, Code::NotFound, "`bob`");
    assert!(rig.probe.call(&bob, List {}).await.unwrap().timers.is_empty());
    let listed = rig.call(List {}).await.unwrap().timers;
    assert_eq!((&listed[0].id, listed[0].expr.as_deref()), (&id, Some("* * * * * *")));
}

#[tokio::test]
async fn a_cancel_ends_a_timer_and_leaves_its_event_to_acknowledge() {
    let mut rig = Rig::new().await;
    let stream = rig.subscribe();
    rig.call(cron("* * * * * *")).await.unwrap();
    let event = rig.event(stream).await;
    rig.call(Cancel { id: event.id.clone() }).await.unwrap();
    assert!(rig.ids().await.is_empty());
    rig.call(Ack { seq: event.seq }).await.unwrap();

    for id in [&*event.id, "", "t01", "nonsense"] {
        refused(rig.call(Cancel { id: id.into() }).await, Code::NotFound, "timer.list");
    }
    rig.call(once(1.2, "later")).await.unwrap();
    assert_eq!(rig.event(stream).await.callback, "later");
}

#[tokio::test]
async fn an_unknown_setting_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let settings = Payload::of(&BTreeMap::from([("zone", "UTC")])).decode().unwrap();
    refused(launch().await.start(folder.path(), settings).await, Code::Invalid, "`zone`");
}
