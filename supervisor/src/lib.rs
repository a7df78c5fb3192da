//! The `agentsd` program: the daemon, and the commands that are its clients.

pub mod config;
