//! Times and zones as callers give them. Inside the driver, a time is Unix seconds from 0 up.

use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::timer::{Moment, Time};
use agentsd_runtime::{Error, Result, text};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use parking_lot::Mutex;

/// No timer fires later. This bounds the search for a firing that never comes, and turns away
/// times given in milliseconds.
pub const LAST_YEAR: u16 = 2199;
/// The first second after [`LAST_YEAR`], in UTC.
const END_OF_TIME: f64 = 7_258_118_400.0;

const MACHINE_ZONE_TRUSTED_FOR: Duration = Duration::from_secs(60);

pub fn tell(zone: &TimeZone) -> Time {
    let now = Timestamp::now();
    let offset = zone.to_offset(now);
    Time {
        timestamp: now.as_duration().as_secs_f64(),
        iso: format!("{:.6}", now.display_with_offset(offset)),
        zone: zone.iana_name().map_or_else(|| offset.to_string(), str::to_owned),
    }
}

/// The zone called `name`, or else the machine's.
pub fn zone(name: Option<&str>) -> Result<TimeZone> {
    let Some(name) = name else { return Ok(machine_zone()) };
    TimeZone::get(name).map_err(|_| {
        let known: Vec<_> = jiff::tz::db().available().collect();
        let hint = match text::nearest(name, known.iter().map(|known| known.as_str())) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "give an IANA name, such as `Europe/Paris` or `UTC`".to_owned(),
        };
        Error::invalid(format!("`zone`: there is no time zone {}; {hint}", text::quote(name)))
    })
}

/// jiff remembers a zone that it found, but would look for a missing one on every call.
pub fn machine_zone() -> TimeZone {
    static KNOWN: Mutex<Option<(Instant, TimeZone)>> = Mutex::new(None);

    let mut known = KNOWN.lock();
    known.take_if(|(since, _)| since.elapsed() > MACHINE_ZONE_TRUSTED_FOR);
    let look = || (Instant::now(), TimeZone::try_system().unwrap_or(TimeZone::UTC));
    known.get_or_insert_with(look).1.clone()
}

/// The time that the argument `name` gives.
pub fn time_of(name: &str, moment: &Moment) -> Result<f64> {
    let time = match moment {
        Moment::Unix(time) => *time,
        Moment::Text(given) => {
            let parsed = given.parse::<Timestamp>().map_err(|_| {
                Error::invalid(format!(
                    "`{name}`: {} is not a time; give a Unix time as a number, or RFC 3339 text \
                     with its offset, such as `2030-01-31T09:00:00Z`",
                    text::quote(given)
                ))
            })?;
            parsed.as_duration().as_secs_f64()
        }
    };
    if !(0.0..END_OF_TIME).contains(&time) {
        return Err(Error::invalid(format!(
            "`{name}` is {time:?}, which is not in the years 1970 to {LAST_YEAR}; a Unix time is \
             in seconds"
        )));
    }
    // Negative zero would sort after every other time.
    Ok(time.abs())
}

pub fn after_delay(delay: f64, now: f64) -> Result<f64> {
    if delay >= 0.0 && now + delay < END_OF_TIME {
        return Ok(now + delay);
    }
    Err(Error::invalid(format!(
        "`delay` is {delay:?}; give seconds, 0 or more, that end by the year {LAST_YEAR}"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_ends_with_the_last_year() {
        let at = |text: String| time_of("at", &Moment::Text(text));
        assert_eq!(at(format!("{LAST_YEAR}-12-31T23:59:59Z")), Ok(END_OF_TIME - 1.0));
        assert!(at(format!("{}-01-01T00:00:00Z", LAST_YEAR + 1)).is_err());
    }
}
