//! Which process should serve: restarts, replacements, rollbacks and the operator's commands.
//!
//! At most one process is between `driver.start` and its drain or death, so at most one holds what
//! is exclusive. Every handover therefore passes through [`Phase::Vacating`].

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::{Error, Result, text};

use super::backoff::Backoff;
use super::death::{Blame, Death};
use super::hunt::Finding;
use super::links::{LONGEST_VERDICT, Links};
use super::{Catalog, Command, Effect, NoticeKind, ProcessId, RequestId, Turn};
use crate::daemon::version::Version;

const QUEUED_COMMANDS: usize = 16;
/// Old processes stay for their long calls, so a string of replaces could pile them up.
const PROCESSES: usize = 32;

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

    pub fn is_on_probation(&self, process: ProcessId, now: Instant) -> bool {
        let current = matches!(self.phase, Phase::Booting(p) | Phase::Serving(p) if p == process);
        current && self.probation.is_some_and(|until| now < until)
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

    pub fn on_greeted(
        &mut self,
        process: ProcessId,
        offered: &Catalog,
        links: &mut Links,
        turn: &mut Turn<'_>,
    ) {
        let Some(successor) = self.successor().filter(|successor| successor.process == process)
        else {
            return links.start(process, turn);
        };
        if self.phase == Phase::Stopped {
            // Its hello shows that it is this driver. The rest waits for the operator's start.
            let version = successor.version.clone();
            links.condemn(process, Death::new(Blame::Dismissed, "stopped"), turn);
            turn.notice(NoticeKind::Replaced, format!("{version}, for its next start"));
            self.displace(version);
            return self.finish(Ok(()), turn);
        }
        let served = self.catalog.iter().flat_map(|catalog| catalog.names());
        let missing: Vec<_> = served.filter(|call| offered.get(call).is_none()).collect();
        if successor.keeps_every_call && !missing.is_empty() {
            let missing = missing.join(", ");
            let words = format!("lacks {missing} (to take calls away, stop the driver first)");
            return links.condemn(process, Death::new(Blame::Own, words), turn);
        }
        self.vacate(links, turn);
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

    pub fn enqueue(
        &mut self,
        request: RequestId,
        command: Command,
        links: &mut Links,
        turn: &mut Turn<'_>,
    ) {
        if let Command::Stop { .. } = command {
            self.make_way_for_stop(links, turn);
        }
        if self.queue.len() < QUEUED_COMMANDS {
            return self.queue.push_back((request, command));
        }
        let message = format!("{QUEUED_COMMANDS} commands wait for {} already", self.driver);
        turn.emit(Effect::Done { request, result: Err(Error::busy(message)) });
    }

    /// Ends a stop whose processes are gone, and begins the next command.
    pub fn advance(&mut self, links: &mut Links, turn: &mut Turn<'_>) {
        loop {
            if matches!(self.goal(), Some(Goal::Stop)) && links.count() == 0 {
                self.finish(Ok(()), turn);
            }
            let stop_is_next = matches!(self.queue.front(), Some((_, Command::Stop { .. })));
            let paused = matches!(self.phase, Phase::Paused { .. }) && !stop_is_next;
            if self.task.is_some() || paused {
                return;
            }
            let Some((request, command)) = self.queue.pop_front() else { return };
            self.task = Some(Task { request, goal: Goal::Serve { failure: None } });
            self.begin(command, links, turn);
        }
    }

    pub fn resume(&mut self, links: &mut Links, turn: &mut Turn<'_>) {
        match self.phase {
            Phase::Paused { was_stopped: true } => self.phase = Phase::Stopped,
            Phase::Paused { was_stopped: false } => self.boot(links, turn),
            _ => {}
        }
    }

    fn begin(&mut self, command: Command, links: &mut Links, turn: &mut Turn<'_>) {
        match (command, self.phase) {
            (Command::Start, Phase::Serving(_)) => self.finish(Ok(()), turn),
            (Command::Start, Phase::Booting(_) | Phase::Vacating(_)) => {}
            (Command::Start, _) | (Command::Restart, Phase::Stopped) => {
                self.backoff = Backoff::default();
                self.report(State::Starting, "its process is starting");
                self.boot(links, turn);
            }
            (Command::Restart, _) => self.audition(self.current.clone(), false, links, turn),
            (Command::Replace(version), _) => self.audition(version, true, links, turn),
            (Command::Rollback, _) => match self.previous.clone() {
                Some(previous) => self.audition(previous, false, links, turn),
                None => {
                    let message = format!("{} has no earlier version to go back to", self.driver);
                    self.finish(Err(Error::conflict(message)), turn);
                }
            },
            (Command::Pause, _) => {
                self.set_goal(Goal::Pause);
                self.vacate(links, turn);
            }
            (Command::Stop { reason }, _) => {
                if self.condition != State::Stopped {
                    turn.notice(NoticeKind::Stopped, &reason);
                }
                self.report(State::Stopped, reason);
                self.probation = None;
                self.set_goal(Goal::Stop);
                self.vacate(links, turn);
            }
        }
    }

    /// Starts a successor beside whatever runs now. Nothing else changes until it has said hello.
    fn audition(
        &mut self,
        version: Arc<Version>,
        keeps_every_call: bool,
        links: &mut Links,
        turn: &mut Turn<'_>,
    ) {
        if links.count() >= PROCESSES {
            let message = format!("{PROCESSES} old processes still finish their long calls");
            return self.finish(Err(Error::busy(message)), turn);
        }
        let process = links.spawn(&version, turn);
        self.set_goal(Goal::Succeed(Successor { process, version, keeps_every_call }));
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

    /// Makes the successor's version the current one.
    fn adopt(&mut self, turn: &mut Turn<'_>) {
        let Some(version) = self.successor().map(|successor| successor.version.clone()) else {
            return;
        };
        self.backoff = Backoff::default();
        self.backoff.on_started(turn.now);
        if Arc::ptr_eq(&version, &self.current) {
            return turn
                .notice(NoticeKind::Started, format!("{version}, at the operator's restart"));
        }
        turn.notice(NoticeKind::Replaced, version.to_string());
        self.displace(version);
        self.probation = self.previous.is_some().then(|| turn.now + turn.tuning.stable_after);
    }

    fn displace(&mut self, version: Arc<Version>) {
        let displaced = std::mem::replace(&mut self.current, version);
        if std::mem::take(&mut self.has_served) {
            self.previous = Some(displaced);
        }
    }

    fn on_successor_lost(&mut self, death: &Death, links: &mut Links, turn: &mut Turn<'_>) {
        if death.blame == Blame::Absent && self.condition == State::Absent {
            self.adopt(turn);
            self.phase = Phase::Absent;
            self.report(State::Absent, &death.words);
            return self.finish(Ok(()), turn);
        }
        let version = self.successor().map(|successor| successor.version.to_string());
        let detail = format!("{} was refused: {}", version.unwrap_or_default(), death.words);
        let failure = Error::conflict(format!("{detail}; {} keeps its version", self.driver));
        let was_promoted = self.is_promoted();
        let kind = if was_promoted { NoticeKind::RolledBack } else { NoticeKind::ReplaceRefused };
        turn.notice(kind, detail);
        if was_promoted {
            self.boot(links, turn);
        } else if !matches!(self.phase, Phase::Vacating(_)) {
            return self.finish(Err(failure), turn);
        }
        // The old process has let go. The operator hears once its version serves again.
        self.set_goal(Goal::Serve { failure: Some(failure) });
    }

    fn roll_back(&mut self, death: &Death, links: &mut Links, turn: &mut Turn<'_>) {
        self.probation = None;
        if let Some(previous) = self.previous.take() {
            let failed = std::mem::replace(&mut self.current, previous);
            self.has_served = true;
            let detail = format!("{failed} died soon after it took over ({})", death.words);
            turn.notice(NoticeKind::RolledBack, &detail);
            self.report(State::Restarting, detail);
        }
        self.boot(links, turn);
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

    fn make_way_for_stop(&mut self, links: &mut Links, turn: &mut Turn<'_>) {
        let overtaken = Error::cancelled(format!("{} is being stopped", self.driver));
        self.queue.retain(|&(request, ref command)| {
            let stays = matches!(command, Command::Stop { .. });
            if !stays {
                turn.emit(Effect::Done { request, result: Err(overtaken.clone()) });
            }
            stays
        });
        if let Some(&Successor { process, .. }) = self.successor() {
            links.condemn(process, Death::new(Blame::Dismissed, "stopped"), turn);
        }
        if !matches!(self.goal(), Some(Goal::Stop)) {
            self.finish(Err(overtaken), turn);
        }
    }

    fn boot(&mut self, links: &mut Links, turn: &mut Turn<'_>) {
        self.phase = Phase::Booting(links.spawn(&self.current, turn));
    }

    fn report(&mut self, condition: State, reason: impl Into<String>) {
        self.condition = condition;
        self.reason = reason.into();
    }

    /// Ends a task that waits for the current version to serve.
    fn finish_serving(&mut self, result: Result<()>, turn: &mut Turn<'_>) {
        if let Some(Goal::Serve { failure }) = self.goal() {
            self.finish(failure.clone().map_or(result, Err), turn);
        }
    }

    fn finish(&mut self, result: Result<()>, turn: &mut Turn<'_>) {
        if let Some(Task { request, .. }) = self.task.take() {
            turn.emit(Effect::Done { request, result });
        }
    }

    fn process(&self) -> Option<ProcessId> {
        match self.phase {
            Phase::Booting(process) | Phase::Serving(process) | Phase::Vacating(process) => {
                Some(process)
            }
            _ => None,
        }
    }

    fn goal(&self) -> Option<&Goal> {
        self.task.as_ref().map(|task| &task.goal)
    }

    fn set_goal(&mut self, goal: Goal) {
        if let Some(task) = &mut self.task {
            task.goal = goal;
        }
    }

    fn successor(&self) -> Option<&Successor> {
        if let Some(Goal::Succeed(successor)) = self.goal() { Some(successor) } else { None }
    }

    /// Whether the successor has been told to start.
    fn is_promoted(&self) -> bool {
        self.successor().is_some_and(|successor| self.process() == Some(successor.process))
    }
}
