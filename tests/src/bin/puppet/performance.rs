//! One attempt at one call: carries out its script.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::process;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::control;
use agentsd_runtime::wire::{Context, Frame, Payload};
use agentsd_runtime::{Error, Result};
use agentsd_tests::puppet::{Attempt, Item, Note, Outcome, Script, Step};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use serde_json::json;

use crate::forever;
use crate::stage::{BETWEEN_LOOKS, Stage};

pub struct Performance {
    stage: Arc<Stage>,
    id: u64,
    steps: Vec<Step>,
    /// The frames that come for this call. An answer among them is the one that it is to give.
    cues: mpsc::Receiver<Frame>,
    credit: u64,
    next_item: u64,
    upload_ended: bool,
    answered: bool,
    outcome: Outcome,
}

impl Performance {
    pub fn begin(
        stage: Arc<Stage>,
        id: u64,
        Script { tag, steps, .. }: Script,
        context: &Context<'_>,
        cues: mpsc::Receiver<Frame>,
    ) -> Self {
        let cursor = context.cursor.as_ref().and_then(|cursor| cursor.0.as_u64());
        let attempt = Attempt {
            tag,
            pid: process::id(),
            agent: context.agent.into(),
            session: context.session,
            key: context.key.into(),
            number: context.attempt,
            cursor,
            timeout_ms: context.timeout_ms,
        };
        stage.note(&Note::Began(attempt.clone()));
        let outcome = Outcome {
            attempt,
            version: stage.quirks.version.clone(),
            grant: context.grant.as_deref().cloned(),
            settings: stage.started().settings.clone(),
            kept: stage.started().kept.clone(),
            ..Outcome::default()
        };
        let (credit, next_item) = (context.window.into(), cursor.map_or(0, |last| last + 1));
        let (upload_ended, answered) = (false, false);
        Self { stage, id, steps, cues, credit, next_item, upload_ended, answered, outcome }
    }

    pub fn run(mut self) {
        let ended =
            std::mem::take(&mut self.steps).into_iter().try_for_each(|step| self.take(step));
        if !self.answered {
            self.answer(ended);
        }
    }

    fn take(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Sleep(milliseconds) => {
                let end = Instant::now() + Duration::from_millis(milliseconds);
                self.poll(|_| Instant::now() >= end)?;
            }
            Step::Await(flag) => self.poll(|this| this.stage.is_raised(&flag))?,
            Step::Idle => self.wait(|_| false)?,
            Step::IgnoreCancel => forever(),
            Step::Exit => process::exit(1),
            Step::Abort => {
                let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
                process::abort()
            }
            Step::Hang => self.stage.outgoing.jam(),
            Step::HangUp => self.stage.outgoing.hang_up(),
            Step::Answer => self.answer(Ok(())),
            Step::Garbage(bytes) => self.stage.outgoing.write(&bytes),
            Step::Items { until, bytes } => self.stream(until, bytes, true)?,
            Step::ItemsWithoutCursor { until } => self.stream(until, 0, false)?,
            Step::Flood { until, bytes } => {
                self.credit = u64::MAX;
                self.stream(until, bytes, true)?;
            }
            Step::Announce(handle) => {
                let value = Payload::of(&Item { handle: Some(handle), ..Item::default() });
                let cursor = Some(Payload::of(&0));
                self.stage.outgoing.send(&Frame::Item { id: self.id, value, cursor });
            }
            Step::Move => return Err(Error::moved("as the script says")),
            Step::Upload => self.wait(|this| this.upload_ended)?,
            Step::Pad(bytes) => self.outcome.padding = vec![0; bytes].into(),
            Step::Babble(bytes) => eprint!("{}", "x".repeat(bytes)),
            Step::Daemonize => {
                let started = process::Command::new("setsid").args(["-f", "sleep", "999"]).status();
                started.map_err(|cause| Error::from_io("cannot run setsid", cause))?;
            }
            Step::Keep { name, value, files } => {
                let files: Vec<_> = files.iter().map(|text| file_in_memory(text)).collect();
                let descriptors: Vec<_> = files.iter().map(AsFd::as_fd).collect();
                let args = json!({"name": name, "value": value, "fds": files.len()});
                self.outcome.answers.push(self.stage.call(control::KEEP, &args, &descriptors));
            }
            Step::Call { name, args } => {
                self.outcome.answers.push(self.stage.call(&name, &args, &[]));
            }
            Step::AtFirst(step) if self.outcome.attempt.number == 1 => self.take(*step)?,
            Step::AtFirst(_) => {}
        }
        Ok(())
    }

    fn answer(&mut self, ended: Result<()>) {
        self.answered = true;
        self.stage.answer(self.id, ended.map(|()| Payload::of(&self.outcome)));
    }

    fn stream(&mut self, until: u64, bytes: usize, with_cursor: bool) -> Result<()> {
        for number in self.next_item..until {
            self.wait(|this| this.credit > 0)?;
            let value = Payload::of(&Item { number, data: vec![0; bytes].into(), handle: None });
            let cursor = with_cursor.then(|| Payload::of(&number));
            self.stage.outgoing.send(&Frame::Item { id: self.id, value, cursor });
            (self.credit, self.next_item) = (self.credit - 1, number + 1);
        }
        self.stage.note(&Note::Streamed { tag: self.outcome.attempt.tag.clone() });
        Ok(())
    }

    /// Waits for what only a frame can bring about.
    fn wait(&mut self, done: impl Fn(&Self) -> bool) -> Result<()> {
        while !done(self) {
            let Ok(cue) = self.cues.recv() else { forever() };
            self.heed(cue)?;
        }
        Ok(())
    }

    fn poll(&mut self, done: impl Fn(&Self) -> bool) -> Result<()> {
        while !done(self) {
            match self.cues.recv_timeout(BETWEEN_LOOKS) {
                Ok(cue) => self.heed(cue)?,
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                Err(mpsc::RecvTimeoutError::Disconnected) => std::thread::sleep(BETWEEN_LOOKS),
            }
        }
        Ok(())
    }

    fn heed(&mut self, cue: Frame) -> Result<()> {
        match cue {
            Frame::More { count, .. } => self.credit = self.credit.saturating_add(count),
            Frame::Item { value, .. } => self.outcome.uploaded.push(value.decode()?),
            Frame::End { .. } => self.upload_ended = true,
            Frame::Answer { result, .. } => drop(result?),
            Frame::Cancel { .. } => {
                self.stage.note(&Note::Cancelled { tag: self.outcome.attempt.tag.clone() });
                return Err(Error::cancelled("as the supervisor asked"));
            }
            Frame::Hello(_) | Frame::Call { .. } => {}
        }
        Ok(())
    }
}

/// Named after its text, so that a test can find it among a process's descriptors.
fn file_in_memory(text: &str) -> File {
    let mut file = File::from(memfd_create(text, MemfdFlags::CLOEXEC).expect("a file in memory"));
    file.write_all(text.as_bytes()).expect("room in memory");
    file
}
