//! A driver's figures for `status`.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::sys::DriverStatus;
use hdrhistogram::Histogram;

use crate::daemon::machine::NoticeKind;
use crate::daemon::records::unix_now;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const SLOWEST_US: u64 = 60_000_000;
/// Deaths in an hour that are worth a warning.
const MANY_DEATHS: u64 = 3;

#[derive(Default)]
pub struct Health {
    calls: u64,
    errors: u64,
    /// Microseconds: the minute that is being filled, and the one before.
    latencies: VecDeque<(Instant, Histogram<u32>)>,
    deaths: u64,
    /// For each minute of the last hour that had any.
    recent_deaths: VecDeque<(Instant, u64)>,
    last_death: Option<(String, f64)>,
    /// Why the running version is not the one that was last asked for.
    rolled_back: Option<String>,
}

impl Health {
    pub fn count_call(&mut self, ok: bool, took: Option<Duration>, now: Instant) {
        self.calls += 1;
        self.errors += u64::from(!ok);
        let Some(took) = took else { return };
        if self.latencies.back().is_none_or(|&(since, _)| now >= since + MINUTE) {
            self.latencies.drain(..self.latencies.len().saturating_sub(1));
            self.latencies.extend(Histogram::new_with_max(SLOWEST_US, 2).map(|new| (now, new)));
        }
        if let Some((_, latencies)) = self.latencies.back_mut() {
            latencies.saturating_record(took.as_micros().try_into().unwrap_or(SLOWEST_US));
        }
    }

    pub fn note(&mut self, kind: NoticeKind, detail: &str, now: Instant) {
        match kind {
            NoticeKind::Died => {
                self.deaths += 1;
                self.last_death = Some((detail.to_owned(), unix_now()));
                self.forget_old_deaths(now);
                match self.recent_deaths.back_mut() {
                    Some((since, count)) if now < *since + MINUTE => *count += 1,
                    _ => self.recent_deaths.push_back((now, 1)),
                }
            }
            NoticeKind::RolledBack => self.rolled_back = Some(format!("rolled back: {detail}")),
            NoticeKind::Replaced => self.rolled_back = None,
            _ => {}
        }
    }

    pub fn report(&mut self, now: Instant) -> DriverStatus {
        self.forget_old_deaths(now);
        let restarts_1h = self.recent_deaths.iter().map(|(_, count)| count).sum();
        let (last_exit, last_exit_at) = self.last_death.clone().unzip();
        let restless = last_exit.as_ref().filter(|_| restarts_1h >= MANY_DEATHS).map(|last| {
            format!("keeps restarting: {restarts_1h} times in the last hour, last {last}")
        });
        let latencies = self.latencies.iter().map(|(_, minute)| minute.clone());
        let latencies = latencies.reduce(|both, minute| both + minute);
        DriverStatus {
            warnings: restless.into_iter().chain(self.rolled_back.clone()).collect(),
            restarts: self.deaths,
            restarts_1h,
            last_exit,
            last_exit_at,
            calls: self.calls,
            errors: self.errors,
            p50_us: latencies.as_ref().map(|all| all.value_at_quantile(0.5)),
            p99_us: latencies.as_ref().map(|all| all.value_at_quantile(0.99)),
            ..DriverStatus::default()
        }
    }

    fn forget_old_deaths(&mut self, now: Instant) {
        self.recent_deaths.retain(|&(since, _)| now < since + HOUR);
    }
}
