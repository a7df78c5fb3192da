//! What every side of agentsd shares. This crate knows no driver and no supervisor.
//!
//! - To make calls, start at [`client::Client`] and the table in [`syscalls`].
//! - To write a driver, start at [`driver`].
//! - [`wire`] is protocol 1, which both speak.

pub mod client;
pub mod clock;
pub mod desktop;
pub mod driver;
mod error;
pub mod grant;
pub mod home;
pub mod hosts;
#[cfg(feature = "store")]
pub mod store;
pub mod syscalls;
pub mod text;
mod value;
pub mod wire;

pub use error::{Code, Error, Result};
pub use grant::Grant;
pub use value::{Any, Data, FilePath};
