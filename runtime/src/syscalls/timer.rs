//! Timers that are on disk and outlive the daemon. Times are Unix times, in seconds.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Empty;
use crate::Any;

syscalls! {
    family "timer";

    /// Set a timer that fires once, after `delay` or `at` a time.
    once(Once) -> Scheduled [repeatable, small, subject("callback")];
    /// Set a timer that fires on a cron schedule.
    cron(Cron) -> Scheduled [repeatable, small, subject("callback")];
    /// Cancel a timer.
    cancel(Cancel) -> Empty [repeatable, small, stops, destructive, subject("id")];
    /// List this agent's timers, soonest first.
    list(List) -> Timers [repeatable, large, read_only];
    /// Count the timers that will fire again, of every agent.
    count(Count) -> Counted [for_operator, repeatable, small, read_only];
    /// Tell the time.
    now(Now) -> Time [repeatable, small, read_only];
    /// Tell when a cron expression would fire.
    next(Next) -> Times [repeatable, read_only, subject("expr")];
    /// Receive this agent's timer events. Each new subscriber gets an event again until it is
    /// acknowledged.
    events(Events) -> Empty, items Event [repeatable, long, read_only, subject("callback")];
    /// Acknowledge an event.
    ack(Ack) -> Empty [repeatable, small, subject("seq")];
}

/// A Unix time, or RFC 3339 text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a Unix time or RFC 3339 text")]
#[schemars(description = "")]
pub enum Moment {
    Unix(f64),
    Text(String),
}

arguments! {
    pub struct Once {
        /// Seconds from now.
        pub delay: Option<f64>,
        /// A Unix time, or RFC 3339 text.
        pub at: Option<Moment>,
        /// A label that the event carries.
        pub callback: String,
        /// Any value, which the event carries.
        pub payload: Option<Any>,
    }

    pub struct Cron {
        /// `minute hour day month weekday`, with an optional second before and then an optional year
        /// after; or a name such as `@daily`.
        pub expr: String,
        /// A label that the event carries.
        pub callback: String,
        /// Any value, which the event carries.
        pub payload: Option<Any>,
        /// An IANA time zone. Default: the machine's.
        pub zone: Option<String>,
    }

    pub struct Cancel {
        pub id: String,
    }

    pub struct List {}

    pub struct Count {}

    pub struct Now {
        /// An IANA time zone. Default: the machine's.
        pub zone: Option<String>,
    }

    pub struct Next {
        /// A cron expression, as for `timer.cron`.
        pub expr: String,
        /// A Unix time, or RFC 3339 text. Default: now.
        pub after: Option<Moment>,
        /// How many times to return, up to 1000. Default: 5.
        pub count: Option<u64>,
        /// An IANA time zone. Default: the machine's.
        pub zone: Option<String>,
    }

    pub struct Events {
        /// Only events with this label.
        pub callback: Option<String>,
    }

    pub struct Ack {
        pub seq: u64,
    }
}

results! {
    pub struct Scheduled {
        pub id: String,
        /// When it first fires.
        pub due: f64,
    }

    pub struct Timers {
        pub timers: Vec<Timer>,
    }

    pub struct Timer {
        pub id: String,
        pub callback: String,
        pub due: f64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub expr: Option<String>,
    }

    pub struct Counted {
        pub timers: u64,
    }

    pub struct Time {
        pub timestamp: f64,
        pub iso: String,
        pub zone: String,
    }

    pub struct Times {
        pub times: Vec<f64>,
    }

    pub struct Event {
        /// What `timer.ack` takes.
        pub seq: u64,
        pub id: String,
        pub callback: String,
        pub payload: Any,
        pub due: f64,
        pub fired: f64,
        /// How many further firings were folded into this event.
        pub missed: u64,
    }
}
