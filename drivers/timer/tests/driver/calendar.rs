//! `timer.next` and `timer.now`.

use agentsd_runtime::syscalls::timer::{Moment, Next, Now};
use agentsd_runtime::{Code, clock};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::rig::{Rig, cron, refused};

const ZONE: &str = "America/New_York";

fn next(expr: &str) -> Next {
    Next { expr: expr.into(), ..Next::default() }
}

/// Each case is an expression and its next firings, as a clock in New York shows them.
async fn check(after: &str, cases: &[(&str, &[&str])]) {
    let mut rig = Rig::new().await;
    for (expr, expected) in cases {
        let (after, count) = (Some(Moment::Text(after.into())), Some(expected.len() as u64));
        let args = Next { after, count, zone: Some(ZONE.into()), ..next(expr) };
        let times = rig.call(args).await.unwrap().times.into_iter().map(|time| {
            let time = Timestamp::from_duration(jiff::SignedDuration::from_secs_f64(time)).unwrap();
            let local = time.to_zoned_datetime(TimeZone::get(ZONE).unwrap());
            local.strftime("%a %m-%d %H:%M:%S %Z").to_string()
        });
        assert_eq!(times.collect::<Vec<_>>(), *expected, "{expr}");
    }
}

#[tokio::test]
async fn a_time_that_the_clocks_skip_fires_once_just_after() {
    let cases: &[(_, &[_])] = &[
        ("30 2 * * *", &["Sun 03-14 03:00:00 EDT", "Mon 03-15 02:30:00 EDT"]),
        ("30 2,14 * * *", &["Sun 03-14 03:00:00 EDT", "Sun 03-14 14:30:00 EDT"]),
    ];
    check("2027-03-13T15:00:00-05:00", cases).await;
}

#[tokio::test]
async fn a_time_that_the_clocks_repeat_fires_once() {
    let cases: &[(_, &[_])] = &[
        ("30 1 * * *", &["Sun 11-07 01:30:00 EDT", "Mon 11-08 01:30:00 EST"]),
        ("30 1,13 * * *", &["Sun 11-07 01:30:00 EDT", "Sun 11-07 13:30:00 EST"]),
    ];
    check("2027-11-06T15:00:00-04:00", cases).await;
    let hourly = ["Sun 11-07 01:30:00 EDT", "Sun 11-07 01:30:00 EST"];
    check("2027-11-07T01:00:00-04:00", &[("30 * * * *", &hourly)]).await;
}

#[tokio::test]
async fn fields_mean_what_they_do_in_cron() {
    let cases: &[(_, &[_])] = &[
        ("0 9 * * 1-5", &["Fri 01-08 09:00:00 EST", "Mon 01-11 09:00:00 EST"]),
        ("0 9 * * 0", &["Sun 01-10 09:00:00 EST"]),
        ("0 9 * * 7", &["Sun 01-10 09:00:00 EST"]),
        ("0 9 13 * 5", &["Fri 01-08 09:00:00 EST", "Wed 01-13 09:00:00 EST"]),
        ("0/15 * * * *", &["Thu 01-07 12:15:00 EST", "Thu 01-07 12:30:00 EST"]),
        ("*/20 * * * * *", &["Thu 01-07 12:00:20 EST"]),
        ("5 0 0 29 2 * 2032", &["Sun 02-29 00:00:05 EST"]),
        ("@daily", &["Fri 01-08 00:00:00 EST"]),
        ("0 9 13 * +5", &["Fri 08-13 09:00:00 EDT"]),
        ("0 0 L * *", &["Sun 01-31 00:00:00 EST"]),
    ];
    check("2027-01-07T12:00:00.5-05:00", cases).await;
}

#[tokio::test]
async fn an_expression_that_never_fires_or_cannot_be_read_is_invalid() {
    let mut rig = Rig::new().await;
    for expr in ["0 0 30 2 *", "0 0 31 4,6 *", "0 0 0 1 1 * 2001", "0 0 0 1 1 * 4000"] {
        refused(rig.call(cron(expr)).await, Code::Invalid, "never fire");
        refused(rig.call(next(expr)).await, Code::Invalid, "never fire");
    }
    for expr in ["", "* * *", "61 * * * *", "*/0 * * * *", "@reboot", "ß * * * 界", "1 1 1 1 1#9"]
    {
        refused(rig.call(cron(expr)).await, Code::Invalid, "not a cron expression");
    }
    refused(rig.call(next(&"1,".repeat(600))).await, Code::TooLarge, "`expr`");
    refused(rig.call(Next { count: Some(1001), ..next("@daily") }).await, Code::Invalid, "`count`");
    assert!(rig.ids().await.is_empty());
}

#[tokio::test]
async fn the_default_zone_is_the_machines() {
    let mut rig = Rig::new().await;
    let times = rig.call(Next { after: Some(Moment::Unix(0.0)), ..next("@daily") }).await.unwrap();
    assert_eq!((times.times.len(), times.times[0]), (5, 15.0 * 3600.0));

    let (before, now) = (clock::now(), rig.call(Now::default()).await.unwrap());
    assert!((before..=clock::now()).contains(&now.timestamp));
    assert!(now.zone == "Asia/Tokyo" && now.iso.ends_with("+09:00"), "{now:?}");
    let written = now.iso.parse::<Timestamp>().unwrap().as_duration().as_secs_f64();
    assert!((written - now.timestamp).abs() < 1e-5);
}

#[tokio::test]
async fn a_misspelt_zone_gets_the_nearest_name() {
    let mut rig = Rig::new().await;
    let now = |zone: &str| Now { zone: Some(zone.into()) };
    assert!(rig.call(now("Asia/Kolkata")).await.unwrap().iso.ends_with("+05:30"));
    refused(rig.call(now("America/NewYork")).await, Code::Invalid, "`America/New_York`");
    refused(rig.call(now("")).await, Code::Invalid, "IANA");
}
