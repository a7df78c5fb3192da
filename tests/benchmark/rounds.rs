//! How samples become a figure.

use std::time::{Duration, Instant};

use anyhow::Result;

const ROUNDS: usize = 11;
pub const ROUND: Duration = Duration::from_millis(300);

/// One round of a measurement.
pub type Trial<'a> = &'a mut dyn FnMut() -> Result<f64>;

/// The median round of each trial. They take turns, and turns at going first.
pub fn alternate<const N: usize>(trials: [Trial<'_>; N]) -> Result<[f64; N]> {
    let mut figures = [const { Vec::new() }; N];
    for round in 0..=ROUNDS {
        for turn in (0..N).map(|turn| (turn + round) % N) {
            figures[turn].push(trials[turn]()?);
        }
    }
    // The first round only warms up.
    Ok(figures.map(|mut figures| quantile(&mut figures[1..], 50)))
}

pub fn repeat(trial: Trial<'_>) -> Result<f64> {
    alternate([trial]).map(|[median]| median)
}

pub fn time(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let began = Instant::now();
    work().map(|()| began.elapsed().as_secs_f64())
}

/// Does `work` again and again, and gives the seconds that each took. Never empty.
pub fn time_each(
    goes_on: impl Fn() -> bool,
    mut work: impl FnMut() -> Result<()>,
) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    while times.is_empty() || goes_on() {
        times.push(time(&mut work)?);
    }
    Ok(times)
}

/// One round, and the median seconds of `work` in it.
pub fn median_time(work: impl FnMut() -> Result<()>) -> Result<f64> {
    Ok(quantile(&mut time_each(lasting(ROUND), work)?, 50))
}

pub fn lasting(length: Duration) -> impl Fn() -> bool {
    let end = Instant::now() + length;
    move || Instant::now() < end
}

pub fn quantile(samples: &mut [f64], percent: usize) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) * percent / 100]
}
