//! A timeout that counts only the time in which the supervisor was there to look.

use std::time::{Duration, Instant};

const STEPS: u32 = 4;

/// Runs out in steps, each of which begins when the one before was *noticed* to end. So if the whole
/// daemon was stopped, or the machine asleep, that costs one step and condemns nobody.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    pub total: Duration,
    pub next_step: Instant,
    steps_left: u32,
}

impl Patience {
    pub fn new(total: Duration, now: Instant) -> Self {
        Self { total, next_step: now + total / STEPS, steps_left: STEPS }
    }

    pub fn has_run_out(&mut self, now: Instant) -> bool {
        if now >= self.next_step {
            self.steps_left = self.steps_left.saturating_sub(1);
            self.next_step = now + self.total / STEPS;
        }
        self.steps_left == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_absence_costs_one_step() {
        let (start, second) = (Instant::now(), Duration::from_secs(1));
        let mut patience = Patience::new(4 * second, start);
        let ran_out =
            [3600, 3600, 3601, 3602, 3603].map(|s| patience.has_run_out(start + s * second));
        assert_eq!(ran_out, [false, false, false, false, true]);
    }
}
