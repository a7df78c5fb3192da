//! What an occasion asks for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentsd_runtime::grant::WorkspaceAccess;
use agentsd_runtime::syscalls::sys::AuditLine;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::cli::failure::{Failure, Outcome};
use crate::config::{DEFAULT_ALLOW, DEFAULT_DENY, Decision, Whitelist};

const LONGEST_STEM: usize = 32;

/// Takes audit lines, and the count of any that were lost before them.
pub type Witness = Arc<dyn Fn(Vec<AuditLine>, u64) + Send + Sync>;

#[derive(Default)]
pub struct Terms {
    /// The agent's. If another has it, a number is added.
    pub name: String,
    /// As under `agents.NAME` in the configuration, with absolute paths.
    pub grant: Value,
    pub memory_scope: Option<String>,
    pub candidate: Option<String>,
    pub workspace_access: WorkspaceAccess,
    pub witness: Option<Witness>,
}

impl Terms {
    /// For `--workspace` and `--allow`: the default agent's calls and `patterns`, in `folder`. The
    /// name and the memory scope follow from the folder, however it is spelt.
    pub fn for_folder(folder: &Path, patterns: &[String]) -> Outcome<Self> {
        let folder = Self::workspace(folder).map_err(Failure::usage)?;
        let asked = Whitelist::new(patterns, &[], &[]);
        let deny = DEFAULT_DENY.into_iter().filter(|call| asked.decide(call) != Decision::Allowed);
        let allow = DEFAULT_ALLOW.into_iter().chain(patterns.iter().map(String::as_str));
        let (allow, deny) = (Vec::from_iter(allow), Vec::from_iter(deny));
        let name = name_of(&folder);
        let grant = json!({"workspace": folder, "allow": allow, "deny": deny});
        Ok(Self { memory_scope: Some(name.clone()), name, grant, ..Self::default() })
    }

    /// Where `folder` leads, if it is fit to be a workspace. The path is UTF-8.
    pub fn workspace(folder: &Path) -> Result<PathBuf, String> {
        let refuse = |cause: &dyn std::fmt::Display| {
            format!("{} cannot be the workspace: {cause}", folder.display())
        };
        let found = folder.canonicalize().map_err(|cause| refuse(&cause))?;
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        Err(refuse(&match () {
            () if !found.is_dir() => "it is not a folder",
            () if found.parent().is_none() => "it is the whole machine; name a project's folder",
            () if Some(&found) == home.as_ref() => "it is your whole home; name a project's folder",
            () if found.to_str().is_none() => "its path is not UTF-8",
            () => return Ok(found),
        }))
    }
}

/// Memory and timers are stored under this, so it must never change.
fn name_of(folder: &Path) -> String {
    let last = folder.file_name().unwrap_or_default().to_string_lossy();
    let words = last.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut stem = words.collect::<Vec<_>>().join("-");
    stem.truncate(LONGEST_STEM);
    let hash = hex::encode(&Sha256::digest(folder.as_os_str().as_encoded_bytes())[..6]);
    format!("{}-{hash}", if stem.is_empty() { "folder" } else { &stem })
}
