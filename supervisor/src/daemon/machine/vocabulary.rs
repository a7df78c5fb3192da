//! What goes into the machine, and what comes out.

use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::wire::{Frame, Options, Payload};
use agentsd_runtime::{Error, Result};

use super::{Catalog, Exit};
use crate::config::Supervision;
use crate::daemon::version::Version;

macro_rules! ids {
    ($($(#[doc = $doc:literal])+ $name:ident;)+) => {$(
        $(#[doc = $doc])+
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);
    )+};
}

ids! {
    /// An agent's call. Later calls have greater ids.
    CallId;
    /// An agent, among whom the driver is shared out.
    AgentId;
    /// One process of the driver. Not the system's pid, which can come again.
    ProcessId;
    /// One of the operator's commands.
    RequestId;
}

#[derive(Debug)]
pub enum Event {
    Call(NewCall),
    /// An item from the caller. `None` is its `end`.
    Upload {
        call: CallId,
        item: Option<Payload>,
    },
    /// Credit from the caller.
    More {
        call: CallId,
        count: u64,
    },
    /// One [`Effect::Item`] has left the daemon.
    Taken {
        call: CallId,
    },
    Cancel {
        call: CallId,
    },
    /// Ends the call at once, as a cancel does.
    Abort {
        call: CallId,
        error: Error,
    },
    /// The caller has closed its sending half, and still waits for the answer.
    CallerSilent {
        call: CallId,
    },
    /// Whether the agent has too many answers unread.
    Congested {
        agent: AgentId,
        congested: bool,
    },
    SessionEnded {
        session: u64,
    },

    Frame {
        process: ProcessId,
        frame: Frame,
    },
    /// The process sent something that is no frame.
    Garbage {
        process: ProcessId,
        cause: String,
    },
    /// Its socket has ended. It may be dying.
    HungUp {
        process: ProcessId,
    },
    /// It says that what it drives has gone.
    Absent {
        process: ProcessId,
        reason: String,
    },
    /// Its confinement no longer fits the machine, so a fresh one should take its place.
    Outdated {
        process: ProcessId,
    },
    /// It is reaped, and all that it wrote has been delivered.
    Exited {
        process: ProcessId,
        exit: Exit,
    },

    /// Ends in one [`Effect::Done`].
    Command {
        request: RequestId,
        command: Command,
    },
    /// Ends a [`Command::Pause`].
    Resume,
    Tune(Supervision),
    Tick,
}

#[derive(Debug)]
pub struct NewCall {
    pub id: CallId,
    pub agent: AgentId,
    pub by_operator: bool,
    pub name: Arc<str>,
    pub args: Payload,
    pub options: Options,
}

#[derive(Clone, Debug)]
pub enum Command {
    Start,
    /// Overtakes every other command.
    Stop {
        reason: String,
    },
    Restart,
    Replace(Arc<Version>),
    Rollback,
    /// Drains the driver and holds its calls, so that its files are at rest.
    Pause,
}

#[derive(Debug)]
pub enum Effect {
    /// Ends in one [`Event::Exited`], even if it cannot be spawned.
    Spawn {
        process: ProcessId,
        version: Arc<Version>,
    },
    /// Send `driver.start` as call `id`.
    Start {
        process: ProcessId,
        id: u64,
    },
    /// Send an agent's call, with its context.
    Dispatch(Attempt),
    Send {
        process: ProcessId,
        frame: Frame,
    },
    /// Close its socket, which asks it to exit.
    Close {
        process: ProcessId,
    },
    Kill {
        process: ProcessId,
    },

    /// To the caller. Ends in one [`Event::Taken`].
    Item {
        call: CallId,
        value: Payload,
    },
    /// To the caller: exactly one for each [`Event::Call`], and the last effect that names it.
    Answer {
        call: CallId,
        result: Result<Payload>,
    },

    Done {
        request: RequestId,
        result: Result<()>,
    },
    /// The driver now serves these calls.
    Publish(Arc<Catalog>),
    Notice {
        kind: NoticeKind,
        detail: String,
    },
}

#[derive(Debug)]
pub struct Attempt {
    pub process: ProcessId,
    /// The call's id on that process's socket.
    pub id: u64,
    pub call: CallId,
    pub name: String,
    pub args: Payload,
    /// From 1.
    pub number: u32,
    pub cursor: Option<Payload>,
    pub window: u32,
    pub time_left: Option<Duration>,
    /// Whether the process wants each grant only once.
    pub grant_slots: bool,
}

/// What an operator may want to know happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoticeKind {
    Started,
    Died,
    Failing,
    Recovered,
    Absent,
    Stopped,
    Replaced,
    ReplaceRefused,
    RolledBack,
    /// A call was found to kill the driver.
    CallConvicted,
}
