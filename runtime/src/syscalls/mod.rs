//! The syscall table, written once.
//!
//! Each family is a module with its argument and result types and one `syscalls!` table. From that
//! table come the typed client's [`Syscall`] implementations, the `Handlers` trait that the family's
//! driver implements, its dispatch, and the schemas in its `hello`. A new call is one entry there and
//! one handler.

#[macro_use]
mod table;

pub mod audio;
pub mod control;
pub mod display;
pub mod fs;
pub mod hid;
pub mod input;
#[expect(dead_code, reason = "no agent makes these calls, so `all` leaves out their entries")]
pub mod keeper;
pub mod memory;
pub mod network;
pub mod proc;
pub mod sys;
pub mod timer;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use table::Entry;

/// A call, by the type of its arguments.
pub trait Syscall: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    const SMALL_ITEMS: bool = false;
    /// What the call streams to its caller.
    type Item: Serialize + DeserializeOwned + JsonSchema + Send;
    /// What the caller may upload to it.
    type Upload: Serialize + DeserializeOwned + JsonSchema + Send;
    type Output: Serialize + DeserializeOwned + JsonSchema + Send;

    fn entry() -> Entry;
}

results! {
    /// A result with nothing to say.
    pub struct Empty {}
}

/// The items of a call that has none.
#[derive(Debug, serde::Serialize, serde::Deserialize, JsonSchema)]
pub enum Never {}

/// Every built-in call.
pub fn all() -> Vec<Entry> {
    let families = [
        audio::entries,
        display::entries,
        fs::entries,
        hid::entries,
        input::entries,
        memory::entries,
        network::entries,
        proc::entries,
        timer::entries,
        sys::entries,
    ];
    families.iter().flat_map(|entries| entries()).collect()
}

/// The part of a call's name that says which driver serves it.
pub fn family_of(call: &str) -> &str {
    call.split_once('.').map_or(call, |(family, _)| family)
}
