//! Keeps the pages in `supervisor/man` current. Each has one generated part, between two marks.

use std::path::Path;

use clap::{Command, CommandFactory};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::Cli;
use crate::config;

const BEGIN: &str = ".\\\" Generated from here, by supervisor/src/cli/manual.rs.\n";
const END: &str = ".\\\" Generated up to here.\n";
const SWITCH: &str = "AGENTSD_WRITE_MANUAL";

#[test]
fn the_pages_are_current() {
    for (name, part) in [("agentsd.1", commands()), ("agentsd.yaml.5", verbatim(config::STARTER))] {
        let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("man").join(name);
        let page = std::fs::read_to_string(&file).unwrap();
        let (head, tail) = (page.split_once(BEGIN).unwrap().0, page.split_once(END).unwrap().1);
        let current = [head, BEGIN, &part, END, tail].concat();
        if std::env::var_os(SWITCH).is_some() {
            std::fs::write(file, current).unwrap();
        } else {
            let cure = format!("{SWITCH}=1 cargo test -p agentsd --lib manual");
            assert!(page == current, "supervisor/man/{name} is out of date; run `{cure}`");
        }
    }
}

fn commands() -> String {
    // The page tells once of what every command takes.
    let mut root = Cli::command().disable_help_flag(true).disable_help_subcommand(true);
    root = root.mut_arg("home", |home| home.global(false));
    root.build();
    root.get_subcommands().map(entries).collect()
}

/// Those of `command`, and of the commands under it.
fn entries(command: &Command) -> String {
    if command.is_hide_set() {
        return String::new();
    }
    let own = if command.is_subcommand_required_set() { String::new() } else { entry(command) };
    [own].into_iter().chain(command.get_subcommands().map(entries)).collect()
}

fn entry(command: &Command) -> String {
    let usage = command.clone().render_usage().to_string();
    let forms: Vec<_> = usage.trim_start_matches("Usage:").lines().map(str::trim).collect();
    let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
    let mut roff = Roff::new();
    roff.control("SS", []).text([roman(forms.join(", "))]);
    roff.text([roman(format!("{}.", about.trim_end_matches('.')))]);
    let notes = command.get_after_help().map(|notes| verbatim(&notes.to_string()));
    roff.to_roff() + &arguments(command) + &notes.unwrap_or_default()
}

/// What would be the section OPTIONS of a page of its own, less the arguments that have no help.
fn arguments(command: &Command) -> String {
    let explained = command.clone().mut_args(|argument| {
        let is_hidden = argument.is_hide_set() || argument.get_help().is_none();
        argument.hide(is_hidden)
    });
    let mut section = Vec::new();
    Man::new(explained).render_options_section(&mut section).unwrap();
    let section = String::from_utf8(section).unwrap();
    let list = section.split_once(".SH OPTIONS\n").unwrap_or_default().1;
    list.replace("\\*(Aq", "\\(aq").lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// So that it can be pasted: with no break or hyphen added, and no character made prettier.
fn verbatim(text: &str) -> String {
    let lines = text.lines().map(|line| Roff::new().text([roman(line)]).to_roff());
    let lines = lines.collect::<String>().replace('\'', "\\(aq").replace('`', "\\(ga");
    format!(".PP\n.EX\n{}.EE\n", lines.replace('~', "\\(ti"))
}
