//! Any MessagePack value as JSON, with nothing lost. What JSON cannot say is an object with one key,
//! which is one of [`TAGS`].

use std::collections::HashSet;
use std::fmt;

use agentsd_runtime::text::{clip, quote};
use agentsd_runtime::wire::Payload;
use agentsd_runtime::wire::limits::CLIENT_FRAME;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rmpv::Value;
use serde::de::{self, Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};

const BYTES: &str = "$bytes";
const FLOAT: &str = "$float";
const MAP: &str = "$map";
/// For the rest: extensions, 32-bit floats, and a NaN with bits of its own.
const MSGPACK: &str = "$msgpack";
const TAGS: [&str; 4] = [BYTES, FLOAT, MAP, MSGPACK];

const NAN: f64 = f64::from_bits(0x7ff8 << 48);
const FLOAT_WORDS: [(&str, f64); 3] =
    [("NaN", NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

pub fn to_json(value: &Value) -> Json {
    let word = |n: f64| FLOAT_WORDS.iter().find(|(_, known)| known.to_bits() == n.to_bits());
    match value {
        Value::Nil => Json::Null,
        Value::Boolean(flag) => json!(flag),
        Value::Integer(n) => n.as_u64().map_or_else(|| json!(n.as_i64()), Json::from),
        Value::F64(number) if number.is_finite() => json!(number),
        Value::F64(number) if let Some((word, _)) = word(*number) => json!({FLOAT: word}),
        Value::String(text) if let Some(text) = text.as_str() => json!(text),
        Value::Binary(bytes) => json!({BYTES: BASE64.encode(bytes)}),
        Value::Array(items) => items.iter().map(to_json).collect(),
        Value::Map(entries) if is_plain(entries) => entries
            .iter()
            .map(|(key, value)| (key.as_str().unwrap_or(""), to_json(value)))
            .collect(),
        Value::Map(entries) => {
            let pairs = entries.iter().map(|(k, v)| Json::Array(vec![to_json(k), to_json(v)]));
            [(MAP, pairs.collect::<Json>())].into_iter().collect()
        }
        _ => json!({MSGPACK: BASE64.encode(Payload::of(value).as_bytes())}),
    }
}

/// Whether the keys are distinct strings, and the whole would not pass for a tag.
fn is_plain(entries: &[(Value, Value)]) -> bool {
    let mut seen = HashSet::new();
    let is_tag = |key| entries.len() == 1 && TAGS.contains(&key);
    entries.iter().all(|(key, _)| key.as_str().is_some_and(|key| !is_tag(key) && seen.insert(key)))
}

/// Works on the text, because a parsed JSON value has already rounded a long integer and dropped a
/// repeated key.
pub fn from_json(raw: &RawValue, depth: usize) -> Result<Value, String> {
    if depth > CLIENT_FRAME.depth {
        return Err(format!("it nests more than {} deep; flatten it", CLIENT_FRAME.depth));
    }
    let inner = |raw| from_json(raw, depth + 1);
    Ok(match raw.get().as_bytes().first() {
        Some(b'n') => Value::Nil,
        Some(b't' | b'f') => parse::<bool>(raw)?.into(),
        Some(b'"') => parse::<String>(raw)?.into(),
        Some(b'[') => parse::<Vec<_>>(raw)?.into_iter().map(inner).collect::<Result<_, _>>()?,
        Some(b'{') => match &parse::<Object<'_>>(raw)?.0[..] {
            [(tag, raw)] if tag == MAP => {
                let pairs: Vec<(_, _)> =
                    parse(raw).map_err(|_| malformed(MAP, "[key, value] pairs"))?;
                let pairs = pairs.into_iter().map(|(k, v)| Ok((inner(k)?, inner(v)?)));
                Value::Map(pairs.collect::<Result<_, String>>()?)
            }
            [(tag, raw)] if TAGS.contains(&tag.as_str()) => tagged(tag, raw)?,
            entries => {
                let pairs = entries.iter().map(|(k, v)| Ok((k.as_str().into(), inner(v)?)));
                Value::Map(pairs.collect::<Result<_, String>>()?)
            }
        },
        _ => number(raw.get())?,
    })
}

fn tagged(tag: &str, raw: &RawValue) -> Result<Value, String> {
    let text = parse::<String>(raw).ok();
    let bytes = || BASE64.decode(text.as_ref()?).ok();
    let (value, expected) = match tag {
        BYTES => (bytes().map(Value::Binary), "base64"),
        FLOAT => {
            let word = FLOAT_WORDS.iter().find(|(word, _)| Some(*word) == text.as_deref());
            (word.map(|&(_, number)| number.into()), r#""NaN", "Infinity" or "-Infinity""#)
        }
        _ => (bytes().and_then(|bytes| one_value(&bytes)), "one MessagePack value in base64"),
    };
    value.ok_or_else(|| malformed(tag, expected))
}

fn one_value(mut bytes: &[u8]) -> Option<Value> {
    let value = rmpv::decode::read_value_with_max_depth(&mut bytes, 4 * CLIENT_FRAME.depth);
    value.ok().filter(|_| bytes.is_empty())
}

fn number(text: &str) -> Result<Value, String> {
    let value = if text.contains(['.', 'e', 'E']) {
        text.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::from)
    } else {
        text.parse::<u64>().map(Value::from).or_else(|_| text.parse::<i64>().map(Value::from)).ok()
    };
    value.ok_or_else(|| format!("{} does not fit in 64 bits; write it as text", clip(text, 40)))
}

fn malformed(tag: &str, expected: &str) -> String {
    format!("`{tag}` must hold {expected}; a map that has only that key goes under `{MAP}`")
}

pub fn parse<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Result<T, String> {
    serde_json::from_str(raw.get()).map_err(|error| cause_of(&error))
}

/// Without the position, which is not the file's.
pub fn cause_of(error: &serde_json::Error) -> String {
    let text = error.to_string();
    clip(text.rsplit_once(" at line ").map_or(&text, |(cause, _)| cause), 200).into_owned()
}

/// An object's entries in their order, with no key twice.
pub struct Object<'a>(pub Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Object<'de>, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                let entries: Vec<(String, _)> = entries.collect::<Result<_, _>>()?;
                let mut seen = HashSet::new();
                if let Some((key, _)) = entries.iter().find(|(key, _)| !seen.insert(key)) {
                    return Err(de::Error::custom(format!("{} comes twice; keep one", quote(key))));
                }
                Ok(Object(entries))
            }
        }

        deserializer.deserialize_map(Visitor)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::cli::json;

    fn read(text: &str) -> Result<Value, String> {
        from_json(serde_json::from_str(text).unwrap(), 0)
    }

    fn any_value() -> impl Strategy<Value = Value> {
        let bytes = || prop::collection::vec(any::<u8>(), 0..20);
        let leaf = prop_oneof![
            Just(Value::Nil),
            any::<u64>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            prop::num::f64::ANY.prop_map(Value::F64),
            prop::num::f32::ANY.prop_map(Value::F32),
            ".{0,4}|\\$(bytes|map|float|msgpack)".prop_map(Value::from),
            bytes().prop_map(Value::Binary),
            (any::<i8>(), bytes()).prop_map(|(kind, data)| Value::Ext(kind, data)),
        ];
        leaf.prop_recursive(4, 40, 4, |inner| {
            let key = prop_oneof!["[ab]|\\$map|\\$bytes".prop_map(Value::from), inner.clone()];
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Array),
                prop::collection::vec((key, inner), 0..4).prop_map(Value::Map),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_value_comes_back_bit_for_bit(value in any_value()) {
            let back = read(&json::line(&to_json(&value))).unwrap();
            prop_assert_eq!(Payload::of(&back), Payload::of(&value));
        }
    }

    #[test]
    fn plain_values_stay_plain() {
        let text = r#"{"z":[18446744073709551615,-1,1.0,-0.0,null,true],"a":{"$ref":"é"}}"#;
        assert_eq!(json::line(&to_json(&read(text).unwrap())), text);
    }

    #[test]
    fn the_deepest_value_comes_back() {
        let value = (0..62).fold(Value::Nil, |inner, _| Value::Map(vec![(1.into(), inner)]));
        assert_eq!(read(&json::line(&to_json(&value))), Ok(value));
    }

    #[test]
    fn refuses_what_it_could_only_approximate() {
        let deep = "[".repeat(10_000) + &"]".repeat(10_000);
        for (text, expected) in [
            ("18446744073709551616", "does not fit in 64 bits"),
            ("[1e999]", "does not fit in 64 bits"),
            (r#"{"a":1,"a":2}"#, "`a` comes twice"),
            (r#"{"$bytes":"?"}"#, "must hold base64"),
            (r#"{"$msgpack":"AQE="}"#, "must hold one MessagePack value"),
            (&deep, "nests more than"),
        ] {
            assert!(read(text).unwrap_err().contains(expected), "{expected}");
        }
    }
}
