//! A successor's way: from its audition to its adoption, and through its probation or back.

use std::sync::Arc;
use std::time::Instant;

use agentsd_runtime::Error;
use agentsd_runtime::syscalls::sys::State;

use super::{Goal, Lifecycle, Phase, Successor};
use crate::daemon::machine::backoff::Backoff;
use crate::daemon::machine::death::{Blame, Death};
use crate::daemon::machine::links::Links;
use crate::daemon::machine::{Catalog, NoticeKind, ProcessId, Turn};
use crate::daemon::version::Version;

/// Old processes stay for their long calls, so a string of replaces could pile them up.
const PROCESSES: usize = 32;

impl Lifecycle {
    /// Starts a successor beside whatever runs now. Nothing else changes until it has said hello.
    pub(super) fn audition(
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

    /// Makes the successor's version the current one.
    pub(super) fn adopt(&mut self, turn: &mut Turn<'_>) {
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

    pub(super) fn on_successor_lost(
        &mut self,
        death: &Death,
        links: &mut Links,
        turn: &mut Turn<'_>,
    ) {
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

    pub fn is_on_probation(&self, process: ProcessId, now: Instant) -> bool {
        let current = matches!(self.phase, Phase::Booting(p) | Phase::Serving(p) if p == process);
        current && self.probation.is_some_and(|until| now < until)
    }

    pub(super) fn roll_back(&mut self, death: &Death, links: &mut Links, turn: &mut Turn<'_>) {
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

    pub(super) fn successor(&self) -> Option<&Successor> {
        if let Some(Goal::Succeed(successor)) = self.goal() { Some(successor) } else { None }
    }

    /// Whether the successor has been told to start.
    pub(super) fn is_promoted(&self) -> bool {
        self.successor().is_some_and(|successor| self.process() == Some(successor.process))
    }
}
