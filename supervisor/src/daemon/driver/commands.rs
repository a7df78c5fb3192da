//! Serves the proc driver's calls for keepers. Each names an open call, and acts as that call's
//! agent: the driver has no grant of its own, and can lend none.

use std::io;
use std::os::fd::OwnedFd;

use agentsd_runtime::syscalls::control::{self, ListCommands, ReachCommand, Reached, StartCommand};
use agentsd_runtime::syscalls::proc;
use agentsd_runtime::wire::Payload;
use agentsd_runtime::{Error, Result};

use super::actor::Caller;
use crate::daemon::keepers::{Commission, Keepers};

pub enum Request {
    Start(StartCommand),
    Reach(ReachCommand),
    List(ListCommands),
}

/// The result, and the socket that rides on it.
pub type Answer = Result<(Payload, Option<OwnedFd>)>;

impl Request {
    /// `None` for any other call.
    pub fn read(driver: &str, call: &str, args: &Payload) -> Option<Result<Self>> {
        let request = match call {
            control::START_COMMAND => args.decode().map(Self::Start),
            control::REACH_COMMAND => args.decode().map(Self::Reach),
            control::LIST_COMMANDS => args.decode().map(Self::List),
            _ => return None,
        };
        let denial =
            || Err(Error::denied(format!("only the {} driver may call {call}", proc::FAMILY)));
        Some(if driver == proc::FAMILY { request } else { denial() })
    }

    pub fn key(&self) -> &str {
        match self {
            Self::Start(StartCommand { key, .. })
            | Self::Reach(ReachCommand { key, .. })
            | Self::List(ListCommands { key }) => key,
        }
    }

    /// `open_session` gives the socket through which a command of that agent reaches its hosts.
    pub fn serve(
        self,
        caller: &mut Caller,
        keepers: &Keepers,
        open_session: impl FnOnce(String) -> io::Result<OwnedFd>,
    ) -> Answer {
        let agent = &caller.reply.peer().account.name;
        let pid = match (self, &caller.command) {
            (Self::List(_), _) => {
                return Ok((Payload::of(&proc::Listing { processes: keepers.list(agent) }), None));
            }
            (Self::Reach(ReachCommand { pid, .. }), _) => pid,
            // This is what makes a command run once, however often its call is repeated.
            (Self::Start(_), Some(lease)) => lease.pid,
            (Self::Start(StartCommand { cmd, lasting, .. }), None) => {
                let (agent, grant) = (agent.clone(), caller.grant.clone());
                let has_proxy = grant.sandbox && !grant.hosts.is_empty();
                let session = has_proxy.then(|| open_session(agent.clone())).transpose();
                let session = session
                    .map_err(|cause| Error::from_io("cannot start the command's proxy", cause))?;
                let lease = keepers.start(Commission { agent, grant, cmd, lasting, session })?;
                caller.command.insert(lease).pid
            }
        };
        Ok((Payload::of(&Reached { pid, fds: 1 }), Some(keepers.reach(agent, pid)?)))
    }
}
