//! `limits.calls_per_second`, for one agent across all its connections.

use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::{Syscall, sys};
use agentsd_runtime::wire::CallSpec;

const SECOND: Duration = Duration::from_secs(1);
/// The least rate of the calls that are counted apart, however low the limit is.
const LEAST_APART: u64 = 100;

#[derive(Default)]
pub struct Rate {
    limit: Option<u64>,
    calls: Bucket,
    /// So that an agent can always stop what it has started.
    stops: Bucket,
    /// Clients begin with `sys.info`, which must not use up the call that they came to make.
    info: Bucket,
}

/// A call that came too soon.
#[derive(Debug, PartialEq)]
pub struct Excess {
    pub per_second: u64,
    pub retry_after: Duration,
}

/// Holds a second's worth of calls, and fills evenly.
#[derive(Default)]
struct Bucket {
    full_at: Option<Instant>,
}

impl Rate {
    /// A new limit starts with full buckets.
    pub fn set_limit(&mut self, limit: Option<u64>) {
        if limit != self.limit {
            *self = Self { limit, ..Self::default() };
        }
    }

    /// Counts a call, unless it is refused. With no limit, the clock is not read.
    pub fn take(
        &mut self,
        spec: Option<&CallSpec>,
        now: impl FnOnce() -> Instant,
    ) -> Result<(), Excess> {
        let Some(limit) = self.limit else { return Ok(()) };
        match spec {
            Some(spec) if spec.stops => self.stops.take(limit.max(LEAST_APART), now()),
            Some(spec) if spec.name == sys::Info::NAME => {
                self.info.take(limit.max(LEAST_APART), now())
            }
            _ => self.calls.take(limit, now()),
        }
    }
}

impl Bucket {
    fn take(&mut self, per_second: u64, now: Instant) -> Result<(), Excess> {
        let cost = SECOND / u32::try_from(per_second.max(1)).unwrap_or(u32::MAX);
        let full_at = self.full_at.map_or(now, |at| at.max(now)) + cost;
        if full_at > now + SECOND {
            return Err(Excess { per_second, retry_after: full_at - (now + SECOND) });
        }
        self.full_at = Some(full_at);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limited_to(limit: u64) -> Rate {
        Rate { limit: Some(limit), ..Rate::default() }
    }

    /// How many calls pass at one moment, up to 10,000.
    fn burst(rate: &mut Rate, spec: Option<&CallSpec>, now: Instant) -> usize {
        (0..10_000).take_while(|_| rate.take(spec, || now).is_ok()).count()
    }

    #[test]
    fn a_burst_is_a_second_of_calls_however_long_the_rest() {
        let start = Instant::now();
        for limit in [1, 3, 7, 1000] {
            let mut rate = limited_to(limit as u64);
            let bursts = [0, 0, 1, 3600].map(|s| burst(&mut rate, None, start + s * SECOND));
            assert_eq!(bursts, [limit, 0, limit, limit]);
        }
        assert_eq!(burst(&mut limited_to(u64::MAX), None, start), 10_000);
    }

    #[test]
    fn a_flood_gets_the_rate_and_refusals_cost_nothing() {
        let (start, mut rate) = (Instant::now(), limited_to(50));
        let moments = (0..=10_000).map(|ms| start + Duration::from_millis(ms));
        assert_eq!(moments.map(|now| burst(&mut rate, None, now)).sum::<usize>(), 50 + 10 * 50);
    }

    #[test]
    fn a_refusal_says_just_when_a_call_would_pass() {
        let (start, mut rate) = (Instant::now(), limited_to(4));
        burst(&mut rate, None, start);
        let retry_after = SECOND / 4;
        assert_eq!(rate.take(None, || start), Err(Excess { per_second: 4, retry_after }));
        assert_eq!(burst(&mut rate, None, start + retry_after), 1);
    }

    #[test]
    fn stops_and_info_are_bounded_each_on_its_own() {
        let (now, mut rate) = (Instant::now(), limited_to(2));
        let stop = CallSpec { stops: true, ..CallSpec::named("a.kill") };
        let specs = [CallSpec::named("a.now"), CallSpec::named(sys::Info::NAME), stop];
        assert_eq!(specs.map(|spec| burst(&mut rate, Some(&spec), now)), [2, 100, 100]);
    }

    #[test]
    fn only_a_changed_limit_refills() {
        let (now, mut rate) = (Instant::now(), Rate::default());
        let bursts = [Some(2), Some(2), Some(5), None].map(|limit| {
            rate.set_limit(limit);
            burst(&mut rate, None, now)
        });
        assert_eq!(bursts, [2, 0, 5, 10_000]);
    }
}
