//! What one agent's timers may take up. A timer counts until its last event is acknowledged.

use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::timer::Timer;

/// With [`LABEL_BYTES`], this keeps `timer.list` within one frame.
const TIMERS: usize = 100_000;
const LABEL_BYTES: usize = 8 * MIB;
const PAYLOAD_BYTES: usize = 64 * MIB;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    timers: usize,
    label_bytes: usize,
    payload_bytes: usize,
}

impl Usage {
    pub fn with(self, timer: &Timer) -> Result<Self> {
        let usage = self.apply(timer, usize::saturating_add);
        let limit = if usage.timers > TIMERS {
            format!("{TIMERS} timers")
        } else if usage.label_bytes > LABEL_BYTES {
            format!("{} MiB of callbacks and expressions", LABEL_BYTES / MIB)
        } else if usage.payload_bytes > PAYLOAD_BYTES {
            format!("{} MiB of payloads", PAYLOAD_BYTES / MIB)
        } else {
            return Ok(usage);
        };
        Err(Error::busy(format!(
            "an agent may have {limit}; cancel timers, or acknowledge their events, to make room"
        )))
    }

    pub fn without(self, timer: &Timer) -> Self {
        self.apply(timer, usize::saturating_sub)
    }

    fn apply(self, timer: &Timer, change: fn(usize, usize) -> usize) -> Self {
        Self {
            timers: change(self.timers, 1),
            label_bytes: change(self.label_bytes, timer.label_bytes()),
            payload_bytes: change(self.payload_bytes, timer.payload_bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use agentsd_runtime::syscalls::timer;
    use agentsd_runtime::wire::Payload;
    use agentsd_runtime::wire::limits::CLIENT_FRAME;

    use super::*;

    #[test]
    fn each_limit_refuses_until_room_is_made() {
        for (label, payload_bytes, fitting) in [(1, 1, TIMERS), (256, 1, 32_768), (1, MIB, 64)] {
            let callback = "c".repeat(label);
            let timer = Timer { callback, cron: None, due: None, event: None, payload_bytes };
            let full = (0..fitting).fold(Usage::default(), |usage, _| usage.with(&timer).unwrap());
            assert!(full.with(&timer).is_err());
            assert_eq!(full.without(&timer).with(&timer), Ok(full));
        }
    }

    #[test]
    fn the_longest_listing_fits_a_frame() {
        let half = "x".repeat(LABEL_BYTES / TIMERS / 2 + 1);
        let id = crate::tables::Id(u64::MAX).to_string();
        let timer = timer::Timer { id, callback: half.clone(), due: 0.5, expr: Some(half) };
        Payload::of(&timer::Timers { timers: vec![timer; TIMERS] }).fits(CLIENT_FRAME).unwrap();
    }
}
