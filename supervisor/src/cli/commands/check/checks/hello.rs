//! What a driver says of itself.

use agentsd_runtime::syscalls::{self, family_of};
use agentsd_runtime::text::quote;
use agentsd_runtime::wire::CallSpec;
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{Bench, Verdict, passed, skipped};

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

pub async fn is_accepted(bench: &Bench) -> Verdict {
    let hello = bench.greeted().await?.probe.hello;
    let version = if hello.version.is_empty() { "none" } else { &hello.version };
    let calls = if hello.calls.len() == 1 { "call" } else { "calls" };
    passed(format!("version {version:.64}, with {} {calls}", hello.calls.len()))
}

pub async fn has_sound_schemas(bench: &Bench) -> Verdict {
    let calls = bench.greeted().await?.probe.hello.calls;
    let mut described = 0;
    for call in &calls {
        let Some(schema) = &call.schema else { continue };
        check_arguments(call, schema).with_context(|| format!("the schema of {}", call.name))?;
        described += 1;
    }
    match described {
        0 => skipped("it gives none, so `agentsd call` can convert no argument"),
        _ => passed(format!("{described} of {} calls describe their arguments", calls.len())),
    }
}

/// For a built-in family. The supervisor acts on the hello, so the table's promises must be in it.
pub async fn offers_the_table(bench: &Bench) -> Verdict {
    let offered = bench.greeted().await?.probe.hello.calls;
    let table = syscalls::all().into_iter().map(|entry| entry.spec);
    for wanted in table.filter(|spec| family_of(&spec.name) == bench.plan.name) {
        let name = &wanted.name;
        let found = offered.iter().find(|spec| spec.name == *name);
        let found = found.with_context(|| format!("it does not offer {name}"))?;
        let repeats = |spec: &CallSpec| (spec.repeatable, spec.repeatable_if.clone());
        let lasts = |spec: &CallSpec| (spec.long, spec.long_if.clone());
        ensure!(repeats(found) == repeats(&wanted), "it differs on when {name} is repeatable");
        ensure!(lasts(found) == lasts(&wanted), "it differs on when {name} is long");
    }
    passed("offers every call of the family, repeatable where the table says so")
}

fn check_arguments(call: &CallSpec, schema: &Value) -> Result<()> {
    ensure!(schema.is_object(), "it is not a map");
    let is_of_a_map = schema.get("type").is_none_or(|kind| kind == "object");
    ensure!(is_of_a_map, "its type is not `object`, and arguments are a map");
    check_shape(schema)?;

    let Some(properties) = schema["properties"].as_object() else { return Ok(()) };
    let conditions = [&call.repeatable_if, &call.long_if].into_iter().flatten();
    let tested = conditions.flat_map(|test| test.with.iter().chain(&test.without));
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut named = tested.chain(&call.subject).map(String::as_str).chain(required);
    match named.find(|name| !properties.contains_key(*name)) {
        Some(name) => bail!("{} is named, and is not among its properties", quote(name)),
        None => Ok(()),
    }
}

/// The keywords that clients go by. A frame's limit of depth bounds the recursion.
fn check_shape(schema: &Value) -> Result<()> {
    ensure!(schema.is_object() || schema.is_boolean(), "it is not a schema");
    if let Some(types) = schema.get("type") {
        let types = types.as_array().map_or(std::slice::from_ref(types), Vec::as_slice);
        let is_known = |kind: &Value| kind.as_str().is_some_and(|kind| TYPES.contains(&kind));
        if let Some(unknown) = types.iter().find(|kind| !is_known(kind)) {
            let unknown = unknown.as_str().map_or_else(|| unknown.to_string(), str::to_owned);
            bail!("the type {} is none of {}", quote(&unknown), TYPES.join(", "));
        }
    }
    if let Some(required) = schema.get("required") {
        let is_names = required.as_array().is_some_and(|names| names.iter().all(Value::is_string));
        ensure!(is_names, "`required` is not a list of names");
    }
    if let Some(properties) = schema.get("properties") {
        for (name, property) in properties.as_object().context("`properties` is not a map")? {
            check_shape(property).with_context(|| quote(name))?;
        }
    }
    let branches = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array());
    let items = schema.get("items").filter(|items| !items.is_array());
    branches.flatten().chain(items).try_for_each(check_shape)
}
