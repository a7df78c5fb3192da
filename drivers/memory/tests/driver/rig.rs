//! A driver process on a state folder of its own.

use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use agentsd_runtime::driver::{Caller, Probe};
use agentsd_runtime::store::Table;
use agentsd_runtime::store::redb::{Database, ReadableDatabase, ReadableTableMetadata};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::memory::{Delete, List, Read, Search, Write};
use agentsd_runtime::wire::{OPERATOR, Payload};
use agentsd_runtime::{Any, Code, Error, Result};
use tempfile::TempDir;
use tokio::process::Command;

use crate::database;

const DRIVER: &str = env!("CARGO_BIN_EXE_agentsd-memory");
const URL_VARIABLE: &str = "MEMORY_URL";
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Rig {
    pub probe: Probe,
    pub folder: TempDir,
    /// Of its database, if it is on PostgreSQL.
    url: Option<String>,
}

impl Rig {
    pub async fn new() -> Self {
        let mut rig = Self::unstarted().await;
        rig.start().await.unwrap();
        rig
    }

    pub async fn on(database: &database::Database) -> Self {
        let url = Some(database.url.clone());
        let mut rig = Self { probe: launch_on(&url).await, folder: TempDir::new().unwrap(), url };
        rig.start().await.unwrap();
        rig
    }

    pub async fn unstarted() -> Self {
        Self { probe: launch().await, folder: TempDir::new().unwrap(), url: None }
    }

    pub fn file(&self) -> PathBuf {
        self.folder.path().join("memory.redb")
    }

    pub async fn start(&mut self) -> Result<()> {
        let setting = self.url.as_ref().map(|_| ("postgres_url_env".into(), URL_VARIABLE.into()));
        self.probe.start(self.folder.path(), Any(rmpv::Value::Map(Vec::from_iter(setting)))).await
    }

    /// A process that is yet to be started.
    pub async fn successor(&self) -> Probe {
        launch_on(&self.url).await
    }

    pub async fn kill(&mut self) {
        self.probe.child.kill().await.unwrap();
    }

    /// Kills the process, if it lives, and starts another.
    pub async fn restart(&mut self) -> Result<()> {
        self.kill().await;
        self.probe = self.successor().await;
        self.start().await
    }

    pub async fn call<S: Syscall>(&mut self, args: S) -> Result<S::Output> {
        self.probe.call(&agent("ada"), args).await
    }

    pub async fn operate<S: Syscall>(&mut self, args: S) -> Result<S::Output> {
        self.probe.call(&agent(OPERATOR), args).await
    }

    pub fn begin<S: Syscall>(&mut self, caller: &Caller, args: S) -> u64 {
        self.probe.begin(caller, S::NAME, Payload::of(&args))
    }

    pub async fn version_after(&mut self, args: Write) -> u64 {
        self.call(args).await.unwrap().version
    }

    pub async fn keys(&mut self, prefix: &str) -> Vec<String> {
        self.call(List { prefix: Some(prefix.into()), ..List::default() }).await.unwrap().keys
    }

    pub async fn write_all(&mut self, notes: impl IntoIterator<Item = (&str, &str)>) {
        let begin = |(key, text)| self.begin(&agent("ada"), write(key, text));
        for id in notes.into_iter().map(begin).collect::<Vec<_>>() {
            self.probe.answer(id).await.unwrap();
        }
    }

    /// The keys that `query` finds, best first.
    pub async fn found(&mut self, query: &str) -> Vec<String> {
        self.call(search(query)).await.unwrap().results.into_iter().map(|hit| hit.key).collect()
    }

    /// The rows of a table, as a crash at this moment would leave them.
    pub fn rows(&self, table: &'static str) -> Option<u64> {
        let copy = tempfile::NamedTempFile::new().unwrap();
        let contents = fs::read(self.file()).unwrap();
        // A commit during the read would tear the copy.
        (fs::read(self.file()).unwrap() == contents).then(|| {
            fs::write(&copy, contents).unwrap();
            let database = Database::open(&copy).unwrap();
            database.begin_read().unwrap().open_table(Table::new(table)).unwrap().len().unwrap()
        })
    }

    /// Waits until the index has no more to write.
    pub async fn until_indexed(&self) {
        let is_empty = |table| self.rows(table) == Some(0);
        until(async || self.url.is_some() || is_empty("journal") && is_empty("chores")).await;
    }
}

pub async fn launch() -> Probe {
    launch_on(&None).await
}

async fn launch_on(url: &Option<String>) -> Probe {
    let mut command = Command::new(DRIVER);
    command.envs(url.iter().map(|url| (URL_VARIABLE, url)));
    Probe::launch(command, PATIENCE).await.unwrap()
}

pub async fn launch_ignoring(signal: &str) -> Probe {
    let mut shell = Command::new("sh");
    // A limit on file size would hit the test's own log too, if that is a file.
    shell.args(["-c", r#"trap '' "$1"; exec "$0" 2>/dev/null"#, DRIVER, signal]);
    Probe::launch(shell, PATIENCE).await.unwrap()
}

pub fn agent(name: &str) -> Caller {
    Caller { agent: name.into(), ..Caller::default() }
}

pub fn attempt(key: impl ToString, repeats: u32) -> Caller {
    Caller { key: Some(key.to_string()), repeats, ..agent("ada") }
}

pub fn read(key: &str) -> Read {
    Read { key: key.into(), scope: None }
}

pub fn write(key: &str, value: impl Into<Any>) -> Write {
    Write { key: key.into(), value: value.into(), ..Write::default() }
}

pub fn delete(key: &str) -> Delete {
    Delete { key: key.into(), scope: None }
}

pub fn search(query: &str) -> Search {
    Search { query: query.into(), ..Search::default() }
}

#[track_caller]
pub fn refused<T: Debug>(result: Result<T>, code: Code, naming: &str) -> Error {
    let error = result.unwrap_err();
    assert!(error.code == code && error.message.contains(naming), "{error}");
    error
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition().await {
        assert!(Instant::now() < deadline, "the condition never came true");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}
