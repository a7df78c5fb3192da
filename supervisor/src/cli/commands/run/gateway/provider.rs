//! Where a run's requests go, and the key that they get on the way.

use std::collections::BTreeMap;

use agentsd_runtime::{Error, Result};
use url::Url;

use super::http::Request;
use super::scrubber::Scrubber;
use crate::config::profile::{Loaded, Refusal};
use crate::keeper::doors::GATEWAY;

/// Neither SDK sends a request without a key.
const PLACEHOLDER: &str = "agentsd-adds-the-key";
const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];
/// These ask nothing of a model.
const NO_STEPS: [(&str, &str); 3] = [
    ("POST", "/v1/messages/count_tokens"),
    ("POST", "/v1/responses/input_tokens"),
    ("GET", "/v1/models"),
];
/// Whoever names a server means it, even one on the local network.
const LOCAL_NETWORKS: [&str; 7] = [
    "127.0.0.0/8",
    "::1",
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "fc00::/7",
];

pub struct Provider {
    is_anthropic: bool,
    /// With no slash at its end.
    base_url: String,
    is_usual: bool,
    key: Option<String>,
}

impl Provider {
    pub fn of(loaded: &Loaded) -> Result<Self, Refusal> {
        let model = &loaded.profile.model;
        let base_url = model.base_url.as_deref().or(model.usual().map(|(url, _)| url));
        let base_url = base_url.map(str::to_owned).ok_or_else(|| {
            let cause = "only `openai` and `anthropic` have a usual one; give this provider's, \
                         such as http://localhost:11434/v1";
            loaded.refuse("model.base_url", cause.to_owned())
        })?;
        let key = model.api_key_env.as_ref().map(|variable| {
            let cause = match std::env::var(variable).unwrap_or_default().trim() {
                "" => "is not set; export the key in it",
                key if key.bytes().all(|byte| byte.is_ascii_graphic()) => return Ok(key.to_owned()),
                _ => "holds a space or a character that no key has; export the key alone",
            };
            Err(loaded.refuse("model.api_key_env", format!("the variable {variable} {cause}")))
        });
        let (is_anthropic, is_usual) = (model.is_anthropic(), model.base_url.is_none());
        Ok(Self { is_anthropic, base_url, is_usual, key: key.transpose()? })
    }

    /// What leads the provider's SDK to the gateway.
    pub fn variables(&self) -> [(&'static str, String); 2] {
        let [url, key] = match self.is_anthropic {
            true => ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"],
            false => ["OPENAI_BASE_URL", "OPENAI_API_KEY"],
        };
        [(url, format!("http://{GATEWAY}{}", self.prefix())), (key, PLACEHOLDER.to_owned())]
    }

    /// For the grant of the agent that makes the requests.
    pub(super) fn hosts(&self) -> Vec<String> {
        let url = Url::parse(&self.base_url).ok();
        let host =
            url.and_then(|it| Some(format!("{}:{}", it.host()?, it.port_or_known_default()?)));
        let local = LOCAL_NETWORKS.into_iter().filter(|_| !self.is_usual).map(str::to_owned);
        host.into_iter().chain(local).collect()
    }

    /// The provider's URL for `request`, which is always beneath `base_url`, and whether it is a step.
    pub(super) fn route(&self, request: &Request) -> Result<(String, bool)> {
        let (method, path) = (&*request.method, request.path());
        // What any server on the way might take for another path.
        let is_plain = |name: &str| {
            let name = name.to_ascii_lowercase();
            !name.starts_with('.')
                && !["\\", "#", ";", "%2e", "%2f", "%5c", "%25"].iter().any(|it| name.contains(it))
        };
        let is_sound = METHODS.contains(&method) && path.split('/').all(is_plain);
        let rest = request.target.strip_prefix(self.prefix()).filter(|it| it.starts_with('/'));
        let rest = rest.filter(|_| is_sound).ok_or_else(|| {
            let [(variable, _), _] = self.variables();
            Error::denied(format!(
                "a run reaches only its model, at plain paths beneath {variable}"
            ))
        })?;
        Ok((format!("{}{rest}", self.base_url), !NO_STEPS.contains(&(method, path))))
    }

    /// Puts the key where the program has put its placeholder.
    pub(super) fn sign(&self, mut headers: BTreeMap<String, String>) -> BTreeMap<String, String> {
        let [bearer, plain] = ["authorization", "x-api-key"].map(|it| headers.remove(it).is_some());
        match &self.key {
            Some(key) if plain || self.is_anthropic && !bearer => {
                headers.insert("x-api-key".into(), key.clone())
            }
            Some(key) => headers.insert("authorization".into(), format!("Bearer {key}")),
            None => None,
        };
        // The driver then asks only for encodings that it unpacks, and a key in the answer is seen.
        headers.retain(|name, _| !["accept-encoding", "range", "expect"].contains(&&**name));
        headers
    }

    pub(super) fn scrubber(&self) -> Scrubber<'_> {
        Scrubber::new(self.key.as_deref().unwrap_or_default())
    }

    /// The part of the gateway's paths that `base_url` stands for.
    fn prefix(&self) -> &'static str {
        if self.is_anthropic { "" } else { "/v1" }
    }
}
