//! Writes `docs/syscalls.md` from the syscall table.

use agentsd_runtime::syscalls::{self, Entry, family_of};
use agentsd_runtime::wire::Condition;
use serde_json::Value as Json;

use crate::cli::schema::{self, Type};

const REGENERATE: &str = "cargo run -q -- syscalls --markdown > docs/syscalls.md";

const CONVENTIONS: &str = "\
- `?` marks what may be left out. Nil counts as left out.
- Times are Unix times and durations are seconds, both as numbers.
- Where `bytes` are expected, text counts as its UTF-8. A `path` is text, or bytes if it is not UTF-8.
- A **repeatable** call is sent again if its driver dies, and takes effect once. Any other call then
  ends in `interrupted`, and may have taken effect.
- The deadline is 30 s unless the caller sets one, or the call is marked as having none.";

pub fn page() -> String {
    let entries = syscalls::all();
    let families = entries.chunk_by(|a, b| family(a) == family(b));
    let mut parts = vec![
        "# System calls".to_owned(),
        format!("<!-- Generated from runtime/src/syscalls by `{REGENERATE}` -->"),
        CONVENTIONS.to_owned(),
        format!("| family | calls |\n|---|---|{}", families.clone().map(index).collect::<String>()),
    ];
    for entries in families {
        parts.push(format!("## {}", family(&entries[0])));
        parts.extend(entries.iter().flat_map(section));
    }
    parts.join("\n\n") + "\n"
}

fn family(entry: &Entry) -> &str {
    family_of(&entry.spec.name)
}

fn index(entries: &[Entry]) -> String {
    let links = entries.iter().map(|Entry { spec, .. }| {
        let (_, short) = spec.name.split_once('.').unwrap_or_default();
        format!("[{short}](#{})", spec.name.replace('.', ""))
    });
    format!("\n| {} | {} |", family(&entries[0]), links.collect::<Vec<_>>().join(", "))
}

fn section(entry: &Entry) -> Vec<String> {
    let spec = &entry.spec;
    let traits = [
        spec.summary.clone(),
        sentence("Only for the operator", spec.for_operator, None),
        sentence("Repeatable", spec.repeatable, spec.repeatable_if.as_ref()),
        sentence("No deadline", spec.long, spec.long_if.as_ref()),
    ];
    let traits: Vec<_> = traits.into_iter().flatten().collect();
    let mut rows = Vec::new();
    for (role, schema) in [
        ("argument", spec.schema.clone()),
        ("upload", (entry.upload_schema)()),
        ("item", (entry.item_schema)()),
        ("result", (entry.result_schema)()),
    ] {
        add_rows(&mut rows, role, "", &schema.unwrap_or_default());
    }
    let mut parts = vec![format!("### {}", spec.name), traits.join(" ")];
    if !rows.is_empty() {
        parts.push(format!("| | name | type | |\n|---|---|---|---|\n{}", rows.join("\n")));
    }
    parts
}

fn sentence(start: &str, always: bool, condition: Option<&Condition>) -> Option<String> {
    if always {
        return Some(format!("{start}."));
    }
    let Condition { with, without } = condition?;
    let with = with.iter().map(|name| format!("with `{name}`"));
    let clauses: Vec<_> =
        with.chain(without.iter().map(|name| format!("without `{name}`"))).collect();
    Some(format!("{start} {}.", clauses.join(" and ")))
}

fn add_rows(rows: &mut Vec<String>, role: &str, prefix: &str, schema: &Json) {
    for (name, part, required) in schema::properties(schema) {
        // A default in a result is for older daemons. Only nil says that there may be no value.
        let filled = part.get("default").is_some_and(|default| !default.is_null());
        let mark = if required || filled { "" } else { "?" };
        let meaning = part["description"].as_str().unwrap_or_default().replace('\n', " ");
        let meaning = meaning.replace('|', "\\|");
        rows.push(format!("| {role} | `{prefix}{name}{mark}` | {} | {meaning} |", kind(part)));
        add_rows(rows, role, &format!("{prefix}{name}."), part);
        add_rows(rows, role, &format!("{prefix}{name}[]."), &part["items"]);
    }
}

fn kind(schema: &Json) -> String {
    let words = schema["enum"].as_array().into_iter().flatten().filter_map(Json::as_str);
    let words: Vec<_> = words.map(|word| format!("`{word}`")).collect();
    match schema::types(schema, schema) {
        _ if !words.is_empty() => words.join(", "),
        types if types.contains(&Type::List) => format!("list of {}", kind(&schema["items"])),
        types => schema::describe(&types),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_in_docs_is_current() {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/syscalls.md");
        let current = std::fs::read_to_string(file).is_ok_and(|text| text == page());
        assert!(current, "docs/syscalls.md is out of date; run `{REGENERATE}`");
    }
}
