//! Confines each driver to its own kind of [`Reach`], from outside and before its first instruction.
//!
//! ```text
//! Plan ──► needs    what its program must read in order to start
//!      ──► desktop  the sockets and cookies of its servers
//!      ──► files    a Landlock ruleset   ┐
//!      ──► seccomp  a filter             ├─ a Cage, entered between fork and exec
//!      ──► the capabilities that it keeps┘
//! ```
//!
//! For a plain native driver the daemon builds the cage itself, since calls wait for a restart. Any
//! other goes through the `trampoline`, where looking at the disk holds nobody up, and mounts can be laid.

mod cage;
pub mod cgroup;
mod desktop;
mod files;
mod footing;
mod needs;
pub mod offer;
mod plan;
mod reach;
pub mod seccomp;
mod trampoline;

pub use cage::limit_memory;
pub use desktop::Server;
pub use footing::Footing;
pub use needs::{holder, is_interpreter};
pub use plan::{Plan, Terms};
pub use reach::{Files, Reach};
pub use trampoline::{Trampoline, main};
