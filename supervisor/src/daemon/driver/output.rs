//! A driver's standard output and error: always drained, and bounded however much it writes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentsd_runtime::text;
use parking_lot::{Mutex, MutexGuard};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

const LINE_BYTES: usize = 1000;
const TAIL_LINES: usize = 20;
/// So many lines are logged in each period. The rest reach only the tail, and are counted.
const LINES_PER_PERIOD: u64 = 2000;
const PERIOD: Duration = Duration::from_secs(10);

/// Shared by all processes of a driver, so the last words of one outlive it.
#[derive(Clone)]
pub struct Output(Arc<Mutex<Lines>>);

struct Lines {
    driver: String,
    tail: VecDeque<String>,
    period_began: Instant,
    in_period: u64,
}

impl Output {
    pub fn new(driver: &str) -> Self {
        let (driver, tail) = (driver.to_owned(), VecDeque::new());
        Self(Arc::new(Mutex::new(Lines {
            driver,
            tail,
            period_began: Instant::now(),
            in_period: 0,
        })))
    }

    pub fn tail(&self) -> Vec<String> {
        self.lines().tail.iter().cloned().collect()
    }

    pub async fn drain(self, pipe: impl AsyncRead + Unpin) {
        let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
        while let Ok(arrived @ [_, ..]) = pipe.fill_buf().await {
            for piece in arrived.split_inclusive(|&byte| byte == b'\n') {
                // A line that is too long is given out at once, and its rest is passed over.
                let was_clipped = line.len() > LINE_BYTES;
                line.extend(piece.iter().take((LINE_BYTES + 1).saturating_sub(line.len())));
                let has_ended = piece.ends_with(b"\n");
                if !was_clipped && (has_ended || line.len() > LINE_BYTES) {
                    self.lines().push(&line);
                }
                if has_ended {
                    line.clear();
                }
            }
            let count = arrived.len();
            pipe.consume(count);
            // Lines cost more than reads, so tokio's own budget would let a flood hold up calls.
            tokio::task::yield_now().await;
        }
        if (1..=LINE_BYTES).contains(&line.len()) {
            self.lines().push(&line);
        }
    }

    fn lines(&self) -> MutexGuard<'_, Lines> {
        self.0.lock()
    }
}

impl Lines {
    fn push(&mut self, line: &[u8]) {
        let line = String::from_utf8_lossy(line);
        let line = text::clip(line.trim_end_matches(['\r', '\n']), LINE_BYTES).into_owned();
        let driver = self.driver.as_str();
        if self.period_began.elapsed() >= PERIOD {
            if let left_out @ 1.. = self.in_period.saturating_sub(LINES_PER_PERIOD) {
                tracing::warn!(driver, "{left_out} lines of its output were left out");
            }
            (self.period_began, self.in_period) = (Instant::now(), 0);
        }
        self.in_period += 1;
        if self.in_period <= LINES_PER_PERIOD {
            tracing::info!(driver, "{line}");
        } else if self.in_period == LINES_PER_PERIOD + 1 {
            tracing::warn!(
                driver,
                "it writes more than {LINES_PER_PERIOD} lines in {PERIOD:?}; leaving some out"
            );
        }
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        self.tail.push_back(line);
    }
}
