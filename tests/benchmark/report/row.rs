//! A figure, what it stands beside, and its target.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// Stands in a peer's place, where agentsd is compared with itself at a tenth of the size.
pub const TENTH: &str = "a tenth";

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub what: String,
    pub figure: f64,
    pub unit: Unit,
    pub peer: Option<(String, f64)>,
    pub target: Option<(Aspect, Bound)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Unit {
    Seconds,
    PerSecond,
    BytesPerSecond,
    Mebibytes,
    Percent,
    Count,
}

/// What a target bounds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Aspect {
    Figure,
    /// Our figure over the peer's.
    Ratio,
    /// The peer's time over ours.
    Speedup,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Bound {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
}

impl Row {
    pub fn new(what: impl Display, figure: f64, unit: Unit) -> Self {
        Self { what: what.to_string(), figure, unit, peer: None, target: None }
    }

    pub fn beside(peer: &str, what: impl Display, [ours, theirs]: [f64; 2], unit: Unit) -> Self {
        Self { peer: Some((peer.to_owned(), theirs)), ..Self::new(what, ours, unit) }
    }

    pub fn figure_must_be(self, bound: Bound) -> Self {
        Self { target: Some((Aspect::Figure, bound)), ..self }
    }

    pub fn ratio_must_be(self, bound: Bound) -> Self {
        Self { target: Some((Aspect::Ratio, bound)), ..self }
    }

    pub fn speedup_must_be(self, bound: Bound) -> Self {
        Self { target: Some((Aspect::Speedup, bound)), ..self }
    }

    pub fn ratio(&self) -> Option<f64> {
        self.peer.as_ref().map(|(_, theirs)| self.figure / theirs)
    }

    pub fn is_met(&self) -> bool {
        self.target.is_none_or(|(aspect, bound)| {
            let value = match aspect {
                Aspect::Figure => Some(self.figure),
                Aspect::Ratio => self.ratio(),
                Aspect::Speedup => self.ratio().map(f64::recip),
            };
            value.is_some_and(|value| bound.admits(value))
        })
    }

    /// In words: our figure, the peer and its figure, the ratio and the target. Some may be empty.
    pub fn cells(&self) -> [String; 4] {
        let peer = self.peer.as_ref().map(|(name, it)| format!("{name}, {}", self.unit.spell(*it)));
        let ratio = self.ratio().and_then(|ratio| match self.target {
            Some((Aspect::Figure, _)) => None,
            Some((Aspect::Speedup, _)) => Some(format!("{} × faster", digits(ratio.recip()))),
            _ => Some(format!("{} ×", digits(ratio))),
        });
        let target = self.target.map(|(aspect, bound)| match aspect {
            Aspect::Figure => format!("{} {}", bound.sign(), self.unit.spell(bound.limit())),
            Aspect::Ratio | Aspect::Speedup => format!("{} {} ×", bound.sign(), bound.limit()),
        });
        [Some(self.unit.spell(self.figure)), peer, ratio, target].map(Option::unwrap_or_default)
    }
}

impl Unit {
    pub fn spell(self, figure: f64) -> String {
        match self {
            Self::Seconds if figure < 1e-3 => format!("{} µs", digits(figure * 1e6)),
            Self::Seconds if figure < 1.0 => format!("{} ms", digits(figure * 1e3)),
            Self::Seconds => format!("{} s", digits(figure)),
            Self::PerSecond => format!("{}k/s", digits(figure / 1e3)),
            Self::BytesPerSecond => format!("{} GB/s", digits(figure / 1e9)),
            Self::Mebibytes => format!("{} MiB", digits(figure)),
            Self::Percent => format!("{}%", digits(figure)),
            Self::Count => format!("{figure}"),
        }
    }

    pub fn is_more_better(self) -> bool {
        matches!(self, Self::PerSecond | Self::BytesPerSecond)
    }
}

impl Bound {
    pub fn limit(self) -> f64 {
        let (Self::AtMost(limit) | Self::Below(limit) | Self::AtLeast(limit)) = self;
        limit
    }

    fn admits(self, value: f64) -> bool {
        match self {
            Self::AtMost(limit) => value <= limit,
            Self::Below(limit) => value < limit,
            Self::AtLeast(limit) => value >= limit,
        }
    }

    fn sign(self) -> char {
        match self {
            Self::AtMost(_) => '≤',
            Self::Below(_) => '<',
            Self::AtLeast(_) => '≥',
        }
    }
}

/// About three that count, with no zeros at the end of a fraction.
fn digits(number: f64) -> String {
    let scale = match number.abs() {
        100.0.. => 1.0,
        10.0.. => 10.0,
        0.1.. => 100.0,
        _ => 1000.0,
    };
    ((number * scale).round() / scale).to_string()
}
