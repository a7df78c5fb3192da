//! From what was typed to a value of a type that the argument admits. No `types` means any.

use agentsd_runtime::text::quote;
use rmpv::Value;
use serde_json::Value as Json;

use crate::cli::json::{base64_bytes, to_msgpack};
use crate::cli::schema::{Type, describe};

/// For `key=text`. Where any value will do, text stays text: a postcode keeps its zeros.
pub fn text(bytes: Vec<u8>, types: &[Type]) -> Result<Value, String> {
    if types.contains(&Type::Bytes) {
        return Ok(Value::Binary(bytes));
    }
    let text = match String::from_utf8(bytes) {
        Ok(text) => text,
        Err(raw) if types.is_empty() || types.contains(&Type::Path) => {
            return Ok(Value::Binary(raw.into_bytes()));
        }
        Err(cause) => return Err(format!("expected {}: {cause}", describe(types))),
    };
    let takes_text = types.is_empty() || types.contains(&Type::Text) || types.contains(&Type::Path);
    let mut readings = types.iter().filter(|&&kind| !(takes_text && kind == Type::Null));
    match readings.find_map(|&kind| read_as(kind, text.trim())) {
        Some(value) => Ok(value),
        None if takes_text => Ok(text.into()),
        None if types.contains(&Type::List) || types.contains(&Type::Map) => {
            Err(format!("expected {} in JSON, found {}", describe(types), quote(&text)))
        }
        None => Err(format!("expected {}, found {}", describe(types), quote(&text))),
    }
}

/// For `key:=json`. Where bytes may go, they can be given as they are printed.
pub fn json(bytes: &[u8], types: &[Type]) -> Result<Value, String> {
    let json: Json = serde_json::from_slice(bytes).map_err(|cause| {
        format!("this is not JSON: {cause}; put it in single quotes, or use `=` for text")
    })?;
    match base64_bytes(&json) {
        Some(bytes) if types.contains(&Type::Bytes) || types.contains(&Type::Path) => {
            Ok(Value::Binary(bytes))
        }
        _ => Ok(to_msgpack(json)),
    }
}

fn read_as(kind: Type, text: &str) -> Option<Value> {
    let integer = || text.parse::<u64>().map(Value::from).or(text.parse::<i64>().map(Value::from));
    let json = |fits: fn(&Json) -> bool| text.parse().ok().filter(fits).map(to_msgpack);
    match kind {
        Type::Null => json(Json::is_null),
        Type::Boolean => match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true.into()),
            "false" | "no" | "off" => Some(false.into()),
            _ => None,
        },
        Type::Integer => integer().ok(),
        Type::Number => integer().ok().or_else(|| text.parse::<f64>().ok().map(Value::from)),
        Type::List => json(Json::is_array),
        Type::Map => json(Json::is_object),
        Type::Text | Type::Bytes | Type::Path => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_not_text_go_only_where_bytes_may() {
        let raw = Ok(Value::Binary(vec![0xff]));
        for types in [&[Type::Bytes][..], &[Type::Path], &[]] {
            assert_eq!(text(vec![0xff], types), raw);
        }
        assert!(text(vec![0xff], &[Type::Text]).unwrap_err().contains("utf-8"));
        assert_eq!(json(br#"{"base64": "/w=="}"#, &[Type::Path]), raw);
        assert!(json(br#"{"base64": "/w=="}"#, &[]).unwrap().is_map());
    }

    #[test]
    fn a_line_end_is_dropped_from_a_number_and_kept_in_text() {
        assert_eq!(text(b"-7\n".into(), &[Type::Integer]), Ok((-7).into()));
        assert_eq!(text(b"-7\n".into(), &[Type::Text]), Ok("-7\n".into()));
    }
}
