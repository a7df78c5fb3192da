//! The system tests: the real binary, with real processes, signals and sockets.
//!
//! They are one program, because each further one would cost a link and would wait its turn to run.

#![allow(clippy::unwrap_used, reason = "in a test's helper too, a panic is the failure")]

mod access;
mod approvals;
mod audio;
mod backup;
mod breaches;
mod calls;
mod clipboard;
mod command_call;
mod command_status;
mod commands;
mod confinement;
mod conformance;
mod console;
mod crashes;
mod drill;
mod durability;
mod fairness;
mod files;
mod handles;
mod hid;
mod killers;
mod limits;
mod load;
mod mcp;
mod network;
mod occasions;
mod outages;
mod plugins;
mod postgres;
mod proc;
mod proxy;
mod python;
mod rate;
mod records;
mod reload;
mod replace;
mod runs;
mod sandbox;
mod search;
mod serving;
mod shorthand;
mod stores;
mod streams;
mod systemd;
mod tools;
mod versions;
mod watchdog;
mod wire;
