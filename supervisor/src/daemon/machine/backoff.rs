//! How long to wait before a restart, and when to call a driver failing.

use std::time::{Duration, Instant};

use crate::config::Supervision;

const FAILING_AFTER: u32 = 5;
const FIRST_DELAY: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub struct Backoff {
    quick_deaths: u32,
    /// The first start after the last death that counted.
    steady_since: Option<Instant>,
    /// Deaths from outside with no start between them.
    killed_unstarted: u32,
}

impl Backoff {
    pub fn on_started(&mut self, now: Instant) {
        self.steady_since.get_or_insert(now);
        self.killed_unstarted = 0;
    }

    /// Counts a death of the driver's own making, and gives the delay.
    pub fn on_own_death(&mut self, now: Instant, tuning: &Supervision) -> Duration {
        let steady =
            self.steady_since.take().is_some_and(|since| now >= since + tuning.stable_after);
        self.quick_deaths = if steady { 0 } else { self.quick_deaths.saturating_add(1) };
        match self.quick_deaths.checked_sub(2) {
            None => Duration::ZERO,
            Some(doublings) => (FIRST_DELAY * (1 << doublings.min(24))).min(tuning.backoff_max),
        }
    }

    /// No delay, however often, short of spinning on a program that never gets to start.
    pub fn on_outside_death(&mut self) -> Duration {
        self.killed_unstarted = self.killed_unstarted.saturating_add(1);
        if self.killed_unstarted > 2 * FAILING_AFTER { FIRST_DELAY } else { Duration::ZERO }
    }

    /// Takes back the death that began a hunt, now that a call has the blame.
    pub fn pardon(&mut self) {
        self.quick_deaths = self.quick_deaths.saturating_sub(1);
    }

    pub fn is_failing(&self) -> bool {
        self.quick_deaths >= FAILING_AFTER
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_limit_and_forgets_after_a_steady_run() {
        let (now, tuning, mut backoff) =
            (Instant::now(), Supervision::default(), Backoff::default());
        let mut die = || (backoff.on_own_death(now, &tuning).as_millis(), backoff.is_failing());
        let first = [(0, false), (100, false), (200, false), (400, false), (800, true)];
        assert_eq!(first.map(|_| die()), first);
        assert_eq!((0..100).map(|_| die()).last(), Some((30_000, true)));

        backoff.on_started(now);
        assert_eq!(backoff.on_own_death(now + tuning.stable_after, &tuning), Duration::ZERO);
        assert!(!backoff.is_failing());
    }
}
