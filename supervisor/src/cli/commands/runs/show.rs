//! What the archives say, for a person.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use agentsd_runtime::syscalls::sys::AuditLine;
use serde_json::{Value, json};

use super::Review;
use crate::cli::commands::run::archive::{self, Archive, Record, Staged};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::style::{BAD, FAINT, GOOD, PLAIN, STRONG, paint};
use crate::cli::table::{Align, Cell, Table};
use crate::cli::{human, output};

/// In each part of `show`. `--json` and the archive have the rest.
const MOST_SHOWN: usize = 30;
const MOST_TALLIED: usize = 10_000;

struct Run {
    /// As in `result.json`, or else `running` or `killed`.
    status: String,
    record: Record,
    review: Option<Review>,
}

/// Distinct lines in the order of their first coming, each with how often it came.
#[derive(Default)]
struct Tally(Vec<(String, u64)>, std::collections::HashMap<String, usize>);

impl Run {
    fn read(archive: &Archive) -> Outcome<Self> {
        let record = archive.read_json::<Record>(archive::RESULT)?;
        let status = match &record {
            Some(record) => json!(record.status).as_str().unwrap_or_default().to_owned(),
            None => if archive.is_going_on() { "running" } else { "killed" }.to_owned(),
        };
        let record =
            record.unwrap_or_else(|| Record { run_id: archive.id.clone(), ..Record::default() });
        Ok(Self { status, record, review: archive.read_json(archive::REVIEW)? })
    }

    fn status(&self) -> Cell {
        let style = match &*self.status {
            "success" => GOOD,
            "dry_run" | "running" => PLAIN,
            _ => BAD,
        };
        Cell::new(style, &self.status)
    }

    fn memory(&self) -> Option<&str> {
        let waiting = (!self.record.staged.is_empty()).then_some("waiting");
        self.review.as_ref().map(|review| &*review.decision).or(waiting)
    }

    fn to_json(&self, archive: &Archive) -> Value {
        let mut run = json!(self.record);
        (run["status"], run["memory"]) = (json!(self.status), json!(self.memory()));
        run["run_dir"] =
            json!(std::path::absolute(&archive.folder).unwrap_or_default().to_string_lossy());
        run
    }
}

/// One archive that cannot be read does not hide the others.
pub fn list(archives: &[Archive], place: &Path, wants_json: bool) -> Outcome {
    let (left, right) = (Align::Left, Align::Right);
    let mut table = Table::with_headings([
        ("RUN", left),
        ("PROFILE", left),
        ("STATUS", left),
        ("STEPS", right),
        ("TOOK", right),
        ("MEMORY", left),
    ]);
    let mut unreadable = Vec::new();
    for archive in archives {
        let Ok(run) = Run::read(archive).map_err(|it| unreadable.push(it.message)) else {
            continue;
        };
        if wants_json {
            output::print_json(&run.to_json(archive))?;
        }
        let known = |text: String| Cell::optional(Some(text).filter(|_| run.record.format > 0));
        table.push([
            Cell::plain(&archive.id),
            known(run.record.profile.clone()),
            run.status(),
            known(run.record.steps.to_string()),
            known(took(&run.record)),
            Cell::optional(run.memory().map(str::to_owned)),
        ]);
    }
    match archives {
        _ if wants_json => {}
        [] => output::note(&output::inert(&format!("there are no runs in {}", place.display()))),
        _ => output::print(&table.render())?,
    }
    if unreadable.is_empty() { Ok(()) } else { Err(Failure::failed(unreadable.join("\n"))) }
}

pub fn show(archive: &Archive, wants_json: bool) -> Outcome {
    let (run, [calls, commands, denied]) = (Run::read(archive)?, read_audit(archive)?);
    if wants_json {
        let mut whole = run.to_json(archive);
        for (key, tally) in [("calls", calls), ("commands", commands), ("denied", denied)] {
            whole[key] = tally.0.into_iter().map(|(what, count)| (what, json!(count))).collect();
        }
        return output::print_json(&whole);
    }
    let record = &run.record;
    let mut facts = Table::without_headings();
    facts.push([Cell::new(FAINT, "run"), Cell::plain(&archive.id)]);
    facts.push([Cell::new(FAINT, "status"), run.status()]);
    let given = [
        ("reason", record.reason.clone().unwrap_or_default()),
        ("profile", record.profile.clone()),
        ("fingerprint", record.fingerprint.clone()),
        ("set", human::command(&record.overrides.set)),
        ("command", human::command(&record.command)),
        ("workspace", record.workspace.clone()),
        ("took", took(record)),
        ("steps", record.steps.to_string()),
    ];
    for (name, fact) in given.into_iter().filter(|(_, fact)| record.format > 0 && !fact.is_empty())
    {
        facts.push([Cell::new(FAINT, name), Cell::plain(fact)]);
    }

    let mut written = record.written.clone();
    written.extend(record.truncated.then(|| "perhaps more: not all could be looked at".into()));
    let staged = record.staged.iter().map(|Staged { scope, key, deleted }| {
        let scope = scope.as_ref().map(|scope| format!(" in {scope}")).unwrap_or_default();
        format!("{} {key}{scope}", if *deleted { "delete" } else { "write" })
    });
    let parts = [
        ("Deliverables".to_owned(), deliverables(record)),
        ("Files written".to_owned(), written),
        ("Commands run".to_owned(), commands.lines()),
        ("Denied".to_owned(), denied.lines()),
        ("Calls".to_owned(), calls.lines()),
        (format!("Memory, {}", run.memory().unwrap_or_default()), staged.collect()),
    ];
    let mut text = facts.render();
    for (title, lines) in parts.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        text += &format!("\n\n{}", paint(STRONG, &title));
        text.extend(
            lines.iter().take(MOST_SHOWN).map(|line| format!("\n  {}", paint(PLAIN, line))),
        );
        let more = lines.len().checked_sub(MOST_SHOWN).filter(|&more| more > 0);
        text.extend(more.map(|more| format!("\n  and {more} more; --json lists them")));
    }
    output::print(&text)
}

fn deliverables(record: &Record) -> Vec<String> {
    let present = record.deliverables.iter().map(|it| {
        let is_old = !record.truncated && !record.written.contains(&it.path);
        let age = if is_old { "  from before this run" } else { "" };
        format!("{}  {}  sha256 {}{age}", it.path, human::size(it.bytes), it.sha256)
    });
    present.chain(record.missing.iter().map(|path| format!("{path}  missing"))).collect()
}

/// All calls, the commands, and what was denied.
fn read_audit(archive: &Archive) -> Outcome<[Tally; 3]> {
    let file = archive.folder.join(archive::AUDIT);
    let failed = |cause| Failure::io(format_args!("cannot read {}", file.display()), &cause);
    let [mut calls, mut commands, mut denied]: [Tally; 3] = Default::default();
    for line in BufReader::new(File::open(&file).map_err(failed)?).split(b'\n') {
        // A run that was killed may have left half a line.
        let Ok(AuditLine { call, outcome, subject, .. }) =
            serde_json::from_slice(&line.map_err(failed)?)
        else {
            continue;
        };
        let subject = subject.unwrap_or_default();
        match (&*call, &*outcome) {
            (_, "denied") => denied.add(format!("{call} {subject}").trim_end().into()),
            ("proc.spawn", "ok") => commands.add(subject),
            ("proc.run", "ok" | "timeout" | "cancelled") => {
                commands.add(format!("a {subject} script"))
            }
            _ => {}
        }
        calls.add(if outcome == "ok" { call } else { format!("{call} ({outcome})") });
    }
    Ok([calls, commands, denied])
}

fn took(record: &Record) -> String {
    human::elapsed(Duration::try_from_secs_f64(record.seconds).unwrap_or_default())
}

impl Tally {
    fn add(&mut self, line: String) {
        let Self(lines, places) = self;
        let is_full = lines.len() >= MOST_TALLIED && !places.contains_key(&line);
        let line = if is_full { "others".to_owned() } else { line };
        let place = *places.entry(line.clone()).or_insert(lines.len());
        if place == lines.len() {
            lines.push((line, 0));
        }
        lines[place].1 += 1;
    }

    fn lines(self) -> Vec<String> {
        let line = |(line, count)| if count == 1 { line } else { format!("{line}  ×{count}") };
        self.0.into_iter().map(line).collect()
    }
}
