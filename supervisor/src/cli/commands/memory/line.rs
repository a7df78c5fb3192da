//! One key of an export: `{"key": …, "value": …, "expires": …}`.

use agentsd_runtime::Any;
use agentsd_runtime::syscalls::memory::{KEY_BYTES, LONGEST_TTL, VALUE};
use agentsd_runtime::text::{clip, quote, suggest};
use agentsd_runtime::wire::Payload;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::value::{self, Object};
use crate::cli::json;

const SHAPE: &str = r#"each line is one object, such as {"key": "a", "value": 1}"#;
const FIELDS: [&str; 4] = ["format", "key", "value", "expires"];
/// A line that states no `format` has the first, so that one is easy to write by hand.
const FORMAT: u32 = 1;

/// An `expires` below this was meant as a duration, and would silently drop its key.
const EARLIEST_EXPIRY: f64 = 1e9;

#[derive(Serialize, Deserialize)]
pub struct Line {
    pub key: String,
    pub value: Any,
    /// A Unix time.
    pub expires: Option<f64>,
}

impl Line {
    pub fn to_text(&self) -> String {
        let mut line = json!({"key": self.key});
        line["value"] = value::to_json(&self.value.0);
        if let Some(expires) = self.expires {
            line["expires"] = expires.into();
        }
        json::line(&line)
    }

    /// The error gives the cause and the cure.
    pub fn parse(text: &str, now: f64) -> Result<Self, String> {
        let Object(fields) = serde_json::from_str(text).map_err(|error| explain(text, &error))?;
        let [format, key, value, expires] =
            FIELDS.map(|wanted| Some(fields.iter().find(|(name, _)| name == wanted)?.1));
        // The other fields of a newer line would only bury this message.
        match format.map_or(Ok(FORMAT), value::parse) {
            Ok(FORMAT) => {}
            Ok(newer) if newer > FORMAT => {
                return Err(format!(
                    "it has format {newer}, and this agentsd reads only {FORMAT}; upgrade agentsd"
                ));
            }
            _ => return Err(format!("`format` is not {FORMAT}; leave it out")),
        }
        if let Some((name, _)) = fields.iter().find(|(name, _)| !FIELDS.contains(&name.as_str())) {
            return Err(format!("unknown field {}; {}", quote(name), suggest(name, FIELDS)));
        }
        let missing = |name| format!("it has no `{name}`; {SHAPE}");

        let key: String = value::parse(key.ok_or_else(|| missing("key"))?)
            .map_err(|_| "`key` is not text; put it in double quotes")?;
        if !(1..=KEY_BYTES).contains(&key.len()) {
            return Err(format!("`key` has {} bytes; give it 1 to {KEY_BYTES}", key.len()));
        }
        let value = value::from_json(value.ok_or_else(|| missing("value"))?, 0)
            .map_err(|cause| format!("in `value`, {cause}"))?;
        Payload::of(&value)
            .fits(VALUE)
            .map_err(|cause| format!("`value` is too large ({cause}); split it over keys"))?;
        let plausible = |time: f64| (EARLIEST_EXPIRY..now + LONGEST_TTL).contains(&time);
        let expires = match expires.map_or(Ok(None), value::parse::<Option<f64>>) {
            Ok(expires) if expires.is_none_or(plausible) => expires,
            _ => {
                return Err(format!(
                    "`expires` is not a Unix time in seconds; give a number such as {now:.0}, or \
                     leave it out to keep the key"
                ));
            }
        };
        Ok(Self { key, value: Any(value), expires })
    }
}

/// Quotes where the JSON goes wrong, and knows the usual reasons.
fn explain(text: &str, error: &serde_json::Error) -> String {
    let rest = &text[text.floor_char_boundary(error.column().saturating_sub(1))..];
    let cure = match rest {
        _ if text.starts_with('[') => "for an array of keys, `jq -c '.[]'` puts each on a line",
        _ if rest.starts_with("NaN") || rest.starts_with("Infinity") => {
            r#"JSON has no such number; write {"$float": "NaN"}, "Infinity" or "-Infinity""#
        }
        _ if text.contains("}\r{") => "end each line with LF or CRLF, not a lone CR",
        _ => SHAPE,
    };
    let (cause, column) = (value::cause_of(error), error.column().max(1));
    format!("{cause} at column {column}, near {}; {cure}", quote(&clip(rest, 20)))
}
