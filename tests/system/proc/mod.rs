//! The `proc` calls, and the keepers that hold their commands.

mod faults;
mod input;
mod lifetime;
mod output;
pub mod rig;
mod run;
mod spawn;
mod terminal;
