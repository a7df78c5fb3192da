//! Protocol 1: a 4-byte big-endian length, then one MessagePack array.
//!
//! The layers, from the bottom: [`Payload`] is one encoded value, [`Frame`] one array of them, and
//! [`FrameReader`] and [`Outbox`] move frames over a socket. Arguments and results stay encoded, so
//! the supervisor forwards them without decoding them. `docs/protocol.md` is the specification.

mod frame;
pub mod limits;
mod messages;
mod outbox;
mod payload;
mod reader;
mod scan;
mod socket;
mod spec;

pub use frame::{Frame, Malformed};
pub use messages::{ClientHello, Context, DriverHello, Options};
pub use outbox::{Outbox, Parcel};
pub use payload::Payload;
pub use reader::{FrameReader, ReadError};
pub use socket::{DescriptorReader, adopt, connect};
pub use spec::{CallSpec, Condition, ResultSize};

/// The version of the protocol, as both kinds of `hello` state it.
pub const PROTOCOL: u32 = 1;

/// The descriptor on which a driver finds its socket.
pub const DRIVER_FD: i32 = 3;

/// The agent that may make the `sys.*` calls.
pub const OPERATOR: &str = "operator";
