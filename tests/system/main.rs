//! The system tests: the real binary, with real processes, signals and sockets.
//!
//! They are one program, because each further one would cost a link and would wait its turn to run.

#![allow(clippy::unwrap_used, reason = "in a test's helper too, a panic is the failure")]

mod wire;
