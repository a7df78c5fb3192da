//! One module for each command.

pub mod call;
pub mod completions;
pub mod config;
pub mod drill;
pub mod driver;
pub mod init;
pub mod reload;
pub mod status;
pub mod stop;
pub mod syscalls;
