//! The `agentsd` program: the daemon, and the commands that are its clients.

mod builtin;
pub mod cli;
pub mod config;
pub mod confine;
pub mod daemon;
mod keeper;
pub mod sandbox;
