//! One timer, and the rule for its firings. No I/O and no clock.
//!
//! A timer has at most one event. Until that is acknowledged the timer sleeps, and `due` stays at
//! the first firing that no event has counted. So each firing is counted exactly once, and a timer
//! that nobody listens to costs nothing.

use serde::{Deserialize, Serialize};

use crate::clock;
use crate::schedule::Schedule;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timer {
    pub callback: String,
    pub cron: Option<Recurrence>,
    /// `None` once it has fired for the last time or was cancelled.
    pub due: Option<f64>,
    pub event: Option<Firing>,
    pub payload_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recurrence {
    pub expr: String,
    /// `None` follows the machine's.
    pub zone: Option<String>,
}

/// An event that awaits its acknowledgement.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Firing {
    pub seq: u64,
    pub due: f64,
    pub fired: f64,
    pub missed: u64,
}

impl Timer {
    /// When it makes its next event, unless it sleeps.
    pub fn wakes_at(&self) -> Option<f64> {
        self.due.filter(|_| self.event.is_none())
    }

    pub fn is_due(&self, now: f64) -> bool {
        self.due.is_some_and(|due| due <= now)
    }

    pub fn is_spent(&self) -> bool {
        self.due.is_none() && self.event.is_none()
    }

    /// What it adds to a listing.
    pub fn label_bytes(&self) -> usize {
        self.callback.len() + self.cron.as_ref().map_or(0, |cron| cron.expr.len())
    }

    /// Makes the event `seq` of all firings up to `now`.
    pub fn fire(&mut self, seq: u64, now: f64) {
        if let Some(due) = self.due.filter(|&due| due <= now) {
            self.event = Some(Firing { seq, due, fired: now, missed: self.pass(due, now) });
        }
    }

    /// Adds the firings up to `now` to its event, for a subscriber that is about to get it.
    pub fn fold(&mut self, now: f64) {
        if let (Some(due), Some(event)) = (self.due.filter(|&due| due <= now), self.event) {
            self.event = Some(Firing { missed: event.missed + 1 + self.pass(due, now), ..event });
        }
    }

    /// Moves on from the firing at `due` to the first after `now`, and counts those between.
    fn pass(&mut self, due: f64, now: f64) -> u64 {
        let schedule = self.cron.as_ref().and_then(Recurrence::schedule);
        self.due = schedule.as_ref().and_then(|schedule| schedule.after(now).next());
        schedule.map_or(0, |schedule| schedule.count(due, now))
    }
}

impl Recurrence {
    /// Both parts were valid once, but an update can take a zone from the machine.
    fn schedule(&self) -> Option<Schedule> {
        let zone = clock::zone(self.zone.as_deref()).unwrap_or_else(|error| {
            error.log("a timer follows the machine's zone instead of its own");
            clock::machine_zone()
        });
        let schedule = Schedule::parse(&self.expr, zone);
        schedule.inspect_err(|error| error.log("a timer ends")).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timer(expr: Option<&str>, due: f64) -> Timer {
        let cron = expr.map(|expr| Recurrence { expr: expr.into(), zone: Some("UTC".into()) });
        Timer { callback: String::new(), cron, due: Some(due), event: None, payload_bytes: 0 }
    }

    #[test]
    fn sleeping_through_three_firings_makes_one_event() {
        let mut hourly = timer(Some("@hourly"), 3600.0);
        hourly.fire(7, 11_000.0);
        assert_eq!(hourly.event, Some(Firing { seq: 7, due: 3600.0, fired: 11_000.0, missed: 2 }));
        assert_eq!((hourly.due, hourly.wakes_at()), (Some(14_400.0), None));
    }

    #[test]
    fn each_firing_is_counted_once() {
        let mut minutely = timer(Some("* * * * *"), 60.0);
        minutely.fire(1, 60.5);
        minutely.fold(119.9);
        minutely.fold(180.0);
        minutely.fold(180.0);
        let first = minutely.event.take().unwrap();
        minutely.fire(2, 600.0);
        let second = minutely.event.unwrap();
        assert_eq!((first.due, first.missed, second.due, second.missed), (60.0, 2, 240.0, 6));
    }

    #[test]
    fn a_clock_that_steps_back_repeats_no_firing() {
        let mut minutely = timer(Some("* * * * *"), 600.0);
        minutely.fire(1, 600.0);
        minutely.event = None;
        minutely.fire(2, 300.0);
        assert_eq!((minutely.event, minutely.wakes_at()), (None, Some(660.0)));
    }

    #[test]
    fn the_last_firing_ends_a_timer_once_acknowledged() {
        for expr in [None, Some("0 1 0 1 1 * 1970")] {
            let mut timer = timer(expr, 60.0);
            timer.fire(1, 1e9);
            assert!(!timer.is_spent());
            assert_eq!(timer.event.take().unwrap().missed, 0);
            assert!(timer.is_spent());
        }
    }
}
