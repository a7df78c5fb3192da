//! Any result or item, by its shape alone: a line of JSON, less the bytes and the texts of several
//! lines, which follow as they are.

use rmpv::Value;

use super::Answer;
use crate::cli::json;

impl Answer {
    pub async fn value(&mut self, value: Value) {
        let Value::Map(entries) = value else {
            return self.line(&json::from_msgpack(&value).to_string());
        };
        let is_alone = entries.len() == 1;
        let is_passage = |value: &Value| match value {
            Value::Binary(_) => true,
            Value::String(text) => text.as_bytes().contains(&b'\n'),
            _ => false,
        };
        let (passages, fields): (Vec<_>, Vec<_>) = entries.into_iter().partition(|(key, value)| {
            key.is_str()
                && (is_passage(value) || is_alone && value.is_str() && key.as_str() == Some("text"))
        });
        if !fields.is_empty() {
            self.line(&json::from_msgpack(&Value::Map(fields)).to_string());
        }
        for (key, passage) in passages {
            let label = key.as_str().filter(|_| !is_alone).unwrap_or_default();
            self.bytes(label, passage.as_slice().unwrap_or_default().to_vec()).await;
        }
    }
}
