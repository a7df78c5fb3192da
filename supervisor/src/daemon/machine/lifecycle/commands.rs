//! The operator's commands, which are carried out one at a time.

use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::{Error, Result};

use super::{Goal, Lifecycle, Phase, Successor, Task};
use crate::daemon::machine::backoff::Backoff;
use crate::daemon::machine::death::{Blame, Death};
use crate::daemon::machine::links::Links;
use crate::daemon::machine::{Command, Effect, NoticeKind, RequestId, Turn};

const QUEUED_COMMANDS: usize = 16;

impl Lifecycle {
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

    /// Ends a task that waits for the current version to serve.
    pub(super) fn finish_serving(&mut self, result: Result<()>, turn: &mut Turn<'_>) {
        if let Some(Goal::Serve { failure }) = self.goal() {
            self.finish(failure.clone().map_or(result, Err), turn);
        }
    }

    pub(super) fn finish(&mut self, result: Result<()>, turn: &mut Turn<'_>) {
        if let Some(Task { request, .. }) = self.task.take() {
            turn.emit(Effect::Done { request, result });
        }
    }

    pub(super) fn goal(&self) -> Option<&Goal> {
        self.task.as_ref().map(|task| &task.goal)
    }

    pub(super) fn set_goal(&mut self, goal: Goal) {
        if let Some(task) = &mut self.task {
            task.goal = goal;
        }
    }
}
