//! The wall clock, as calls and records give it.

use std::time::{Duration, UNIX_EPOCH};

/// The Unix time in seconds.
pub fn now() -> f64 {
    since_epoch().as_secs_f64()
}

/// The same, exactly. A clock that is set before 1970 reads zero.
pub fn since_epoch() -> Duration {
    UNIX_EPOCH.elapsed().unwrap_or_default()
}
