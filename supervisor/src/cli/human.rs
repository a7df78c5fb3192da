//! Quantities as people read them.

use std::time::Duration;

/// Such as `3.0 MiB`.
pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

/// The two largest units of some seconds, such as `3m07s`.
pub fn age(seconds: f64) -> String {
    match Duration::try_from_secs_f64(seconds).unwrap_or_default().as_secs() {
        s @ ..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m{:02}s", s / 60, s % 60),
        s @ 3600..86_400 => format!("{}h{:02}m", s / 3600, s % 3600 / 60),
        s => format!("{}d{:02}h", s / 86_400, s % 86_400 / 3600),
    }
}

/// A short time, such as `31µs` or `1.2ms`.
pub fn elapsed(time: Duration) -> String {
    match time.as_micros() {
        micros @ ..1000 => format!("{micros}µs"),
        1000..10_000 => format!("{:.1}ms", time.as_secs_f64() * 1e3),
        10_000..1_000_000 => format!("{}ms", time.as_millis()),
        1_000_000..60_000_000 => format!("{:.1}s", time.as_secs_f64()),
        _ => age(time.as_secs_f64()),
    }
}

/// Such as `1,234,567`.
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// A command as one would type it at a shell.
pub fn command(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_else(|_| words.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn picks_the_unit() {
        let ages = [-1.0, f64::NAN, 59.9, 187.0, 3600.0, 200_000.0].map(age);
        assert_eq!(ages, ["0s", "0s", "59s", "3m07s", "1h00m", "2d07h"]);
        let times = [31, 1240, 999_999, 2_500_000].map(Duration::from_micros).map(elapsed);
        assert_eq!(times, ["31µs", "1.2ms", "999ms", "2.5s"]);
        assert_eq!([999, 1_002_003].map(count), ["999", "1,002,003"]);
        assert_eq!(size(3 << 20), "3.0 MiB");
    }
}
