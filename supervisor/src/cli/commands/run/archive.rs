//! A run's folder: what it was told, what it did, and how it ended.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentsd_runtime::clock;
use agentsd_runtime::syscalls::sys::AuditLine;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cli::failure::{Failure, Outcome};
use crate::config::profile::Overrides;
use crate::disk::is_locked;

pub const USUAL_PLACE: &str = "runs";
/// Of the whole folder. `result.json` and `review.json` state it.
pub const FORMAT: u32 = 1;

pub const CONFIG: &str = "config.yaml";
pub const SYSTEM_PROMPT: &str = "effective-system-prompt.md";
pub const PROMPT: &str = "prompt.md";
pub const AUDIT: &str = "audit.jsonl";
/// Written last. A run that lacks it is going on, or was killed.
pub const RESULT: &str = "result.json";
/// Written by `runs accept` and `runs reject`.
pub const REVIEW: &str = "review.json";
pub const WORKSPACE: &str = "sandbox";

/// The audit lines that are no system call.
pub const MODEL_REQUEST: &str = "model.request";
pub const AUDIT_GAP: &str = "audit.gap";

pub struct Archive {
    pub id: String,
    pub folder: PathBuf,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Success,
    #[default]
    Failed,
    TimedOut,
    DryRun,
}

/// `result.json`.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub format: u32,
    pub run_id: String,
    pub status: Status,
    /// Why it failed.
    pub reason: Option<String>,
    pub profile: String,
    pub fingerprint: String,
    pub overrides: Overrides,
    pub command: Vec<String>,
    pub workspace: String,
    /// A Unix time.
    pub started: f64,
    pub seconds: f64,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub steps: u64,
    /// Those that are there, required or not.
    pub deliverables: Vec<Deliverable>,
    pub missing: Vec<String>,
    /// The workspace's files that changed during the run, by whatever means.
    pub written: Vec<String>,
    /// Whether some of the workspace could not be looked at: it was too large, too deep or closed.
    pub truncated: bool,
    /// Its changes to memory, which waited for a review when it ended.
    pub staged: Vec<Staged>,
}

#[derive(Serialize, Deserialize)]
pub struct Deliverable {
    pub path: String,
    pub bytes: u64,
    pub sha256: String,
}

#[derive(Serialize, Deserialize)]
pub struct Staged {
    /// `None` for the profile's own.
    pub scope: Option<String>,
    pub key: String,
    pub deleted: bool,
}

/// Appends to `audit.jsonl`.
#[derive(Clone)]
pub struct Audit {
    pub agent: String,
    /// Or why a write has failed, after which no other is tried.
    file: Arc<Mutex<io::Result<File>>>,
}

impl Archive {
    /// Ids sort by age.
    pub fn create(runs: &Path) -> Outcome<Self> {
        let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
        let id = format!("{time}-{:08x}", getrandom::u32().unwrap_or_else(|_| std::process::id()));
        let folder = runs.join(&id);
        let made = fs::create_dir_all(runs).and_then(|()| fs::create_dir(&folder));
        made.map_err(|cause| {
            Failure::io(format_args!("cannot make {}", folder.display()), &cause)
        })?;
        Ok(Self { id, folder })
    }

    /// In one step.
    pub fn write(&self, name: &str, text: &str) -> Outcome {
        let (file, draft) = (self.folder.join(name), self.folder.join(format!(".{name}")));
        let written = fs::write(&draft, text).and_then(|()| fs::rename(&draft, &file));
        written
            .map_err(|cause| Failure::io(format_args!("cannot write {}", file.display()), &cause))
    }

    pub fn write_json(&self, name: &str, value: &impl Serialize) -> Outcome {
        self.write(name, &format!("{:#}\n", serde_json::json!(value)))
    }

    /// `None` if there is no such file.
    pub fn read_json<T: DeserializeOwned>(&self, name: &str) -> Outcome<Option<T>> {
        let file = self.folder.join(name);
        let refuse = |cause: &dyn std::fmt::Display| {
            Failure::failed(format!("cannot read {}: {cause}", file.display()))
        };
        let value: serde_json::Value = match fs::read(&file) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(refuse(&cause)),
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|cause| refuse(&cause))?,
        };
        if value["format"] != FORMAT {
            let format = &value["format"];
            return Err(refuse(&format_args!(
                "it has format {format}, and this agentsd reads only {FORMAT}; upgrade agentsd"
            )));
        }
        serde_json::from_value(value).map(Some).map_err(|cause| refuse(&cause))
    }

    pub fn is_going_on(&self) -> bool {
        is_locked(&self.folder.join(AUDIT))
    }

    /// The file stays locked for as long as the run goes on.
    pub fn begin_audit(&self) -> Outcome<Audit> {
        let file = File::options().append(true).create_new(true).open(self.folder.join(AUDIT));
        let file = file.inspect(|file| drop(file.lock()));
        let audit = Audit { agent: format!("run-{}", self.id), file: Arc::new(file.into()) };
        audit.check().map(|()| audit)
    }
}

impl Audit {
    pub fn append(&self, lines: &[AuditLine]) {
        let text: String =
            lines.iter().map(|line| format!("{}\n", serde_json::json!(line))).collect();
        let mut file = self.file.lock();
        if let Ok(Err(cause)) = file.as_mut().map(|file| file.write_all(text.as_bytes())) {
            *file = Err(cause);
        }
    }

    /// For what this process sees, and the daemon does not.
    pub fn note(&self, call: &str, outcome: &str, subject: Option<String>) {
        let (agent, call, outcome) = (self.agent.clone(), call.into(), outcome.into());
        self.append(&[AuditLine { time: clock::now(), agent, call, outcome, subject }]);
    }

    pub fn check(&self) -> Outcome {
        let file = self.file.lock();
        file.as_ref()
            .map(drop)
            .map_err(|cause| Failure::io(format_args!("cannot write {AUDIT}"), cause))
    }
}
