//! The limits of protocol 1.

use std::time::Duration;

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// What one frame may hold.
#[derive(Clone, Copy, Debug)]
pub struct FrameLimits {
    pub bytes: usize,
    pub depth: usize,
    /// A nil is one byte on the wire and tens of bytes decoded, so bytes alone bound too little.
    pub values: usize,
}

pub const CLIENT_FRAME: FrameLimits = FrameLimits { bytes: 16 * MIB, depth: 64, values: 1_000_000 };
pub const CLIENT_HELLO: FrameLimits = FrameLimits { bytes: 4 * KIB, ..CLIENT_FRAME };

/// A client's frame, with room for the context that the supervisor adds to it.
pub const DRIVER_FRAME: FrameLimits = FrameLimits { bytes: 17 * MIB, depth: 68, values: 1_100_000 };
pub const DRIVER_HELLO: FrameLimits = FrameLimits { bytes: MIB, ..DRIVER_FRAME };

/// The most bytes that a result can carry, leaving room for the frame around them.
pub const RESULT_DATA: usize = CLIENT_FRAME.bytes - KIB;

/// One stream item from a driver.
pub const ITEM_BYTES: usize = 256 * KIB;

/// A cursor is kept for each open stream and sent back in a context.
pub const CURSOR_BYTES: usize = 64 * KIB;

/// The items of one stream that may be on their way at once.
pub const STREAM_WINDOW: u32 = 16;

/// The same for a call with `small_items`, until it sends a larger one. It takes no more memory.
pub const WIDE_WINDOW: u32 = 256;
pub const SMALL_ITEM_BYTES: usize = ITEM_BYTES / (WIDE_WINDOW / STREAM_WINDOW) as usize;

pub const fn window(small_items: bool) -> u32 {
    if small_items { WIDE_WINDOW } else { STREAM_WINDOW }
}

/// The most descriptors that Linux passes in one message.
pub const DESCRIPTORS: usize = 253;

/// How many grants a driver that asks for `grant_slots` must remember.
pub const GRANT_SLOTS: usize = 256;

pub const OPEN_CALLS: usize = 1024;
pub const AGENT_CONNECTIONS: usize = 1024;
pub const AGENT_BYTES: usize = 64 * MIB;

pub const HELLO_DEADLINE: Duration = Duration::from_secs(5);
pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(30);
