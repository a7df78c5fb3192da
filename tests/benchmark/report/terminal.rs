//! The table as it is printed. Its widths are fixed, so each section can come as it is measured.

use std::iter;

use super::Row;

pub fn heading() -> String {
    line("NAME", "MEASURED", ["AGENTSD", "BESIDE", "RATIO", "TARGET"].map(String::from), "")
}

pub fn section(name: &str, rows: &[Row]) -> String {
    let lines = rows.iter().zip(iter::once(name).chain(iter::repeat(""))).map(|(row, name)| {
        let verdict = row.target.map_or("", |_| if row.is_met() { "met" } else { "MISSED" });
        line(name, &row.what.replace('`', ""), row.cells(), verdict)
    });
    Vec::from_iter(lines).join("\n")
}

pub fn failure(name: &str, cause: &anyhow::Error) -> String {
    format!("{name:11}NOT MEASURED: {cause:#}")
}

fn line(name: &str, what: &str, [ours, peer, ratio, target]: [String; 4], verdict: &str) -> String {
    let line = format!("{name:11}{what:50}{ours:>10}  {peer:28}{ratio:15}{target:11}{verdict}");
    line.trim_end().to_owned()
}
