//! The hid driver, against a real X server.

mod holds;
mod pointer;
mod rig;
mod screen;
mod servers;
mod typing;
