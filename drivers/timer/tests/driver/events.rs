//! Delivery, acknowledgement and folding.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::timer::{Ack, Event, Once};
use rustix::process::{Pid, Signal, kill_process};

use crate::rig::{Rig, agent, cron, once, refused, until_the_clock_passes};

/// The first firing of a per-second timer that `event` does not count.
fn next_due(event: &Event) -> f64 {
    event.due + 1.0 + event.missed as f64
}

#[tokio::test]
async fn each_subscriber_gets_an_event_once_until_it_is_acknowledged() {
    let mut rig = Rig::new().await;
    let (first, second) = (rig.subscribe(), rig.subscribe());
    let set = rig.call(Once { payload: Some("tea".into()), ..once(0.05, "brew") }).await.unwrap();
    let event = rig.event(first).await;
    let (id, due, callback, payload) = (set.id, set.due, "brew".into(), "tea".into());
    assert_eq!(event, Event { id, due, callback, payload, missed: 0, ..event.clone() });
    assert!(event.fired >= event.due);
    assert!(rig.ids().await.is_empty());

    let late = rig.subscribe();
    assert_eq!([rig.event(second).await, rig.event(late).await], [event.clone(), event.clone()]);
    rig.call(Ack { seq: event.seq }).await.unwrap();
    refused(rig.call(Ack { seq: event.seq }).await, Code::NotFound, "already");

    let too_late = rig.subscribe();
    rig.assert_quiet(too_late).await;
    assert_eq!(rig.event(first).await.callback, "marker");
}

#[tokio::test]
async fn a_backlog_arrives_in_order_and_a_stalled_subscriber_holds_up_nobody() {
    let mut rig = Rig::new().await;
    let _stalled = rig.subscribe();
    for index in 0..300 {
        rig.call(once(0.0, if index == 299 { "last" } else { "early" })).await.unwrap();
    }
    let (all, filtered) = (rig.subscribe(), rig.subscribe_as(&agent("ada"), Some("last")));
    assert_eq!(rig.event(filtered).await.seq, 300);
    for seq in 1..=300 {
        assert_eq!(rig.event(all).await.seq, seq);
    }
}

#[tokio::test]
async fn firings_while_an_event_is_unacknowledged_are_each_counted_once() {
    let mut rig = Rig::new().await;
    let stream = rig.subscribe();
    rig.call(cron("* * * * * *")).await.unwrap();
    let first = rig.event(stream).await;
    until_the_clock_passes(next_due(&first)).await;

    let late = rig.subscribe();
    let again = rig.event(late).await;
    assert!(again.seq == first.seq && again.missed > first.missed, "{again:?}");
    until_the_clock_passes(next_due(&again) + 1.0).await;

    rig.call(Ack { seq: first.seq }).await.unwrap();
    let second = rig.event(stream).await;
    assert!(second.seq > first.seq && second.missed >= 1, "{second:?}");
    assert_eq!(second.due, next_due(&again));
}

#[tokio::test]
async fn sleeping_through_three_firings_makes_one_event() {
    let mut rig = Rig::new().await;
    let driver = Pid::from_raw(rig.probe.child.id().unwrap().cast_signed()).unwrap();
    let stream = rig.subscribe();
    rig.call(cron("* * * * * *")).await.unwrap();
    let mut last = rig.event(stream).await;
    // On a slow machine the timer may fire again before the driver is stopped.
    for _ in 0..10 {
        rig.call(Ack { seq: last.seq }).await.unwrap();
        kill_process(driver, Signal::STOP).unwrap();
        let due = next_due(&last);
        until_the_clock_passes(due + 2.0).await;
        kill_process(driver, Signal::CONT).unwrap();

        last = rig.event(stream).await;
        assert_eq!((last.due, next_due(&last)), (due, last.fired.floor() + 1.0));
        if last.missed >= 2 {
            return rig.assert_quiet(stream).await;
        }
    }
    panic!("no firings were folded");
}
