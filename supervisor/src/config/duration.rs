//! Durations as people type them.

use std::time::Duration;

use agentsd_runtime::text::quote;
use jiff::{Span, SpanRelativeTo};

/// Reads `500ms`, `1.5 s`, `1m30s` or `2 minutes`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let spelt = text.trim().to_lowercase();
    // Is `1,500ms` one and a half milliseconds, or a thousand times that?
    let ambiguous =
        spelt.as_bytes().windows(2).any(|two| two[0] == b',' && two[1].is_ascii_digit());
    let duration = match spelt.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) if ambiguous => None,
        Err(_) => with_units(&spelt),
    };
    duration.ok_or_else(|| {
        format!("{} is not a duration; write one like 500ms, 1.5s or 2m30s", quote(text))
    })
}

fn with_units(text: &str) -> Option<Duration> {
    let zero = if text.starts_with('.') { "0" } else { "" };
    let span: Span = format!("{zero}{text}").parse().ok()?;
    span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
}

/// Text that [`parse_duration`] reads back exactly.
pub fn spell(duration: Duration) -> String {
    let spelt = jiff::SignedDuration::try_from(duration).unwrap_or(jiff::SignedDuration::MAX);
    format!("{spelt:#}")
}
