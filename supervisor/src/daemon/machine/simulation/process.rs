//! A simulated driver process. Each step is one thing that a real one does without interruption, so
//! a crash can fall between reading a call, committing it and answering it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::LazyLock;
use std::time::Instant;

use agentsd_runtime::syscalls::control;
use agentsd_runtime::wire::limits::{ITEM_BYTES, STREAM_WINDOW};
use agentsd_runtime::wire::{DriverHello, Frame, PROTOCOL, Payload};
use agentsd_runtime::{Data, Error, Result};
use fastrand::Rng;

use super::super::{Attempt, CallId, Ending, Event, Exit, ProcessId};
use super::workload::{DRIVER, HANDLE, Kind, Work};

static LARGEST_ITEM: LazyLock<Payload> =
    LazyLock::new(|| Payload::of(&Data(vec![0; ITEM_BYTES - 5])));

/// What a version is like.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nature {
    Concurrent,
    /// Serves one short call at a time, and so sees no cancel in time.
    Serial,
    CannotBeSpawned,
    Mute,
    Misnamed,
    LacksACall,
    FailsToStart,
    DiesOnFirstCall,
    NeverDrains,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Well,
    Frozen,
    Wedged,
    /// Answers pings, and does nothing else.
    Idle,
    Dead,
}

/// What outlives the processes.
#[derive(Default)]
pub struct Machinery {
    /// The process that has the store open.
    pub lock: Option<ProcessId>,
    pub keys: BTreeSet<CallId>,
    /// Each effect, as it is committed.
    pub committed: Vec<CallId>,
    pub lacks_capability: bool,
    pub is_broken: bool,
}

#[derive(Debug)]
pub enum Input {
    Start(u64),
    Call(Attempt, Work),
    Frame(Frame),
    End,
}

pub struct Process {
    pub id: ProcessId,
    pub nature: Nature,
    pub health: Health,
    /// Whether it has done anything that the supervisor may kill it for.
    pub is_at_fault: bool,
    pub is_poisoned: bool,
    pub has_started: bool,
    pub has_drained: bool,
    pub inbox: VecDeque<Input>,
    /// What it has written, and then its exit, on their way to the machine.
    pub outbox: VecDeque<Event>,
    is_heard: bool,
    has_greeted: bool,
    jobs: BTreeMap<u64, Job>,
    drain: Option<u64>,
}

struct Job {
    call: CallId,
    work: Work,
    ready_at: Instant,
    is_repeat: bool,
    is_committed: bool,
    /// Items sent, or taken from the upload.
    done: u64,
    credit: u64,
    uploads: VecDeque<Option<u64>>,
}

impl Process {
    pub fn new(id: ProcessId, nature: Nature) -> Self {
        let (inbox, outbox, jobs) = Default::default();
        let is_at_fault = matches!(nature, Nature::Mute | Nature::Misnamed | Nature::LacksACall);
        Self {
            id,
            nature,
            health: Health::Well,
            is_at_fault,
            is_poisoned: false,
            has_started: false,
            has_drained: false,
            inbox,
            outbox,
            is_heard: true,
            has_greeted: false,
            jobs,
            drain: None,
        }
    }

    /// Does one thing, and says whether there was anything to do.
    pub fn step(&mut self, machinery: &mut Machinery, now: Instant, dice: &mut Rng) -> bool {
        if !matches!(self.health, Health::Well | Health::Idle) || self.nature == Nature::Mute {
            return false;
        }
        if !std::mem::replace(&mut self.has_greeted, true) {
            self.greet(machinery);
            return true;
        }
        let is_occupied = self.nature == Nature::Serial && self.has_short_jobs();
        let can_read = !is_occupied && !self.inbox.is_empty();
        let from = dice.u64(..=self.jobs.keys().next_back().copied().unwrap_or(0));
        let mut jobs = self.jobs.range(from..).chain(self.jobs.range(..from));
        if self.health == Health::Well && (!can_read || dice.bool()) {
            if let Some((&id, _)) = jobs.find(|(_, job)| job.can_go_on(now)) {
                self.work(id, machinery);
                return true;
            }
            if let Some(id) = self.drain.filter(|_| !self.has_short_jobs()) {
                (self.drain, self.has_drained) = (None, true);
                machinery.lock.take_if(|holder| *holder == self.id);
                self.answer(id, Ok(()));
                return true;
            }
        }
        let input = if can_read { self.inbox.pop_front() } else { None };
        input.map(|input| self.read(input, machinery, now)).is_some()
    }

    /// When it next has something to do of its own accord.
    pub fn wakes_at(&self, now: Instant) -> Option<Instant> {
        let times = self.jobs.values().map(|job| job.ready_at).filter(|&at| at > now);
        times.min().filter(|_| self.health == Health::Well)
    }

    pub fn ail(&mut self, health: Health) {
        if self.health != Health::Dead {
            (self.health, self.is_at_fault) = (health, true);
        }
    }

    /// Sends something that is no frame, and goes on as if nothing had happened.
    pub fn babble(&mut self) {
        self.write(Event::Garbage { process: self.id, cause: "noise".into() });
        self.is_at_fault = true;
    }

    /// Closes its socket, and lives on with no way to say so.
    pub fn hang_up(&mut self) {
        self.write(Event::HungUp { process: self.id });
        self.is_heard = false;
        self.ail(Health::Wedged);
    }

    pub fn die(&mut self, ending: Ending, by_the_supervisor: bool, machinery: &mut Machinery) {
        if self.health != Health::Dead {
            let (process, frozen) = (self.id, by_the_supervisor && self.health == Health::Frozen);
            self.write(Event::HungUp { process });
            self.outbox.push_back(Event::Exited { process, exit: Exit { ending, frozen } });
            (self.health, self.is_heard) = (Health::Dead, false);
            machinery.lock.take_if(|holder| *holder == process);
        }
    }

    fn greet(&mut self, machinery: &mut Machinery) {
        if self.nature == Nature::CannotBeSpawned {
            return self.die(Ending::NotSpawned("no such file".into()), false, machinery);
        }
        let kinds = Kind::ALL
            .into_iter()
            .filter(|&kind| self.nature != Nature::LacksACall || kind != Kind::Write);
        self.send(Frame::Hello(Payload::of(&DriverHello {
            protocol: PROTOCOL,
            name: if self.nature == Nature::Misnamed { "other" } else { DRIVER }.into(),
            calls: kinds.map(Kind::spec).collect(),
            concurrent: self.nature != Nature::Serial,
            ..DriverHello::default()
        })));
    }

    fn read(&mut self, input: Input, machinery: &mut Machinery, now: Instant) {
        match input {
            Input::Frame(Frame::Call { id, name, .. }) if name == control::PING => {
                self.answer(id, Ok(()))
            }
            _ if self.health == Health::Idle => {}
            Input::Start(id) => self.start(id, machinery),
            Input::Call(..) if self.nature == Nature::DiesOnFirstCall => {
                self.die(Ending::Code(1), false, machinery)
            }
            Input::Call(attempt, work) => {
                let resumed = attempt.cursor.map(|cursor| cursor.decode::<u64>().unwrap() + 1);
                let job = Job {
                    call: attempt.call,
                    work,
                    ready_at: now + work.takes,
                    is_repeat: attempt.number > 1,
                    is_committed: matches!(work.kind, Kind::Append | Kind::Send),
                    done: resumed.unwrap_or(0),
                    credit: attempt.window.into(),
                    uploads: VecDeque::new(),
                };
                machinery.committed.extend(job.is_committed.then_some(job.call));
                self.jobs.insert(attempt.id, job);
            }
            Input::Frame(Frame::Call { .. }) if self.nature == Nature::NeverDrains => {
                self.is_at_fault = true
            }
            Input::Frame(Frame::Call { id, .. }) => {
                let movable = |_: &u64, job: &mut Job| {
                    job.work.kind.is_long() && job.work.kind.is_repeatable()
                };
                for (moved, _) in self.jobs.extract_if(.., movable).collect::<Vec<_>>() {
                    self.answer(moved, Err(Error::moved("")));
                }
                self.drain = Some(id);
            }
            Input::Frame(frame) => self.follow(frame),
            Input::End => {
                assert!(self.jobs.is_empty(), "{:?} was closed with calls open", self.id);
                self.die(Ending::Code(0), false, machinery);
            }
        }
    }

    fn start(&mut self, id: u64, machinery: &mut Machinery) {
        assert_eq!(machinery.lock, None, "{:?} was started while the store was in use", self.id);
        let refusal = match self.nature {
            _ if machinery.lacks_capability => Some(Error::unavailable("no such device")),
            _ if machinery.is_broken => Some(Error::io("broken")),
            Nature::FailsToStart => Some(Error::io("broken")),
            _ => None,
        };
        self.has_started = refusal.is_none();
        self.is_at_fault |= refusal.is_some();
        machinery.lock = self.has_started.then_some(self.id);
        self.answer(id, refusal.map_or(Ok(()), Err));
    }

    fn follow(&mut self, frame: Frame) {
        let Some(job) = self.jobs.get_mut(&frame.id()) else { return };
        match frame {
            Frame::More { count, .. } => job.credit += count,
            Frame::Item { value, .. } => job.uploads.push_back(Some(value.decode().unwrap())),
            Frame::End { .. } => job.uploads.push_back(None),
            Frame::Cancel { id } => {
                self.jobs.remove(&id);
                return self.answer(id, Err(Error::cancelled("")));
            }
            other => panic!("a driver was sent {other:?}"),
        }
        let waiting = job.uploads.iter().flatten().count();
        assert!(waiting <= STREAM_WINDOW as usize, "an upload ran past its credit");
        assert!(job.credit <= STREAM_WINDOW.into(), "a stream got more credit than a window");
    }

    fn work(&mut self, id: u64, machinery: &mut Machinery) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let index = job.done;
        match job.work.kind {
            Kind::Crasher | Kind::Hanger => {
                self.is_poisoned = true;
                return match job.work.kind {
                    Kind::Crasher => self.die(Ending::Code(1), false, machinery),
                    _ => self.ail(Health::Wedged),
                };
            }
            Kind::Write if !std::mem::replace(&mut job.is_committed, true) => {
                assert_eq!(
                    machinery.lock,
                    Some(self.id),
                    "a write reached a process with no store"
                );
                let is_known = !machinery.keys.insert(job.call) && job.is_repeat;
                return machinery.committed.extend((!is_known).then_some(job.call));
            }
            // As a real driver may, once the answer is written.
            Kind::Write => _ = machinery.keys.remove(&job.call),
            Kind::Upload => match job.uploads.pop_front().flatten() {
                Some(item) => {
                    assert_eq!(item, index, "an upload lost or doubled an item");
                    job.done += 1;
                    return self.send(Frame::More { id, count: 1 });
                }
                None => machinery.committed.push(job.call),
            },
            kind if index < job.work.items => {
                (job.done, job.credit) = (index + 1, job.credit.saturating_sub(1));
                let value = match kind {
                    Kind::Flood => LARGEST_ITEM.clone(),
                    Kind::Connect => Payload::map([(HANDLE, &Payload::of(&job.call.0))]),
                    _ => Payload::of(&index),
                };
                let cursor = (kind != Kind::Tail).then(|| Payload::of(&index));
                return self.send(Frame::Item { id, value, cursor });
            }
            _ => {}
        }
        self.jobs.remove(&id);
        self.answer(id, Ok(()));
    }

    /// Whether it has let go, and has read all that it was sent.
    pub fn is_retired_and_ready(&self) -> bool {
        self.has_drained && self.health == Health::Well && self.inbox.is_empty()
    }

    fn has_short_jobs(&self) -> bool {
        self.jobs.values().any(|job| !job.work.kind.is_long())
    }

    fn answer(&mut self, id: u64, result: Result<()>) {
        self.send(Frame::Answer { id, result: result.map(|()| Payload::EMPTY_MAP) });
    }

    fn send(&mut self, frame: Frame) {
        self.write(Event::Frame { process: self.id, frame });
    }

    fn write(&mut self, event: Event) {
        if self.is_heard {
            self.outbox.push_back(event);
        }
    }
}

impl Job {
    fn can_go_on(&self, now: Instant) -> bool {
        now >= self.ready_at
            && match self.work.kind {
                Kind::Upload => !self.uploads.is_empty(),
                Kind::Walk | Kind::Tail | Kind::Connect | Kind::Watch
                    if self.done < self.work.items =>
                {
                    self.credit > 0
                }
                _ => !self.work.is_endless,
            }
    }
}
