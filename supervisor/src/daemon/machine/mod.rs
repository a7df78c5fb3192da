//! Every decision about one driver, as a pure state machine: `(state, event, now) → (state, effects)`.
//!
//! Nothing here reads a clock, a socket or a file. The driver's actor does what the effects say, and
//! the simulation does so in its place, which is how it can try every ordering of crash, hang, reply,
//! cancel and replace.
//!
//! - [`lifecycle`] decides which process should serve.
//! - [`links`] follows the conversation with each process, and is the watchdog.
//! - [`calls`] is the table of open calls. It uses [`lanes`] for turns, [`flow`] for stream credit,
//!   [`hunt`] for a call that kills its driver and [`handles`] for one that belongs to an old process.

mod abandoned;
mod backoff;
mod breach;
mod calls;
mod catalog;
mod death;
mod flow;
mod handles;
mod hunt;
mod lanes;
mod lifecycle;
mod links;
mod patience;
#[cfg(test)]
mod simulation;
mod traits;
mod vocabulary;

use std::sync::Arc;
use std::time::Instant;

use agentsd_runtime::wire::Frame;
pub use breach::check_frame;
use calls::Calls;
pub use catalog::Catalog;
pub use death::{Ending, Exit};
pub use lifecycle::View;
use lifecycle::{Gate, Lifecycle};
use links::{Heard, Links};
pub use vocabulary::*;

use super::version::Version;
use crate::config::Supervision;

pub struct Machine {
    tuning: Supervision,
    lifecycle: Lifecycle,
    links: Links,
    calls: Calls,
}

/// What every part needs while it handles one event.
struct Turn<'a> {
    now: Instant,
    tuning: &'a Supervision,
    effects: &'a mut Vec<Effect>,
}

impl Turn<'_> {
    fn emit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    fn notice(&mut self, kind: NoticeKind, detail: impl Into<String>) {
        self.emit(Effect::Notice { kind, detail: detail.into() });
    }
}

impl Machine {
    /// A driver that is stopped for `reason`, until [`Command::Start`].
    pub fn new(name: &str, version: Arc<Version>, reason: &str, tuning: Supervision) -> Self {
        Self {
            tuning,
            lifecycle: Lifecycle::new(name, version, reason),
            links: Links::new(name),
            calls: Calls::new(name),
        }
    }

    /// Takes in one event. Follow a batch of them with [`settle`](Self::settle).
    pub fn handle(&mut self, event: Event, now: Instant, effects: &mut Vec<Effect>) {
        if let Event::Tune(tuning) = event {
            self.tuning = tuning;
        }
        let Self { tuning, lifecycle, links, calls } = self;
        let turn = &mut Turn { now, tuning, effects };
        match event {
            Event::Call(call) => {
                lifecycle.on_demand(links, turn);
                match lifecycle.gate(links) {
                    Gate::Failing if calls.would_follow(&call, lifecycle.catalog()) => {
                        calls.admit(call, lifecycle.catalog(), turn);
                    }
                    Gate::Failing | Gate::Closed => {
                        turn.emit(Effect::Answer {
                            call: call.id,
                            result: Err(lifecycle.refusal()),
                        });
                    }
                    Gate::Open(_) | Gate::Hold => calls.admit(call, lifecycle.catalog(), turn),
                }
            }
            Event::Upload { call, item } => calls.on_upload(call, item, turn),
            Event::More { call, count } => calls.on_credit(call, count, turn),
            Event::Taken { call } => calls.on_taken(call, turn),
            Event::Cancel { call } => calls.on_cancel(call, links, turn),
            Event::Abort { call, error } => calls.abandon(call, error, links, turn),
            Event::CallerSilent { call } => calls.on_caller_silent(call, links, turn),
            Event::Congested { agent, congested } => calls.set_congested(agent, congested, turn),
            Event::SessionEnded { session } => links.tell_session_ended(session, turn),
            Event::Frame { process, frame } => {
                on_frame(process, frame, lifecycle, links, calls, turn)
            }
            Event::Garbage { process, cause } => links.broke_protocol(process, &cause, turn),
            Event::HungUp { process } => links.on_hung_up(process, turn),
            Event::Absent { process, reason } => lifecycle.on_absent(process, &reason, links, turn),
            Event::Outdated { process } => lifecycle.on_outdated(process, links, turn),
            Event::Exited { process, exit } => {
                let Some(death) = links.remove(process, &exit) else { return };
                // When a replacement is rolled back, the version takes the blame and no call does.
                let accuse = death.is_own_making() && !lifecycle.is_on_probation(process, now);
                let finding = calls.on_lost(process, &death, accuse, turn);
                lifecycle.on_exit(process, &death, finding, links, turn);
            }
            Event::Command { request, command } => lifecycle.enqueue(request, command, links, turn),
            Event::Resume => lifecycle.resume(links, turn),
            Event::Tune(_) => {}
            Event::Tick => {
                links.tick(turn);
                calls.tick(lifecycle.outage().as_deref(), links, turn);
                lifecycle.tick(links, turn);
            }
        }
    }

    /// Does what the events so far have made possible: sends held calls, and begins the next command.
    pub fn settle(&mut self, now: Instant, effects: &mut Vec<Effect>) {
        let Self { tuning, lifecycle, links, calls } = self;
        let turn = &mut Turn { now, tuning, effects };
        lifecycle.advance(links, turn);
        calls.dispatch_followers(links, turn);
        match lifecycle.gate(links) {
            Gate::Open(process) => calls.dispatch(process, links, turn),
            Gate::Closed => calls.refuse_held(|| lifecycle.refusal(), turn),
            Gate::Hold | Gate::Failing => {}
        }
        links.close_retired(|process| calls.is_using(process), turn);
    }

    /// When the next [`Event::Tick`] is due.
    pub fn next_tick(&self) -> Option<Instant> {
        let times = [self.links.next_tick(), self.calls.next_tick(), self.lifecycle.retry_at()];
        times.into_iter().flatten().min()
    }

    /// The process that a new call would go to.
    pub fn serving(&self) -> Option<ProcessId> {
        if let Gate::Open(process) = self.lifecycle.gate(&self.links) {
            Some(process)
        } else {
            None
        }
    }

    pub fn view(&self) -> View {
        self.lifecycle.view(&self.links)
    }
}

fn on_frame(
    process: ProcessId,
    frame: Frame,
    lifecycle: &mut Lifecycle,
    links: &mut Links,
    calls: &mut Calls,
    turn: &mut Turn<'_>,
) {
    match links.hear(process, frame, turn) {
        Heard::Nothing => {}
        Heard::Greeted(catalog) => lifecycle.on_greeted(process, &catalog, links, turn),
        Heard::Started(catalog) => lifecycle.on_started(process, catalog, turn),
        Heard::Drained => {
            calls.on_drained(process);
            lifecycle.on_drained(process, links, turn);
        }
        Heard::OfCall(frame) => {
            if calls.on_frame(process, frame, links, turn) {
                links.note_progress(process, turn);
            }
        }
    }
}
