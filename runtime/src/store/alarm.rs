//! Runs a store's upkeep at the wall-clock time that it falls due, and at no other.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use tokio::net::unix::pipe;

use crate::{Code, Error, Result};

/// Between tries of upkeep that fails, as on a full disk.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// An absolute timer on the kernel's wall clock, which stays right across a suspend or a step of
/// that clock without ever polling.
#[derive(Clone)]
pub struct Alarm(Arc<Shared>);

struct Shared {
    /// A timerfd. It reads like a pipe, and tokio's general wrapper would need `unsafe`.
    timer: pipe::Receiver,
    /// Infinite while the timer is not set.
    set_for: Mutex<f64>,
}

impl Alarm {
    pub fn new() -> Result<Self> {
        let failed = |cause| Error::from_io("cannot create a timer", cause);
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let timer = time::timerfd_create(TimerfdClockId::Realtime, flags).map_err(Into::into);
        let timer = timer.and_then(pipe::Receiver::from_owned_fd_unchecked);
        Ok(Self(Arc::new(Shared { timer: timer.map_err(failed)?, set_for: f64::INFINITY.into() })))
    }

    /// Has the upkeep run no later than the Unix time `due`. Call it inside the write that makes
    /// the work, which a cancel cannot cut short; the upkeep queues behind that write.
    pub fn ring_by(&self, due: f64) {
        let mut set_for = self.0.set_for.lock();
        if due >= *set_for {
            return;
        }
        // A time of zero would disarm the timer.
        let at = Duration::try_from_secs_f64(due.max(1.0)).ok();
        let Some(it_value) = at.and_then(|at| Timespec::try_from(at).ok()) else { return };
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        if time::timerfd_settime(&self.0.timer, TimerfdTimerFlags::ABSTIME, &setting).is_ok() {
            *set_for = due;
        }
    }

    /// Runs `upkeep` now and at each ring, until the store closes. It says when more is due.
    pub async fn run<Done: Future<Output = Result<Option<f64>>>>(
        self,
        mut upkeep: impl FnMut() -> Done,
    ) {
        let mut failing = false;
        loop {
            match upkeep().await {
                Ok(due) => {
                    failing = false;
                    self.ring_by(due.unwrap_or(f64::INFINITY));
                    self.rung().await;
                }
                Err(error) if error.code == Code::Moved => return,
                Err(error) => {
                    if !std::mem::replace(&mut failing, true) {
                        error.log("work that is due must wait");
                    }
                    tokio::time::sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    async fn rung(&self) {
        while self.0.timer.readable().await.is_ok() {
            match self.0.timer.try_read(&mut [0; 8]) {
                Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
                _ => break,
            }
        }
        *self.0.set_for.lock() = f64::INFINITY;
    }
}
