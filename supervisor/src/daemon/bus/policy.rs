//! Whether a call may be made. Only this file can make an [`AuthorizedCall`].

use std::sync::Arc;

use agentsd_runtime::syscalls::{Syscall, family_of, sys};
use agentsd_runtime::wire::{CallSpec, OPERATOR};
use agentsd_runtime::{Error, Grant, Result, text};

use super::directory::{Agent, Directory};
use crate::config::Decision;
use crate::daemon::driver::Driver;
use crate::daemon::machine::NewCall;
use crate::daemon::session::Reply;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Agent,
    Operator,
    /// A member of the system service's group, who may look at the status and no more.
    Observer,
}

/// The observers have a budget of their own, or one of them could use up the operator's. No agent can
/// have this name.
pub(super) const OBSERVERS: &str = "(group)";

impl Role {
    pub(super) fn of(name: &str) -> Self {
        match name {
            OPERATOR => Self::Operator,
            OBSERVERS => Self::Observer,
            _ => Self::Agent,
        }
    }
}

pub struct AuthorizedCall {
    pub call: NewCall,
    pub reply: Reply,
    pub grant: Arc<Grant>,
    pub grant_serial: u64,
    _proof: (),
}

/// The call with its driver, or nothing if it has been refused.
pub fn authorize(
    directory: &Directory,
    call: NewCall,
    mut reply: Reply,
) -> Option<(&Driver, AuthorizedCall)> {
    let checked = route(directory, &call.name).and_then(|(driver, spec)| {
        if let Some(spec) = spec {
            reply.describe(spec, &call.args);
        }
        let name = &reply.peer().account.name;
        let gone = || Error::denied(directory.no_such_agent(name));
        let agent = directory.agents.get(name).ok_or_else(gone)?;
        permit(agent, &call.name).map(|()| (driver, agent))
    });
    match checked {
        Ok((driver, Agent { grant, grant_serial, .. })) => {
            let (grant, grant_serial) = (grant.clone(), *grant_serial);
            Some((driver, AuthorizedCall { call, reply, grant, grant_serial, _proof: () }))
        }
        Err(refusal) => {
            reply.finish(Err(refusal));
            None
        }
    }
}

/// The driver for `name`, and what it has said of that call if it has started yet.
fn route<'a>(directory: &'a Directory, name: &str) -> Result<(&'a Driver, Option<&'a CallSpec>)> {
    let Some(route) = directory.routes.get(family_of(name)) else {
        let hint = match text::nearest(name, directory.calls().map(|spec| spec.name.as_str())) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "`agentsd syscalls` and `sys.info` list the calls".to_owned(),
        };
        return Err(Error::unknown_call(format!("there is no call {}; {hint}", text::quote(name))));
    };
    let catalog = route.catalog.as_ref();
    let spec = catalog.map(|catalog| catalog.get(name).ok_or_else(|| catalog.unknown(name)));
    Ok((&route.driver, spec.transpose()?))
}

pub(super) fn permit(agent: &Agent, call: &str) -> Result<()> {
    let name = &agent.account.name;
    let refusal = match (Role::of(name), family_of(call) == sys::FAMILY) {
        (Role::Agent, false) => match agent.whitelist.decide(call) {
            Decision::Allowed => return Ok(()),
            Decision::Denied { pattern } => format!(
                "`{name}` may not call {call}; to allow it, take `{pattern}` out of \
                 `agents.{name}.deny` and have it in `agents.{name}.allow`"
            ),
            Decision::NotListed => format!(
                "`{name}` may not call {call}; to allow it, add it to `agents.{name}.allow`, as in \
                 `allow: [{call}]`"
            ),
        },
        (Role::Operator, true) => return Ok(()),
        (_, true) if call == sys::Info::NAME => return Ok(()),
        (Role::Observer, true) if call == sys::Status::NAME => return Ok(()),
        (_, true) => format!("{call} needs the token of `{OPERATOR}`, in state/tokens/{OPERATOR}"),
        (_, false) => format!("`{OPERATOR}` makes only sys.* calls; make {call} as an agent"),
    };
    Err(Error::denied(refusal))
}
