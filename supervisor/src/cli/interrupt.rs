//! Ctrl-C, for a command that has something to finish first.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::StreamExt;
use signal_hook::consts::SIGINT;
use signal_hook::{flag, low_level};
use signal_hook_tokio::Signals;

use super::failure::{Failure, Outcome};

/// Catches the first Ctrl-C. A second one ends the process, wherever it is stuck.
pub struct Interrupt {
    signals: Signals,
    pressed: Arc<AtomicBool>,
}

impl Interrupt {
    pub fn catch() -> Outcome<Self> {
        let pressed = Arc::new(AtomicBool::new(false));
        let signals = flag::register_conditional_default(SIGINT, pressed.clone())
            .and_then(|_| flag::register(SIGINT, pressed.clone()))
            .and_then(|_| Signals::new([SIGINT]))
            .map_err(|cause| Failure::io("cannot catch Ctrl-C", &cause))?;
        Ok(Self { signals, pressed })
    }

    pub async fn pressed(&mut self) {
        self.signals.next().await;
    }

    /// After a Ctrl-C, reports `outcome` and dies of the signal: only that stops a shell's loop.
    pub fn conclude(self, outcome: Outcome) -> Outcome {
        if !self.pressed.load(Ordering::SeqCst) {
            return outcome;
        }
        if let Err(failure) = outcome {
            failure.report();
        }
        low_level::emulate_default_handler(SIGINT)
            .map_err(|cause| Failure::io("cannot end on Ctrl-C", &cause))
    }
}
