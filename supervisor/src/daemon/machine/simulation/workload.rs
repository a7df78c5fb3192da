//! The calls of the simulated driver: one of each kind that the machine treats differently.

use std::time::Duration;

use agentsd_runtime::wire::{CallSpec, ResultSize};
use fastrand::Rng;

use super::super::CallId;

pub const DRIVER: &str = "sim";
/// The key of a handle, in items and in arguments. Its value is the id of the call that opened it.
pub const HANDLE: &str = "conn";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Repeatable, by its key.
    Write,
    /// Sent once, and in order.
    Append,
    /// Repeatable, with a large result.
    Read,
    /// A stream with cursors.
    Walk,
    /// A stream without.
    Tail,
    /// A stream of the largest items, which ignores its credit.
    Flood,
    /// Sent once, and long.
    Upload,
    /// A stream that is sent once, and whose items announce a handle.
    Connect,
    /// Like `Append`, on a handle.
    Send,
    /// Like `Walk`, on a handle.
    Watch,
    /// Ends its driver's process.
    Crasher,
    /// Wedges its driver's loop.
    Hanger,
}

/// What one call asks for.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub kind: Kind,
    pub items: u64,
    /// Whether a stream waits to be cancelled after its items.
    pub is_endless: bool,
    pub takes: Duration,
    pub handle: Option<CallId>,
}

impl Kind {
    pub const ALL: [Self; 12] = {
        use Kind::*;
        [Write, Append, Read, Walk, Tail, Flood, Upload, Connect, Send, Watch, Crasher, Hanger]
    };

    pub fn name(self) -> String {
        format!("{DRIVER}.{self:?}")
    }

    pub fn is_repeatable(self) -> bool {
        !matches!(self, Self::Append | Self::Upload | Self::Connect | Self::Send)
    }

    pub fn is_long(self) -> bool {
        matches!(
            self,
            Self::Walk | Self::Tail | Self::Flood | Self::Upload | Self::Connect | Self::Watch
        )
    }

    pub fn takes_handle(self) -> bool {
        matches!(self, Self::Send | Self::Watch)
    }

    pub fn is_poison(self) -> bool {
        matches!(self, Self::Crasher | Self::Hanger)
    }

    pub fn has_effect(self) -> bool {
        matches!(self, Self::Write | Self::Append | Self::Upload | Self::Send)
    }

    pub fn spec(self) -> CallSpec {
        CallSpec {
            repeatable: self.is_repeatable(),
            long: self.is_long(),
            paced_upload: self == Self::Upload,
            result_size: match self {
                _ if self.has_effect() => Some(ResultSize::Small),
                Self::Read => Some(ResultSize::Large),
                _ => None,
            },
            opens: (self == Self::Connect).then(|| HANDLE.into()),
            handle: self.takes_handle().then(|| HANDLE.into()),
            ..CallSpec::named(&self.name())
        }
    }
}

impl Work {
    pub fn of(kind: Kind, dice: &mut Rng) -> Self {
        let items = match kind {
            Kind::Flood => dice.u64(200..400),
            _ if kind.is_long() => dice.u64(0..40),
            _ => 0,
        };
        let is_endless = matches!(kind, Kind::Walk | Kind::Tail | Kind::Connect) && dice.bool();
        let is_slow = dice.u8(..if kind.is_poison() { 2 } else { 10 }) == 0;
        let takes = Duration::from_millis(if is_slow { dice.u64(..1500) } else { 0 });
        Self { kind, items, is_endless, takes, handle: None }
    }

    /// The everyday mix.
    pub fn any(dice: &mut Rng) -> Self {
        use Kind::*;
        let kinds = [
            Write, Write, Write, Append, Append, Read, Read, Walk, Walk, Tail, Upload, Connect,
            Send, Send, Watch,
        ];
        Self::of(kinds[dice.usize(..kinds.len())], dice)
    }
}
