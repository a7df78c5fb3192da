//! The loads. Each is one round, and drives agentsd and a peer through the same code.

use std::thread;
use std::time::Instant;

use anyhow::{Result, anyhow};

use crate::rounds::{self, ROUND};

/// A client that makes one kind of call.
pub trait Caller {
    /// Queues a call.
    fn send(&mut self);

    /// Waits for an answer, which must be a success.
    fn receive(&mut self) -> Result<()>;

    fn round_trip(&mut self) -> Result<()> {
        self.send();
        self.receive()
    }

    /// The median seconds of a call, with one open at a time.
    fn latency(&mut self) -> Result<f64> {
        rounds::median_time(|| self.round_trip())
    }

    /// Calls a second, with `in_flight` open at all times.
    fn throughput(&mut self, in_flight: u32) -> Result<f64> {
        /// Calls between looks at the clock.
        const STRIDE: u32 = 64;

        let (began, mut calls) = (Instant::now(), in_flight);
        (0..in_flight).for_each(|_| self.send());
        while began.elapsed() < ROUND {
            for _ in 0..STRIDE {
                self.receive()?;
                self.send();
            }
            calls += STRIDE;
        }
        (0..in_flight).try_for_each(|_| self.receive())?;
        Ok(f64::from(calls) / began.elapsed().as_secs_f64())
    }

    /// The seconds of the slowest call while `upheaval` runs.
    fn longest_stall(&mut self, upheaval: impl FnOnce() -> Result<()> + Send) -> Result<f64> {
        thread::scope(|scope| {
            let upheaval = scope.spawn(upheaval);
            let mut times = rounds::time_each(|| !upheaval.is_finished(), || self.round_trip())?;
            joined(upheaval).map(|()| rounds::quantile(&mut times, 100))
        })
    }
}

/// Calls a second, where each caller has a thread and one call open. The time includes `settle`.
pub fn rate_together(
    callers: &mut [impl Caller + Send],
    settle: impl FnOnce() -> Result<()>,
) -> Result<f64> {
    let (began, goes_on) = (Instant::now(), &rounds::lasting(ROUND));
    let calls = thread::scope(|scope| {
        let threads =
            Vec::from_iter(callers.iter_mut().map(|caller| {
                scope.spawn(move || rounds::time_each(goes_on, || caller.round_trip()))
            }));
        threads.into_iter().map(|thread| Ok(joined(thread)?.len())).sum::<Result<usize>>()
    })?;
    settle()?;
    Ok(calls as f64 / began.elapsed().as_secs_f64())
}

fn joined<T>(thread: thread::ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("a thread panicked"))?
}
