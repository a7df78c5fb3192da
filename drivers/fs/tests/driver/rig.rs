//! A driver with a scratch folder of its own, in which `work` is the workspace.

use std::fmt::Debug;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use agentsd_runtime::driver::{Caller, Probe};
use agentsd_runtime::syscalls::{Syscall, fs};
use agentsd_runtime::wire::{Frame, Payload};
use agentsd_runtime::{Any, Code, Error, Grant, Result};
use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::io::Errno;
use tempfile::TempDir;
use tokio::process::Command;

pub const DRIVER: &str = env!("CARGO_BIN_EXE_agentsd-fs");
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Rig {
    pub probe: Probe,
    pub caller: Caller,
    top: PathBuf,
    _scratch: TempDir,
}

pub enum Step<S: Syscall> {
    Item(S::Item, Any),
    End(S::Output),
}

impl Rig {
    pub async fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        for folder in ["work", "driver-state"] {
            std::fs::create_dir(top.join(folder)).unwrap();
        }
        let grant = Grant { workspace: top.join("work").into(), ..Grant::default() };
        let caller = Caller { agent: "coder".into(), grant, ..Caller::default() };
        Self { probe: start(Command::new(DRIVER), &top).await, caller, top, _scratch: scratch }
    }

    /// Kills the driver, and starts `command` in its place.
    pub async fn restart_as(&mut self, command: Command) {
        self.probe.child.kill().await.unwrap();
        self.probe = start(command, &self.top).await;
    }

    pub async fn restart(&mut self) {
        self.restart_as(Command::new(DRIVER)).await;
    }

    pub fn grant(&mut self) -> &mut Grant {
        &mut self.caller.grant
    }

    /// `path` in the scratch folder. The helpers that take such a path go around the driver.
    pub fn at(&self, path: impl AsRef<Path>) -> PathBuf {
        self.top.join(path)
    }

    pub fn put(&self, path: impl AsRef<Path>, data: impl AsRef<[u8]>) {
        std::fs::write(self.with_folder(path), data).unwrap();
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        symlink(target, self.with_folder(path)).unwrap();
    }

    pub fn fifo(&self, path: &str) {
        mknodat(CWD, self.with_folder(path), FileType::Fifo, Mode::RWXU, 0).unwrap();
    }

    /// Puts `data` under each of `paths`. Links are far cheaper to make than files.
    pub fn put_many(&self, paths: impl IntoIterator<Item = String>, data: &str) {
        let mut seed = PathBuf::new();
        for (index, path) in paths.into_iter().enumerate() {
            if index % 1000 == 0 {
                self.put(&path, data);
                seed = self.at(path);
            } else if std::fs::hard_link(&seed, self.at(&path)).is_err() {
                self.put(path, data);
            }
        }
    }

    pub fn chmod(&self, path: &str, mode: u32) {
        std::fs::set_permissions(self.at(path), PermissionsExt::from_mode(mode)).unwrap();
    }

    pub fn text(&self, path: impl AsRef<Path>) -> String {
        std::fs::read_to_string(self.at(path)).unwrap()
    }

    pub fn metadata(&self, path: impl AsRef<Path>) -> std::fs::Metadata {
        self.at(path).symlink_metadata().unwrap()
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.at(path).symlink_metadata().is_ok()
    }

    pub fn names_in(&self, path: impl AsRef<Path>) -> Vec<String> {
        let entries = std::fs::read_dir(self.at(path)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn with_folder(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.at(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// The most memory that the driver has had, in MiB.
    pub fn peak_memory(&self) -> u64 {
        let status = self.text(format!("/proc/{}/status", self.probe.child.id().unwrap()));
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
    }

    pub fn begin<S: Syscall>(&mut self, args: S) -> u64 {
        self.probe.begin(&self.caller, S::NAME, Payload::of(&args))
    }

    pub async fn call<S: Syscall>(&mut self, args: S) -> Result<S::Output> {
        self.probe.call(&self.caller, args).await
    }

    /// Reads twice, since only the second can take the shortcut. They must agree.
    pub async fn read(&mut self, path: impl AsRef<Path>) -> Result<String> {
        let first = self.call(reading(&path)).await;
        assert_eq!(first, self.call(reading(&path)).await);
        Ok(String::from_utf8(first?.data.unwrap().0).unwrap())
    }

    pub async fn write(&mut self, path: impl AsRef<Path>, data: &str) -> Result<u64> {
        Ok(self.call(writing(path, data)).await?.written)
    }

    pub async fn write_with_parents(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.call(fs::Write { parents: Some(true), ..writing(path, "new") }).await.map(drop)
    }

    pub async fn delete(&mut self, path: impl AsRef<Path>) -> Result<()> {
        self.call(fs::Delete { path: path.as_ref().into(), recursive: Some(true) }).await.map(drop)
    }

    pub async fn rename(&mut self, from: impl AsRef<Path>, to: impl AsRef<Path>) -> Result<()> {
        self.call(fs::Rename { overwrite: Some(true), ..renaming(from, to) }).await.map(drop)
    }

    pub async fn mkdir(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let (parents, exist_ok) = (Some(true), Some(true));
        self.call(fs::Mkdir { path: path.as_ref().into(), parents, exist_ok }).await.map(drop)
    }

    pub async fn stat(&mut self, path: impl AsRef<Path>) -> Result<fs::Metadata> {
        self.call(fs::Stat { path: path.as_ref().into(), follow_symlinks: None }).await
    }

    pub async fn list(&mut self, dir: impl AsRef<Path>) -> Result<Vec<String>> {
        let listing =
            self.call(fs::List { dir: dir.as_ref().into(), ..Default::default() }).await?;
        Ok(listing.entries.iter().map(|entry| entry.name.display().to_string()).collect())
    }

    /// Uploads one item, and waits until the driver has taken it.
    pub async fn upload(&mut self, id: u64, data: impl Into<Vec<u8>>) {
        let value = Payload::of(&fs::Chunk { data: data.into().into() });
        self.probe.send(Frame::Item { id, value, cursor: None });
        assert!(matches!(self.probe.next_of(id).await.unwrap(), Frame::More { .. }));
    }

    pub async fn end_upload(&mut self, id: u64) -> Result<u64> {
        self.probe.send(Frame::End { id });
        Ok(self.probe.answer(id).await?.decode::<fs::Written>()?.written)
    }

    /// The next item of stream `id` with its cursor, or else its result.
    pub async fn step<S: Syscall>(&mut self, id: u64) -> Result<Step<S>> {
        match self.probe.next_of(id).await? {
            Frame::Item { value, cursor, .. } => {
                self.probe.send(Frame::More { id, count: 1 });
                Ok(Step::Item(value.decode()?, cursor.unwrap().decode()?))
            }
            Frame::Answer { result, .. } => Ok(Step::End(result?.decode()?)),
            frame => panic!("unexpected {frame:?}"),
        }
    }

    pub async fn rest<S: Syscall>(&mut self, id: u64) -> Result<(Vec<S::Item>, S::Output)> {
        let mut items = Vec::new();
        loop {
            match self.step::<S>(id).await? {
                Step::Item(item, _) => items.push(item),
                Step::End(result) => return Ok((items, result)),
            }
        }
    }

    pub async fn stream<S: Syscall>(&mut self, args: S) -> Result<(Vec<S::Item>, S::Output)> {
        let id = self.begin(args);
        self.rest::<S>(id).await
    }

    /// Takes each item from a repeat of its own, which has only the last one's cursor to go by.
    pub async fn stream_in_repeats<S: Syscall + Clone>(
        &mut self,
        args: S,
    ) -> (Vec<S::Item>, S::Output) {
        let mut items = Vec::new();
        loop {
            let id = self.begin(args.clone());
            match self.step::<S>(id).await.unwrap() {
                Step::Item(item, cursor) => {
                    items.push(item);
                    (self.caller.repeats, self.caller.cursor) = (1, Some(cursor));
                    self.probe.send(Frame::Cancel { id });
                    let _ = self.probe.answer(id).await;
                }
                Step::End(result) => {
                    (self.caller.repeats, self.caller.cursor) = (0, None);
                    return (items, result);
                }
            }
        }
    }

    /// An absolute path from the driver, relative to the workspace.
    pub fn short(&self, path: &Path) -> String {
        path.strip_prefix(self.at("work")).unwrap().display().to_string()
    }

    /// Root with no capabilities is held to permissions like anyone else.
    pub async fn hold_to_permissions(&mut self) -> bool {
        let plainly = |program| {
            let mut command = Command::new("setpriv");
            command.args(["--bounding-set=-all", "--inh-caps=-all", program]);
            command
        };
        if is_root() {
            if !plainly("true").status().await.is_ok_and(|status| status.success()) {
                skip("permissions", "install setpriv, or run the tests as an ordinary user");
                return false;
            }
            self.restart_as(plainly(DRIVER)).await;
        }
        true
    }

    /// Every call must deny `path`.
    pub async fn assert_unreachable(&mut self, path: impl AsRef<Path>) {
        denied(self.read(&path).await);
        denied(self.call(fs::Read { stream: Some(true), ..reading(&path) }).await);
        denied(self.stat(&path).await);
        denied(self.list(&path).await);
        denied(self.call(viewing(&path)).await);
        denied(self.call(globbing(&path, "**")).await);
        denied(self.call(searching(&path, "")).await);
        denied(self.call(fs::Watch { path: path.as_ref().into(), recursive: None }).await);
        denied(self.call(expanding(format!("{{{{file:{}:1:1}}}}", path.as_ref().display()))).await);
        self.assert_unwritable(&path).await;
    }

    pub async fn assert_unwritable(&mut self, path: impl AsRef<Path>) {
        denied(self.write_with_parents(&path).await);
        denied(self.call(appending(&path, "more")).await);
        denied(self.call(uploading(&path)).await);
        denied(self.mkdir(&path).await);
        denied(self.call(patching(&path, "o", "0")).await);
        denied(self.call(consuming(&path)).await);
    }
}

async fn start(command: Command, top: &Path) -> Probe {
    let mut probe = Probe::launch(command, PATIENCE).await.unwrap();
    probe.start(&top.join("driver-state"), Any::default()).await.unwrap();
    probe
}

pub fn reading(path: impl AsRef<Path>) -> fs::Read {
    fs::Read { path: path.as_ref().into(), ..Default::default() }
}

pub fn uploading(path: impl AsRef<Path>) -> fs::Write {
    fs::Write { path: path.as_ref().into(), ..Default::default() }
}

pub fn writing(path: impl AsRef<Path>, data: impl Into<Vec<u8>>) -> fs::Write {
    fs::Write { data: Some(data.into().into()), ..uploading(path) }
}

pub fn appending(path: impl AsRef<Path>, data: impl Into<Vec<u8>>) -> fs::Write {
    fs::Write { append: Some(true), ..writing(path, data) }
}

pub fn renaming(from: impl AsRef<Path>, to: impl AsRef<Path>) -> fs::Rename {
    fs::Rename { from: from.as_ref().into(), to: to.as_ref().into(), overwrite: None }
}

pub fn globbing(path: impl AsRef<Path>, pattern: &str) -> fs::Glob {
    fs::Glob { path: path.as_ref().into(), pattern: pattern.into(), case_sensitive: None }
}

pub fn searching(path: impl AsRef<Path>, pattern: &str) -> fs::Grep {
    fs::Grep { path: path.as_ref().into(), pattern: pattern.into(), ..Default::default() }
}

pub fn viewing(path: impl AsRef<Path>) -> fs::View {
    fs::View { path: path.as_ref().into(), ..Default::default() }
}

pub fn patching(path: impl AsRef<Path>, old: &str, new: &str) -> fs::Patch {
    fs::Patch { path: path.as_ref().into(), old: old.into(), new: new.into(), encoding: None }
}

pub fn expanding(text: impl Into<String>) -> fs::Expand {
    fs::Expand { text: text.into(), base: None }
}

pub fn consuming(path: impl AsRef<Path>) -> fs::Consume {
    fs::Consume { path: path.as_ref().into() }
}

pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// The call must end in `code`, with each of `phrases` in its message.
#[track_caller]
pub fn refused<T: Debug>(result: Result<T>, code: Code, phrases: &[&str]) {
    let error = result.unwrap_err();
    assert!(error.code == code && phrases.iter().all(|it| error.message.contains(it)), "{error}");
}

/// Returns the message.
#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, code: Code, errno: Errno) -> String {
    let error: Error = result.unwrap_err();
    assert_eq!((&error.code, error.errno), (&code, Some(errno.raw_os_error())), "{error}");
    error.message
}

#[track_caller]
pub fn denied<T: Debug>(result: Result<T>) -> String {
    fails(result, Code::Denied, Errno::ACCESS)
}

pub async fn until(holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.unwrap();
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Not `eprintln!`, which the test harness would swallow.
pub fn skip(what: &str, cure: &str) {
    let _ = writeln!(std::io::stderr(), "SKIPPED: {what}; {cure}");
}

/// Bytes in which any shift or swap shows.
pub fn pattern(length: usize) -> Vec<u8> {
    (0u32..).flat_map(u32::to_le_bytes).take(length).collect()
}
