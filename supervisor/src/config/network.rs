//! An agent's `hosts`, `listen` and `credentials`.

use agentsd_runtime::grant::Credential;
use agentsd_runtime::text::quote;

use super::field::Field;

pub fn hosts(agent: &Field) -> Vec<String> {
    agent.list("hosts", |host| Ok(host.to_owned())).unwrap_or_default()
}

pub fn listen(agent: &Field) -> Vec<u16> {
    let port = |text: &str| {
        text.parse().map_err(|_| format!("expected a port up to 65535, found {}", quote(text)))
    };
    agent.list("listen", port).unwrap_or_default()
}

pub fn credentials(agent: &Field) -> Vec<Credential> {
    let credential = |item: &Field| {
        item.expect_keys(&["host", "header", "prefix", "env"]);
        let text = |key| item.get(key).and_then(|field| field.parse(|text| Ok(text.to_owned())));
        let needed = |key| text(key).or_else(|| item.refuse(format!("this needs `{key}`")));
        let (host, header, env) = (needed("host"), needed("header"), needed("env"));
        let prefix = text("prefix").unwrap_or_default();
        Some(Credential { host: host?, header: header?, prefix, env: env? })
    };
    agent
        .get("credentials")
        .iter()
        .flat_map(Field::items)
        .filter_map(|it| credential(&it))
        .collect()
}
