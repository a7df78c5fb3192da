//! Reads each key of a profile, and holds the rules that refuse one.

use std::path::Path;

use agentsd_runtime::text::{quote, suggest};
use url::Url;

use super::overrides::{COMMAND_LINE, Overrides};
use super::skills::Skill;
use super::types::*;
use crate::config::field::Field;
use crate::config::yaml::Value;
use crate::config::{check_version, limits, network, parse_duration, places};

/// As a memory scope's name may be.
const LONGEST_ID: usize = 128;

struct Reader<'a> {
    root: Field<'a>,
    /// The file's.
    folder: &'a Path,
}

pub fn resolve(root: Field, folder: &Path, overrides: &Overrides) -> Option<(Profile, Vec<Skill>)> {
    let reader = Reader { root, folder };
    // The other keys of a newer file would only bury this message.
    match reader.get("kgent.schema_version") {
        Some(version) => version.parse(check_version)?,
        None => reader.lacks("kgent.schema_version", "1"),
    }
    let default = Profile::default();
    expect_keys(&reader.root, &serde_json::json!(default));

    let profile = reader.persona();
    let (skills, found) = reader.skills();
    let kgent = Identity {
        name: reader.text("kgent.name", line).unwrap_or_else(|| profile.id.clone()),
        version: reader.text("kgent.version", line).unwrap_or(default.kgent.version),
        ..default.kgent
    };
    let sandbox = reader.find("workspace.sandbox").filter(Field::is_given);
    let runtime = Runtime {
        stream: reader.flag("runtime.stream", default.runtime.stream),
        max_steps: reader.text("runtime.max_steps", steps).unwrap_or(default.runtime.max_steps),
        timeout_seconds: reader.text("runtime.timeout_seconds", seconds),
    };
    let profile = Profile {
        kgent,
        model: reader.model(),
        profile,
        skills,
        tools: reader.tools(overrides.allow_delete),
        memory: reader.memory(),
        workspace: Workspace { sandbox: sandbox.and_then(|field| reader.path(&field)) },
        deliverables: Deliverables { required: reader.list("deliverables.required", deliverable) },
        runtime,
    };
    Some((profile, found))
}

/// What the dotted `key` names, or else the last thing on the way to it.
pub fn nearest<'a>(root: &Field<'a>, key: &str) -> Field<'a> {
    let walked = key.split('.').try_fold(root.clone(), |at, name| at.entry(name).ok_or(at));
    walked.unwrap_or_else(|last| last)
}

/// Refuses every key that `model` lacks.
fn expect_keys(field: &Field, model: &serde_json::Value) {
    let Some(sections) = model.as_object() else { return };
    field.expect_keys(&Vec::from_iter(sections.keys().map(String::as_str)));
    for (key, model) in sections {
        field.get(key).inspect(|section| expect_keys(section, model));
    }
}

impl<'a> Reader<'a> {
    fn persona(&self) -> Persona {
        let id = |text: &str| match line(text)? {
            id if id.len() > LONGEST_ID => Err(format!("an id has at most {LONGEST_ID} bytes")),
            id => Ok(id),
        };
        Persona {
            id: self.required("profile.id", "analyst", id),
            role: self.required("profile.role", "Financial analyst", words),
            responsibilities: self.list("profile.responsibilities", words),
            style: self.list("profile.style", words),
            constraints: self.list("profile.constraints", words),
        }
    }

    fn model(&self) -> Model {
        let mut model = Model {
            provider: self.required("model.provider", "openai", line).to_lowercase(),
            name: self.required("model.name", "some-model", line),
            api_key_env: self.text("model.api_key_env", variable),
            base_url: self.text("model.base_url", base_url),
        };
        if let Some((url, variable)) = model.usual() {
            model.base_url.take_if(|given| given == url);
            model.api_key_env.get_or_insert_with(|| variable.to_owned());
        }
        model
    }

    fn skills(&self) -> (Skills, Vec<Skill>) {
        let paths = self.items("skills.paths");
        let paths: Vec<_> = paths.iter().filter_map(|item| self.path(item)).collect();
        let find = |name: &str| Skill::find(&line(name)?, &paths).map(|it| (name.to_owned(), it));
        let found: std::collections::BTreeMap<_, _> = self.list("skills.enabled", find);
        let (enabled, found) = found.into_iter().unzip();
        (Skills { paths, enabled }, found)
    }

    fn tools(&self, may_delete: bool) -> Tools {
        let default = Tools::default();
        let size = self.text("tools.filesystem.max_file_bytes", limits::size);
        let filesystem = Filesystem {
            enabled: self.flag("tools.filesystem.enabled", default.filesystem.enabled),
            write: self.flag("tools.filesystem.write", default.filesystem.write),
            delete: self.flag("tools.filesystem.delete", default.filesystem.delete),
            max_file_bytes: size.unwrap_or(default.filesystem.max_file_bytes),
        };
        if filesystem.delete && !may_delete {
            let cause = "deleting needs your word too; add --allow-delete, or set this to false";
            nearest(&self.root, "tools.filesystem.delete").refuse_key(cause);
        }
        let shell = Shell { enabled: self.flag("tools.shell.enabled", default.shell.enabled) };
        Tools { filesystem, shell }
    }

    fn memory(&self) -> Memory {
        let default = Memory::default();
        let provider = self.text("memory.provider", line).map(|name| name.to_lowercase());
        let memory = Memory {
            enabled: self.flag("memory.enabled", default.enabled),
            provider: provider.unwrap_or(default.provider),
            write_mode: self.text("memory.write_mode", write_mode).unwrap_or(default.write_mode),
            scopes: self.list("memory.scopes", line),
        };
        if memory.write_mode == WriteMode::External && memory.provider == LOCAL_MEMORY {
            nearest(&self.root, "memory.write_mode").refuse_key(
                "`external` writes straight to a shared store; set `memory.provider` to one, such \
                 as `postgres`, or use `candidate`",
            );
        }
        memory
    }

    /// Even a null.
    fn find(&self, key: &str) -> Option<Field<'a>> {
        key.split('.').try_fold(self.root.clone(), |at, name| at.entry(name))
    }

    fn get(&self, key: &str) -> Option<Field<'a>> {
        self.find(key).filter(|field| !field.node.is_null())
    }

    fn lacks(&self, key: &str, example: &str) {
        let (section, name) = key.split_once('.').unwrap_or_default();
        let cause =
            format!("this is missing; under `{section}`, write it as in `{name}: {example}`");
        nearest(&self.root, key).refuse_lack(key, cause);
    }

    fn required(&self, key: &str, example: &str, parse: impl Parse<String>) -> String {
        if self.get(key).is_none() {
            self.lacks(key, example);
        }
        self.text(key, parse).unwrap_or_default()
    }

    fn text<T>(&self, key: &str, parse: impl Parse<T>) -> Option<T> {
        scalar(&self.get(key)?, parse)
    }

    fn flag(&self, key: &str, default: bool) -> bool {
        self.get(key).and_then(|field| field.flag()).unwrap_or(default)
    }

    fn items(&self, key: &str) -> Vec<Field<'a>> {
        self.get(key).map(|list| list.items()).unwrap_or_default()
    }

    fn list<T, List: FromIterator<T>>(&self, key: &str, parse: impl Parse<T>) -> List {
        self.items(key).iter().filter_map(|item| scalar(item, &parse)).collect()
    }

    /// It starts where it was written: at the file, or at the command line.
    fn path(&self, field: &Field) -> Option<String> {
        let here = std::env::current_dir().unwrap_or_default();
        let folder = if field.node.at == COMMAND_LINE { &here } else { self.folder };
        field.parse(|text| {
            let path = places::absolute(folder, text)?.into_os_string().into_string();
            path.map_err(|path| format!("the path {} is not UTF-8", path.display()))
        })
    }
}

trait Parse<T>: Fn(&str) -> Result<T, String> {}
impl<T, F: Fn(&str) -> Result<T, String>> Parse<T> for F {}

/// Space at its ends means nothing, so `|`, `>` and quotes come to the same.
fn scalar<T>(field: &Field, parse: impl Parse<T>) -> Option<T> {
    if matches!(field.node.value, Value::Map(_)) {
        return field.refuse("expected one value, found a map; put text that holds `: ` in quotes");
    }
    field.parse(|text| parse(text.trim()))
}

fn words(text: &str) -> Result<String, String> {
    if text.is_empty() { Err("this is empty; write something".into()) } else { Ok(text.into()) }
}

fn line(text: &str) -> Result<String, String> {
    if text.contains(char::is_control) { Err("this must be one line".into()) } else { words(text) }
}

fn steps(text: &str) -> Result<u64, String> {
    let count = text.replace('_', "").parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| format!("expected a whole number from 1, found {}", quote(text)))
}

fn seconds(text: &str) -> Result<f64, String> {
    match parse_duration(text)? {
        time if time.is_zero() => Err("no run fits in no time; for no limit, write null".into()),
        time => Ok(time.as_secs_f64()),
    }
}

fn write_mode(text: &str) -> Result<WriteMode, String> {
    match &*text.to_lowercase() {
        "disabled" => Ok(WriteMode::Disabled),
        "candidate" => Ok(WriteMode::Candidate),
        "external" => Ok(WriteMode::External),
        _ => Err(format!(
            "there is no mode {}; {}",
            quote(text),
            suggest(text, ["disabled", "candidate", "external"])
        )),
    }
}

/// People paste keys into this and the next, so neither repeats its text.
fn variable(text: &str) -> Result<String, String> {
    network::is_variable(text).then(|| text.to_owned()).ok_or_else(|| {
        "expected the name of an environment variable, such as `OPENAI_API_KEY`, with no `$`; the \
         key itself belongs in that variable"
            .to_owned()
    })
}

fn base_url(text: &str) -> Result<String, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("expected an http or https URL, such as http://localhost:11434/v1")?;
    if !url.username().is_empty() || url.password().or(url.query()).or(url.fragment()).is_some() {
        let cause = "a URL here has no user, password, `?` or `#`, since it is archived; a key \
                     belongs in the variable that `model.api_key_env` names";
        return Err(cause.to_owned());
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

fn deliverable(text: &str) -> Result<String, String> {
    let outside = || {
        format!(
            "{} is not under {DELIVERABLES}/; write it as in `{DELIVERABLES}/report.md`",
            quote(text)
        )
    };
    let mut names = Vec::new();
    for name in line(text)?.split('/').map(str::to_owned) {
        match &*name {
            "" | "." => {}
            ".." => drop(names.pop().ok_or_else(outside)?),
            _ => names.push(name),
        }
    }
    let is_inside = !text.starts_with('/') && names.len() > 1 && names[0] == DELIVERABLES;
    is_inside.then(|| names.join("/")).ok_or_else(outside)
}
