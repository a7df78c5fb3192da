//! Helpers for messages that people read.

use std::borrow::Cow;

use crate::{Error, Result};

/// No name of ours is this long, and comparing costs the product of the lengths.
const LONGEST_NAME: usize = 128;

/// The candidate that `typed` most likely misspells, if any comes close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if typed.len() > LONGEST_NAME {
        return None;
    }
    let typed = typed.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let (shorter, longer) =
            (typed.len().min(candidate.len()), typed.len().max(candidate.len()));
        let share = shorter as f64 / longer as f64;
        if shorter > 2 && (candidate.contains(&typed) || typed.contains(&candidate)) {
            return share.max(0.5) + share / 100.0;
        }
        // An agent can ask for this with every call, so what cannot come close is not compared.
        let is_hopeless = share < 0.5;
        if is_hopeless {
            0.0
        } else {
            1.0 - strsim::osa_distance(&typed, &candidate) as f64 / longer as f64
        }
    };
    let scored = candidates.into_iter().map(|candidate| (likeness(candidate), candidate));
    let best = scored.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
    (best.0 >= 0.5).then_some(best.1)
}

/// The end of a message about a wrong name: the nearest right one, or else all of them.
pub fn suggest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<&str> = candidates.into_iter().collect();
    match nearest(typed, candidates.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None if candidates.is_empty() => "there are none".to_owned(),
        None => format!("the choices are {}", candidates.join(", ")),
    }
}

/// Refuses the argument `name` if it has more than `limit` bytes.
pub fn check_length(name: &str, text: &str, limit: usize, cure: &str) -> Result<()> {
    if text.len() <= limit {
        return Ok(());
    }
    let length = text.len();
    Err(Error::too_large(format!("`{name}` has {length} bytes, and the limit is {limit}; {cure}")))
}

/// At most `limit` bytes of `text`, with an ellipsis where it was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit)]).into()
}

/// A name from outside, short enough to quote in a message.
pub fn quote(name: &str) -> String {
    format!("`{}`", clip(name, LONGEST_NAME))
}

/// `text` on one line, with nothing in it that a terminal or a log reader would act on.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if acts(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_nearest_spelling() {
        let names = ["path", "offset", "length", "ping_interval", "ping_timeout"];
        for (typed, expected) in [
            ("pth", Some("path")),
            ("PATH", Some("path")),
            ("lenght", Some("length")),
            ("file_path", Some("path")),
            ("timeout", Some("ping_timeout")),
            ("banana", None),
        ] {
            assert_eq!(nearest(typed, names), expected, "{typed}");
        }
    }

    #[test]
    fn clips_between_characters() {
        assert_eq!(clip("界界", 4), "界…");
    }

    #[test]
    fn escapes_what_a_terminal_would_act_on() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}é"), "a\\u{1b}[2J\\nb\\u{202e}é");
    }
}
