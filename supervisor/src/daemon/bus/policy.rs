//! Whether a call may be made. Only this file can make an [`AuthorizedCall`].

use std::sync::Arc;

use agentsd_runtime::syscalls::{Syscall, family_of, network, sys};
use agentsd_runtime::wire::{CallSpec, OPERATOR};
use agentsd_runtime::{Error, Grant, Result, text};

use super::directory::{Agent, Routes, calls_in};
use crate::config::Decision;
use crate::daemon::driver::Driver;
use crate::daemon::machine::NewCall;
use crate::daemon::session::{Origin, Peer, Reply};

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

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Permission {
    Given,
    IfApproved,
}

/// The one call that the proxy in a command's sandbox makes.
const TUNNEL: &str = network::Tunnel::NAME;

/// For a call that has its permission: puts it under the grant that is in force now.
pub(super) fn authorize(agent: &Agent, call: NewCall, reply: Reply) -> AuthorizedCall {
    let (grant, grant_serial) = (agent.grant.clone(), agent.grant_serial);
    AuthorizedCall { call, reply, grant, grant_serial, _proof: () }
}

/// The driver for `name`, and what it has said of that call if it has started yet.
pub(super) fn route<'a>(
    routes: &'a Routes,
    name: &str,
    peer: &Peer,
) -> Result<(&'a Driver, Option<&'a CallSpec>)> {
    // First, so that a command does not even learn which calls there are.
    if peer.origin == Origin::Command && name != TUNNEL {
        return Err(Error::denied(format!("a command's connection may call only {TUNNEL}")));
    }
    let Some(route) = routes.get(family_of(name)) else {
        let hint = match text::nearest(name, calls_in(routes).map(|spec| spec.name.as_str())) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "`agentsd syscalls` and `sys.info` list the calls".to_owned(),
        };
        return Err(Error::unknown_call(format!("there is no call {}; {hint}", text::quote(name))));
    };
    let catalog = route.catalog.as_ref();
    let spec = catalog.map(|catalog| catalog.get(name).ok_or_else(|| catalog.unknown(name)));
    Ok((&route.driver, spec.transpose()?))
}

/// There is no `spec` before the driver's first hello. Its machine then has the last word.
pub(super) fn permit(
    agent: &Agent,
    call: &str,
    spec: Option<&CallSpec>,
    origin: Origin,
) -> Result<Permission> {
    let name = &agent.account.name;
    spec.map_or(Ok(()), |spec| spec.admit(name == OPERATOR))?;
    let refusal = match (Role::of(name), family_of(call) == sys::FAMILY) {
        (Role::Agent, false) => match agent.whitelist.decide(call) {
            Decision::Allowed => return Ok(Permission::Given),
            Decision::Asked => return Ok(Permission::IfApproved),
            // What a command may reach is a matter of `hosts`.
            Decision::NotListed if origin == Origin::Command && call == TUNNEL => {
                return Ok(Permission::Given);
            }
            Decision::Denied { pattern } => format!(
                "`{name}` may not call {call}; to allow it, take `{pattern}` out of \
                 `agents.{name}.deny` and have it in `agents.{name}.allow`"
            ),
            Decision::NotListed => format!(
                "`{name}` may not call {call}; to allow it, add it to the list `agents.{name}.allow` \
                 (`agentsd init` writes a file, if there is none), and reload"
            ),
        },
        (Role::Operator, _) => return Ok(Permission::Given),
        (_, true) if call == sys::Info::NAME => return Ok(Permission::Given),
        (Role::Observer, true) if call == sys::Status::NAME => return Ok(Permission::Given),
        (_, true) => return Err(CallSpec::needs_operator(call)),
        (_, false) => format!("`{OPERATOR}` makes only sys.* calls; make {call} as an agent"),
    };
    Err(Error::denied(refusal))
}

#[cfg(test)]
mod tests {
    use super::super::{Directory, Enrolment};
    use super::*;
    use crate::config::{AgentConfig, Whitelist};

    #[test]
    fn a_command_may_tunnel_unless_a_list_says_otherwise() {
        use Permission::*;
        let (none, network): (&[&str], &[&str]) = (&[], &["network.*"]);
        for (ask, deny, origin, expected) in [
            (none, none, Origin::Command, Some(Given)),
            (none, none, Origin::Client, None),
            (network, none, Origin::Command, Some(IfApproved)),
            (network, network, Origin::Command, None),
        ] {
            let whitelist = Whitelist::new(none, ask, deny);
            let config = AgentConfig { whitelist, ..AgentConfig::default() };
            let mut directory = Directory::default();
            directory.enrol([("a".into(), Enrolment { config, token: String::new() })].into());
            assert_eq!(permit(&directory.agents["a"], TUNNEL, None, origin).ok(), expected);
        }
    }
}
