//! Served by the supervisor. Any agent may call `sys.info`; the rest is for the operator.

use std::collections::BTreeMap;
use std::fmt;

use super::Empty;
use crate::grant::WorkspaceAccess;
use crate::wire::CallSpec;
use crate::{Any, Data, FilePath};

syscalls! {
    family "sys";

    /// Describe the calling agent, and the calls that it may make.
    info(Info) -> AgentInfo [repeatable, long_if(&["after"], &[])];
    /// Report the health of the drivers.
    status(Status) -> Report [repeatable];
    /// List every call of every driver, with its schema.
    syscalls(Syscalls) -> Calls [repeatable];
    /// Replace a driver without failing a call. Answers once the new one serves.
    replace(Replace) -> DriverStatus [long, subject("driver")];
    /// Bring back the version of a driver that the last replace displaced.
    rollback(Rollback) -> DriverStatus [long, subject("driver")];
    /// Give a driver a fresh process without failing a call.
    restart(Restart) -> DriverStatus [long, subject("driver")];
    /// Start a stopped driver.
    start(Start) -> DriverStatus [long, subject("driver")];
    /// Drain and stop a driver. Its calls are `unavailable` until it is started.
    stop(Stop) -> DriverStatus [long, subject("driver")];
    /// Read the configuration file again. A bad file changes nothing.
    reload(Reload) -> Reloaded [long];
    /// Drain the drivers and end the daemon. Answers as that begins.
    shutdown(Shutdown) -> Empty [small];
    /// Give an agent a new token. Sessions on the old one end.
    rotate_token(RotateToken) -> Empty [small, subject("agent")];
    /// Make an agent that lasts as long as this call. Its sessions and commands end with it.
    occasion(Occasion) -> Empty, items OccasionNews [long, subject("agent")];
    /// End such an agent. Its `sys.occasion` succeeds, after its commands and its last audit line.
    dismiss(Dismiss) -> Empty [small, subject("agent")];
    /// List what a sandbox hides in the system folders, for one who builds their own.
    hidden(Hidden) -> HiddenPaths [repeatable, large];
    /// Read what the supervisor and the drivers have logged.
    logs(Logs) -> Empty, items LogLine [repeatable, long];
    /// Read what has happened to the daemon and its drivers.
    events(Events) -> Empty, items Event [repeatable, long];
    /// Read who made which call, and how it ended.
    audit(Audit) -> Empty, items AuditLine [repeatable, long];
    /// List the calls that wait for the operator, oldest first.
    approvals(Approvals) -> Empty, items Approval [repeatable, long];
    /// Show one call that waits, with its arguments however large.
    approval(ShowApproval) -> Approval [repeatable, large, subject("id")];
    /// Let a call that waits run, once.
    allow(Allow) -> Decided [small, subject("id")];
    /// End a call that waits in `denied`.
    deny(Deny) -> Decided [small, subject("id")];
    /// Stream a consistent copy of the state and the configuration. No call fails for it.
    backup(Backup) -> BackedUp, items BackupPiece [long];
}

arguments! {
    pub struct Info {
        /// The `revision` of an earlier answer. The call waits until there is another.
        pub after: Option<u64>,
    }

    pub struct Status {}

    pub struct Syscalls {}

    pub struct Replace {
        pub driver: String,
        /// The program and its arguments. Default: the configured command, as it is on disk now.
        pub command: Option<Vec<String>>,
    }

    pub struct Rollback {
        pub driver: String,
    }

    pub struct Restart {
        pub driver: String,
    }

    pub struct Start {
        pub driver: String,
    }

    pub struct Stop {
        pub driver: String,
    }

    pub struct Reload {}

    pub struct Hidden {}

    pub struct Shutdown {}

    pub struct Backup {}

    pub struct RotateToken {
        pub agent: String,
    }

    pub struct Occasion {
        /// Its name. The call ends in `exists` if another agent has that.
        pub agent: String,
        /// YAML or JSON, as under `agents.NAME` in the configuration, less `users` and `credentials`.
        pub grant: String,
        /// The memory scope that is its own. Default: its name.
        pub memory_scope: Option<String>,
        /// Stage its changes to memory under this id, where it alone sees them.
        pub candidate: Option<String>,
        /// How far it reaches into its workspace. With `write`, its commands can remove nothing.
        /// Default: `full`.
        pub workspace_access: Option<WorkspaceAccess>,
        /// Send its audit lines as items too.
        pub audit: Option<bool>,
    }

    pub struct Dismiss {
        pub agent: String,
    }

    pub struct Approvals {
        /// Go on with new ones as they come, and with the end of each that was listed.
        pub follow: Option<bool>,
    }

    pub struct ShowApproval {
        pub id: String,
    }

    pub struct Allow {
        pub id: String,
    }

    pub struct Deny {
        pub id: String,
    }

    pub struct Logs {
        /// Only this driver's.
        pub driver: Option<String>,
        /// Only so many of the latest. Default: all that are kept.
        pub last: Option<u64>,
        /// Only from this Unix time on.
        pub since: Option<f64>,
        /// Go on with new ones as they come.
        pub follow: Option<bool>,
    }

    pub struct Events {
        /// Only this driver's.
        pub driver: Option<String>,
        /// Only so many of the latest. Default: all that are kept.
        pub last: Option<u64>,
        /// Only from this Unix time on.
        pub since: Option<f64>,
        /// Go on with new ones as they come.
        pub follow: Option<bool>,
    }

    pub struct Audit {
        /// Only this agent's.
        pub agent: Option<String>,
        /// Only so many of the latest. Default: all that are kept.
        pub last: Option<u64>,
        /// Only from this Unix time on.
        pub since: Option<f64>,
        /// Go on with new ones as they come.
        pub follow: Option<bool>,
    }
}

results! {
    pub struct AgentInfo {
        pub agent: String,
        /// Nil for the operator.
        pub workspace: Option<FilePath>,
        /// The agent's home folder, which is its workspace.
        pub home: Option<FilePath>,
        /// The version of the daemon.
        pub version: String,
        pub calls: Vec<CallSpec>,
        /// The drivers that are `starting`, `failing`, `absent` or `stopped`.
        #[serde(default)]
        pub out_of_service: BTreeMap<String, State>,
        /// Changes whenever the rest of this answer may have.
        #[serde(default)]
        pub revision: u64,
        /// The names of the calls that wait for the operator's approval.
        #[serde(default)]
        pub ask: Vec<String>,
    }

    /// The first has `token`, `reserved` and `workspaces`, and the others `audit` and `lost`.
    #[serde(default)]
    pub struct OccasionNews {
        /// It is kept nowhere else.
        pub token: Option<String>,
        /// The daemon's own files, which no grant covers.
        pub reserved: Vec<FilePath>,
        pub audit: Vec<AuditLine>,
        /// How many lines were dropped, since the caller was too far behind.
        pub lost: u64,
    }

    pub struct HiddenPaths {
        /// What in `/etc` is not everyone's to read, and the agents' workspaces.
        pub paths: Vec<FilePath>,
    }

    pub struct Calls {
        pub calls: Vec<CallSpec>,
    }

    #[serde(default)]
    pub struct Report {
        pub version: String,
        pub pid: u32,
        pub uptime_s: f64,
        pub healthy: bool,
        /// The supervisor's own resident memory.
        pub rss_bytes: u64,
        /// What the operator should know of the daemon as a whole.
        pub warnings: Vec<String>,
        pub drivers: Vec<DriverStatus>,
        pub agents: Vec<AgentStatus>,
    }

    #[serde(default)]
    pub struct DriverStatus {
        pub name: String,
        pub state: State,
        /// Why, in words, whenever the state is not `running`.
        pub reason: Option<String>,
        pub healthy: bool,
        /// What the operator should know, though the driver may be healthy.
        pub warnings: Vec<String>,
        pub pid: Option<u32>,
        pub version: Option<String>,
        pub uptime_s: Option<f64>,
        pub command: Vec<String>,
        /// Whether the command is not the configured one, and lasts only until the daemon stops.
        pub temporary: bool,
        pub sha256: Option<String>,
        /// How often the driver has died. A replace does not count.
        pub restarts: u64,
        pub restarts_1h: u64,
        pub last_exit: Option<String>,
        pub last_exit_at: Option<f64>,
        pub stderr_tail: Vec<String>,
        pub next_retry_at: Option<f64>,
        pub calls: u64,
        pub errors: u64,
        pub in_flight: u64,
        /// Over the last minute or two in which there were calls, leaving out streams and waits.
        pub p50_us: Option<u64>,
        pub p99_us: Option<u64>,
        pub rss_bytes: Option<u64>,
        pub cpu_percent: Option<f64>,
    }

    #[serde(default)]
    pub struct AgentStatus {
        pub name: String,
        pub sessions: u64,
        pub calls: u64,
        pub denied: u64,
        /// Calls that wait for the operator's approval.
        pub waiting: u64,
    }

    #[serde(default)]
    pub struct Approval {
        /// Never used again, even after a restart.
        pub id: String,
        pub agent: String,
        pub call: String,
        /// The call's option `tag`, by which its caller can tell it from others like it.
        pub tag: Option<u64>,
        /// When the call was made.
        pub since: f64,
        /// Nil where they are too large for an item; `sys.approval` then gives them.
        pub args: Option<Any>,
        /// Nil unless the call uploads. The approval covers every item, and none is shown.
        pub upload: Option<ApprovalUpload>,
        /// Set, with only `id` beside it, once it waits no more: `allowed`, the code of the call's
        /// error, or `unknown` to a reader that is far behind.
        pub ended: Option<String>,
    }

    pub struct ApprovalUpload {
        /// What has come so far.
        pub bytes: u64,
        pub complete: bool,
    }

    pub struct Decided {
        /// The call, in words.
        pub what: String,
        /// Whether it still waits behind an earlier call that feeds the same thing.
        pub behind: bool,
    }

    pub struct Reloaded {
        /// What changed, in words.
        pub changes: Vec<String>,
    }

    pub struct LogLine {
        pub time: f64,
        /// `error`, `warn`, `info`, `debug` or `trace`.
        pub level: String,
        /// Nil for the daemon as a whole.
        pub driver: Option<String>,
        pub message: String,
    }

    pub struct Event {
        pub time: f64,
        /// Of a driver: `started`, `died`, `failing`, `recovered`, `absent`, `stopped`, `replaced`,
        /// `replace_refused`, `rolled_back` or `call_convicted`. Of the daemon: `daemon_started`,
        /// `daemon_stopped`, `reloaded`, `reload_refused`, `token_rotated`, `call_allowed`,
        /// `call_denied` or `audit_gap`.
        pub event: String,
        /// Nil for the daemon as a whole.
        pub driver: Option<String>,
        pub detail: String,
    }

    pub struct AuditLine {
        /// When the call ended.
        pub time: f64,
        pub agent: String,
        /// The call's name, or `hello` for a connection that was refused.
        pub call: String,
        /// `ok`, or the error's code.
        pub outcome: String,
        /// The path, key or label that the call named. Never contents.
        pub subject: Option<String>,
    }

    pub struct BackupPiece {
        /// Begins a file or a folder. Such a piece has no data.
        pub entry: Option<BackupEntry>,
        /// The next bytes of the file that was last begun.
        pub data: Data,
        /// How much data is still to come, of all files.
        pub bytes_left: u64,
    }

    pub struct BackupEntry {
        /// `agentsd.yaml`, `state` or something in it. A folder comes before what it holds.
        pub path: FilePath,
        /// Nil for a folder.
        pub size: Option<u64>,
        pub executable: bool,
    }

    pub struct BackedUp {
        /// The first 100 paths that were neither a plain file nor a folder.
        pub left_out: Vec<String>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "lowercase")]
    pub enum State {
        #[default]
        Starting,
        Running,
        Replacing,
        Restarting,
        Failing,
        Absent,
        Stopped,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
