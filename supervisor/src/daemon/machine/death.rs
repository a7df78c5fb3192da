//! How a process ended, and whose doing that was.

use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};

use crate::config::spell_size;

/// What the system reports.
#[derive(Clone, Debug)]
pub struct Exit {
    pub ending: Ending,
    /// A signal had stopped the process when the supervisor killed it.
    pub frozen: bool,
}

#[derive(Clone, Debug)]
pub enum Ending {
    Code(i32),
    Signal(i32),
    NotSpawned(String),
    /// Killed by the kernel at its limit of so many bytes.
    OutOfMemory(u64),
}

#[derive(Clone, Debug)]
pub struct Death {
    pub blame: Blame,
    /// As in "exited with status 1", or "killed by SIGKILL".
    pub words: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// An exit, a fault, a hang, a broken protocol or too much memory.
    Own,
    /// A signal that someone else sent.
    Outside,
    /// It said that the machine lacks its capability.
    Absent,
    /// The supervisor had no more use for it.
    Dismissed,
}

impl Death {
    pub fn new(blame: Blame, words: impl Into<String>) -> Self {
        Self { blame, words: words.into() }
    }

    /// `verdict` is why the supervisor killed the process, if it did.
    pub fn explain(exit: &Exit, verdict: Option<Self>) -> Self {
        match (verdict, &exit.ending) {
            (Some(Self { blame: Blame::Own, words }), _) if exit.frozen => {
                Self::new(Blame::Outside, format!("{words}, frozen by SIGSTOP"))
            }
            (Some(verdict), _) => verdict,
            (None, Ending::NotSpawned(cause)) => Self::new(Blame::Own, cause),
            (None, &Ending::OutOfMemory(limit)) => {
                let words = format!("ran out of memory at its limit of {}", spell_size(limit));
                Self::new(Blame::Own, words)
            }
            (None, Ending::Code(code)) => {
                Self::new(Blame::Own, format!("exited with status {code}"))
            }
            (None, &Ending::Signal(signal)) => {
                let sent = [SIGKILL, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM];
                let blame = if sent.contains(&signal) { Blame::Outside } else { Blame::Own };
                match signal_hook::low_level::signal_name(signal) {
                    Some(name) => Self::new(blame, format!("killed by {name}")),
                    None => Self::new(blame, format!("killed by signal {signal}")),
                }
            }
        }
    }

    pub fn is_own_making(&self) -> bool {
        self.blame == Blame::Own
    }
}
