//! One call that the bus holds back, and what its caller sends meanwhile.

use agentsd_runtime::syscalls::{family_of, sys};
use agentsd_runtime::wire::{CallSpec, Payload};
use agentsd_runtime::{Error, Result};

use crate::daemon::machine::{Event, NewCall};
use crate::daemon::records::{subject_of, unix_now};
use crate::daemon::session::Reply;

pub struct Waiting {
    pub call: NewCall,
    pub reply: Reply,
    pub stage: Stage,
    pub line: Option<Line>,
    since: f64,
    expects_upload: bool,
    /// Each keeps its charge on the agent's budget, which bounds them.
    uploads: Vec<Payload>,
    upload_bytes: u64,
    upload_ended: bool,
    credit: u64,
    caller_is_silent: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// It needs no approval, and waits only for earlier calls in its line.
    Behind,
    /// With the id of its approval.
    Asking(u64),
    /// The operator has allowed it.
    Approved,
}

/// What a call feeds. Calls in one line go to their driver in the order sent.
#[derive(PartialEq)]
pub struct Line {
    session: u64,
    family: String,
    /// The call's handle, or else its subject, or else its name. `None` stands for the driver.
    thing: Option<String>,
}

impl Line {
    /// A repeatable call is in no line unless its driver says so: a crash would reorder it too.
    pub fn of(call: &NewCall, session: u64, spec: Option<&CallSpec>) -> Option<Self> {
        let family = family_of(&call.name).to_owned();
        if spec.is_some_and(|spec| spec.in_order) {
            return Some(Self { session, family, thing: None });
        }
        if spec.is_some_and(|spec| spec.is_repeatable(&call.args)) {
            return None;
        }
        let arguments = spec.into_iter().flat_map(|spec| spec.handle.iter().chain(&spec.subject));
        let thing = arguments.filter_map(|argument| subject_of(&call.args, argument)).next();
        Some(Self { session, family, thing: thing.or_else(|| Some(call.name.to_string())) })
    }
}

impl Waiting {
    pub fn new(call: NewCall, reply: Reply, line: Option<Line>, spec: Option<&CallSpec>) -> Self {
        Self {
            expects_upload: spec.is_some_and(|spec| spec.expects_upload(&call.args)),
            call,
            reply,
            stage: Stage::Behind,
            line,
            since: unix_now(),
            uploads: Vec::new(),
            upload_bytes: 0,
            upload_ended: false,
            credit: 0,
            caller_is_silent: false,
        }
    }

    /// Keeps an event for the driver. An error ends the call.
    pub fn on_event(&mut self, event: Event) -> Result<()> {
        let name = &self.call.name;
        match event {
            Event::Upload { item: Some(item), .. } if !self.upload_ended => {
                self.upload_bytes += item.size() as u64;
                self.uploads.push(item);
            }
            Event::Upload { .. } => self.upload_ended = true,
            Event::More { count, .. } => self.credit = self.credit.saturating_add(count),
            Event::CallerSilent { .. } if self.is_upload() && !self.upload_ended => {
                let message = format!("the upload to {name} stopped without its `end`");
                return Err(Error::cancelled(message));
            }
            Event::CallerSilent { .. } => self.caller_is_silent = true,
            Event::Cancel { .. } => {
                return Err(Error::cancelled(format!("{name} was cancelled; it did not run")));
            }
            Event::Abort { error, .. } => return Err(error),
            _ => {}
        }
        Ok(())
    }

    /// What must follow the call to its driver.
    pub fn take_events(&mut self) -> impl Iterator<Item = Event> + use<> {
        let (call, count) = (self.call.id, self.credit);
        let items = std::mem::take(&mut self.uploads).into_iter().map(Some);
        let uploads = items.chain(self.upload_ended.then_some(None));
        uploads
            .map(move |item| Event::Upload { call, item })
            .chain((count > 0).then_some(Event::More { call, count }))
            .chain(self.caller_is_silent.then_some(Event::CallerSilent { call }))
    }

    /// Without the arguments, which are costly to decode.
    pub fn describe(&self, id: String) -> sys::Approval {
        let upload = sys::ApprovalUpload { bytes: self.upload_bytes, complete: self.upload_ended };
        sys::Approval {
            id,
            agent: self.reply.peer().account.name.clone(),
            call: self.call.name.to_string(),
            tag: self.call.options.tag,
            since: self.since,
            upload: self.is_upload().then_some(upload),
            ..sys::Approval::default()
        }
    }

    fn is_upload(&self) -> bool {
        self.expects_upload || !self.uploads.is_empty()
    }
}
