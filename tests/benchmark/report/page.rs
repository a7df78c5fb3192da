//! The table in the manual.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::Section;

const BEGIN: &str = "<!-- `tests/bench --record` writes from here -->\n";
const END: &str = "<!-- to here -->";

pub fn with_table(page: &str, sections: &[Section]) -> Result<String> {
    let (before, rest) = page.split_once(BEGIN).with_context(|| format!("it lacks {BEGIN}"))?;
    let (_, after) = rest.split_once(END).with_context(|| format!("it lacks {END}"))?;
    Ok(format!("{before}{BEGIN}\n{}\n{}\n{END}{after}", hosts(sections), table(sections)))
}

fn hosts(sections: &[Section]) -> String {
    let mut hosts = BTreeMap::<_, Vec<_>>::new();
    for Section { name, host, .. } in sections {
        hosts.entry(host).or_default().push(format!("`{name}`"));
    }
    let sentence = |(host, names): (&&String, &Vec<String>)| match hosts.len() {
        1 => format!("Measured on {host}.\n"),
        _ => format!("Measured on {host}: {}.\n", names.join(", ")),
    };
    hosts.iter().map(sentence).collect()
}

fn table(sections: &[Section]) -> String {
    let mut table = "| name | measured | agentsd | beside | ratio | target |\n".to_owned();
    table += "|---|---|--:|---|--:|---|\n";
    for section in sections {
        let mut name = format!("`{}`", section.name);
        for row in &section.rows {
            let (name, cells) = (std::mem::take(&mut name), row.cells().join(" | "));
            let verdict = if row.is_met() { "" } else { ": **missed**" };
            table += &format!("| {name} | {} | {cells}{verdict} |\n", row.what);
        }
    }
    table
}
