//! A tool's arguments: the call's own, and those that this server adds.

use std::time::Duration;

use agentsd_runtime::text::{quote, suggest};
use agentsd_runtime::wire::CallSpec;
use agentsd_runtime::{Error, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use rmcp::model::JsonObject;
use rmpv::Value;
use serde_json::{Value as Json, json};

use super::guide::Guide;
use super::plain::plain;
use super::{Manner, Tool};
use crate::cli::commands::call::convert;
use crate::cli::commands::mcp::calls::usual_read_length;
use crate::cli::commands::mcp::turn::{LONGEST_WAIT, USUAL_WAIT};
use crate::cli::json::to_msgpack;
use crate::cli::schema::{Type, describe, properties, types};

pub struct Parameter {
    pub name: String,
    pub types: Vec<Type>,
    is_required: bool,
    default: Option<Json>,
    schema: JsonObject,
}

/// An argument that is for this server, and never reaches the daemon.
#[derive(Clone, Copy, PartialEq)]
pub enum Extra {
    Base64,
    Wait,
    Handle,
    Cancel,
}

pub struct Arguments {
    /// A map, for the daemon. Nil where there is a `handle`.
    pub args: Value,
    pub base64: bool,
    pub wait: Option<Duration>,
    pub handle: Option<String>,
    pub cancel: bool,
}

pub fn parameters(spec: &CallSpec, guide: &Guide) -> Vec<Parameter> {
    let root = spec.schema.as_ref().unwrap_or(&Json::Null);
    let shown = properties(root).filter(|(name, ..)| !guide.hidden.contains(name));
    let parameters = shown.map(|(name, part, is_required)| {
        let (types, mut schema) = (types(part, root), plain(part, root));
        let default = guide.defaults.iter().find(|(it, _)| *it == name).map(|&(_, json)| json);
        // Left out, it would mean an upload, and a model has no way to make one.
        let is_upload = spec.paced_upload && types.contains(&Type::Bytes);
        let words = schema.get("description").and_then(Json::as_str).unwrap_or_default();
        let before = |mark| words.split(mark).next().unwrap_or_default().trim_end();
        let words = match default {
            Some(default) => format!("{} Default: {default}.", before("Default:")),
            None if is_upload => before("Without it").to_owned(),
            None => words.to_owned(),
        };
        if !words.is_empty() {
            schema.insert("description".into(), words.trim_start().into());
        }
        let is_required = (is_required || is_upload) && default.is_none();
        let default = default.and_then(|json| json.parse().ok());
        Parameter { name: name.to_owned(), types, is_required, default, schema }
    });
    parameters.collect()
}

impl Extra {
    pub fn name(self) -> &'static str {
        match self {
            Self::Base64 => "base64",
            Self::Wait => "wait",
            Self::Handle => "handle",
            Self::Cancel => "cancel",
        }
    }

    fn kind(self) -> (Type, &'static str) {
        match self {
            Self::Base64 | Self::Cancel => (Type::Boolean, "boolean"),
            Self::Wait => (Type::Number, "number"),
            Self::Handle => (Type::Text, "string"),
        }
    }

    fn words(self, tool: &Tool) -> String {
        let bytes = tool.parameters.iter().filter(|it| it.types.contains(&Type::Bytes));
        match self {
            Self::Base64 if tool.manner == Manner::Read => "Return the bytes as base64.".into(),
            Self::Base64 => {
                let names: Vec<_> = bytes.map(|it| quote(&it.name)).collect();
                format!("{} is given as base64, for binary data.", names.join(" and "))
            }
            Self::Wait => format!(
                "Return after at most so many seconds, up to {}. Default: {}.",
                LONGEST_WAIT.as_secs(),
                USUAL_WAIT.as_secs()
            ),
            Self::Handle => "Only when a result gave one: go on with that call.".into(),
            Self::Cancel => "With `handle`: end that call.".into(),
        }
    }
}

impl Tool {
    pub(super) fn input_schema(&self) -> JsonObject {
        let own = self.parameters.iter().map(|it| (it.name.clone(), it.schema.clone().into()));
        let extras = self.extras.iter().map(|extra| {
            (extra.name().into(), json!({"type": extra.kind().1, "description": extra.words(self)}))
        });
        let required = self.parameters.iter().filter(|it| it.is_required).map(|it| &*it.name);
        let mut schema = JsonObject::new();
        schema.insert("type".into(), "object".into());
        schema.insert("properties".into(), own.chain(extras).collect::<JsonObject>().into());
        schema.insert("required".into(), required.collect());
        schema
    }

    /// Such as `path (path), offset? (integer)`. Empty if the call has not said.
    pub fn signature(&self) -> String {
        let parameters =
            self.parameters.iter().map(|Parameter { name, types, is_required, .. }| {
                format!("{name}{} ({})", if *is_required { "" } else { "?" }, describe(types))
            });
        parameters.collect::<Vec<_>>().join(", ")
    }

    fn is_closed(&self) -> bool {
        self.spec.schema.as_ref().is_some_and(|schema| schema["additionalProperties"] == false)
    }
}

impl Arguments {
    /// Takes what models are wont to send: null for an argument left out, and a number in quotes.
    pub fn read(tool: &Tool, mut given: JsonObject) -> Result<Self> {
        let mut extra = |extra: Extra| {
            let json = tool.offers(extra).then(|| given.shift_remove(extra.name())).flatten();
            let kind = [extra.kind().0];
            match json.filter(|json| !json.is_null()).map(|json| value_of(json, &kind, false)) {
                None => Ok(Value::Nil),
                Some(Ok(value)) if fits(&value, kind[0]) => Ok(value),
                _ => Err(Error::invalid(format!("`{}` must be {}", extra.name(), describe(&kind)))),
            }
        };
        let (base64, cancel) = (extra(Extra::Base64)?, extra(Extra::Cancel)?);
        let (base64, cancel) = (base64.as_bool() == Some(true), cancel.as_bool() == Some(true));
        let seconds = extra(Extra::Wait)?.as_f64();
        let wait =
            seconds.map(|it| Duration::try_from_secs_f64(it.max(0.0)).unwrap_or(Duration::MAX));
        let handle = extra(Extra::Handle)?.as_str().filter(|it| !it.is_empty()).map(str::to_owned);
        let args = match handle {
            Some(_) => Value::Nil,
            None if cancel => {
                return Err(Error::invalid("`cancel` needs the `handle` of an open call"));
            }
            None => for_the_daemon(tool, given, base64)?,
        };
        Ok(Self { args, base64, wait, handle, cancel })
    }
}

fn for_the_daemon(tool: &Tool, mut given: JsonObject, base64: bool) -> Result<Value> {
    let (mut args, mut missing) = (Vec::<(Value, Value)>::new(), None);
    for Parameter { name, types, is_required, default, .. } in &tool.parameters {
        let means_null = *is_required && (types.is_empty() || types.contains(&Type::Null));
        let means_null = means_null && !types.contains(&Type::Bytes);
        let json = given.shift_remove(name).filter(|json| means_null || !json.is_null());
        match json.or_else(|| default.clone()).map(|json| value_of(json, types, base64)) {
            Some(Ok(value)) => args.push((name.as_str().into(), value)),
            Some(Err(fault)) => return Err(Error::invalid(format!("{}: {fault}", quote(name)))),
            None => missing = missing.or(is_required.then_some(name)),
        }
    }
    for (name, json) in given {
        if json.is_null() || tool.guide.hidden.contains(&&*name) {
            continue;
        }
        if tool.is_closed() {
            let names = tool.parameters.iter().map(|it| &*it.name);
            let hint = suggest(&name, names.chain(tool.extras.iter().map(|extra| extra.name())));
            return Err(Error::invalid(format!("there is no argument {}; {hint}", quote(&name))));
        }
        args.push((name.into(), to_msgpack(json)));
    }
    if let Some(name) = missing {
        return Err(Error::invalid(format!("{} is missing", quote(name))));
    }
    if tool.keeps_command {
        args.push(("keep".into(), true.into()));
    }
    if tool.manner == Manner::Read && args.iter().all(|(name, _)| name.as_str() != Some("length")) {
        args.push(("length".into(), usual_read_length(tool).into()));
    }
    Ok(Value::Map(args))
}

fn value_of(json: Json, types: &[Type], base64: bool) -> Result<Value, String> {
    match json {
        Json::String(mut text) if base64 && types.contains(&Type::Bytes) => {
            text.retain(|c| !c.is_ascii_whitespace());
            let bytes = STANDARD_NO_PAD.decode(text.trim_end_matches('='));
            bytes.map(Value::Binary).map_err(|cause| format!("this is not base64: {cause}"))
        }
        Json::String(text) => convert::text(text.into_bytes(), types),
        Json::Number(number)
            if number.is_f64()
                && types.contains(&Type::Integer)
                && !types.contains(&Type::Number) =>
        {
            convert::text(number.to_string().trim_end_matches(".0").into(), types)
        }
        // The daemon would ask for a "byte array", and a model would then spell one out.
        Json::Object(_) | Json::Number(_) | Json::Bool(_)
            if types.iter().filter(|&&kind| kind != Type::Null).eq([&Type::Bytes]) =>
        {
            Err("expected a string; put the whole text in quotes, also if it is JSON".into())
        }
        other => Ok(to_msgpack(other)),
    }
}

fn fits(value: &Value, kind: Type) -> bool {
    match kind {
        Type::Boolean => value.is_bool(),
        Type::Number => value.is_number(),
        _ => value.is_str(),
    }
}
