//! What the command line needs to know of a JSON Schema: the types that it admits.

use serde_json::Value as Json;

/// A plugin's schema may refer to itself, or branch without end.
const MOST_BRANCHES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Null,
    Boolean,
    Integer,
    Number,
    Text,
    Bytes,
    Path,
    List,
    Map,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Text => "text",
            Self::Bytes => "bytes",
            Self::Path => "path",
            Self::List => "list",
            Self::Map => "map",
        }
    }

    fn named(name: &str, format: &Json) -> Option<Self> {
        Some(match name {
            "null" => Self::Null,
            "boolean" => Self::Boolean,
            "integer" => Self::Integer,
            "number" => Self::Number,
            "string" if format == "bytes" => Self::Bytes,
            "string" if format == "path" => Self::Path,
            "string" => Self::Text,
            "array" => Self::List,
            "object" => Self::Map,
            _ => return None,
        })
    }

    fn of(value: &Json) -> Self {
        match value {
            Json::Null => Self::Null,
            Json::Bool(_) => Self::Boolean,
            Json::Number(number) if number.is_f64() => Self::Number,
            Json::Number(_) => Self::Integer,
            Json::String(_) => Self::Text,
            Json::Array(_) => Self::List,
            Json::Object(_) => Self::Map,
        }
    }
}

/// The types that `schema`, a part of `root`, admits. Empty if it admits any value.
pub fn types(schema: &Json, root: &Json) -> Vec<Type> {
    let (mut types, mut branches) = (Vec::new(), vec![schema]);
    for next in 0..MOST_BRANCHES {
        let Some(&schema) = branches.get(next) else { break };
        let before = (types.len(), branches.len());
        let names = one_or_many(&schema["type"]).iter().filter_map(Json::as_str);
        types.extend(names.filter_map(|name| Type::named(name, &schema["format"])));
        if types.len() == before.0 {
            types.extend(many(&schema["enum"]).iter().chain(schema.get("const")).map(Type::of));
            branches.extend(["anyOf", "oneOf", "allOf"].iter().flat_map(|key| many(&schema[key])));
            branches.extend(schema["$ref"].as_str().and_then(|to| root.pointer(to.get(1..)?)));
        }
        if (types.len(), branches.len()) == before {
            return Vec::new();
        }
    }
    types.sort_by_key(|&kind| kind as u8);
    types.dedup();
    types
}

/// Such as `number or text`. Null goes without saying: it is how an argument is left out.
pub fn describe(types: &[Type]) -> String {
    let names: Vec<_> = types.iter().filter(|&&t| t != Type::Null).map(|t| t.name()).collect();
    if names.is_empty() { "any".to_owned() } else { names.join(" or ") }
}

/// The properties of an object's schema, each with whether it is required.
pub fn properties(schema: &Json) -> impl Iterator<Item = (&str, &Json, bool)> {
    let required = many(&schema["required"]);
    let properties = schema["properties"].as_object().into_iter().flatten();
    properties.map(|(name, part)| (name.as_str(), part, required.iter().any(|it| it == name)))
}

fn many(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn one_or_many(json: &Json) -> &[Json] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn finds_the_types_however_they_are_written() {
        let root = json!({"$defs": {"n": {"type": "number"}, "loop": {"$ref": "#/$defs/loop"}}});
        for (schema, expected) in [
            (json!({"type": ["integer", "null"]}), "integer"),
            (json!({"type": ["string", "null"], "format": "bytes"}), "bytes"),
            (json!({"anyOf": [{"type": "string"}, {"$ref": "#/$defs/n"}]}), "number or text"),
            (json!({"enum": [1, 2]}), "integer"),
            (json!({"anyOf": [{"type": "integer"}, {}]}), "any"),
            (json!({"$ref": "#/$defs/loop"}), "any"),
            (json!({"type": 7, "anyOf": "x", "$ref": "é"}), "any"),
            (json!(true), "any"),
        ] {
            assert_eq!(describe(&types(&schema, &root)), expected, "{schema}");
        }
    }
}
