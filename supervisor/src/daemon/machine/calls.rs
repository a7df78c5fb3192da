//! The table of open calls. A call enters by [`Calls::admit`] and leaves by [`Calls::answer`], the one
//! place that answers it. It is sent a second time only by [`Call::can_repeat`].

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use agentsd_runtime::wire::limits::{AGENT_BYTES, DEFAULT_DEADLINE, MIB};
use agentsd_runtime::wire::{Frame, Payload};
use agentsd_runtime::{Code, Error, Result};
use rustc_hash::FxHashMap;

use super::abandoned::{self, Abandoned, Slot};
use super::death::Death;
use super::flow::Flow;
use super::handles::{Handle, Handles, Lead};
use super::hunt::{Finding, Hunt, Record};
use super::lanes::{Lanes, Next, Seat};
use super::links::Links;
use super::patience::Patience;
use super::traits::Traits;
use super::{AgentId, Attempt, CallId, Catalog, Effect, NewCall, NoticeKind, ProcessId, Turn};

/// As good as for ever, and far from overflowing an `Instant`.
const LONGEST_DEADLINE: Duration = Duration::from_secs(100 * 365 * 86_400);

pub struct Calls {
    driver: String,
    open: FxHashMap<CallId, Call>,
    sent: BTreeMap<Slot, CallId>,
    deadlines: BTreeSet<(Instant, CallId)>,
    /// The process that the lanes last sent to.
    serving: Option<ProcessId>,
    lanes: Lanes,
    hunt: Hunt,
    abandoned: Abandoned,
    handles: Handles,
}

struct Call {
    agent: AgentId,
    by_operator: bool,
    name: Arc<str>,
    args: Payload,
    traits: Traits,
    deadline: Option<Deadline>,
    place: Place,
    seat: Seat,
    attempts: u32,
    flow: Flow,
    record: Record,
}

enum Place {
    Held,
    Following(Lead),
    Suspect,
    Sent {
        slot: Slot,
        at: Instant,
        has_followed: bool,
    },
    /// The answer waits behind items that the caller has not taken.
    Ended(Result<Payload>),
}

#[derive(Clone, Copy)]
struct Deadline {
    at: Instant,
    after: Duration,
    /// The default gives way once the call turns out to be long.
    is_default: bool,
}

impl Calls {
    pub fn new(driver: &str) -> Self {
        let (open, sent, deadlines, lanes, hunt, abandoned, handles) = Default::default();
        let (driver, serving) = (driver.into(), None);
        Self { driver, open, sent, deadlines, serving, lanes, hunt, abandoned, handles }
    }

    pub fn admit(&mut self, new: NewCall, catalog: Option<&Arc<Catalog>>, turn: &Turn<'_>) {
        let NewCall { id, agent, by_operator, name, args, options } = new;
        let traits = catalog
            .and_then(|catalog| Traits::of(&name, &args, by_operator, catalog).ok())
            .unwrap_or_default();
        let asked = options.timeout_ms.map(|ms| Duration::from_millis(ms).min(LONGEST_DEADLINE));
        let deadline = asked.or((!traits.long).then_some(DEFAULT_DEADLINE)).map(|after| Deadline {
            at: turn.now + after,
            after,
            is_default: asked.is_none(),
        });
        self.deadlines.extend(deadline.map(|deadline| (deadline.at, id)));
        let lead = self.handles.lead(agent, &traits);
        match lead {
            Some(lead) => self.handles.hold(lead, id, agent, &traits),
            None => self.lanes.hold(agent, id, traits.size, traits.seat()),
        }
        let (seat, attempts, record) = Default::default();
        let (place, flow) = (lead.map_or(Place::Held, Place::Following), Flow::new(options.window));
        let call = Call {
            agent,
            by_operator,
            name,
            args,
            traits,
            deadline,
            place,
            seat,
            attempts,
            flow,
            record,
        };
        self.open.insert(id, call);
    }

    /// Sends `process` what it may have now: the next suspect, or else each lane's calls in turn.
    pub fn dispatch(&mut self, process: ProcessId, links: &mut Links, turn: &mut Turn<'_>) {
        let Some(catalog) = links.catalog(process).cloned() else { return };
        if self.serving.replace(process) != Some(process) {
            self.lanes.on_read_up_to(u64::MAX);
            // All at once, or calls of one kind would wait in two queues and lose their order.
            for id in self.lanes.held().collect::<Vec<_>>() {
                self.learn_traits(id, &catalog, turn);
            }
        }
        self.lanes.on_read_up_to(links.read_up_to(process));
        while let Some(suspect) = self.hunt.next(process, links, turn) {
            self.send(suspect, process, &catalog, links, turn);
        }
        while !self.hunt.is_on() {
            match self.lanes.next(catalog.hello.concurrent, None) {
                Next::Call(id) => self.send(id, process, &catalog, links, turn),
                Next::NeedsReceipt => return links.ask_for_receipt(process, turn),
                Next::Nothing => return,
            }
        }
    }

    /// Sends each process that has drained the calls that follow a handle there.
    pub fn dispatch_followers(&mut self, links: &mut Links, turn: &mut Turn<'_>) {
        for process in self.handles.processes().collect::<Vec<_>>() {
            let Some(catalog) = links.catalog(process).cloned() else { continue };
            while links.is_retired(process)
                && let Some(lanes) = self.handles.lanes(process)
            {
                lanes.on_read_up_to(links.read_up_to(process));
                match lanes.next(catalog.hello.concurrent, Some(&self.lanes)) {
                    Next::Call(id) => self.send(id, process, &catalog, links, turn),
                    Next::NeedsReceipt => {
                        links.ask_for_receipt(process, turn);
                        break;
                    }
                    Next::Nothing => break,
                }
            }
        }
    }

    /// Whether the call can do without a serving process.
    pub fn would_follow(&self, new: &NewCall, catalog: Option<&Arc<Catalog>>) -> bool {
        let traits = catalog
            .and_then(|catalog| Traits::of(&new.name, &new.args, new.by_operator, catalog).ok());
        traits.is_some_and(|traits| self.handles.lead(new.agent, &traits).is_some())
    }

    /// Only now is it known which calls stay with the process, and so which must follow them.
    pub fn on_drained(&mut self, process: ProcessId) {
        self.handles.on_drained(process);
        for id in self.lanes.held().collect::<Vec<_>>() {
            self.hold_again(id);
        }
    }

    /// Ends every call that waits for a process, since none will come.
    pub fn refuse_held(&mut self, refusal: impl Fn() -> Error, turn: &mut Turn<'_>) {
        for id in self.hunt.suspects().chain(self.lanes.held()).collect::<Vec<_>>() {
            self.refuse(id, refusal(), turn);
        }
    }

    /// Takes a frame from the driver, and says whether it did any good.
    pub fn on_frame(
        &mut self,
        process: ProcessId,
        frame: Frame,
        links: &Links,
        turn: &mut Turn<'_>,
    ) -> bool {
        let slot = (process, frame.id());
        let Some((id, call)) =
            self.sent.get(&slot).and_then(|id| Some((*id, self.open.get_mut(id)?)))
        else {
            return matches!(frame, Frame::Answer { .. })
                && self.abandoned.remove(slot, &mut self.lanes);
        };
        match frame {
            Frame::Answer { result: Err(Error { code: Code::Moved, .. }), .. } => {
                let would_come_back = links.is_serving(process)
                    || matches!(call.place, Place::Sent { has_followed: true, .. });
                if call.can_repeat() && !would_come_back {
                    self.hold_again(id);
                } else {
                    self.interrupt(id, "was replaced or stopped during it", turn);
                }
            }
            Frame::Answer { result, .. } => self.end(id, result, turn),
            Frame::Item { value, cursor, .. } => self.on_item(id, value, cursor, links, turn),
            Frame::More { count, .. } => {
                call.flow.on_upload_credit(count);
                self.pump(id, turn);
            }
            _ => return false,
        }
        true
    }

    pub fn on_upload(&mut self, id: CallId, item: Option<Payload>, turn: &mut Turn<'_>) {
        let Some(call) = self.open.get_mut(&id) else { return };
        call.flow.on_upload(item);
        call.lift_default_deadline(id, &mut self.deadlines);
        self.pump(id, turn);
    }

    pub fn on_credit(&mut self, id: CallId, count: u64, turn: &mut Turn<'_>) {
        let Some(call) = self.open.get_mut(&id) else { return };
        call.flow.on_caller_credit(count);
        self.pump(id, turn);
    }

    pub fn on_taken(&mut self, id: CallId, turn: &mut Turn<'_>) {
        let Some(call) = self.open.get_mut(&id) else { return };
        call.flow.on_taken();
        self.pump(id, turn);
    }

    pub fn on_cancel(&mut self, id: CallId, links: &Links, turn: &mut Turn<'_>) {
        let Some(call) = self.open.get(&id) else { return };
        let error = Error::cancelled(format!("{} was cancelled; {}", call.name, call.fate()));
        self.abandon(id, error, links, turn);
    }

    /// An upload that can no longer be ended would stay open for ever.
    pub fn on_caller_silent(&mut self, id: CallId, links: &Links, turn: &mut Turn<'_>) {
        let Some(call) = self.open.get(&id) else { return };
        if call.flow.awaits_upload(call.traits.expects_upload) {
            let message = format!("the upload to {} stopped without its `end`", call.name);
            self.abandon(id, Error::cancelled(message), links, turn);
        }
    }

    pub fn set_congested(&mut self, agent: AgentId, congested: bool, turn: &mut Turn<'_>) {
        self.lanes.lane(agent).congested = congested;
        if !congested {
            let theirs = self.open.iter().filter(|(_, call)| call.agent == agent);
            for id in theirs.map(|(&id, _)| id).collect::<Vec<_>>() {
                self.pump(id, turn);
            }
        }
    }

    /// A process has died. Its repeatable calls wait for the next, as suspects if it is to `accuse`.
    pub fn on_lost(
        &mut self,
        process: ProcessId,
        death: &Death,
        accuse: bool,
        turn: &mut Turn<'_>,
    ) -> Finding {
        self.handles.on_lost(process);
        let abandoned: Vec<Slot> = self.abandoned.at(process).collect();
        let lost: Vec<CallId> = self.sent_to(process).collect();
        let on_trial = self.hunt.adjourn(process);
        let alone = lost.len() + abandoned.len() == 1;
        for slot in abandoned {
            self.abandoned.remove(slot, &mut self.lanes);
        }

        let (mut finding, mut suspects) = (Finding::Nothing, Vec::new());
        for id in lost {
            let Some(call) = self.open.get_mut(&id) else { continue };
            if !call.can_repeat() {
                self.interrupt(id, &format!("died during it ({})", death.words), turn);
                continue;
            }
            if matches!(call.place, Place::Sent { at, .. } if Record::is_too_old(turn.now - at, turn))
            {
                call.record = Record::default();
            } else if accuse || on_trial == Some(id) {
                let verdict = accuse.then(|| call.record.accuse(alone && on_trial == Some(id)));
                finding = verdict.filter(|&verdict| verdict != Finding::Nothing).unwrap_or(finding);
                if verdict == Some(Finding::Convicted) {
                    turn.notice(
                        NoticeKind::CallConvicted,
                        format!("a call to {} kills it", call.name),
                    );
                    self.interrupt(
                        id,
                        &format!("died each time that it ran ({})", death.words),
                        turn,
                    );
                } else {
                    self.relocate(id, Place::Suspect);
                    suspects.push(id);
                }
                continue;
            }
            self.hold_again(id);
        }
        self.hunt.round_up(suspects, on_trial);
        finding
    }

    pub fn is_using(&self, process: ProcessId) -> bool {
        self.sent_to(process).next().is_some() || self.abandoned.at(process).next().is_some()
    }

    /// Whether nothing is left of any call.
    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
            && self.sent.is_empty()
            && self.next_tick().is_none()
            && !self.hunt.is_on()
            && self.lanes.is_empty()
            && self.handles.is_empty()
    }

    /// `outage` says why no process serves, if none does.
    pub fn tick(&mut self, outage: Option<&str>, links: &mut Links, turn: &mut Turn<'_>) {
        while let Some(&(_, id)) = self.deadlines.first().filter(|(at, _)| *at <= turn.now) {
            self.time_out(id, outage, links, turn);
        }
        self.abandoned.tick(links, turn);
        self.hunt.tick(links, turn.now);
        self.lanes.tidy();
    }

    pub fn next_tick(&self) -> Option<Instant> {
        let deadline = self.deadlines.first().map(|&(at, _)| at);
        [deadline, self.abandoned.next_tick(), self.hunt.next_tick()].into_iter().flatten().min()
    }

    fn send(
        &mut self,
        id: CallId,
        process: ProcessId,
        catalog: &Arc<Catalog>,
        links: &mut Links,
        turn: &mut Turn<'_>,
    ) {
        self.learn_traits(id, catalog, turn);
        let is_waiting = |call: &&mut Call| match call.place {
            Place::Following(lead) => lead.process == process,
            Place::Held | Place::Suspect => true,
            Place::Sent { .. } | Place::Ended(_) => false,
        };
        let Some(call) = self.open.get_mut(&id).filter(is_waiting) else { return };
        if call.attempts > 0 && !call.can_repeat() {
            return self.interrupt(id, "was replaced by one that cannot repeat it", turn);
        }
        if call.deadline.is_some_and(|deadline| deadline.at <= turn.now) {
            return self.time_out(id, None, links, turn);
        }

        call.attempts += 1;
        let attempt = Attempt {
            process,
            id: links.next_id(process),
            call: id,
            name: call.name.as_ref().into(),
            args: call.args.clone(),
            number: call.attempts,
            cursor: call.flow.cursor.clone(),
            window: call.flow.begin(&call.traits),
            time_left: call.deadline.map(|deadline| deadline.at - turn.now),
            grant_slots: catalog.hello.grant_slots,
        };
        if let Place::Suspect = call.place {
            self.hunt.begin_trial(id, call.record, process, turn.now);
        }
        let has_followed = matches!(call.place, Place::Following(_));
        let lanes = self.handles.lanes(process).unwrap_or(&mut self.lanes);
        lanes.on_sent(call.agent, attempt.id, call.args.size());
        self.relocate(id, Place::Sent { slot: (process, attempt.id), at: turn.now, has_followed });
        turn.emit(Effect::Dispatch(attempt));
        self.pump(id, turn);
    }

    /// Looks a waiting call up in the catalog of the process that is to get it.
    fn learn_traits(&mut self, id: CallId, catalog: &Arc<Catalog>, turn: &mut Turn<'_>) {
        let is_stale = |call: &&mut Call| !call.traits.is_from(catalog);
        let Some(call) = self.open.get_mut(&id).filter(is_stale) else { return };
        call.traits = match Traits::of(&call.name, &call.args, call.by_operator, catalog) {
            Ok(traits) => traits,
            Err(refusal) => return self.refuse(id, refusal, turn),
        };
        if call.traits.long {
            call.lift_default_deadline(id, &mut self.deadlines);
        }
        if let Place::Held = call.place {
            self.hold_again(id);
        }
    }

    fn on_item(
        &mut self,
        id: CallId,
        value: Payload,
        cursor: Option<Payload>,
        links: &Links,
        turn: &mut Turn<'_>,
    ) {
        let Some(call) = self.open.get_mut(&id) else { return };
        let (agent, lane) = (call.agent, self.lanes.lane(call.agent));
        if let Some(handle) = call.traits.opens.as_ref().and_then(|key| Handle::under(key, &value))
            && let Place::Sent { slot: (process, _), .. } = call.place
        {
            self.handles.announce(handle, id, agent, process);
        }
        lane.parked_bytes -= call.flow.parked_bytes;
        call.flow.on_item(value, cursor);
        lane.parked_bytes += call.flow.parked_bytes;
        let large = call.seat.large && !call.flow.has_spent_first_credit();
        lane.reseat(&mut call.seat, Seat { short: false, large });
        call.lift_default_deadline(id, &mut self.deadlines);
        self.hunt.clear(id);
        self.pump(id, turn);

        if self.lanes.lane(agent).parked_bytes > AGENT_BYTES {
            let limit = AGENT_BYTES / MIB;
            let message = format!("the stream ran {limit} MiB ahead of its reader; read it faster");
            self.abandon(id, Error::busy(message), links, turn);
        }
    }

    /// Moves the call's items, credit and waiting answer as far as they can go.
    fn pump(&mut self, id: CallId, turn: &mut Turn<'_>) {
        let Some(call) = self.open.get_mut(&id) else { return };
        let lane = self.lanes.lane(call.agent);
        lane.parked_bytes -= call.flow.parked_bytes;
        while !lane.congested
            && let Some(value) = call.flow.release()
        {
            turn.emit(Effect::Item { call: id, value });
        }
        lane.parked_bytes += call.flow.parked_bytes;

        match &call.place {
            &Place::Sent { slot: (process, id), .. } => {
                while let Some(upload) = call.flow.release_upload() {
                    let item = |value| Frame::Item { id, value, cursor: None };
                    turn.emit(Effect::Send {
                        process,
                        frame: upload.map_or(Frame::End { id }, item),
                    });
                }
                if !lane.congested
                    && let Some(count) = call.flow.top_up()
                {
                    turn.emit(Effect::Send { process, frame: Frame::More { id, count } });
                }
            }
            Place::Ended(result) if call.flow.is_flushed() => {
                let result = result.clone();
                self.answer(id, result, turn);
            }
            _ => {}
        }
    }

    fn time_out(&mut self, id: CallId, outage: Option<&str>, links: &Links, turn: &mut Turn<'_>) {
        let Some(call @ Call { name, deadline: Some(Deadline { after, .. }), .. }) =
            self.open.get(&id)
        else {
            return;
        };
        let outage = outage.map(|outage| format!(" ({outage})")).unwrap_or_default();
        let message = format!("{name} did not end within {after:?}{outage}; {}", call.fate());
        self.abandon(id, Error::timeout(message), links, turn);
    }

    /// Answers at once, whatever the driver is doing, and tells the driver to stop.
    pub fn abandon(&mut self, id: CallId, error: Error, links: &Links, turn: &mut Turn<'_>) {
        let Some(call) = self.open.get(&id) else { return };
        if let Place::Sent { slot: slot @ (process, wire_id), .. } = call.place {
            turn.emit(Effect::Send { process, frame: Frame::Cancel { id: wire_id } });
            let due = call.deadline.map_or(turn.now + DEFAULT_DEADLINE, |d| d.at.max(turn.now));
            let mut left = abandoned::Call {
                name: call.name.as_ref().into(),
                agent: call.agent,
                seat: Seat::default(),
                patience: Patience::new(turn.tuning.ping_timeout, due),
                cancelled_after: links.last_id(process),
            };
            self.lanes.lane(call.agent).reseat(&mut left.seat, Seat { short: true, ..call.seat });
            self.abandoned.insert(slot, left);
        }
        self.answer(id, Err(error), turn);
    }

    /// Ends a call that cannot be sent. Only one that no driver has seen is sure not to have run.
    fn refuse(&mut self, id: CallId, refusal: Error, turn: &mut Turn<'_>) {
        if self.open.get(&id).is_some_and(|call| call.attempts > 0) {
            self.interrupt(id, &format!("went away during it ({})", refusal.message), turn);
        } else {
            self.end(id, Err(refusal), turn);
        }
    }

    fn interrupt(&mut self, id: CallId, what_happened: &str, turn: &mut Turn<'_>) {
        let Some(call) = self.open.get(&id) else { return };
        let (name, driver, fate) = (&call.name, &self.driver, call.fate());
        let message = format!("{name} did not finish: the {driver} driver {what_happened}; {fate}");
        self.end(id, Err(Error::interrupted(message)), turn);
    }

    /// Answers once the caller has had every item.
    fn end(&mut self, id: CallId, result: Result<Payload>, turn: &mut Turn<'_>) {
        if self.open.get(&id).is_some_and(|call| call.flow.is_flushed()) {
            self.answer(id, result, turn);
        } else {
            self.relocate(id, Place::Ended(result));
        }
    }

    fn answer(&mut self, id: CallId, result: Result<Payload>, turn: &mut Turn<'_>) {
        self.relocate(id, Place::Ended(Ok(Payload::NIL)));
        let Some(call) = self.open.remove(&id) else { return };
        call.deadline.map(|deadline| self.deadlines.remove(&(deadline.at, id)));
        self.lanes.lane(call.agent).parked_bytes -= call.flow.parked_bytes;
        turn.emit(Effect::Answer { call: id, result });
    }

    fn hold_again(&mut self, id: CallId) {
        let lead = self.open.get(&id).and_then(|call| self.handles.lead(call.agent, &call.traits));
        self.relocate(id, lead.map_or(Place::Held, Place::Following));
    }

    /// Takes a call out of the indexes of its place, and puts it into those of the next.
    fn relocate(&mut self, id: CallId, place: Place) {
        let Some(call) = self.open.get_mut(&id) else { return };
        let mut unled = BTreeSet::new();
        match std::mem::replace(&mut call.place, place) {
            Place::Following(lead) => self.handles.withdraw(lead, id, call.agent),
            Place::Held => self.lanes.withdraw(call.agent, id),
            Place::Suspect => self.hunt.withdraw(id),
            Place::Sent { slot, .. } => {
                self.sent.remove(&slot);
                self.hunt.clear(id);
                self.lanes.lane(call.agent).reseat(&mut call.seat, Seat::default());
                if call.traits.opens.is_some() {
                    unled = self.handles.forget(id, call.agent);
                }
            }
            Place::Ended(_) => {}
        }
        match call.place {
            Place::Held => self.lanes.hold(call.agent, id, call.traits.size, call.traits.seat()),
            Place::Sent { slot, .. } => {
                self.sent.insert(slot, id);
                self.lanes.lane(call.agent).reseat(&mut call.seat, call.traits.seat());
            }
            Place::Following(lead) => self.handles.hold(lead, id, call.agent, &call.traits),
            Place::Suspect | Place::Ended(_) => {}
        }
        unled.into_iter().for_each(|follower| self.hold_again(follower));
    }

    /// In the order that they were sent.
    fn sent_to(&self, process: ProcessId) -> impl Iterator<Item = CallId> {
        self.sent.range((process, 0)..=(process, u64::MAX)).map(|(_, &id)| id)
    }
}

impl Call {
    fn can_repeat(&self) -> bool {
        self.traits.repeatable && self.flow.can_resume()
    }

    fn fate(&self) -> &'static str {
        if self.attempts == 0 { "it did not run" } else { "it may have taken effect" }
    }

    fn lift_default_deadline(&mut self, id: CallId, deadlines: &mut BTreeSet<(Instant, CallId)>) {
        if let Some(deadline) = self.deadline.take_if(|deadline| deadline.is_default) {
            deadlines.remove(&(deadline.at, id));
        }
    }
}
