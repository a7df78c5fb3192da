//! The `agentsd` program: the daemon, the commands that are its clients, and its helper processes.
//!
//! | | |
//! |---|---|
//! | `daemon` | The supervisor, which `agentsd serve` runs. |
//! | `cli` | Every other command. Each is a client, and reaches a daemon only by its socket. |
//! | `keeper`, `sandbox` | The process that holds one of an agent's commands, and the walls around that. |
//! | `confine` | The walls around a driver. |
//! | `builtin` | The drivers that are part of this program. |
//! | `config`, `disk` | The configuration and the work on files that all of these share. |
//! | `footprint` | What keeps the daemon and the drivers small once they have started. |

mod builtin;
pub mod cli;
mod config;
mod confine;
mod daemon;
mod disk;
mod footprint;
mod keeper;
mod sandbox;
