//! What differs between logs, events and the audit log.

use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::sys::{Audit, AuditLine, Event, Events, LogLine, Logs, Report};

use super::Range;
use crate::cli::style::{BAD, FAINT, GOOD, PLAIN, STRONG, WARNING, paint};

/// A call that reads records.
pub trait Kind: Syscall {
    /// Under `state/`.
    const FOLDER: &str;
    /// What the records can be narrowed to.
    const SUBJECT: &str;

    fn ask(subject: Option<String>, range: Range) -> Self;
    fn subjects(report: Report) -> Vec<String>;
    fn time(record: &Self::Item) -> f64;
    /// All but the time, on one line.
    fn describe(record: &Self::Item) -> String;
}

impl Kind for Logs {
    const FOLDER: &str = "logs";
    const SUBJECT: &str = "driver";

    fn ask(driver: Option<String>, Range { last, since, follow }: Range) -> Self {
        Self { driver, last, since, follow: Some(follow) }
    }

    fn subjects(report: Report) -> Vec<String> {
        report.drivers.into_iter().map(|driver| driver.name).collect()
    }

    fn time(line: &LogLine) -> f64 {
        line.time
    }

    fn describe(LogLine { level, driver, message, .. }: &LogLine) -> String {
        let style = match level.as_str() {
            "error" => BAD,
            "warn" => WARNING,
            _ => FAINT,
        };
        let level = paint(style, &format!("{level:<5}"));
        [level, speaker(driver.as_deref()), paint(PLAIN, message)].join(" ")
    }
}

impl Kind for Events {
    const FOLDER: &str = "events";
    const SUBJECT: &str = "driver";

    fn ask(driver: Option<String>, Range { last, since, follow }: Range) -> Self {
        Self { driver, last, since, follow: Some(follow) }
    }

    fn subjects(report: Report) -> Vec<String> {
        Logs::subjects(report)
    }

    fn time(event: &Event) -> f64 {
        event.time
    }

    fn describe(Event { event, driver, detail, .. }: &Event) -> String {
        let style = match event.as_str() {
            "died" | "failing" | "call_convicted" | "audit_gap" => BAD,
            "rolled_back" | "replace_refused" | "reload_refused" | "absent" => WARNING,
            "recovered" | "replaced" => GOOD,
            _ => PLAIN,
        };
        let event = paint(style, &format!("{event:<15}"));
        [speaker(driver.as_deref()), event, paint(PLAIN, detail)].join(" ")
    }
}

impl Kind for Audit {
    const FOLDER: &str = "audit";
    const SUBJECT: &str = "agent";

    fn ask(agent: Option<String>, Range { last, since, follow }: Range) -> Self {
        Self { agent, last, since, follow: Some(follow) }
    }

    fn subjects(report: Report) -> Vec<String> {
        report.agents.into_iter().map(|agent| agent.name).chain(["operator".into()]).collect()
    }

    fn time(line: &AuditLine) -> f64 {
        line.time
    }

    fn describe(AuditLine { agent, call, outcome, subject, .. }: &AuditLine) -> String {
        let style = match outcome.as_str() {
            "ok" => GOOD,
            "denied" => BAD,
            _ => WARNING,
        };
        // What a caller chose comes after the outcome, where it cannot pass for one.
        let columns = [
            paint(style, &format!("{outcome:<11}")),
            speaker(Some(agent)),
            paint(PLAIN, &format!("{call:<13}")),
            paint(PLAIN, subject.as_deref().unwrap_or("-")),
        ];
        columns.join(" ")
    }
}

fn speaker(name: Option<&str>) -> String {
    paint(STRONG, &format!("{:<8}", name.unwrap_or("-")))
}
