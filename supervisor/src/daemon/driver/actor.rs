//! Carries out a machine's effects.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use agentsd_runtime::syscalls::sys;
use agentsd_runtime::wire::{self, Frame, Payload};
use agentsd_runtime::{Error, Grant, Result};
use ractor::{Actor, ActorProcessingErr, ActorRef, SupervisionEvent};
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::{oneshot, watch};
use tokio::task::AbortHandle;

use super::health::Health;
use super::kept::Kept;
use super::lookout::Lookout;
use super::output::Output;
use super::process::{Launcher, Process, Surroundings};
use super::{Blueprint, Driver, Inspection, Message, Taken, commands, context};
use crate::config::Config;
use crate::daemon::account::Account;
use crate::daemon::bus::AuthorizedCall;
use crate::daemon::keepers::Lease;
use crate::daemon::machine::{
    AgentId, CallId, Effect, Event, Machine, NoticeKind, ProcessId, RequestId,
};
use crate::daemon::mailbox::{Mail, Mailbox, Tray};
use crate::daemon::session::{Reply, Services, serve_command};

pub struct DriverActor;

pub struct State {
    me: Driver,
    name: String,
    state_dir: PathBuf,
    services: Services,
    launcher: Arc<Launcher>,
    config: watch::Receiver<Arc<Config>>,
    machine: Machine,
    effects: Vec<Effect>,
    callers: FxHashMap<CallId, Caller>,
    /// How many of those neither stream nor wait by nature.
    short_calls: usize,
    /// The open sessions that have called this driver. It is told of the end of no others.
    sessions: FxHashSet<u64>,
    congested: FxHashSet<AgentId>,
    processes: BTreeMap<ProcessId, Process>,
    requests: FxHashMap<RequestId, oneshot::Sender<Result<()>>>,
    last_request: u64,
    alarm: Option<(Instant, AbortHandle)>,
    kept: Kept,
    output: Output,
    health: Health,
    lookout: Lookout,
}

/// What the machine need not know of an open call.
pub struct Caller {
    pub reply: Reply,
    pub grant: Arc<Grant>,
    pub grant_serial: u64,
    /// The command that has been started for it.
    pub command: Option<Lease>,
    /// `None` for a call whose time says nothing of the driver, such as a stream.
    timed_from: Option<Instant>,
}

impl Actor for DriverActor {
    type Msg = Mail<Message>;
    type State = State;
    type Arguments = (Blueprint, Tray<Message>);

    async fn pre_start(
        &self,
        actor: ActorRef<Self::Msg>,
        (blueprint, tray): Self::Arguments,
    ) -> Result<State, ActorProcessingErr> {
        let Blueprint { name, version, tuning, state_dir, services, launcher, config } = blueprint;
        Ok(State {
            me: Driver(Mailbox::new(actor, tray)),
            machine: Machine::new(&name, version, "it has not been started", tuning),
            output: Output::new(&name),
            name,
            state_dir,
            services,
            launcher,
            config,
            sessions: FxHashSet::default(),
            effects: Vec::new(),
            callers: FxHashMap::default(),
            short_calls: 0,
            congested: FxHashSet::default(),
            processes: BTreeMap::new(),
            requests: FxHashMap::default(),
            last_request: 0,
            alarm: None,
            kept: Kept::default(),
            health: Health::default(),
            lookout: Lookout::default(),
        })
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        mail: Self::Msg,
        state: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        let is_call = |message: &Message| matches!(message, Message::Call(_));
        let (began, mut messages) = (Instant::now(), mail.open().into_iter().peekable());
        while let Some(message) = messages.next() {
            let (now, is_one_of_a_run) = (Instant::now(), is_call(&message));
            state.on_message(message, now);
            // Calls in a row are settled once. Anything else must find the effects so far carried out.
            while is_one_of_a_run && let Some(call) = messages.next_if(is_call) {
                state.on_message(call, now);
            }
            state.settle(now);
        }
        state.lookout.on_turn(began, state.short_calls);
        Ok(())
    }

    /// The children are the sessions of a plugin, or of commands' proxies, whose end is not the driver's.
    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<Self::Msg>,
        _: SupervisionEvent,
        _: &mut State,
    ) -> Result<(), ActorProcessingErr> {
        Ok(())
    }
}

impl State {
    fn on_message(&mut self, message: Message, now: Instant) {
        match message {
            Message::Call(AuthorizedCall { call, reply, grant, grant_serial, .. }) => {
                let timed_from = (!reply.is_long()).then_some(now);
                self.short_calls += usize::from(!reply.is_long());
                self.watch_congestion(&reply.peer().account);
                self.sessions.insert(reply.peer().id);
                let caller = Caller { reply, grant, grant_serial, command: None, timed_from };
                self.callers.insert(call.id, caller);
                self.renew_if_outdated(now);
                self.feed(Event::Call(call), now);
            }
            Message::Event(event, _permit) => {
                match &event {
                    Event::Tick => self.alarm = None,
                    Event::SessionEnded { session } if !self.sessions.remove(session) => return,
                    Event::Exited { process, .. } => drop(self.processes.remove(process)),
                    Event::Congested { agent, congested: false } => {
                        _ = self.congested.remove(agent)
                    }
                    _ => {}
                }
                self.feed(event, now);
            }
            Message::Frames(process, frames, _permit) => {
                frames
                    .into_iter()
                    .for_each(|frame| self.feed(Event::Frame { process, frame }, now));
            }
            Message::Command(command, done) => {
                self.last_request += 1;
                let request = RequestId(self.last_request);
                self.requests.insert(request, done);
                self.feed(Event::Command { request, command }, now);
            }
            Message::Keeper(request, answer) => drop(answer.send(self.serve_keeper(request))),
            Message::Inspect(inspection) => drop(inspection.send(self.inspect(now))),
        }
    }

    /// So that the call which comes next finds a server that has appeared, or come back.
    fn renew_if_outdated(&mut self, now: Instant) {
        let outdated =
            |id: &ProcessId| self.processes.get(id).is_some_and(|it| it.footing.has_shifted());
        if let Some(process) = self.machine.serving().filter(outdated) {
            self.feed(Event::Outdated { process }, now);
        }
    }

    fn serve_keeper(&mut self, request: commands::Request) -> commands::Answer {
        let call = context::call_of(request.key(), &self.launcher.mark);
        let caller = call.and_then(|call| self.callers.get_mut(&call));
        let caller =
            caller.ok_or_else(|| Error::cancelled("the call with this `key` has ended"))?;
        request.serve(caller, &self.launcher.keepers, |agent| {
            let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
            let (services, parent) = (self.services.clone(), self.me.0.actor.get_cell());
            tokio::spawn(serve_command(services, parent, agent, wire::adopt(ours.into())?));
            Ok(theirs.into())
        })
    }

    fn feed(&mut self, event: Event, now: Instant) {
        self.machine.handle(event, now, &mut self.effects);
    }

    fn settle(&mut self, now: Instant) {
        // Answers go first, so that the calls sent next take any congestion from them into account.
        self.carry_out(now);
        self.machine.settle(now, &mut self.effects);
        self.carry_out(now);

        let Some(due) = self.machine.next_tick() else { return };
        if self.alarm.as_ref().is_none_or(|&(set, _)| due < set) {
            let me = self.me.clone();
            let alarm = tokio::spawn(async move {
                tokio::time::sleep_until(due.into()).await;
                me.tell(Event::Tick);
            });
            if let Some((_, later)) = self.alarm.replace((due, alarm.abort_handle())) {
                later.abort();
            }
        }
    }

    fn carry_out(&mut self, now: Instant) {
        let mut effects = std::mem::take(&mut self.effects);
        let is_news = effects.iter().any(|effect| {
            matches!(effect, Effect::Notice { .. } | Effect::Publish(_) | Effect::Done { .. })
        });
        if is_news {
            // First, so that whoever hears that a command is done finds the bus up to date.
            let (name, state) = (self.name.clone(), self.machine.view().state);
            let catalog = effects.iter().rev().find_map(|effect| match effect {
                Effect::Publish(catalog) => Some(catalog.clone()),
                _ => None,
            });
            self.services.bus.tell(move |directory| directory.publish(&name, state, catalog));
        }
        effects.drain(..).for_each(|effect| self.apply(effect, now));
        self.effects = effects;
    }

    fn apply(&mut self, effect: Effect, now: Instant) {
        match effect {
            Effect::Dispatch(attempt) => {
                if let Some(process) = self.processes.get_mut(&attempt.process)
                    && let Some(caller) = self.callers.get(&attempt.call)
                {
                    let frame = process.contexts.frame(attempt, caller, &self.launcher.mark);
                    process.send(frame);
                }
            }
            Effect::Answer { call, result } => self.answer(call, result, now),
            Effect::Item { call, value } => {
                let Some(caller) = self.callers.get_mut(&call) else { return };
                caller.timed_from = None;
                caller.reply.item(value, Taken(self.me.clone(), call));
                let account = caller.reply.peer().account.clone();
                self.watch_congestion(&account);
            }
            Effect::Send { process, frame } => self.send(process, frame),
            Effect::Spawn { process, version } => {
                let surroundings = Surroundings {
                    driver: self.me.clone(),
                    name: self.name.clone(),
                    services: self.services.clone(),
                    config: self.config.clone(),
                    kept: self.kept.clone(),
                    output: self.output.clone(),
                };
                self.processes.extend(
                    self.launcher.spawn(process, version, surroundings).map(|new| (process, new)),
                );
            }
            Effect::Start { process, id } => {
                if let Some(process) = self.processes.get(&process) {
                    process.post(self.kept.start_call(
                        id,
                        &process.version.setup.settings,
                        &self.state_dir,
                    ));
                }
            }
            Effect::Close { process } => {
                self.processes.get(&process).into_iter().for_each(Process::close)
            }
            Effect::Kill { process } => {
                self.processes.get_mut(&process).into_iter().for_each(Process::kill)
            }
            Effect::Done { request, result } => {
                drop(self.requests.remove(&request).map(|done| done.send(result)))
            }
            Effect::Publish(_) => {}
            Effect::Notice { kind, detail } => {
                self.health.note(kind, &detail, now);
                // The daemon's own calls are no driver to the operator, unless they go wrong.
                if self.name != sys::FAMILY || kind == NoticeKind::Died {
                    self.services.records.notice(&self.name, kind, detail);
                }
            }
        }
    }

    fn send(&self, process: ProcessId, frame: Frame) {
        if let Some(process) = self.processes.get(&process) {
            process.send(frame);
        }
    }

    fn answer(&mut self, call: CallId, result: Result<Payload>, now: Instant) {
        let Some(Caller { reply, timed_from, command, .. }) = self.callers.remove(&call) else {
            return;
        };
        self.short_calls -= usize::from(!reply.is_long());
        command.filter(|_| result.is_ok()).into_iter().for_each(Lease::fulfil);
        self.health.count_call(result.is_ok(), timed_from.map(|from| now - from), now);
        let account = reply.peer().account.clone();
        reply.finish(result);
        self.watch_congestion(&account);
    }

    /// Tells the machine when an agent falls behind with its answers, and when it has caught up.
    fn watch_congestion(&mut self, account: &Arc<Account>) {
        let agent = account.id;
        if account.is_congested() && self.congested.insert(agent) {
            // This event has no effects, so it is safe in the midst of others.
            self.machine.handle(
                Event::Congested { agent, congested: true },
                Instant::now(),
                &mut Vec::new(),
            );
            let (account, me) = (account.clone(), self.me.clone());
            tokio::spawn(async move {
                account.relief(|| true).await;
                me.tell(Event::Congested { agent, congested: false });
            });
        }
    }

    fn inspect(&mut self, now: Instant) -> Inspection {
        let view = self.machine.view();
        let process = view.process.and_then(|process| self.processes.get(&process));
        let status = sys::DriverStatus {
            name: self.name.clone(),
            state: view.state,
            reason: view.reason,
            pid: process.and_then(Process::pid),
            version: view.catalog.map(|catalog| catalog.hello.version.clone()),
            uptime_s: process.map(|process| (now - process.spawned).as_secs_f64()),
            command: view.version.command.clone(),
            sha256: view.version.sha256.clone(),
            stderr_tail: self.output.tail(),
            next_retry_at: view.retry_at.map(|at| {
                crate::daemon::records::unix_now() + at.saturating_duration_since(now).as_secs_f64()
            }),
            in_flight: self.callers.len() as u64,
            ..self.health.report(now)
        };
        Inspection { status, version: view.version }
    }
}
