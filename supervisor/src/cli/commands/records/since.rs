//! A moment in the past, as people type it.

use agentsd_runtime::text::quote;
use jiff::civil::{Date, Time};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, ZonedDateTime};

use crate::config::parse_duration;

/// A bare number this large is a Unix time, as `--json` prints it, and no count of seconds.
const EARLIEST_UNIX_TIME: f64 = 1e9;

const DAYS: [&str; 7] = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b", "%d %B", "%b %d", "%B %d"];
const TIMES: [&str; 5] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%I%p"];

/// The Unix time.
pub fn parse(text: &str) -> Result<f64, String> {
    resolve(text, &ZonedDateTime::now())
}

fn resolve(text: &str, now: &ZonedDateTime) -> Result<f64, String> {
    let spelt = text.trim().to_lowercase();
    let moment = || text.trim().parse().ok().or_else(|| on_the_calendar(&spelt, now));
    let time = unix_time(&spelt).or_else(|| moment().map(seconds)).or_else(|| ago(&spelt, now));
    time.ok_or_else(|| {
        format!(
            "{} is not a time; write one like 10m, `2 days ago`, 14:30, `yesterday 9pm` or \
             `2027-01-31 14:30`, with the year first",
            quote(text)
        )
    })
}

fn unix_time(text: &str) -> Option<f64> {
    let time: f64 = text.trim_start_matches('@').parse().ok()?;
    // Any larger, and it is in milliseconds.
    (time < 100.0 * EARLIEST_UNIX_TIME && (time >= EARLIEST_UNIX_TIME || text.starts_with('@')))
        .then_some(time)
}

fn ago(text: &str, now: &ZonedDateTime) -> Option<f64> {
    let length = text.trim_start_matches('-').trim_end_matches("ago").trim();
    let now_seconds = seconds(now.timestamp());
    let time = match parse_duration(length) {
        Ok(duration) => now_seconds - duration.as_secs_f64(),
        // Months and years have a length only from a given day.
        Err(_) => {
            let span: Span = length.parse().ok()?;
            span.to_duration(SpanRelativeTo::days_are_24_hours()).err()?;
            seconds(now.checked_sub(span).ok()?.timestamp())
        }
    };
    (time >= 0.0).then_some(time)
}

/// A day, a time of day, or both. What is left open is filled in with the latest that is past.
fn on_the_calendar(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    if text == "now" {
        return Some(now.timestamp());
    }
    let (text, now) = match text.strip_suffix("utc").or_else(|| text.strip_suffix("gmt")) {
        Some(rest) => (rest, now.with_time_zone(TimeZone::UTC)),
        None => (text, now.clone()),
    };
    if let Ok(civil) = text.trim().parse::<jiff::civil::DateTime>() {
        return now.time_zone().to_timestamp(civil).ok();
    }
    let words: Vec<&str> = text.split([' ', ',']).filter(|w| !["", "at"].contains(w)).collect();
    (0..=words.len()).find_map(|split| {
        let (day, time) = (words[..split].join(" "), words[split..].concat());
        let time =
            if time.is_empty() && split > 0 { Time::midnight() } else { time_of_day(&time)? };
        let day = match split {
            0 if time > now.time() => now.date().yesterday().ok()?,
            0 => now.date(),
            _ => date(&day, now.date())?,
        };
        now.time_zone().to_timestamp(day.to_datetime(time)).ok()
    })
}

fn time_of_day(text: &str) -> Option<Time> {
    TIMES.iter().find_map(|format| Time::strptime(format, text).ok())
}

fn date(text: &str, today: Date) -> Option<Date> {
    match text {
        "today" => return Some(today),
        "yesterday" => return today.yesterday().ok(),
        _ => {}
    }
    if let Some(weekday) = ["%A", "%a"].iter().find_map(|f| strtime::parse(f, text).ok()?.weekday())
    {
        return today.tomorrow().ok()?.nth_weekday(-1, weekday).ok();
    }
    let formats = DAYS.iter().flat_map(|&format| [format.to_owned(), format!("{format} %Y")]);
    formats.filter_map(|format| strtime::parse(format, text).ok()).find_map(|f| complete(&f, today))
}

fn complete(fields: &BrokenDownTime, today: Date) -> Option<Date> {
    let (month, day) = (fields.month()?, fields.day()?);
    let is_ahead = (month, day) > (today.month(), today.day());
    let year = fields.year().unwrap_or(today.year() - i16::from(is_ahead));
    // `01/02/03` is not the year 1.
    Date::new(year, month, day).ok().filter(|_| year >= 1970)
}

fn seconds(time: Timestamp) -> f64 {
    time.as_microsecond() as f64 / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(text: &str) -> Result<String, String> {
        // A Wednesday.
        let now: ZonedDateTime = "2027-03-10T12:00:00+02:00[+02:00]".parse().unwrap();
        let time = jiff::SignedDuration::from_secs_f64(resolve(text, &now)?);
        let time =
            Timestamp::from_duration(time).unwrap().to_zoned_datetime(now.time_zone().clone());
        Ok(time.strftime("%F %T").to_string())
    }

    #[test]
    fn reads_what_people_type() {
        for (spellings, expected) in [
            (
                &["90m", "1.5h", "-90 min", "1 hour 30 minutes ago", "5400"][..],
                "2027-03-10 10:30:00",
            ),
            (
                &["10:30", "10:30am", "10:30 AM", "today at 10:30", "8:30 UTC"],
                "2027-03-10 10:30:00",
            ),
            (&["21:00", "9pm", "yesterday 9 pm", "Tuesday 21:00", "15h"], "2027-03-09 21:00:00"),
            (&["today", "wed", "2027-03-10", "2027/3/10", "20270310"], "2027-03-10 00:00:00"),
            (&["Mar 10", "10 March", "March 10, 2027", "10 mar 2027"], "2027-03-10 00:00:00"),
            (&["dec 24 18:00", "2026-12-24 18:00", "2026-12-24T18:00:00"], "2026-12-24 18:00:00"),
            (
                &["2026-12-24T16:00Z", "2026-12-24 17:00+01:00", "@1798128000"],
                "2026-12-24 18:00:00",
            ),
            (&["1798128000.25", "2026-12-24 16:00:00 UTC"], "2026-12-24 18:00:00"),
            (&["1 month ago", "4 weeks", "28d"], "2027-02-10 12:00:00"),
            (&["now", "0"], "2027-03-10 12:00:00"),
        ] {
            for text in spellings {
                assert_eq!(resolved(text).as_deref(), Ok(expected), "{text}");
            }
        }
    }

    #[test]
    fn refuses_what_it_would_have_to_guess() {
        for text in ["", "soon", "01/02/2027", "01/02/03", "2027-02-30", "25:00", "1,500s", "@nan"]
        {
            assert!(resolved(text).is_err(), "{text}: {:?}", resolved(text));
        }
        assert!(resolved("1798128000000").is_err());
    }
}
