//! The `supervision` section.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::Supervision;
use super::duration::{parse_duration, spell};
use super::field::Field;
use super::places::Places;

/// Less would spin, or kill healthy drivers; more is a slip of the unit.
const SENSIBLE: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_hours(24);

pub fn durations(of: &mut Supervision) -> [(&'static str, &mut Duration); 6] {
    [
        ("ping_interval", &mut of.ping_interval),
        ("ping_timeout", &mut of.ping_timeout),
        ("start_timeout", &mut of.start_timeout),
        ("drain_timeout", &mut of.drain_timeout),
        ("stable_after", &mut of.stable_after),
        ("backoff_max", &mut of.backoff_max),
    ]
}

/// The timings, and the `on_event` command.
pub fn resolve(section: Option<Field>, places: &Places) -> (Supervision, Option<Vec<String>>) {
    let mut supervision = Supervision::default();
    let Some(section) = section else { return (supervision, None) };
    let mut keys = Vec::new();
    for (key, duration) in durations(&mut supervision) {
        keys.push(key);
        *duration = section.get(key).and_then(|field| field.parse(sensible)).unwrap_or(*duration);
    }
    keys.push("on_event");
    section.expect_keys(&keys);
    (supervision, section.get("on_event").and_then(|field| places.command(&field)))
}

fn sensible(text: &str) -> Result<Duration, String> {
    let duration = parse_duration(text)?;
    if !SENSIBLE.contains(&duration) {
        let [given, least, most] = [duration, *SENSIBLE.start(), *SENSIBLE.end()].map(spell);
        return Err(format!("{given} is out of range; give from {least} to {most}"));
    }
    Ok(duration)
}
