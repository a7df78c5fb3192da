//! The conversation with each of a driver's processes: greeting, start, pings, drain and exit.
//!
//! Whatever goes wrong here ends the same way: the process is condemned with a verdict and killed,
//! and the rest of the machine hears of it once, when it has exited.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentsd_runtime::syscalls::control;
use agentsd_runtime::wire::{Frame, Payload};
use agentsd_runtime::{Code, Result, text};

use super::breach::check_frame;
use super::death::{Blame, Death};
use super::patience::Patience;
use super::{Catalog, Effect, Exit, ProcessId, Turn};
use crate::daemon::version::Version;

/// A process that is dying is reaped within moments of its socket's end.
const EXIT_AFTER_HANG_UP: Duration = Duration::from_millis(500);
pub const LONGEST_VERDICT: usize = 1000;
const UNTOLD_SESSIONS: usize = 4096;

pub struct Links {
    driver: String,
    last_process: u64,
    links: BTreeMap<ProcessId, Link>,
    /// Sessions that ended while no process served. The next may have taken over what they held.
    untold: Vec<u64>,
}

struct Link {
    phase: Phase,
    catalog: Option<Arc<Catalog>>,
    /// The supervisor numbers its calls even.
    last_id: u64,
    /// A socket is read in order, so a frame for one id shows that all before it have been read.
    read_up_to: u64,
    /// How long the phase may last.
    patience: Option<Patience>,
    watch: Watch,
    verdict: Option<Death>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Greeting,
    Greeted,
    Starting {
        id: u64,
    },
    Serving,
    Draining {
        id: u64,
    },
    /// Drained, and finishing the long calls that cannot move.
    Retired,
    /// One side has closed the socket.
    Exiting,
    Killed,
}

enum Watch {
    Off,
    Resting { until: Instant },
    Pinged { id: u64, patience: Patience },
}

/// What a frame means to the rest of the machine.
pub enum Heard {
    Nothing,
    Greeted(Arc<Catalog>),
    Started(Arc<Catalog>),
    Drained,
    OfCall(Frame),
}

impl Links {
    pub fn new(driver: &str) -> Self {
        Self {
            driver: driver.to_owned(),
            last_process: 0,
            links: BTreeMap::new(),
            untold: Vec::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.links.len()
    }

    pub fn spawn(&mut self, version: &Arc<Version>, turn: &mut Turn<'_>) -> ProcessId {
        self.last_process += 1;
        let process = ProcessId(self.last_process);
        let link = Link {
            phase: Phase::Greeting,
            catalog: None,
            last_id: 0,
            read_up_to: 0,
            patience: Some(Patience::new(turn.tuning.start_timeout, turn.now)),
            watch: Watch::Off,
            verdict: None,
        };
        self.links.insert(process, link);
        turn.emit(Effect::Spawn { process, version: version.clone() });
        process
    }

    pub fn start(&mut self, process: ProcessId, turn: &mut Turn<'_>) {
        let Some(link) = self.in_phase(process, Phase::Greeted) else { return };
        let id = link.next_id();
        link.enter(Phase::Starting { id }, Some(turn.tuning.start_timeout), turn);
        turn.emit(Effect::Start { process, id });
    }

    pub fn drain(&mut self, process: ProcessId, stopping: bool, turn: &mut Turn<'_>) {
        let Some(link) = self.in_phase(process, Phase::Serving) else { return };
        let id =
            link.call(process, control::DRAIN, Payload::of(&control::Drain { stopping }), turn);
        link.enter(Phase::Draining { id }, Some(turn.tuning.drain_timeout), turn);
    }

    /// Gives the retired processes only so much longer.
    pub fn hurry_retired(&mut self, turn: &Turn<'_>) {
        for link in self.links.values_mut().filter(|link| link.phase == Phase::Retired) {
            link.patience.get_or_insert(Patience::new(turn.tuning.drain_timeout, turn.now));
        }
    }

    pub fn close_retired(&mut self, in_use: impl Fn(ProcessId) -> bool, turn: &mut Turn<'_>) {
        for (&process, link) in &mut self.links {
            if link.phase == Phase::Retired && !in_use(process) {
                link.verdict = Some(Death::new(Blame::Dismissed, "retired"));
                link.enter(Phase::Exiting, Some(turn.tuning.ping_timeout), turn);
                turn.emit(Effect::Close { process });
            }
        }
    }

    pub fn condemn(&mut self, process: ProcessId, verdict: Death, turn: &mut Turn<'_>) {
        if let Some(link) = self.links.get_mut(&process) {
            link.condemn(process, verdict, turn);
        }
    }

    pub fn broke_protocol(&mut self, process: ProcessId, how: &str, turn: &mut Turn<'_>) {
        self.condemn(process, Death::new(Blame::Own, format!("broke the protocol: {how}")), turn);
    }

    pub fn on_hung_up(&mut self, process: ProcessId, turn: &Turn<'_>) {
        if let Some(link) = self.links.get_mut(&process).filter(|link| link.is_listening()) {
            link.enter(Phase::Exiting, Some(EXIT_AFTER_HANG_UP), turn);
        }
    }

    pub fn remove(&mut self, process: ProcessId, exit: &Exit) -> Option<Death> {
        self.links.remove(&process).map(|link| Death::explain(exit, link.verdict))
    }

    pub fn hear(&mut self, process: ProcessId, frame: Frame, turn: &mut Turn<'_>) -> Heard {
        let Some(link) = self.links.get_mut(&process) else { return Heard::Nothing };
        if let Err(how) = link.check(&frame) {
            self.broke_protocol(process, &how, turn);
            return Heard::Nothing;
        }
        if frame.id() > link.read_up_to {
            link.read_up_to = frame.id();
            link.on_reading_on(frame.id(), turn);
        }
        let heard = match (frame, link.phase) {
            (Frame::Hello(hello), Phase::Greeting) => link.on_hello(&self.driver, &hello, turn),
            (Frame::Answer { id, result }, phase) if phase == (Phase::Starting { id }) => {
                link.on_start_answer(result, turn).inspect(|_| {
                    for session in std::mem::take(&mut self.untold) {
                        link.tell_session_ended(process, session, turn);
                    }
                })
            }
            (Frame::Answer { id, result }, phase) if phase == (Phase::Draining { id }) => {
                link.on_drain_answer(result, turn)
            }
            (Frame::Answer { id, .. }, _) if link.watch.awaits(id) => {
                link.watch = Watch::Resting { until: turn.now + turn.tuning.ping_interval };
                Ok(Heard::Nothing)
            }
            // Even from a process that has been killed: it may have forgotten the call's key.
            (frame, _) => Ok(Heard::OfCall(frame)),
        };
        heard.unwrap_or_else(|verdict| {
            link.condemn(process, verdict, turn);
            Heard::Nothing
        })
    }

    /// A process that is working through the calls ahead of its ping is busy, and not hung.
    pub fn note_progress(&mut self, process: ProcessId, turn: &Turn<'_>) {
        if let Some(link) = self.links.get_mut(&process) {
            link.watch.renew(turn);
        }
    }

    /// Pings now, to learn how far the process has read.
    pub fn ask_for_receipt(&mut self, process: ProcessId, turn: &mut Turn<'_>) {
        if let Some(link) = self.links.get_mut(&process) {
            link.ping(process, turn);
        }
    }

    pub fn tell_session_ended(&mut self, session: u64, turn: &mut Turn<'_>) {
        for (&process, link) in &mut self.links {
            link.tell_session_ended(process, session, turn);
        }
        let is_told = self.links.values().any(|link| link.phase == Phase::Serving);
        if !is_told && self.untold.len() < UNTOLD_SESSIONS {
            self.untold.push(session);
        }
    }

    pub fn tick(&mut self, turn: &mut Turn<'_>) {
        for (&process, link) in &mut self.links {
            if let Some(verdict) = link.overdue(turn.now) {
                link.condemn(process, verdict, turn);
            } else if matches!(link.watch, Watch::Resting { until } if until <= turn.now) {
                link.ping(process, turn);
            }
        }
    }

    pub fn next_tick(&self) -> Option<Instant> {
        let times = self.links.values().flat_map(|link| {
            let watch = match link.watch {
                Watch::Off => None,
                Watch::Resting { until } => Some(until),
                Watch::Pinged { patience, .. } => Some(patience.next_step),
            };
            [watch, link.patience.map(|patience| patience.next_step)]
        });
        times.flatten().min()
    }

    pub fn next_id(&mut self, process: ProcessId) -> u64 {
        self.links.get_mut(&process).map_or(0, Link::next_id)
    }

    pub fn last_id(&self, process: ProcessId) -> u64 {
        self.links.get(&process).map_or(0, |link| link.last_id)
    }

    pub fn read_up_to(&self, process: ProcessId) -> u64 {
        self.links.get(&process).map_or(0, |link| link.read_up_to)
    }

    pub fn catalog(&self, process: ProcessId) -> Option<&Arc<Catalog>> {
        self.links.get(&process)?.catalog.as_ref()
    }

    /// Whether it may be sent new calls.
    pub fn is_serving(&self, process: ProcessId) -> bool {
        self.links.get(&process).is_some_and(|link| link.phase == Phase::Serving)
    }

    /// Whether it has drained, and may be sent the calls that follow a handle.
    pub fn is_retired(&self, process: ProcessId) -> bool {
        self.links.get(&process).is_some_and(|link| link.phase == Phase::Retired)
    }

    fn in_phase(&mut self, process: ProcessId, phase: Phase) -> Option<&mut Link> {
        self.links.get_mut(&process).filter(|link| link.phase == phase)
    }
}

impl Link {
    fn check(&self, frame: &Frame) -> Result<(), String> {
        match (frame, &self.catalog) {
            (Frame::Hello(_), None) => Ok(()),
            (_, None) => Err("its first frame was not a hello".to_owned()),
            _ => check_frame(frame, |id| 0 < id && id <= self.last_id && id % 2 == 0),
        }
    }

    fn on_hello(&mut self, driver: &str, hello: &Payload, turn: &Turn<'_>) -> Result<Heard, Death> {
        let catalog =
            Catalog::read(driver, hello).map_err(|words| Death::new(Blame::Own, words))?;
        self.enter(Phase::Greeted, None, turn);
        Ok(Heard::Greeted(self.catalog.insert(Arc::new(catalog)).clone()))
    }

    fn on_start_answer(
        &mut self,
        result: Result<Payload>,
        turn: &Turn<'_>,
    ) -> Result<Heard, Death> {
        result.map_err(|error| {
            let cause = text::clip(&error.message, LONGEST_VERDICT);
            match error.code {
                Code::Unavailable => Death::new(Blame::Absent, cause),
                _ => Death::new(Blame::Own, format!("could not start: {cause}")),
            }
        })?;
        self.enter(Phase::Serving, None, turn);
        self.watch = Watch::Resting { until: turn.now + turn.tuning.ping_interval };
        Ok(self.catalog.clone().map_or(Heard::Nothing, Heard::Started))
    }

    fn on_drain_answer(
        &mut self,
        result: Result<Payload>,
        turn: &Turn<'_>,
    ) -> Result<Heard, Death> {
        // It may still hold what is exclusive, and only its death is sure to free that.
        result.map_err(|error| {
            let cause = text::clip(&error.message, LONGEST_VERDICT);
            Death::new(Blame::Own, format!("could not drain: {cause}"))
        })?;
        self.enter(Phase::Retired, None, turn);
        Ok(Heard::Drained)
    }

    /// It has got as far as `id`. While that is short of its ping or its drain, it has not seen them.
    fn on_reading_on(&mut self, id: u64, turn: &Turn<'_>) {
        self.watch.renew(turn);
        if matches!(self.phase, Phase::Draining { id: drain } if id < drain) {
            self.enter(self.phase, Some(turn.tuning.drain_timeout), turn);
        }
    }

    fn overdue(&mut self, now: Instant) -> Option<Death> {
        if let Watch::Pinged { patience, .. } = &mut self.watch
            && patience.has_run_out(now)
        {
            let words = format!("hung: the watchdog's ping had no answer in {:?}", patience.total);
            return Some(Death::new(Blame::Own, words));
        }
        let patience = self.patience.as_mut()?;
        let limit = patience.has_run_out(now).then_some(patience.total)?;
        let (blame, words) = match self.phase {
            Phase::Greeting => (Blame::Own, format!("did not say hello within {limit:?}")),
            Phase::Starting { .. } => (Blame::Own, format!("did not start within {limit:?}")),
            Phase::Draining { .. } => (Blame::Own, format!("did not drain within {limit:?}")),
            Phase::Exiting => (Blame::Own, "closed its socket and did not exit".to_owned()),
            _ => (Blame::Dismissed, format!("stopped after {limit:?}")),
        };
        Some(Death::new(blame, words))
    }

    fn condemn(&mut self, process: ProcessId, verdict: Death, turn: &mut Turn<'_>) {
        if self.phase != Phase::Killed {
            self.verdict.get_or_insert(verdict);
            self.enter(Phase::Killed, None, turn);
            turn.emit(Effect::Kill { process });
        }
    }

    fn enter(&mut self, phase: Phase, limit: Option<Duration>, turn: &Turn<'_>) {
        self.phase = phase;
        self.patience = limit.map(|limit| Patience::new(limit, turn.now));
        if !self.is_listening() {
            self.watch = Watch::Off;
        }
    }

    fn is_listening(&self) -> bool {
        !matches!(self.phase, Phase::Exiting | Phase::Killed)
    }

    fn tell_session_ended(&mut self, process: ProcessId, session: u64, turn: &mut Turn<'_>) {
        let wanted = self.catalog.as_ref().is_some_and(|catalog| catalog.hello.session_ended);
        if wanted && !matches!(self.watch, Watch::Off) {
            let args = Payload::of(&control::SessionEnded { session });
            self.call(process, control::SESSION_ENDED, args, turn);
        }
    }

    fn ping(&mut self, process: ProcessId, turn: &mut Turn<'_>) {
        if let Watch::Resting { .. } = self.watch {
            let id = self.call(process, control::PING, Payload::EMPTY_MAP, turn);
            let patience = Patience::new(turn.tuning.ping_timeout, turn.now);
            self.watch = Watch::Pinged { id, patience };
        }
    }

    fn call(&mut self, process: ProcessId, name: &str, args: Payload, turn: &mut Turn<'_>) -> u64 {
        let id = self.next_id();
        turn.emit(Effect::Send { process, frame: Frame::call(id, name, args) });
        id
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 2;
        self.last_id
    }
}

impl Watch {
    fn renew(&mut self, turn: &Turn<'_>) {
        if let Self::Pinged { patience, .. } = self {
            *patience = Patience::new(turn.tuning.ping_timeout, turn.now);
        }
    }

    fn awaits(&self, answer: u64) -> bool {
        matches!(*self, Self::Pinged { id, .. } if id == answer)
    }
}
