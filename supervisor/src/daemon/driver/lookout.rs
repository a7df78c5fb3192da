//! Keeps the daemon's thread awake for a caller that makes one call straight after another, or
//! reads a stream as fast.
//!
//! Waking an idle core takes longer than all that the daemon does with a small call, and it would be
//! woken twice for each. Calls with pauses between them cost no polling, nor do many at once.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::JoinHandle;

/// The longest pause that is waited out awake, and so the most that the end of a run wastes.
const WATCH: Duration = Duration::from_micros(50);

/// A lone call has one short pause, before its answer.
const PAUSES_OF_A_RUN: u8 = 2;

/// On one core, whoever is waited for needs it.
static HAS_A_SECOND_CORE: LazyLock<bool> =
    LazyLock::new(|| std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));

#[derive(Default)]
pub struct Lookout {
    last_turn: Option<Instant>,
    short_pauses: u8,
    until: Arc<Mutex<Option<Instant>>>,
    watch: Option<JoinHandle<()>>,
}

impl Lookout {
    /// The driver's actor has had a turn, which left so many short calls open.
    pub fn on_turn(&mut self, now: Instant, short_calls: usize) {
        let is_wanted = self.is_in_a_run(now, short_calls) && *HAS_A_SECOND_CORE;
        *self.until.lock() = is_wanted.then(|| now + WATCH);
        if is_wanted && self.watch.as_ref().is_none_or(JoinHandle::is_finished) {
            self.watch = Some(tokio::spawn(keep_watch(self.until.clone())));
        }
    }

    fn is_in_a_run(&mut self, now: Instant, short_calls: usize) -> bool {
        let was_short = self.last_turn.replace(now).is_some_and(|last| now - last < WATCH);
        let goes_on = was_short && short_calls <= 1;
        self.short_pauses = if goes_on { self.short_pauses.saturating_add(1) } else { 0 };
        self.short_pauses >= PAUSES_OF_A_RUN
    }
}

async fn keep_watch(until: Arc<Mutex<Option<Instant>>>) {
    while until.lock().is_some_and(|until| Instant::now() < until) {
        // With a task to come back to, the runtime looks at its sockets and does not wait for them.
        tokio::task::yield_now().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each turn is the microseconds since the last, and the short calls that it leaves open.
    fn watches_after(turns: &[(u64, usize)]) -> Vec<bool> {
        let (mut lookout, mut now) = (Lookout::default(), Instant::now());
        Vec::from_iter(turns.iter().map(|&(pause, short_calls)| {
            now += Duration::from_micros(pause);
            lookout.is_in_a_run(now, short_calls)
        }))
    }

    #[test]
    fn only_a_run_of_single_calls_is_watched() {
        let run_then_a_pause = [(0, 1), (20, 0), (20, 1), (20, 0), (50, 1), (20, 0)];
        assert_eq!(watches_after(&run_then_a_pause), [false, false, true, true, false, false]);
        assert!(!watches_after(&[(1000, 1), (20, 0)].repeat(5)).contains(&true));
        assert!(!watches_after(&[(20, 2); 5]).contains(&true));
    }

    #[tokio::test]
    async fn a_watch_ends_though_no_turn_follows() {
        let until = Instant::now() + WATCH;
        keep_watch(Arc::new(Mutex::new(Some(until)))).await;
        assert!(Instant::now() >= until);
    }
}
