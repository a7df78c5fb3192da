//! A temporary home, and the commands that run in it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use agentsd_runtime::home::Home;
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStdout};

use crate::{programs, within};

/// Variables that would lead a command to the caller's own daemon or desktop, or change what it prints.
const SCRUBBED_PREFIXES: [&str; 9] =
    ["AGENTSD_", "CLICOLOR", "DBUS_", "LISTEN_", "PG", "PULSE_", "WATCHDOG_", "WAYLAND_", "XDG_"];
const SCRUBBED: [&str; 11] = [
    "CONFIGURATION_DIRECTORY",
    "DISPLAY",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "LOGS_DIRECTORY",
    "NOTIFY_SOCKET",
    "NO_COLOR",
    "RUNTIME_DIRECTORY",
    "RUST_LOG",
    "STATE_DIRECTORY",
    "XAUTHORITY",
];

/// Clones share the folder, and the last one removes it.
#[derive(Clone)]
pub struct Site(Arc<TempDir>);

impl Site {
    /// With no configuration file.
    pub fn empty() -> Self {
        let folder = tempfile::Builder::new().prefix("agentsd-").tempdir();
        Self(Arc::new(folder.expect("a temporary folder")))
    }

    /// See [`configure`](Self::configure).
    pub fn new(config: &str) -> Self {
        let site = Self::empty();
        site.configure(config);
        site
    }

    /// Writes `agentsd.yaml`. See [`expand`](Self::expand) for what it may hold.
    pub fn configure(&self, config: &str) {
        self.write("agentsd.yaml", self.expand(config));
    }

    /// Puts the site's folder in place of `$T`, and the programs in place of `$AGENTSD` and `$PUPPET`.
    pub fn expand(&self, text: &str) -> String {
        let mut text = text.to_owned();
        let programs =
            [("$AGENTSD", programs::agentsd as fn() -> _), ("$PUPPET", programs::puppet)];
        for (name, find) in programs {
            if text.contains(name) {
                text = text.replace(name, &find().to_string_lossy());
            }
        }
        text.replace("$T", &self.root().to_string_lossy())
    }

    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root().join(relative)
    }

    pub fn home(&self) -> Home {
        Home::under(self.root())
    }

    /// Makes the folders on the way too.
    pub fn write(&self, relative: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(relative);
        let written = fs::create_dir_all(path.parent().unwrap_or(&path))
            .and_then(|()| fs::write(&path, contents));
        written.unwrap_or_else(|cause| panic!("cannot write {}: {cause}", path.display()));
    }

    /// Empty for a file that is not there.
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap_or_default()).into()
    }

    /// Any program, in this folder, with `AGENTSD_HOME` and `HOME` set to it.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if SCRUBBED.contains(&&*text) || SCRUBBED_PREFIXES.iter().any(|p| text.starts_with(p)) {
                command.env_remove(&name);
            }
        }
        command.env("AGENTSD_HOME", self.root()).env("HOME", self.root());
        command.current_dir(self.root()).stdin(Stdio::null());
        command
    }

    /// `agentsd` with the words of `line`, split as a shell would and then [expanded](Self::expand).
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(programs::agentsd());
        command.args(self.words(line));
        command
    }

    pub fn words(&self, line: &str) -> Vec<String> {
        shlex::split(line).expect("closed quotes").iter().map(|word| self.expand(word)).collect()
    }

    /// Runs [`command`](Self::command) to its end.
    pub async fn run(&self, line: &str) -> Ran {
        Running::spawn(self.command(line)).finish().await
    }

    /// Starts a [`command`](Self::command) that goes on, such as one that follows a log.
    pub fn spawn(&self, line: &str) -> Running {
        Running::spawn(self.command(line))
    }
}

/// A command whose output is captured. Dropping this kills it.
pub struct Running {
    name: String,
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Running {
    pub fn spawn(command: Command) -> Self {
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let name = format!("`{}`", words.collect::<Vec<_>>().join(" ".as_ref()).display());
        let mut command = tokio::process::Command::from(command);
        let child =
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn();
        let mut child = child.unwrap_or_else(|cause| panic!("cannot run {name}: {cause}"));
        let stdout = BufReader::new(child.stdout.take().expect("a pipe"));
        Self { name, child, stdout }
    }

    pub fn pid(&self) -> u32 {
        self.child.id().expect("a process that has not been waited for")
    }

    /// The next line of its standard output.
    pub async fn line(&mut self) -> String {
        let (mut line, what) = (String::new(), format!("a line from {}", self.name));
        let count = within(&what, self.stdout.read_line(&mut line)).await.expect("text");
        assert!(count > 0, "{} has no more to say", self.name);
        line.trim_end().to_owned()
    }

    /// Waits for its end, and takes the rest of its output.
    pub async fn finish(self) -> Ran {
        let Self { name, child, mut stdout } = self;
        let mut bytes = Vec::new();
        let both =
            async { tokio::try_join!(stdout.read_to_end(&mut bytes), child.wait_with_output()) };
        let (_, output) = within(&format!("{name} to end"), both).await.expect("its output");
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (code, stdout, stderr) = (output.status.code(), text(&bytes), text(&output.stderr));
        assert!(!stderr.contains("panicked at"), "{name} panicked:\n{stderr}");
        Ran { name, code, stdout, stderr, bytes }
    }
}

/// A command that has ended.
#[must_use = "check its exit code"]
pub struct Ran {
    name: String,
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Standard output, as it came.
    pub bytes: Vec<u8>,
}

impl Ran {
    /// Asserts exit code 0, and gives standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        self.check(0);
        self.stdout
    }

    /// Asserts the exit code, and gives standard error.
    #[track_caller]
    pub fn exits(self, code: i32) -> String {
        self.check(code);
        self.stderr
    }

    /// Asserts exit code 0, and parses standard output.
    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.ok();
        serde_json::from_str(&text).unwrap_or_else(|cause| panic!("not JSON ({cause}): {text}"))
    }

    /// Asserts exit code 0, and parses each line of standard output.
    #[track_caller]
    pub fn json_lines(self) -> Vec<Value> {
        let text = self.ok();
        let lines = text.lines().map(serde_json::from_str).collect::<Result<_, _>>();
        lines.unwrap_or_else(|cause| panic!("not JSON Lines ({cause}): {text}"))
    }

    #[track_caller]
    pub fn check(&self, expected: i32) {
        let Self { name, code, stdout, stderr, .. } = self;
        assert_eq!(*code, Some(expected), "{name} printed:\n{stdout:.4000}\n{stderr:.4000}");
    }
}
