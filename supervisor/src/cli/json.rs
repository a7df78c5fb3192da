//! MessagePack as JSON, and back.

use agentsd_runtime::text::printable;
use agentsd_runtime::wire::Payload;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use rmpv::Value;
use serde_json::{Value as Json, json};

pub fn decode(payload: &Payload) -> Value {
    // A payload is well formed, and nests less deeply than the decoder can.
    rmpv::decode::read_value(&mut payload.as_bytes()).unwrap_or(Value::Nil)
}

pub fn from_payload(payload: &Payload) -> Json {
    from_msgpack(&decode(payload))
}

/// What JSON lacks becomes: text or `{"base64"}` for bytes, `{"ext", "base64"}` for an extension,
/// a word for a float that is not finite, and its own JSON text for a key that is no string.
pub fn from_msgpack(value: &Value) -> Json {
    match value {
        Value::Nil => Json::Null,
        Value::Boolean(flag) => json!(flag),
        Value::Integer(n) => n.as_u64().map_or_else(|| json!(n.as_i64()), Json::from),
        Value::F32(number) => float(f64::from(*number)),
        Value::F64(number) => float(*number),
        Value::String(text) => bytes(text.as_bytes()),
        Value::Binary(data) => bytes(data),
        Value::Array(items) => items.iter().map(from_msgpack).collect(),
        Value::Map(entries) => entries.iter().map(|(k, v)| (key(k), from_msgpack(v))).collect(),
        Value::Ext(kind, data) => json!({"ext": kind, "base64": BASE64.encode(data)}),
    }
}

pub fn to_msgpack(json: Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => flag.into(),
        Json::Number(n) if let Some(n) = n.as_u64() => n.into(),
        Json::Number(n) if let Some(n) = n.as_i64() => n.into(),
        Json::Number(n) => n.as_f64().map_or(Value::Nil, Value::from),
        Json::String(text) => text.into(),
        Json::Array(items) => items.into_iter().map(to_msgpack).collect(),
        Json::Object(map) => {
            Value::Map(map.into_iter().map(|(k, v)| (k.into(), to_msgpack(v))).collect())
        }
    }
}

/// The bytes that `{"base64": …}` stands for.
pub fn base64_bytes(json: &Json) -> Option<Vec<u8>> {
    BASE64.decode(json.get("base64")?.as_str()?).ok()
}

/// One line, with nothing in it that a terminal would act on. JSON itself escapes only C0.
pub fn line(json: &Json) -> String {
    let text = json.to_string();
    if printable(&text) == text {
        return text;
    }
    escape(&text, |character| printable(character) == character)
}

/// The text of some JSON, in which each character that is not `plain` is written as its number.
pub fn escape(json: &str, plain: fn(&str) -> bool) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.split_inclusive(|_| true) {
        if plain(character) {
            escaped.push_str(character);
        } else {
            escaped.extend(character.encode_utf16().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    escaped
}

fn float(number: f64) -> Json {
    match number {
        f64::INFINITY => json!("Infinity"),
        f64::NEG_INFINITY => json!("-Infinity"),
        _ if number.is_nan() => json!("NaN"),
        _ => json!(number),
    }
}

fn bytes(data: &[u8]) -> Json {
    str::from_utf8(data).map_or_else(|_| json!({"base64": BASE64.encode(data)}), Json::from)
}

/// How a key is spelt that may not be text.
pub fn key(key: &Value) -> String {
    // Quoting keys within keys would double the backslashes at each level, so those go encoded.
    let nested = |value: &Value| value.is_map() || value.is_array();
    if key.is_map() || key.as_array().is_some_and(|items| items.iter().any(nested)) {
        return json!({"msgpack": BASE64.encode(Payload::of(key).as_bytes())}).to_string();
    }
    match from_msgpack(key) {
        Json::String(text) => text,
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_what_json_has_no_type_for() {
        let keyed = |key| Value::Map(vec![(key, Value::Nil)]);
        for (value, expected) in [
            (Value::Binary("é".into()), r#""é""#),
            (Value::Binary(vec![0xff]), r#"{"base64":"/w=="}"#),
            (Value::Ext(5, vec![1]), r#"{"ext":5,"base64":"AQ=="}"#),
            (Value::F64(f64::NAN), r#""NaN""#),
            (Value::F32(f32::NEG_INFINITY), r#""-Infinity""#),
            (keyed(7.into()), r#"{"7":null}"#),
            (keyed(Value::Array(vec![1.into(), 2.into()])), r#"{"[1,2]":null}"#),
            (keyed(Value::Map(vec![])), r#"{"{\"msgpack\":\"gA==\"}":null}"#),
            ("\x1b\x7f\u{9b}\u{202e}界".into(), r#""\u001b\u007f\u009b\u202e界""#),
        ] {
            assert_eq!(line(&from_payload(&Payload::of(&value))), expected);
        }
    }

    #[test]
    fn json_survives_the_round_trip() {
        let json = json!({"b": [u64::MAX, i64::MIN, 1.0, null], "a": {"base64": "AA==", "": true}});
        assert_eq!(from_msgpack(&to_msgpack(json.clone())).to_string(), json.to_string());
    }
}
