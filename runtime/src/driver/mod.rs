//! The driver harness. A driver is a type that implements [`Driver`] and its family's `Handlers`:
//!
//! ```text
//! pub fn main() -> ExitCode {
//!     driver::run(timer::routes(), env!("CARGO_PKG_VERSION"), Timers::start)
//! }
//! ```
//!
//! The harness says hello, decodes arguments, answers pings, keeps stream credit, and drains. What a
//! handler can rely on:
//!
//! - **One thread.** Handlers share the loop that answers pings, so they must not block: [`Workers`]
//!   is for that.
//! - **Order in.** Handlers run up to their first wait in the order that their calls arrived.
//! - **Order out.** An answer is queued as its handler returns, before any other handler runs. So a
//!   lock that is held until then makes answers leave in the order of their effects.
//! - **Cancel** drops the handler at a wait. What must outlast that belongs inside a worker's job.
//! - **Drain** lets short calls finish, drops long repeatable ones and answers `moved` for them, and
//!   leaves other long ones running. Then it calls [`Driver::drain`]. See also [`Fate`].

mod call;
mod kept;
mod launch;
mod probe;
mod process;
mod routes;
mod serve;
mod stream;
mod supervisor;
mod workers;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use call::Call;
pub use kept::Kept;
pub use launch::{launch, launch_on};
pub use probe::{Caller, Probe};
pub use process::run;
pub use routes::Routes;
pub use serve::serve;
pub use stream::{Fate, Items, Room, Uploads};
pub use supervisor::Supervisor;
pub use workers::Workers;

use crate::{Any, Result};

pub trait Driver: Send + Sync + 'static {
    /// Whether [`session_ended`](Self::session_ended) is to be called.
    const FOLLOWS_SESSIONS: bool = false;

    /// A connection that has called the driver has ended, perhaps before this process began. This
    /// takes its turn among the calls as a handler does.
    fn session_ended(&self, _session: u64) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Lets go of what is exclusive, such as a file lock, for the successor to take.
    fn drain(&self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// The drain that no process follows, since the driver is being stopped.
    fn last_drain(&self) -> impl Future<Output = Result<()>> + Send {
        self.drain()
    }

    /// Whether the driver can do no more work although its loop turns. It then misses its pings.
    fn is_wedged(&self) -> bool {
        false
    }
}

/// What a driver starts from. To fail with `unavailable` says that the machine lacks its capability.
pub struct Start {
    /// The driver's `settings` from the configuration.
    pub settings: Any,
    /// A folder of its own, which exists.
    pub state_dir: PathBuf,
    /// By name: what its earlier processes left through [`Supervisor::keep`].
    pub kept: BTreeMap<String, Kept>,
    pub supervisor: Supervisor,
}

impl Start {
    /// For a driver that takes none.
    pub fn refuse_settings(&self, driver: &str) -> Result<()> {
        let Any(settings) = &self.settings;
        let given = match settings.as_map().map(|entries| entries.first()) {
            Some(Some((key, _))) => key.as_str().map_or_else(|| key.to_string(), str::to_owned),
            None if !settings.is_nil() => settings.to_string(),
            _ => return Ok(()),
        };
        let given = crate::text::quote(&given);
        let message =
            format!("{driver} has no settings; remove {given} from `drivers.{driver}.settings`");
        Err(crate::Error::invalid(message))
    }
}
