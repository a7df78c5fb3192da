//! Other programs: how they are found, started, spoken to and ended.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use agentsd_tests::process::{Signal, descendants};
use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, kill_process};
use tempfile::TempDir;

use crate::rounds;

const PATIENCE: Duration = Duration::from_secs(30);

/// `package` is Debian's name for what has the program.
pub fn find(program: &str, package: &str) -> Result<PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let found = env::split_paths(&folders).map(|it| it.join(program)).find(|it| it.is_file());
    found.with_context(|| format!("{program} is not on the PATH; install {package}"))
}

/// The path that `tests/bench` puts in `variable`.
pub fn named_by(variable: &str) -> Result<PathBuf> {
    let path = env::var_os(variable).map(PathBuf::from);
    path.with_context(|| format!("{variable} is not set; run tests/bench"))
}

/// Runs it to its end, and gives its output.
pub fn succeed(command: &mut Command) -> Result<Vec<u8>> {
    let ended = command.output().with_context(|| cannot_run(command))?;
    let said = String::from_utf8_lossy(&ended.stderr);
    ensure!(ended.status.success(), "{command:?}: {}: {said}", ended.status);
    Ok(ended.stdout)
}

pub fn signal(pid: u32, signal: Signal) -> Result<()> {
    Ok(kill_process(Pid::from_raw(pid.try_into()?).context("no process has id 0")?, signal)?)
}

/// The parent first, or it might start a child again.
pub fn kill_with_descendants(pid: u32) {
    for pid in [vec![pid], descendants(pid)].concat() {
        let _ = signal(pid, Signal::KILL);
    }
}

/// Tries again and again, so often that the pauses add little to a time that is measured.
pub fn until<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let has_time = rounds::lasting(PATIENCE);
    loop {
        match attempt() {
            Err(_) if has_time() => thread::sleep(Duration::from_micros(50)),
            outcome => return outcome,
        }
    }
}

/// A program that runs in a temporary folder, with its log there. Dropping this kills it.
pub struct Server {
    pub process: Child,
    folder: TempDir,
}

impl Server {
    const LOG: &str = "output.log";

    pub fn start(folder: TempDir, command: &mut Command) -> Result<Self> {
        let log = File::create(folder.path().join(Self::LOG))?;
        command.current_dir(&folder).stdout(log.try_clone()?).stderr(log);
        Ok(Self { process: command.spawn().with_context(|| cannot_run(command))?, folder })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The first success of `attempt`. If the program ends before that, the error has its log.
    pub fn until_ready<T>(&mut self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let outcome = until(|| match attempt() {
            Err(cause) if self.is_running() => Err(cause),
            outcome => Ok(outcome),
        });
        outcome.flatten().with_context(|| {
            let log = fs::read_to_string(self.folder().join(Self::LOG)).unwrap_or_default();
            format!("a server did not start, and said {:?}", log.trim())
        })
    }

    fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if self.is_running() {
            kill_with_descendants(self.process.id());
            let _ = self.process.wait();
        }
    }
}

/// A program that is spoken to in lines, through pipes. Dropping this kills it.
pub struct Dialogue {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Dialogue {
    pub fn start(command: &mut Command) -> Result<Self> {
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut process = process.with_context(|| cannot_run(command))?;
        let (input, output) =
            process.stdin.take().zip(process.stdout.take()).context("no pipes")?;
        Ok(Self { process, input, output: BufReader::new(output) })
    }

    pub fn tell(&mut self, line: impl Display) -> Result<()> {
        Ok(self.input.write_all(format!("{line}\n").as_bytes())?)
    }

    pub fn hear(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.output.read_line(&mut line)? > 0, "a program ended without an answer");
        Ok(line)
    }

    pub fn ask_for_figure(&mut self, line: impl Display) -> Result<f64> {
        self.tell(line)?;
        Ok(self.hear()?.trim().parse()?)
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn cannot_run(command: &Command) -> String {
    format!("cannot run {}", command.get_program().display())
}
