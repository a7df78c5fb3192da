//! Figures, their targets, and how they are printed.

use std::fmt;

#[derive(Clone, Copy)]
pub enum Unit {
    /// Printed as microseconds or milliseconds.
    Seconds,
    PerSecond,
    Mebibytes,
    Times,
    Percent,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    Below(f64),
    AtLeast(f64),
}

pub struct Row {
    what: String,
    figure: f64,
    unit: Unit,
    target: Option<Target>,
}

impl Row {
    pub fn new(what: impl fmt::Display, figure: f64, unit: Unit) -> Self {
        Self { what: what.to_string(), figure, unit, target: None }
    }

    pub fn with_target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    pub fn is_met(&self) -> bool {
        self.target.is_none_or(|target| match target {
            Target::AtMost(limit) => self.figure <= limit,
            Target::Below(limit) => self.figure < limit,
            Target::AtLeast(limit) => self.figure >= limit,
        })
    }

    fn render(&self, name: &str) -> String {
        let target = match self.target {
            None => String::new(),
            Some(Target::AtMost(limit)) => format!("≤ {}", self.unit.spell(limit)),
            Some(Target::Below(limit)) => format!("< {}", self.unit.spell(limit)),
            Some(Target::AtLeast(limit)) => format!("≥ {}", self.unit.spell(limit)),
        };
        let verdict = self.target.map_or("", |_| if self.is_met() { "met" } else { "MISSED" });
        line([name, &self.what, &self.unit.spell(self.figure), &target, verdict])
    }
}

impl Unit {
    fn spell(self, figure: f64) -> String {
        match self {
            Self::Seconds if figure < 1e-3 => format!("{:.1} µs", figure * 1e6),
            Self::Seconds => format!("{:.1} ms", figure * 1e3),
            Self::PerSecond => format!("{:.1}k/s", figure / 1e3),
            Self::Mebibytes => format!("{figure:.1} MiB"),
            Self::Times => format!("{figure:.2}×"),
            Self::Percent => format!("{figure:.1}%"),
        }
    }
}

pub fn heading() -> String {
    line(["NAME", "MEASURED", "FIGURE", "TARGET", ""])
}

pub fn section(name: &str, rows: &[Row]) -> String {
    let names = std::iter::once(name).chain(std::iter::repeat(""));
    rows.iter().zip(names).map(|(row, name)| row.render(name)).collect::<Vec<_>>().join("\n")
}

/// Of fixed widths, so that each section can be printed as soon as it is measured.
fn line([name, what, figure, target, verdict]: [&str; 5]) -> String {
    format!("{name:11}{what:52}{figure:>10}  {target:12}{verdict}").trim_end().to_owned()
}
