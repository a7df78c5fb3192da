//! One run: a machine, its processes and its agents, on a clock and dice of their own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentsd_runtime::Result;
use agentsd_runtime::syscalls::control;
use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::wire::limits::{AGENT_BYTES, ITEM_BYTES};
use agentsd_runtime::wire::{Frame, Options, Payload};
use fastrand::Rng;
use signal_hook::consts::SIGKILL;

use super::super::{AgentId, CallId, Command, Effect, Ending, Event, Machine, NewCall, NoticeKind};
use super::super::{Attempt, ProcessId, RequestId};
use super::Tally;
use super::faults::{FAULTS, Fault};
use super::ledger::{Circumstances, Ledger, is_closed};
use super::process::{Health, Input, Machinery, Nature, Process};
use super::workload::{DRIVER, HANDLE, Kind, Work};
use crate::config::Supervision;
use crate::daemon::version::{Program, Setup, Version};

pub const AGENTS: u64 = 3;
const STEPS: usize = 1500;
const OPEN_CALLS: usize = 400;
const MOST_PROCESSES: usize = 33;
/// Far longer than the longest backoff, deadline and hunt together.
const RECOVERY: Duration = Duration::from_secs(1200);

pub struct World {
    pub dice: Rng,
    pub ledger: Ledger,
    pub machinery: Machinery,
    pub processes: BTreeMap<ProcessId, Process>,
    pub is_paused: bool,
    machine: Machine,
    tuning: Supervision,
    now: Instant,
    is_traced: bool,
    versions: Vec<(Arc<Version>, Nature)>,
    requests: BTreeMap<RequestId, Command>,
    /// Numbers calls and requests.
    serial: u64,
    /// For each process, when it was told to drain.
    draining: BTreeMap<ProcessId, Instant>,
    /// The version that has just taken over, and until when a death of its own must end that.
    probation: Option<(Arc<Version>, Instant)>,
    /// How often a process has begun to serve.
    starts: u32,
    last_closed: Option<CallId>,
    last_refusing: Option<CallId>,
    own_deaths: u32,
    /// Whether the daemon may lose time before the drivers have had theirs again.
    may_suspend: bool,
}

impl World {
    pub fn new(seed: u64, is_traced: bool) -> Self {
        let (mut dice, tuning) = (Rng::with_seed(seed), Supervision::default());
        let first = version(0);
        let nature = if dice.bool() { Nature::Concurrent } else { Nature::Serial };
        Self {
            machine: Machine::new(DRIVER, first.clone(), "not started", tuning),
            versions: vec![(first, nature)],
            dice,
            tuning,
            is_traced,
            now: Instant::now(),
            ledger: Ledger::default(),
            machinery: Machinery::default(),
            processes: BTreeMap::new(),
            is_paused: false,
            requests: BTreeMap::new(),
            serial: 0,
            draining: BTreeMap::new(),
            probation: None,
            starts: 0,
            last_closed: None,
            last_refusing: None,
            own_deaths: 0,
            may_suspend: false,
        }
    }

    pub fn run(&mut self, dealt: &mut Tally, outcomes: &mut Tally) {
        let odds = self.dice.u8(2..8);
        let faults: Vec<Fault> = FAULTS.into_iter().filter(|_| self.dice.u8(..odds) == 0).collect();
        let (fault_rate, time_rate) = (self.dice.u32(1..20), self.dice.u32(1..8));
        self.command(Command::Start);
        for _ in 0..STEPS {
            match self.dice.u32(..100) {
                roll if roll < fault_rate => {
                    if let Some(&(name, deal)) = self.dice.choice(&faults)
                        && deal(self)
                    {
                        *dealt.entry(name).or_default() += 1;
                    }
                }
                roll if roll < fault_rate + time_rate => self.pass_time(),
                ..38 => {
                    let (agent, work) = (self.any_agent(), Work::any(&mut self.dice));
                    self.call(agent, work);
                }
                38..50 => self.act_as_a_caller(),
                50..78 => _ = self.any_process().map(|process| self.step(process)),
                _ => _ = self.any_process().map(|process| self.deliver(process)),
            }
            self.settle();
        }
        self.recover();
        for (outcome, count) in &self.ledger.outcomes {
            *outcomes.entry(outcome).or_default() += count;
        }
    }

    /// With the faults over, every call and command ends, the driver runs, and nothing is left behind.
    fn recover(&mut self) {
        (self.machinery.is_broken, self.machinery.lacks_capability) = (false, false);
        (0..AGENTS).for_each(|agent| self.set_congested(AgentId(agent), false));
        let limit = self.now + RECOVERY;
        loop {
            self.is_paused = false;
            self.feed(Event::Resume);
            for call in self.ledger.open.keys().copied().collect::<Vec<_>>() {
                self.hasten(call);
            }
            let view = self.machine.view();
            let serving = view.process.and_then(|process| self.processes.get(&process));
            let is_sound =
                matches!(self.nature_of(&view.version), Nature::Concurrent | Nature::Serial);
            let is_well = serving.is_some_and(|process| process.health == Health::Well);
            let is_clean = self.processes.len() == 1
                && self.ledger.open.is_empty()
                && self.machine.calls.is_empty();
            match view.state {
                _ if !self.requests.is_empty() => {}
                State::Running if is_sound && is_well && is_clean => return,
                state if is_closed(state) => _ = self.command(Command::Start),
                _ if !is_sound || serving.is_some_and(|process| process.health == Health::Idle) => {
                    self.replace(Nature::Concurrent);
                }
                _ => {}
            }
            self.settle();
            self.pass_time();
            let (open, requests) = (self.ledger.open.keys(), &self.requests);
            assert!(self.now < limit, "stuck, {}, with {open:?} and {requests:?}", view.state);
        }
    }

    // What agents and the operator do.

    pub fn call(&mut self, agent: AgentId, mut work: Work) -> bool {
        if self.ledger.open.len() >= OPEN_CALLS {
            return false;
        }
        if work.kind.takes_handle() {
            // Now and then another agent's, which must lead nowhere.
            let is_any = self.dice.u8(..8) == 0;
            let handles =
                self.ledger.handles.iter().rev().filter(|&&(_, own)| is_any || own == agent);
            work.handle = handles.take(self.dice.usize(1..4)).last().map(|&(handle, _)| handle);
        }
        self.serial += 1;
        let (id, dice) = (CallId(self.serial), &mut self.dice);
        let timeout_ms = (dice.u8(..8) == 0).then(|| [0, 100, 2000, 90_000][dice.usize(..4)]);
        let options = Options {
            timeout_ms,
            window: dice.bool().then(|| dice.u64(..20)),
            ..Options::default()
        };
        self.ledger.on_call(id, agent, work, options, self.now);
        if self.machine.view().catalog.is_none() {
            self.ledger.allow_timeout(id);
        }
        self.note_state();
        let (name, args) = (
            work.kind.name(),
            Payload::map([(HANDLE, &Payload::of(&work.handle.map(|call| call.0)))]),
        );
        self.feed(Event::Call(NewCall {
            id,
            agent,
            by_operator: false,
            name: name.into(),
            args,
            options,
        }));
        true
    }

    pub fn cancel(&mut self, call: CallId) {
        if let Some(entry) = self.ledger.open.get_mut(&call) {
            entry.is_cancelled = true;
        }
        self.feed(Event::Cancel { call });
    }

    pub fn set_congested(&mut self, agent: AgentId, congested: bool) {
        let set = &mut self.ledger.congested;
        if if congested { set.insert(agent) } else { set.remove(&agent) } {
            self.feed(Event::Congested { agent, congested });
        }
    }

    pub fn replace(&mut self, nature: Nature) -> bool {
        // A stopped driver, or one that has never started, has no calls that a successor must keep.
        let view = self.machine.view();
        let stop_pending =
            self.requests.values().any(|command| matches!(command, Command::Stop { .. }));
        if nature == Nature::LacksACall
            && (view.catalog.is_none() || view.state == State::Stopped || stop_pending)
        {
            return false;
        }
        let version = version(self.versions.len());
        self.versions.push((version.clone(), nature));
        self.command(Command::Replace(version))
    }

    pub fn command(&mut self, command: Command) -> bool {
        self.serial += 1;
        let request = RequestId(self.serial);
        self.requests.insert(request, command.clone());
        self.feed(Event::Command { request, command });
        true
    }

    fn act_as_a_caller(&mut self) {
        let from = CallId(self.dice.u64(..=self.serial));
        let calls = self.ledger.open.range(from..).chain(self.ledger.open.range(..from));
        let is_cancel = self.dice.u8(..12) == 0;
        let chosen = calls.take(16).find(|(_, entry)| is_cancel || entry.work.kind.is_long());
        match chosen.map(|(&call, _)| call) {
            Some(call) if is_cancel => self.cancel(call),
            Some(call) => (0..self.dice.u8(1..24)).for_each(|_| self.keep_up(call)),
            None => {}
        }
    }

    /// Takes an item, gives credit for one, or uploads one.
    fn keep_up(&mut self, call: CallId) {
        let Some(entry) = self.ledger.open.get_mut(&call) else { return };
        if entry.work.kind == Kind::Upload {
            let item = (entry.uploaded < entry.work.items).then(|| Payload::of(&entry.uploaded));
            entry.uploaded += 1;
            self.feed(Event::Upload { call, item });
        } else if entry.untaken > 0 {
            entry.untaken -= 1;
            self.feed(Event::Taken { call });
        } else if let Some(credit) = &mut entry.credit {
            *credit += 2;
            self.feed(Event::More { call, count: 2 });
        }
    }

    fn hasten(&mut self, call: CallId) {
        let entry = self.ledger.open.get(&call);
        // Nothing can tell a long call at such a process from one that is still waiting.
        let process = entry.and_then(|entry| self.processes.get(&entry.at?.0));
        let is_ignored = process.is_some_and(|process| process.health == Health::Idle);
        match entry.map(|entry| entry.work) {
            Some(work) if work.is_endless || work.kind.is_long() && is_ignored => self.cancel(call),
            Some(work) if work.kind.is_long() => {
                (0..work.items + 2).for_each(|_| self.keep_up(call))
            }
            _ => {}
        }
    }

    // Time.

    /// Lets every process that can do so catch up, since real ones are quick beside any timeout, and
    /// then goes on to the next moment at which something is due.
    fn pass_time(&mut self) {
        loop {
            let mut is_busy = false;
            for process in self.processes.keys().copied().collect::<Vec<_>>() {
                while self.step(process) {}
                while self.deliver(process) {
                    is_busy = true;
                }
            }
            if !(self.settle() || is_busy) {
                break;
            }
        }
        let is_ready = |id| self.processes.get(&id).is_some_and(Process::is_retired_and_ready);
        self.ledger.check_none_left_behind(is_ready);
        let wakes = self.processes.values().filter_map(|process| process.wakes_at(self.now));
        let next = wakes.chain(self.machine.next_tick()).min();
        self.now = next.unwrap_or(self.now + Duration::from_secs(1)).max(self.now);
        self.may_suspend = true;
        self.tick();
    }

    /// The daemon wakes long after it meant to, with the drivers no further than they were.
    pub fn suspend(&mut self) -> bool {
        if !std::mem::take(&mut self.may_suspend) {
            return false;
        }
        self.now += Duration::from_secs(self.dice.u64(1..60));
        self.tick();
        true
    }

    fn tick(&mut self) {
        self.feed(Event::Tick);
        self.ledger.check_none_overdue(self.now);
        self.settle();
        assert!(self.machine.next_tick().is_none_or(|next| next > self.now), "it would spin");
    }

    // The actor's part.

    fn step(&mut self, process: ProcessId) -> bool {
        let Some(process) = self.processes.get_mut(&process) else { return false };
        let did_something = process.step(&mut self.machinery, self.now, &mut self.dice);
        self.machinery.committed.drain(..).for_each(|call| self.ledger.on_commit(call));
        did_something
    }

    fn deliver(&mut self, id: ProcessId) -> bool {
        let Some(process) = self.processes.get_mut(&id) else { return false };
        let Some(event) = process.outbox.pop_front() else { return false };
        let mut must_roll_back = None;
        match &event {
            Event::Frame { frame, .. } => self.ledger.on_frame(id, frame),
            Event::Exited { exit, .. } => {
                let is_killed = matches!(exit.ending, Ending::Signal(SIGKILL));
                let is_own = !is_killed || process.is_at_fault && !exit.frozen;
                self.own_deaths += u32::from(is_own);
                self.ledger.on_exit(id, is_own && !process.is_poisoned);
                let is_serving =
                    self.machine.view().process == Some(id) && self.requests.is_empty();
                if is_serving
                    && process.has_started
                    && !is_killed
                    && !self.draining.contains_key(&id)
                {
                    must_roll_back = self.probation.take().filter(|(_, until)| self.now < *until);
                }
                self.processes.remove(&id);
                self.draining.remove(&id);
            }
            _ => {}
        }
        let is_item = matches!(&event, Event::Frame { frame: Frame::Item { value, .. }, .. } if value.size() > 64);
        self.feed(event);
        if is_item {
            (0..AGENTS).for_each(|agent| self.ledger.check_backlog(AgentId(agent)));
        }
        if let Some((version, _)) = must_roll_back {
            assert!(
                !Arc::ptr_eq(&version, &self.machine.view().version),
                "{version} was not rolled back"
            );
        }
        true
    }

    pub fn feed(&mut self, event: Event) {
        if self.is_traced {
            println!("→ {event:?}");
        }
        let mut effects = Vec::new();
        self.machine.handle(event, self.now, &mut effects);
        self.carry_out(effects);
    }

    fn settle(&mut self) -> bool {
        let mut effects = Vec::new();
        self.machine.settle(self.now, &mut effects);
        let did_something = !effects.is_empty();
        self.carry_out(effects);
        self.ledger.check_deadlines(self.machine.next_tick());
        assert!(self.processes.len() <= MOST_PROCESSES, "processes pile up");
        did_something
    }

    fn carry_out(&mut self, effects: Vec<Effect>) {
        if effects.is_empty() {
            return;
        }
        self.note_state();
        for effect in effects {
            if self.is_traced {
                println!("    ← {effect:?}");
            }
            self.apply(effect);
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Spawn { process, version } => {
                self.processes.insert(process, Process::new(process, self.nature_of(&version)));
            }
            Effect::Start { process, id } => {
                assert!(!self.is_paused, "a process was started during a pause");
                self.send(process, Input::Start(id));
            }
            Effect::Dispatch(attempt) => {
                self.check_destination(&attempt);
                let work = self.ledger.on_dispatch(&attempt);
                self.send(attempt.process, Input::Call(attempt, work));
            }
            Effect::Send { process, frame } => {
                if matches!(&frame, Frame::Call { name, .. } if name == control::DRAIN) {
                    self.draining.insert(process, self.now);
                }
                self.send(process, Input::Frame(frame));
            }
            Effect::Close { process } => self.send(process, Input::End),
            Effect::Kill { process } => self.kill(process),
            Effect::Item { call, value } => self.ledger.on_item(call, &value),
            Effect::Answer { call, result } => {
                let agent = self
                    .ledger
                    .open
                    .get(&call)
                    .map(|entry| entry.agent)
                    .filter(|_| result.is_err());
                let is_flooded = agent
                    .is_some_and(|agent| self.ledger.backlog(agent) + 2 * ITEM_BYTES > AGENT_BYTES);
                let is_refusing = self.last_refusing >= Some(call);
                let circumstances = Circumstances {
                    now: self.now,
                    is_refusing,
                    last_closed: self.last_closed,
                    is_flooded,
                };
                self.ledger.on_answer(call, &result, circumstances);
            }
            Effect::Done { request, result } => self.on_done(request, &result),
            Effect::Notice { kind: NoticeKind::Failing, .. } => {
                assert!(
                    self.own_deaths >= 5,
                    "it is failing after {} deaths of its own",
                    self.own_deaths
                );
            }
            Effect::Notice { kind: NoticeKind::RolledBack, .. } => {
                self.probation = None;
                self.ledger.count("rolled back");
            }
            Effect::Publish(_) => self.starts += 1,
            Effect::Notice { .. } => {}
        }
    }

    fn check_destination(&mut self, &Attempt { call, process, number, .. }: &Attempt) {
        let home = self.ledger.home_of(call);
        assert!(home.is_none_or(|home| home == process), "{call:?} went astray of its handle");
        if self.draining.contains_key(&process) {
            assert!(home.is_some(), "a call went to a draining process");
            assert!(self.processes[&process].has_drained, "{call:?} came before the drain's end");
            self.ledger.count(if number == 1 {
                "followed a handle"
            } else {
                "followed a handle again"
            });
        }
    }

    /// A process that has done nothing wrong is killed only if it has no calls, or time has run out on
    /// its drain.
    fn kill(&mut self, id: ProcessId) {
        let process = self.processes.get_mut(&id).expect("a kill for a process that is gone");
        let is_late = self
            .draining
            .get(&id)
            .is_some_and(|&since| self.now >= since + self.tuning.drain_timeout);
        let has_served = process.has_started && self.machine.view().state == State::Running;
        let is_wanted = has_served || self.ledger.has_attempts_at(id);
        let is_just =
            process.is_at_fault || process.health == Health::Dead || is_late || !is_wanted;
        assert!(is_just, "{id:?} was killed though it was well");
        process.is_at_fault |= is_late;
        process.die(Ending::Signal(SIGKILL), true, &mut self.machinery);
    }

    fn on_done(&mut self, request: RequestId, result: &Result<()>) {
        let command = self.requests.remove(&request).expect("a command ended twice");
        let view = self.machine.view();
        match (command, result) {
            (Command::Replace(version), Ok(())) => {
                // A stopped driver takes a version on at once, and so the next that waits.
                let serves = view.state == State::Running;
                assert!(!serves || Arc::ptr_eq(&version, &view.version), "another version serves");
                assert!(
                    !serves || self.nature_of(&version) != Nature::LacksACall,
                    "a call was taken away"
                );
                let until = self.now + self.tuning.stable_after;
                self.probation = Some((version, until)).filter(|_| serves && self.starts > 1);
                self.ledger.count("replaced");
            }
            (Command::Replace(version), Err(_)) => {
                assert!(!Arc::ptr_eq(&version, &view.version), "a refused version serves");
                self.ledger.count("replace refused");
            }
            (Command::Pause, Ok(())) => {
                assert_eq!(self.machinery.lock, None, "the store is in use during a pause");
                self.is_paused = true;
            }
            (Command::Stop { .. }, Ok(())) => {
                assert_eq!(self.machinery.lock, None, "the store is in use after a stop");
                (self.is_paused, self.probation) = (false, None);
            }
            (Command::Rollback, Ok(())) => self.probation = None,
            _ => {}
        }
    }

    fn send(&mut self, process: ProcessId, input: Input) {
        self.processes
            .get_mut(&process)
            .expect("a frame for a process that is gone")
            .inbox
            .push_back(input);
    }

    fn note_state(&mut self) {
        let (state, last_call) = (self.machine.view().state, Some(CallId(self.serial)));
        if is_closed(state) {
            self.last_closed = last_call;
        }
        if is_closed(state) || state == State::Failing {
            self.last_refusing = last_call;
        }
    }

    fn nature_of(&self, version: &Version) -> Nature {
        self.versions[version.command[0].parse::<usize>().unwrap()].1
    }

    pub fn any_agent(&mut self) -> AgentId {
        AgentId(self.dice.u64(..AGENTS))
    }

    pub fn any_process(&mut self) -> Option<ProcessId> {
        self.dice.choice(self.processes.keys()).copied()
    }
}

fn version(number: usize) -> Arc<Version> {
    let program = Program::OnDisk(DRIVER.into());
    Arc::new(Version::unpinned(vec![number.to_string()], Setup::default(), program))
}
