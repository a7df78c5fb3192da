//! A call's way from its session to its driver: refused, passed on, or held for the operator.

use std::time::Instant;

use agentsd_runtime::syscalls::sys::Decided;
use agentsd_runtime::{Error, Result, text};
use tokio::sync::OwnedSemaphorePermit;

use super::approvals::Key;
use super::directory::Directory;
use super::policy::{self, Permission};
use super::rate::Excess;
use super::waiting::{Line, Stage, Waiting};
use crate::daemon::driver;
use crate::daemon::machine::{AgentId, Event, NewCall};
use crate::daemon::session::Reply;

impl Directory {
    pub(super) fn on_call(&mut self, call: NewCall, mut reply: Reply) {
        let Self { agents, routes, approvals, .. } = self;
        let checked = policy::route(routes, &call.name, reply.peer()).and_then(|(driver, spec)| {
            if let Some(spec) = spec {
                reply.describe(spec, &call.args);
            }
            let agent = agents.get_mut(&reply.peer().account.name).ok_or_else(agent_is_gone)?;
            let permission = policy::permit(agent, &call.name, spec, reply.peer().origin)?;
            let name = &agent.account.name;
            agent.rate.take(spec, Instant::now).map_err(|excess| too_fast(name, &excess))?;
            Ok((driver, spec, &*agent, permission))
        });
        let (driver, spec, agent, permission) = match checked {
            Ok(checked) => checked,
            Err(refusal) => return reply.finish(Err(refusal)),
        };
        let asks = permission == Permission::IfApproved;
        if asks || approvals.holds_any_of(call.agent) {
            let line = Line::of(&call, reply.peer().id, spec);
            if asks || approvals.is_behind((call.agent, call.id), line.as_ref()) {
                return approvals.hold(Waiting::new(call, reply, line, spec), asks);
            }
        }
        driver.send(driver::Message::Call(policy::authorize(agent, call, reply)));
    }

    /// More of the call `key`, which is open.
    pub(super) fn on_follow(
        &mut self,
        key: Key,
        family: &str,
        event: Event,
        permit: Option<OwnedSemaphorePermit>,
    ) {
        if let Some(waiting) = self.approvals.get_mut(key) {
            if let Err(error) = waiting.on_event(event) {
                self.end_wait(key, error);
            }
        } else if let Some(driver) = self.driver(family) {
            driver.send(driver::Message::Event(event, permit));
        }
    }

    pub fn allow(&mut self, id: &str) -> Result<Decided> {
        let key = self.approvals.find(id)?;
        let what = self.in_words(key);
        self.approvals.conclude(key, "allowed", Stage::Approved);
        self.review(Some(key.0));
        Ok(Decided { what, behind: self.approvals.get(key).is_some() })
    }

    pub fn deny(&mut self, id: &str) -> Result<Decided> {
        let key = self.approvals.find(id)?;
        let what = self.in_words(key);
        self.end_wait(key, Error::denied(format!("the operator denied {what}")));
        Ok(Decided { what, behind: false })
    }

    /// Holds one agent's waiting calls, or everyone's, to the policy in force, and lets go of those
    /// that have nothing left to wait for.
    pub(super) fn review(&mut self, agent: Option<AgentId>) {
        for key in self.approvals.keys(agent) {
            if let Err(refusal) = self.review_call(key) {
                self.approvals.refuse(key, refusal);
            }
        }
    }

    fn review_call(&mut self, key: Key) -> Result<()> {
        let Self { agents, routes, approvals, .. } = self;
        let Some(waiting @ Waiting { call, reply, .. }) = approvals.get(key) else { return Ok(()) };
        let (driver, spec) = policy::route(routes, &call.name, reply.peer())?;
        let agent = agents.get(&reply.peer().account.name).ok_or_else(agent_is_gone)?;
        let is_behind = approvals.is_behind(key, waiting.line.as_ref());
        match (policy::permit(agent, &call.name, spec, reply.peer().origin)?, waiting.stage) {
            (Permission::IfApproved, Stage::Asking(_)) => return Ok(()),
            (Permission::IfApproved, Stage::Behind) => {
                approvals.ask(key);
                return Ok(());
            }
            (Permission::Given, Stage::Asking(_)) => {
                approvals.conclude(key, "allowed", Stage::Behind);
            }
            (_, Stage::Approved) | (Permission::Given, Stage::Behind) => {}
        }
        if !is_behind && let Some(mut waiting) = approvals.release(key) {
            let events = waiting.take_events();
            let call = policy::authorize(agent, waiting.call, waiting.reply);
            driver.send(driver::Message::Call(call));
            events.for_each(|event| driver.tell(event));
        }
        Ok(())
    }

    fn end_wait(&mut self, key: Key, error: Error) {
        self.approvals.refuse(key, error);
        self.review(Some(key.0));
    }

    /// Such as "fs.delete by `coder` on `notes.txt`".
    fn in_words(&self, key: Key) -> String {
        let Some(Waiting { call, reply, .. }) = self.approvals.get(key) else {
            return String::new();
        };
        let subject = reply.subject().map(|subject| format!(" on {}", text::quote(subject)));
        let (name, agent) = (&call.name, &reply.peer().account.name);
        text::printable(&format!("{name} by `{agent}`{}", subject.unwrap_or_default())).into()
    }
}

fn agent_is_gone() -> Error {
    Error::denied("the agent has left the configuration")
}

fn too_fast(agent: &str, Excess { per_second, retry_after }: &Excess) -> Error {
    Error::busy(format!(
        "`{agent}` is at its limit of {per_second} calls a second; try again in {} ms, or raise \
         `agents.{agent}.limits.calls_per_second`",
        retry_after.as_micros().div_ceil(1000)
    ))
}
