//! Where figures go: the terminal and, with `--record`, the manual.

mod chart;
mod page;
mod row;
pub mod terminal;

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
pub use row::{Bound, Row, TENTH, Unit};
use serde::{Deserialize, Serialize};

use crate::measurements;

// From the top of the checkout, where `tests/bench` runs this.
const FIGURES: &str = "tests/benchmark/figures.jsonl";
const PAGE: &str = "docs/performance.md";
const CHART: &str = "docs/performance.svg";

/// One line of [`FIGURES`], which is kept so that a run of a few measurements leaves the others.
#[derive(Serialize, Deserialize)]
struct Section {
    name: String,
    host: String,
    rows: Vec<Row>,
}

pub fn record(name: &str, host: &str, rows: Vec<Row>) -> Result<()> {
    let mut known = BTreeMap::new();
    for line in read(FIGURES)?.lines() {
        let section: Section = serde_json::from_str(line).context(FIGURES)?;
        known.insert(section.name.clone(), section);
    }
    known.insert(name.into(), Section { name: name.into(), host: host.into(), rows });
    let sections = Vec::from_iter(measurements::names().filter_map(|name| known.remove(name)));

    let lines = sections.iter().map(|section| Ok(serde_json::to_string(section)? + "\n"));
    fs::write(FIGURES, lines.collect::<Result<String>>()?)?;
    fs::write(PAGE, page::with_table(&read(PAGE)?, &sections).context(PAGE)?)?;
    Ok(fs::write(CHART, chart::draw(sections.iter().flat_map(|section| &section.rows)))?)
}

fn read(path: &str) -> Result<String> {
    fs::read_to_string(path).with_context(|| format!("cannot read {path}"))
}
