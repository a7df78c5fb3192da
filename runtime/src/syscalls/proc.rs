//! Commands, confined to an agent's grant. They outlive a crash or a replace of the driver.

use std::collections::BTreeMap;

use super::Empty;
use crate::{Data, FilePath};

syscalls! {
    family "proc";

    /// Start a program, with no shell.
    spawn(Spawn) -> Spawned [repeatable, small, destructive, open_world, subject("cmd")];
    /// Wait for a command to end.
    wait(Wait) -> Exit [repeatable, long, small, read_only, subject("pid")];
    /// Kill a command and all that it started. Answers once they are gone.
    kill(Kill) -> Empty [repeatable, small, stops, destructive, subject("pid")];
    /// Send a signal to a command's first process.
    signal(Signal) -> Empty [small, stops, destructive, subject("pid")];
    /// Write to a command's input, or close it. Waits for the command to take the bytes.
    stdin(Stdin) -> Empty [long, small, destructive, open_world, subject("pid")];
    /// Read a command's output as it comes, and after its end too.
    stdout(Stdout) -> Empty, items Output [repeatable, long, read_only, subject("pid")];
    /// Read a command's error output as it comes, and after its end too.
    stderr(Stderr) -> Empty, items Output [repeatable, long, read_only, subject("pid")];
    /// Change the size of a command's terminal.
    resize(Resize) -> Empty [repeatable, small, subject("pid")];
    /// List this agent's commands.
    list(List) -> Listing [repeatable, read_only];
    /// Run a script to its end, and give its output.
    run(Run) -> Ran, items Text [repeatable, long, destructive, open_world, subject("language")];
}

arguments! {
    pub struct Spawn {
        /// A program on the `PATH`, or a path.
        pub cmd: String,
        pub args: Option<Vec<Data>>,
        /// Variables to add to a small clean base.
        pub env: Option<BTreeMap<String, String>>,
        /// Leave that base out.
        pub clear_env: Option<bool>,
        /// The folder to start in. Default: the workspace.
        pub cwd: Option<FilePath>,
        /// Give it a terminal of 24 rows and 80 columns. All its output is then in `proc.stdout`.
        pub pty: Option<bool>,
        /// Make it wait for its reader, so that no output is dropped.
        pub lossless: Option<bool>,
        /// Kill it, and all that it started, after so many seconds.
        pub timeout: Option<f64>,
    }

    pub struct Wait {
        pub pid: u64,
    }

    pub struct Kill {
        pub pid: u64,
    }

    pub struct Signal {
        pub pid: u64,
        /// A number, or a name with or without `SIG`.
        pub sig: Sig,
    }

    pub struct Stdin {
        pub pid: u64,
        pub data: Option<Data>,
        /// End the input, after `data`.
        pub close: Option<bool>,
    }

    pub struct Stdout {
        pub pid: u64,
        /// The first byte to read. Default: 0.
        pub offset: Option<u64>,
    }

    pub struct Stderr {
        pub pid: u64,
        /// The first byte to read. Default: 0.
        pub offset: Option<u64>,
    }

    pub struct Resize {
        pub pid: u64,
        pub rows: u16,
        pub cols: u16,
    }

    pub struct List {}

    pub struct Run {
        /// The text of the script.
        pub code: String,
        /// `python`, `bash`, `sh` or `powershell`. Default: `python`.
        pub language: Option<String>,
        /// Kill it, and all that it started, after so many seconds. Default: 60.
        pub timeout: Option<f64>,
        /// The folder to start in. Default: the workspace.
        pub cwd: Option<FilePath>,
        /// Variables to add to a small clean base.
        pub env: Option<BTreeMap<String, String>>,
        /// Its whole input. Default: none.
        pub stdin: Option<Data>,
        /// Tell its `pid` in a first item, and keep its output after the call, as a spawned command's is.
        pub keep: Option<bool>,
    }
}

/// A signal, by its number or its name.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(untagged, expecting = "expected a signal's number or name")]
#[schemars(with = "String", extend("type" = ["string", "integer"]))]
pub enum Sig {
    Number(i64),
    Name(String),
}

impl Default for Sig {
    fn default() -> Self {
        Self::Name("TERM".to_owned())
    }
}

results! {
    pub struct Spawned {
        /// A handle, and not the system's process id.
        pub pid: u64,
    }

    pub struct Exit {
        /// Nil after a signal.
        pub exit_code: Option<i32>,
        /// The number of the signal that ended it.
        pub signal: Option<i32>,
        pub timed_out: bool,
        /// The limit that it was killed for, in words, where that is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
    }

    pub struct Output {
        pub data: Data,
        /// Where in the whole output `data` begins.
        pub offset: u64,
        /// So many bytes before `data` were dropped unread.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub gap: Option<u64>,
    }

    pub struct Listing {
        pub processes: Vec<Process>,
    }

    pub struct Process {
        pub pid: u64,
        pub cmd: String,
        pub status: Status,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "lowercase")]
    pub enum Status {
        #[default]
        Running,
        Exited,
    }

    pub struct Text {
        pub stream: Stream,
        pub text: String,
        /// So many bytes before `text` were dropped unread.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub gap: Option<u64>,
        /// With `keep`, in a first item that has no text.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub pid: Option<u64>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "lowercase")]
    pub enum Stream {
        #[default]
        Stdout,
        Stderr,
    }

    pub struct Ran {
        pub status: Outcome,
        /// Nil after a signal.
        pub exit_code: Option<i32>,
        /// The number of the signal that ended it.
        pub signal: Option<i32>,
        pub stdout: String,
        pub stderr: String,
        pub timed_out: bool,
        /// Whether the middle of either output is left out. A line in its place says how much.
        pub truncated: bool,
        /// The limit that it was killed for, in words, where that is known.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub reason: Option<String>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "lowercase")]
    pub enum Outcome {
        Success,
        #[default]
        Error,
    }
}
