//! The profile, resolved. Its fields are the file's keys, and their order is part of the fingerprint.

use std::collections::BTreeSet;

use agentsd_runtime::grant::WorkspaceAccess;
use serde::Serialize;

pub const SCHEMA_VERSION: u64 = 1;
pub const LOCAL_MEMORY: &str = "local";
/// The folder of the workspace that holds them.
pub const DELIVERABLES: &str = "deliverables";

/// The default has the safe value of each key that has one, and nothing for those that are required.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Profile {
    pub kgent: Identity,
    pub model: Model,
    pub profile: Persona,
    pub skills: Skills,
    pub tools: Tools,
    pub memory: Memory,
    pub workspace: Workspace,
    pub deliverables: Deliverables,
    pub runtime: Runtime,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Identity {
    pub name: String,
    pub version: String,
    pub schema_version: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Model {
    pub provider: String,
    pub name: String,
    /// `None` for a server that takes no key.
    pub api_key_env: Option<String>,
    /// With no slash at its end. `None` is the provider's usual one.
    pub base_url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Persona {
    pub id: String,
    pub role: String,
    pub responsibilities: Vec<String>,
    pub style: Vec<String>,
    pub constraints: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Skills {
    pub paths: Vec<String>,
    pub enabled: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Tools {
    pub filesystem: Filesystem,
    pub shell: Shell,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Filesystem {
    pub enabled: bool,
    pub write: bool,
    pub delete: bool,
    pub max_file_bytes: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Shell {
    pub enabled: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Memory {
    pub enabled: bool,
    pub provider: String,
    pub write_mode: WriteMode,
    pub scopes: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WriteMode {
    Disabled,
    Candidate,
    External,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Workspace {
    pub sandbox: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Deliverables {
    pub required: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Runtime {
    pub stream: bool,
    pub max_steps: u64,
    pub timeout_seconds: Option<f64>,
}

impl Default for Identity {
    fn default() -> Self {
        Self { name: String::new(), version: "1".into(), schema_version: SCHEMA_VERSION }
    }
}

impl Default for Filesystem {
    fn default() -> Self {
        Self { enabled: true, write: true, delete: false, max_file_bytes: 200_000 }
    }
}

impl Default for Memory {
    fn default() -> Self {
        let (provider, write_mode) = (LOCAL_MEMORY.into(), WriteMode::Candidate);
        Self { enabled: false, provider, write_mode, scopes: BTreeSet::new() }
    }
}

impl Default for Runtime {
    fn default() -> Self {
        Self { stream: true, max_steps: 20, timeout_seconds: None }
    }
}

impl Model {
    /// Any other is taken to speak as OpenAI does.
    pub fn is_anthropic(&self) -> bool {
        self.provider == "anthropic"
    }

    /// The address and the key's variable, for a provider that has usual ones.
    pub fn usual(&self) -> Option<(&'static str, &'static str)> {
        match &*self.provider {
            "openai" => Some(("https://api.openai.com/v1", "OPENAI_API_KEY")),
            "anthropic" => Some(("https://api.anthropic.com", "ANTHROPIC_API_KEY")),
            _ => None,
        }
    }
}

impl Filesystem {
    /// Each switch needs those before it.
    pub fn access(&self) -> WorkspaceAccess {
        match self {
            Self { enabled: false, .. } => WorkspaceAccess::None,
            Self { write: false, .. } => WorkspaceAccess::Read,
            Self { delete: false, .. } => WorkspaceAccess::Write,
            _ => WorkspaceAccess::Full,
        }
    }
}

impl Memory {
    pub fn has_candidates(&self) -> bool {
        self.enabled && self.write_mode == WriteMode::Candidate
    }
}
