//! An agent's `hosts`, `listen` and `credentials`.
//!
//! People paste secrets here by mistake, so no message repeats a host or a part of a credential.

use agentsd_runtime::grant::Credential;
use agentsd_runtime::hosts::Pattern;
use agentsd_runtime::syscalls::network::DRIVERS_OWN_HEADERS;
use agentsd_runtime::text::quote;

use super::field::Field;
use super::yaml::Value;

const CREDENTIAL: &str =
    "{host: api.example.com, header: Authorization, prefix: \"Bearer \", env: API_TOKEN}";

pub fn hosts(agent: &Field) -> Vec<String> {
    let host = |text: &str| text.parse::<Pattern>().map(|_| text.to_owned());
    items(agent, "hosts").iter().filter_map(|item| item.parse(host)).collect()
}

pub fn listen(agent: &Field) -> Vec<u16> {
    let port = |text: &str| {
        text.parse().map_err(|_| format!("expected a port up to 65535, found {}", quote(text)))
    };
    agent.list("listen", port).unwrap_or_default()
}

pub fn credentials(agent: &Field) -> Vec<Credential> {
    items(agent, "credentials").iter().filter_map(credential).collect()
}

fn items<'a>(agent: &Field<'a>, key: &str) -> Vec<Field<'a>> {
    let items = |list: Field<'a>| match list.node.value {
        Value::List(_) => Some(list.items()),
        _ => list.refuse("expected a list in [brackets]"),
    };
    agent.get(key).and_then(items).unwrap_or_default()
}

fn credential(item: &Field) -> Option<Credential> {
    if !matches!(item.node.value, Value::Map(_)) {
        return item.refuse(format!("expected a map such as {CREDENTIAL}"));
    }
    item.expect_keys(&["host", "header", "prefix", "env"]);
    let read = |key, check: fn(&str) -> Result<(), String>| match item.get(key) {
        Some(field) => field.parse(|text| check(text).map(|()| text.to_owned())),
        None if key == "prefix" => Some(String::new()),
        None => item.refuse(format!("this needs `{key}`, as in {CREDENTIAL}")),
    };
    let (host, header) = (read("host", check_host), read("header", check_header));
    let (prefix, env) = (read("prefix", check_prefix), read("env", check_variable));
    Some(Credential { host: host?, header: header?, prefix: prefix?, env: env? })
}

fn check_host(text: &str) -> Result<(), String> {
    require(
        text.parse::<Pattern>()?.has_one_owner(),
        "this would send the secret to strangers; name one host, or `\"*.DOMAIN\"`",
    )
}

fn check_header(name: &str) -> Result<(), String> {
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    require(
        !name.is_empty() && name.bytes().all(is_token),
        "expected only the name of a header, such as `Authorization`; \
         what comes before the secret goes in `prefix`",
    )?;
    require(
        !DRIVERS_OWN_HEADERS.iter().any(|own| name.eq_ignore_ascii_case(own)),
        "the driver sets this header itself; name the one that the host expects the secret in",
    )
}

fn check_prefix(prefix: &str) -> Result<(), String> {
    require(
        !prefix.contains(char::is_control),
        "a header cannot hold a line break or other control character; remove it",
    )
}

/// Many tokens would pass for a name, which messages and `config show` would then repeat.
pub fn is_variable(name: &str) -> bool {
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let has = |class: fn(&u8) -> bool| name.as_bytes().iter().any(class);
    let is_like_a_token =
        name.len() >= 20 && has(u8::is_ascii_lowercase) && has(u8::is_ascii_digit);
    is_name && !is_like_a_token
}

pub(super) fn check_variable(name: &str) -> Result<(), String> {
    require(
        is_variable(name),
        "expected the name of an environment variable, such as `API_TOKEN`, with no `$`; \
         the secret itself belongs in the daemon's environment",
    )
}

fn require(holds: bool, cause: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(cause.to_owned()) }
}
