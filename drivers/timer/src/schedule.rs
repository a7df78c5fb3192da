//! A cron expression in a time zone: when it fires, and how often it has.

use agentsd_runtime::{Error, Result, text};
use croner::parser::{CronParser, FixedTimeRule};
use croner::{Cron, CronError, YEAR_UPPER_LIMIT};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::clock::LAST_YEAR;

const DAY: i64 = 24 * 3600;

pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    pub fn parse(expr: &str, zone: TimeZone) -> Result<Self> {
        let parser = CronParser::builder()
            // `0/15`, as Quartz and AWS write it.
            .sloppy_ranges(true)
            // So `30 2,14` and `30 1,13` are neither skipped nor doubled when the clocks change.
            .fixed_time_rule(FixedTimeRule::NoWildcard);
        let cron = parser.build().parse(expr).and_then(end_with_last_year).map_err(|cause| {
            Error::invalid(format!(
                "`expr`: {} is not a cron expression ({}); write `[second] minute hour day month \
                 weekday [year]`, such as `0 9 * * 1-5`, or a name such as `@daily`",
                text::quote(expr),
                cause.to_string().trim_end_matches('.'),
            ))
        })?;
        Ok(Self { cron, zone })
    }

    /// The firings later than `after`.
    pub fn after(&self, after: f64) -> impl Iterator<Item = f64> {
        let next = |second| self.next(second).map(|firing| firing.timestamp().as_second());
        std::iter::successors(next(whole(after)), move |&last| next(last)).map(|time| time as f64)
    }

    /// How many firings are later than `after` and no later than `until`.
    ///
    /// Within one day and one UTC offset, they are every combination of the expression's hours,
    /// minutes and seconds. So this takes a step for each day, and not for each firing.
    pub fn count(&self, after: f64, until: f64) -> u64 {
        let (mut counted_to, until, mut count) = (whole(after), whole(until), 0);
        while counted_to < until
            && let Some(first) = self.next(counted_to)
            && let start = first.timestamp().as_second()
            && start <= until
        {
            let start_of_day = start - second_of_day(&first);
            let shift = self.zone.following(first.timestamp()).next();
            let shift = shift.map_or(i64::MAX, |shift| shift.timestamp().as_second());
            counted_to = until.min(start_of_day + DAY - 1).min(shift - 1);
            // `first` counts by itself: moved out of a skipped hour, it matches no combination.
            count += 1 + self.daily_count(counted_to - start_of_day)
                - self.daily_count(start - start_of_day);
        }
        count
    }

    fn next(&self, after: i64) -> Option<ZonedDateTime> {
        let after = Timestamp::from_second(after).ok()?.to_zoned_datetime(self.zone.clone());
        self.cron.find_next_occurrence(&after, false).ok()
    }

    /// How many matching times of day there are, up to and including `second_of_day`.
    fn daily_count(&self, second_of_day: i64) -> u64 {
        let pattern = &self.cron.pattern;
        let fields = [
            (&pattern.seconds, second_of_day % 60),
            (&pattern.minutes, second_of_day / 60 % 60),
            (&pattern.hours, second_of_day / 3600),
        ];
        // Each field is a digit, whose base is the number of its values.
        let (mut count, mut place) = (1, 1);
        for (field, reached) in fields {
            let values = field.values();
            let below = values.partition_point(|&value| i64::from(value) < reached);
            let matches = values.get(below).is_some_and(|&value| i64::from(value) == reached);
            count = below * place + if matches { count } else { 0 };
            place *= values.len();
        }
        count as u64
    }
}

/// croner would search three thousand years for a firing that never comes.
fn end_with_last_year(mut cron: Cron) -> Result<Cron, CronError> {
    /// croner's flag for a value that matches, which it does not export.
    const MATCHES: u8 = 1;

    for year in (LAST_YEAR + 1..).take_while(|&year| i32::from(year) <= YEAR_UPPER_LIMIT) {
        cron.pattern.years.unset_bit(year, MATCHES)?;
    }
    Ok(cron)
}

fn second_of_day(time: &ZonedDateTime) -> i64 {
    i64::from(time.hour()) * 3600 + i64::from(time.minute()) * 60 + i64::from(time.second())
}

#[expect(clippy::cast_possible_truncation, reason = "cron has no fractions of a second")]
fn whole(time: f64) -> i64 {
    time as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(expr: &str, zone: &str) -> Schedule {
        Schedule::parse(expr, TimeZone::get(zone).unwrap()).unwrap()
    }

    fn time(text: &str) -> f64 {
        text.parse::<Timestamp>().unwrap().as_second() as f64
    }

    #[test]
    fn counting_agrees_with_stepping_while_the_clocks_change() {
        let expressions = [
            "30 2 * * *",
            "30 1,13 * * *",
            "0,30 0-3 * * *",
            "59 59 23 * * *",
            "*/7 * * * *",
            "10,50 */20 1-2 * * *",
            "0 0 * * 0",
        ];
        let changes = [
            ("America/New_York", "2027-03-14T07:00:00Z"),
            ("America/New_York", "2027-11-07T06:00:00Z"),
            // By half an hour; at midnight, both ways; by a whole day.
            ("Australia/Lord_Howe", "2027-04-03T15:00:00Z"),
            ("America/Santiago", "2027-04-04T03:00:00Z"),
            ("America/Santiago", "2027-09-05T04:00:00Z"),
            ("Pacific/Apia", "2011-12-30T10:00:00Z"),
        ];
        for (expr, (zone, change)) in expressions.iter().flat_map(|e| changes.map(|c| (e, c))) {
            let (schedule, change) = (schedule(expr, zone), time(change));
            for start in [-100_000.0, -1800.0, 0.0, 900.5].map(|offset| change + offset) {
                let firings = schedule.after(start).take_while(|&time| time < change + 100_000.0);
                let firings: Vec<_> = firings.collect();
                for end in [-1.0, 0.0, 1800.0, 3600.0, 99_999.0].map(|offset| change + offset) {
                    let stepped = firings.partition_point(|&firing| firing <= end) as u64;
                    assert_eq!(schedule.count(start, end), stepped, "{expr} {zone} {start} {end}");
                }
            }
        }
    }

    #[test]
    fn counts_a_year_of_seconds() {
        let (start, year) = (time("2027-01-01T12:34:56Z"), 365 * 24 * 3600);
        let every_second = schedule("* * * * * *", "America/New_York");
        assert_eq!(every_second.count(start, start + year as f64), year);
    }

    #[test]
    fn nothing_fires_after_the_last_year() {
        let last = schedule("@yearly", "UTC").after(0.0).last();
        assert_eq!(last, Some(time(&format!("{LAST_YEAR}-01-01T00:00:00Z"))));
    }
}
