//! Which process should serve: restarts, replacements, rollbacks and the operator's commands.
//!
//! At most one process is between `driver.start` and its drain or death, so at most one holds what
//! is exclusive. Every handover therefore passes through [`Phase::Vacating`].

mod commands;
mod succession;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::{Error, text};

use super::backoff::Backoff;
use super::death::{Blame, Death};
use super::hunt::Finding;
use super::links::{LONGEST_VERDICT, Links};
use super::{Catalog, Command, Effect, NoticeKind, ProcessId, RequestId, Turn};
use crate::daemon::version::Version;

pub struct Lifecycle {
    driver: String,
    phase: Phase,
    /// What the operator is told while no process serves.
    condition: State,
    reason: String,
    backoff: Backoff,
    current: Arc<Version>,
    /// Only a version that has served is worth going back to.
    has_served: bool,
    previous: Option<Arc<Version>>,
    /// Until then, a death of its own making brings `previous` back.
    probation: Option<Instant>,
    /// Why the driver is to be absent, once the process that said so has let go.
    absence: Option<String>,
    catalog: Option<Arc<Catalog>>,
    task: Option<Task>,
    queue: VecDeque<(RequestId, Command)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Booting(ProcessId),
    Serving(ProcessId),
    /// Waiting for a process to drain or die. What follows is up to the task.
    Vacating(ProcessId),
    Waiting {
        until: Instant,
    },
    Absent,
    Paused {
        was_stopped: bool,
    },
    Stopped,
}

/// The command that is being carried out.
struct Task {
    request: RequestId,
    goal: Goal,
}

enum Goal {
    /// Ends when the current version serves, or fails to. With `failure`, it ends badly either way.
    Serve {
        failure: Option<Error>,
    },
    Succeed(Successor),
    Pause,
    Stop,
}

/// A process that is to take over, once it has said hello and the old one has let go.
struct Successor {
    process: ProcessId,
    version: Arc<Version>,
    /// A rollback may take calls away again, and a restart gets whatever its script now offers.
    keeps_every_call: bool,
}

/// What becomes of calls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    Open(ProcessId),
    Hold,
    /// New calls are refused. Held ones wait out their deadlines.
    Failing,
    /// New and held calls are refused.
    Closed,
}

pub struct View {
    pub state: State,
    pub reason: Option<String>,
    pub process: Option<ProcessId>,
    pub version: Arc<Version>,
    pub catalog: Option<Arc<Catalog>>,
    pub retry_at: Option<Instant>,
}

impl Lifecycle {
    pub fn new(driver: &str, version: Arc<Version>, reason: &str) -> Self {
        Self {
            driver: driver.to_owned(),
            phase: Phase::Stopped,
            condition: State::Stopped,
            reason: reason.to_owned(),
            backoff: Backoff::default(),
            current: version,
            has_served: false,
            previous: None,
            probation: None,
            absence: None,
            catalog: None,
            task: None,
            queue: VecDeque::new(),
        }
    }

    pub fn gate(&self, links: &Links) -> Gate {
        match (self.phase, self.condition) {
            (_, State::Stopped) | (Phase::Absent, _) => Gate::Closed,
            (Phase::Serving(process), _) if links.is_serving(process) => Gate::Open(process),
            (_, State::Failing) => Gate::Failing,
            _ => Gate::Hold,
        }
    }

    pub fn refusal(&self) -> Error {
        let driver = &self.driver;
        let cure = match self.condition {
            State::Stopped => format!("`agentsd driver start {driver}` starts it"),
            _ => format!("see `agentsd status {driver}`"),
        };
        Error::unavailable(format!("{}; {cure}", self.outage().unwrap_or_default()))
    }

    pub fn outage(&self) -> Option<String> {
        let Self { driver, condition, reason, .. } = self;
        (*condition != State::Running)
            .then(|| format!("the {driver} driver is {condition}: {reason}"))
    }

    pub fn catalog(&self) -> Option<&Arc<Catalog>> {
        self.catalog.as_ref()
    }

    pub fn retry_at(&self) -> Option<Instant> {
        if let Phase::Waiting { until } = self.phase { Some(until) } else { None }
    }

    pub fn view(&self, links: &Links) -> View {
        let handing_over = self.successor().is_some() || matches!(self.phase, Phase::Paused { .. });
        let (state, reason) = match (self.phase, self.condition) {
            (Phase::Serving(process), _) if !links.is_serving(process) => {
                (State::Restarting, Some("its process is ending"))
            }
            (Phase::Paused { .. }, State::Running) => {
                (State::Replacing, Some("paused for a backup"))
            }
            (_, State::Running) if handing_over => {
                (State::Replacing, Some("a new process is starting"))
            }
            (Phase::Serving(_), _) => (State::Running, None),
            (_, State::Running) => (State::Replacing, Some("its process is being renewed")),
            (_, condition) => (condition, Some(self.reason.as_str())),
        };
        View {
            state,
            reason: reason.map(str::to_owned),
            process: self.process(),
            version: self.current.clone(),
            catalog: self.catalog.clone(),
            retry_at: self.retry_at(),
        }
    }

    /// A call has come. An absent driver gets another try, as a fresh process.
    pub fn on_demand(&mut self, links: &mut Links, turn: &mut Turn<'_>) {
        self.absence = None;
        if self.phase == Phase::Absent {
            self.boot(links, turn);
        }
    }

    /// Only a call brings another process, so a driver that says this at every start does not spin.
    pub fn on_absent(
        &mut self,
        process: ProcessId,
        reason: &str,
        links: &mut Links,
        turn: &mut Turn<'_>,
    ) {
        let reason = text::clip(reason, LONGEST_VERDICT);
        if self.phase == Phase::Booting(process) {
            links.condemn(process, Death::new(Blame::Absent, reason), turn);
        } else if self.gate(links) == Gate::Open(process) {
            self.absence = Some(reason.into());
            self.vacate(links, turn);
        }
    }

    pub fn on_outdated(&mut self, process: ProcessId, links: &mut Links, turn: &mut Turn<'_>) {
        if self.gate(links) == Gate::Open(process) {
            self.vacate(links, turn);
        }
    }

    pub fn tick(&mut self, links: &mut Links, turn: &mut Turn<'_>) {
        if self.retry_at().is_some_and(|until| until <= turn.now) {
            self.boot(links, turn);
        }
    }

    pub fn on_started(&mut self, process: ProcessId, catalog: Arc<Catalog>, turn: &mut Turn<'_>) {
        self.phase = Phase::Serving(process);
        self.backoff.on_started(turn.now);
        self.catalog = Some(catalog.clone());
        turn.emit(Effect::Publish(catalog));
        let was = std::mem::replace(&mut self.condition, State::Running);
        if self.is_promoted() {
            self.adopt(turn);
            self.finish(Ok(()), turn);
        } else {
            turn.notice(NoticeKind::Started, self.current.to_string());
            self.finish_serving(Ok(()), turn);
        }
        self.has_served = true;
        if was == State::Failing {
            turn.notice(NoticeKind::Recovered, "it serves again");
        }
    }

    pub fn on_drained(&mut self, process: ProcessId, links: &mut Links, turn: &mut Turn<'_>) {
        if self.phase == Phase::Vacating(process) {
            self.on_vacant(links, turn);
        }
    }

    pub fn on_exit(
        &mut self,
        process: ProcessId,
        death: &Death,
        finding: Finding,
        links: &mut Links,
        turn: &mut Turn<'_>,
    ) {
        if self.successor().is_some_and(|successor| successor.process == process) {
            return self.on_successor_lost(death, links, turn);
        }
        if matches!(death.blame, Blame::Own | Blame::Outside) {
            turn.notice(NoticeKind::Died, &death.words);
        }
        match self.phase {
            Phase::Vacating(old) if old == process => self.on_vacant(links, turn),
            _ if death.is_own_making() && self.is_on_probation(process, turn.now) => {
                self.roll_back(death, links, turn);
            }
            Phase::Booting(own) | Phase::Serving(own) if own == process => {
                self.on_current_lost(death, finding, links, turn);
            }
            _ => {}
        }
    }

    fn vacate(&mut self, links: &mut Links, turn: &mut Turn<'_>) {
        match self.phase {
            Phase::Serving(old) => links.drain(old, matches!(self.goal(), Some(Goal::Stop)), turn),
            Phase::Booting(old) => {
                links.condemn(old, Death::new(Blame::Dismissed, "displaced"), turn)
            }
            Phase::Vacating(_) => {}
            _ => return self.on_vacant(links, turn),
        }
        self.phase = self.process().map_or(self.phase, Phase::Vacating);
    }

    /// No process holds what is exclusive.
    fn on_vacant(&mut self, links: &mut Links, turn: &mut Turn<'_>) {
        let absence = self.absence.take();
        match self.goal() {
            // A successor that has not said hello is one that began after this vacating did.
            Some(&Goal::Succeed(Successor { process, .. })) if links.catalog(process).is_some() => {
                self.phase = Phase::Booting(process);
                links.start(process, turn);
            }
            Some(Goal::Pause) => {
                self.phase = Phase::Paused { was_stopped: self.condition == State::Stopped };
                self.finish(Ok(()), turn);
            }
            Some(Goal::Stop) => {
                self.phase = Phase::Stopped;
                links.hurry_retired(turn);
            }
            _ => match absence {
                Some(reason) => self.be_absent(&reason, turn),
                None => self.boot(links, turn),
            },
        }
    }

    fn be_absent(&mut self, reason: &str, turn: &mut Turn<'_>) {
        if self.condition != State::Absent {
            turn.notice(NoticeKind::Absent, reason);
        }
        self.phase = Phase::Absent;
        self.report(State::Absent, reason);
        self.finish_serving(Ok(()), turn);
    }

    fn on_current_lost(
        &mut self,
        death: &Death,
        finding: Finding,
        links: &mut Links,
        turn: &mut Turn<'_>,
    ) {
        let delay = match (death.blame, finding) {
            (Blame::Absent, _) => return self.be_absent(&death.words, turn),
            (Blame::Outside | Blame::Dismissed, _) => self.backoff.on_outside_death(),
            (Blame::Own, Finding::Nothing) => self.backoff.on_own_death(turn.now, turn.tuning),
            (Blame::Own, Finding::Hunting) => Duration::ZERO,
            (Blame::Own, Finding::Convicted) => {
                self.backoff.pardon();
                Duration::ZERO
            }
        };
        // Only a death that backs off can make it failing: a signal or a hunt accuses no driver.
        let accused = death.is_own_making() && finding == Finding::Nothing;
        let was_failing = self.condition == State::Failing;
        let failing = was_failing || accused && self.backoff.is_failing();
        if failing && !was_failing {
            turn.notice(NoticeKind::Failing, &death.words);
        }
        self.report(if failing { State::Failing } else { State::Restarting }, &death.words);
        if death.is_own_making() {
            self.finish_serving(Err(self.refusal()), turn);
        }
        self.phase = Phase::Waiting { until: turn.now + delay };
        self.tick(links, turn);
    }

    fn boot(&mut self, links: &mut Links, turn: &mut Turn<'_>) {
        self.phase = Phase::Booting(links.spawn(&self.current, turn));
    }

    fn report(&mut self, condition: State, reason: impl Into<String>) {
        self.condition = condition;
        self.reason = reason.into();
    }

    fn process(&self) -> Option<ProcessId> {
        match self.phase {
            Phase::Booting(process) | Phase::Serving(process) | Phase::Vacating(process) => {
                Some(process)
            }
            _ => None,
        }
    }
}
