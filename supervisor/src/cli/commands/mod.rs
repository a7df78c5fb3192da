//! One module for each command.

pub mod approvals;
pub mod backup;
pub mod call;
pub mod check;
pub mod completions;
pub mod config;
pub mod console;
pub mod doctor;
pub mod drill;
pub mod driver;
pub mod init;
pub mod mcp;
pub mod memory;
pub mod metrics;
pub mod records;
pub mod reload;
pub mod restore;
pub mod run;
pub mod runs;
pub mod service;
pub mod status;
pub mod stdio;
pub mod stop;
pub mod syscalls;
pub mod token;
