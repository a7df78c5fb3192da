//! An argument's schema in the part of JSON Schema that every model's provider takes: no
//! references, no `const`, and one type for each value.

use agentsd_runtime::text::clip;
use serde_json::{Map, Value as Json};

use crate::cli::schema::{Type, properties, types};

/// A plugin's schema may refer to itself, or branch without end.
const DEEPEST: usize = 5;
const MOST_PARTS: usize = 200;
const LONGEST_DESCRIPTION: usize = 500;
const KEPT: [&str; 6] = ["default", "minimum", "maximum", "minItems", "maxItems", "pattern"];

/// `schema` is a part of `root`.
pub fn plain(schema: &Json, root: &Json) -> Map<String, Json> {
    Simplifier { root, parts_left: MOST_PARTS }.simplify(schema, 0)
}

struct Simplifier<'a> {
    root: &'a Json,
    parts_left: usize,
}

impl<'a> Simplifier<'a> {
    fn simplify(&mut self, schema: &'a Json, depth: usize) -> Map<String, Json> {
        self.parts_left = self.parts_left.saturating_sub(1);
        let (kind, branches) = (one_type(&types(schema, self.root)), self.branches(schema));
        let first = |key: &str| branches.iter().find_map(|branch| branch.get(key));
        let mut plain = Map::new();
        plain.extend(kind.map(|kind| ("type".to_owned(), kind.into())));
        if let Some(Json::String(text)) = first("description").filter(|text| *text != "") {
            plain.insert(
                "description".into(),
                clip(&text.replace('\n', " "), LONGEST_DESCRIPTION).into(),
            );
        }
        plain.extend(choices(&branches).map(|choices| ("enum".to_owned(), choices)));
        for key in KEPT {
            let tells = |value: &&Json| !value.is_null() && (key == "default" || **value != 0);
            plain.extend(first(key).filter(tells).map(|value| (key.to_owned(), value.clone())));
        }
        let may_go_on = depth < DEEPEST && self.parts_left > 0;
        if kind == Some("array") {
            let items = first("items").filter(|_| may_go_on).map(|it| self.simplify(it, depth + 1));
            plain.insert("items".into(), items.unwrap_or_default().into());
        } else if kind == Some("object") && may_go_on {
            if let Some(object) = branches.iter().find(|branch| branch["properties"].is_object()) {
                let (mut parts, mut required) = (Map::new(), Vec::new());
                for (name, part, is_required) in properties(object) {
                    parts.insert(name.into(), self.simplify(part, depth + 1).into());
                    required.extend(is_required.then_some(name));
                }
                plain.insert("properties".into(), parts.into());
                plain.insert("required".into(), required.into());
            }
            if let Some(values) = first("additionalProperties").filter(|it| it.is_object()) {
                plain
                    .insert("additionalProperties".into(), self.simplify(values, depth + 1).into());
            }
        }
        plain
    }

    /// `schema`, and all that it stands for.
    fn branches(&self, schema: &'a Json) -> Vec<&'a Json> {
        let mut branches = vec![schema];
        for next in 0..MOST_PARTS {
            let Some(&branch) = branches.get(next) else { break };
            let unions = ["anyOf", "oneOf", "allOf"].map(|key| branch[key].as_array());
            branches.extend(unions.into_iter().flatten().flatten());
            branches.extend(branch["$ref"].as_str().and_then(|to| self.root.pointer(to.get(1..)?)));
        }
        branches
    }
}

/// Of several, text will do: it is read as a number or a list where the call takes one.
fn one_type(types: &[Type]) -> Option<&'static str> {
    let has = |wanted: &[Type]| types.iter().any(|kind| wanted.contains(kind));
    let others: Vec<_> = types.iter().filter(|&&kind| kind != Type::Null).collect();
    match others[..] {
        _ if has(&[Type::Text, Type::Bytes, Type::Path]) => Some("string"),
        [Type::Boolean] => Some("boolean"),
        [Type::Integer] => Some("integer"),
        [Type::Number] | [Type::Integer, Type::Number] => Some("number"),
        [Type::List] => Some("array"),
        [Type::Map] => Some("object"),
        _ => None,
    }
}

/// The values that are admitted, if they are so few that each branch names its own.
fn choices(branches: &[&Json]) -> Option<Json> {
    let mut choices = Vec::new();
    for branch in branches {
        let named = branch["enum"].as_array().into_iter().flatten().chain(branch.get("const"));
        let named: Vec<_> = named.filter(|value| !value.is_null()).cloned().collect();
        if named.is_empty() && branch.get("type").is_some_and(|kind| kind != "null") {
            return None;
        }
        choices.extend(named);
    }
    (!choices.is_empty()).then(|| choices.into())
}
