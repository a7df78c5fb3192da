//! A driver process on a state folder of its own, on a machine whose zone is Tokyo's.

use std::fmt::Debug;
use std::time::Duration;

use agentsd_runtime::driver::{Caller, Probe};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::timer::{Cron, Event, Events, List, Once};
use agentsd_runtime::wire::{Frame, Payload};
use agentsd_runtime::{Any, Code, Result, clock};
use tempfile::TempDir;
use tokio::process::Command;

pub struct Rig {
    pub probe: Probe,
    pub folder: TempDir,
}

impl Rig {
    pub async fn new() -> Self {
        let mut rig = Self { probe: launch().await, folder: TempDir::new().unwrap() };
        rig.start().await;
        rig
    }

    pub async fn start(&mut self) {
        self.probe.start(self.folder.path(), Any::default()).await.unwrap();
    }

    /// Kills the process, if it lives, and starts another.
    pub async fn restart(&mut self) {
        self.probe.child.kill().await.unwrap();
        self.probe = launch().await;
        self.start().await;
    }

    pub async fn call<S: Syscall>(&mut self, args: S) -> Result<S::Output> {
        self.probe.call(&agent("ada"), args).await
    }

    pub async fn ids(&mut self) -> Vec<String> {
        self.call(List {}).await.unwrap().timers.into_iter().map(|timer| timer.id).collect()
    }

    pub fn subscribe(&mut self) -> u64 {
        self.subscribe_as(&agent("ada"), None)
    }

    pub fn subscribe_as(&mut self, caller: &Caller, callback: Option<&str>) -> u64 {
        let args = Events { callback: callback.map(Into::into) };
        self.probe.begin(caller, Events::NAME, Payload::of(&args))
    }

    pub async fn event(&mut self, stream: u64) -> Event {
        self.event_and_cursor(stream).await.0
    }

    pub async fn event_and_cursor(&mut self, stream: u64) -> (Event, Any) {
        let frame = self.probe.next_of(stream).await.unwrap();
        let Frame::Item { value, cursor: Some(cursor), .. } = frame else { panic!("{frame:?}") };
        self.probe.send(Frame::More { id: stream, count: 1 });
        (value.decode().unwrap(), cursor.decode().unwrap())
    }

    /// Shows that `stream` has nothing more for now: a new event is the next that it gives.
    pub async fn assert_quiet(&mut self, stream: u64) {
        let marker = self.call(once(0.0, "marker")).await.unwrap();
        assert_eq!(self.event(stream).await.id, marker.id);
    }
}

pub async fn launch() -> Probe {
    let mut command = Command::new(env!("CARGO_BIN_EXE_agentsd-timer"));
    command.env("TZ", "Asia/Tokyo");
    Probe::launch(command, Duration::from_secs(60)).await.unwrap()
}

pub fn agent(name: &str) -> Caller {
    Caller { agent: name.into(), ..Caller::default() }
}

pub fn once(delay: f64, callback: &str) -> Once {
    Once { delay: Some(delay), callback: callback.into(), ..Once::default() }
}

pub fn cron(expr: &str) -> Cron {
    Cron { expr: expr.into(), callback: "tick".into(), ..Cron::default() }
}

#[track_caller]
pub fn refused<T: Debug>(result: Result<T>, code: Code, naming: &str) {
    let error = result.unwrap_err();
    assert!(error.code == code && error.message.contains(naming), "{error}");
}

pub async fn until_the_clock_passes(time: f64) {
    while clock::now() <= time {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
