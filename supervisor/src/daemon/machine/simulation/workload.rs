//! The calls of the simulated driver: one of each kind that the machine treats differently.

use std::time::Duration;

use agentsd_runtime::wire::{CallSpec, ResultSize};
use fastrand::Rng;

pub const DRIVER: &str = "sim";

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
}

impl Kind {
    pub const ALL: [Self; 9] = {
        use Kind::*;
        [Write, Append, Read, Walk, Tail, Flood, Upload, Crasher, Hanger]
    };

    pub fn name(self) -> String {
        format!("{DRIVER}.{self:?}")
    }

    pub fn is_repeatable(self) -> bool {
        !matches!(self, Self::Append | Self::Upload)
    }

    pub fn is_long(self) -> bool {
        matches!(self, Self::Walk | Self::Tail | Self::Flood | Self::Upload)
    }

    pub fn is_poison(self) -> bool {
        matches!(self, Self::Crasher | Self::Hanger)
    }

    pub fn has_effect(self) -> bool {
        matches!(self, Self::Write | Self::Append | Self::Upload)
    }

    pub fn spec(self) -> CallSpec {
        CallSpec {
            repeatable: self.is_repeatable(),
            long: self.is_long(),
            paced_upload: self == Self::Upload,
            result_size: match self {
                Self::Write | Self::Append | Self::Upload => Some(ResultSize::Small),
                Self::Read => Some(ResultSize::Large),
                _ => None,
            },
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
        let is_endless = matches!(kind, Kind::Walk | Kind::Tail) && dice.bool();
        let is_slow = dice.u8(..if kind.is_poison() { 2 } else { 10 }) == 0;
        let takes = Duration::from_millis(if is_slow { dice.u64(..1500) } else { 0 });
        Self { kind, items, is_endless, takes }
    }

    /// The everyday mix.
    pub fn any(dice: &mut Rng) -> Self {
        use Kind::*;
        let kinds = [Write, Write, Write, Append, Append, Read, Read, Walk, Walk, Tail, Upload];
        Self::of(kinds[dice.usize(..kinds.len())], dice)
    }
}
