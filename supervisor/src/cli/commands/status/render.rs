//! A status report as text. `now` is the Unix time.

use std::time::Duration;

use agentsd_runtime::syscalls::sys::{AgentStatus, DriverStatus, Report, State};
use anstyle::Style;

use crate::cli::human::{self, age, count, size};
use crate::cli::style::{BAD, FAINT, GOOD, PLAIN, STRONG, WARNING, paint};
use crate::cli::table::Align::{Left, Right};
use crate::cli::table::{Cell, Table};

pub fn overview(report: &Report, now: f64) -> String {
    let health = if report.healthy { paint(GOOD, "healthy") } else { paint(BAD, "unhealthy") };
    let title = paint(STRONG, &format!("agentsd {}", report.version));
    let (uptime, memory) = (age(report.uptime_s), size(report.rss_bytes));
    let heading = format!("{title} is {health}: pid {}, up {uptime}, {memory}", report.pid);
    let warnings = report.warnings.iter().map(|warning| format!("\n{}", paint(WARNING, warning)));
    let heading = heading + &warnings.collect::<String>();
    let parts = [
        heading,
        drivers(&report.drivers),
        notes(&report.drivers, now),
        agents(&report.agents),
        approvals(&report.agents),
    ];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

pub fn in_full(driver: &DriverStatus, now: f64) -> String {
    let mut table = Table::without_headings();
    let mut row = |label: &str, style, value: Option<String>| {
        if let Some(value) = value {
            table.push([Cell::new(FAINT, label), Cell::new(style, value)]);
        }
    };
    let DriverStatus { calls, errors, in_flight, restarts, restarts_1h, .. } = *driver;
    let [calls, errors, open] = [calls, errors, in_flight].map(count);
    row("driver", STRONG, Some(driver.name.clone()));
    row("state", state_style(driver), Some(driver.state.to_string()));
    row("reason", PLAIN, driver.reason.clone());
    row("next try", PLAIN, next_try(driver, now));
    warnings(driver).for_each(|warning| row("warning", WARNING, Some(warning)));
    row("command", PLAIN, Some(human::command(&driver.command)));
    row("version", PLAIN, driver.version.clone().filter(|version| !version.is_empty()));
    row("sha256", PLAIN, driver.sha256.clone());
    row("pid", PLAIN, driver.pid.map(|pid| pid.to_string()));
    row("up", PLAIN, driver.uptime_s.map(age));
    row("memory", PLAIN, driver.rss_bytes.map(size));
    row("cpu", PLAIN, driver.cpu_percent.map(percent));
    row("calls", PLAIN, Some(format!("{calls} ({errors} failed, {open} open)")));
    let latencies = driver.p50_us.map(latency).zip(driver.p99_us.map(latency));
    row("latency", PLAIN, latencies.map(|(p50, p99)| format!("{p50} median, {p99} p99")));
    row("restarts", PLAIN, Some(format!("{restarts} ({restarts_1h} in the last hour)")));
    row("last exit", PLAIN, last_exit(driver, now));
    for (index, line) in driver.stderr_tail.iter().enumerate() {
        row(if index == 0 { "stderr" } else { "" }, PLAIN, Some(line.clone()));
    }
    table.render()
}

pub fn state_style(driver: &DriverStatus) -> Style {
    match driver.state {
        State::Running => GOOD,
        State::Starting | State::Replacing | State::Restarting | State::Unknown => WARNING,
        State::Absent | State::Stopped if driver.healthy => FAINT,
        State::Absent | State::Stopped | State::Failing => BAD,
    }
}

fn drivers(drivers: &[DriverStatus]) -> String {
    let mut table = Table::with_headings([
        ("DRIVER", Left),
        ("STATE", Left),
        ("PID", Right),
        ("UP", Right),
        ("RESTARTS", Right),
        ("CALLS", Right),
        ("ERRORS", Right),
        ("OPEN", Right),
        ("P50", Right),
        ("P99", Right),
        ("MEMORY", Right),
        ("CPU", Right),
    ]);
    for driver in drivers {
        table.push([
            Cell::new(STRONG, &driver.name),
            Cell::new(state_style(driver), driver.state.to_string()),
            Cell::optional(driver.pid.map(|pid| pid.to_string())),
            Cell::optional(driver.uptime_s.map(age)),
            Cell::new(if driver.restarts_1h > 0 { WARNING } else { PLAIN }, count(driver.restarts)),
            Cell::plain(count(driver.calls)),
            Cell::plain(count(driver.errors)),
            Cell::plain(count(driver.in_flight)),
            Cell::optional(driver.p50_us.map(latency)),
            Cell::optional(driver.p99_us.map(latency)),
            Cell::optional(driver.rss_bytes.map(size)),
            Cell::optional(driver.cpu_percent.map(percent)),
        ]);
    }
    table.render()
}

/// What the numbers cannot say. Empty when all is well.
fn notes(drivers: &[DriverStatus], now: f64) -> String {
    let mut table = Table::without_headings();
    for driver in drivers {
        let mut note = |style, text: Option<String>| {
            if let Some(text) = text {
                table.push([Cell::new(style, format!("{}:", driver.name)), Cell::plain(text)]);
            }
        };
        note(state_style(driver), driver.reason.clone());
        if !driver.healthy || driver.restarts_1h > 0 {
            note(WARNING, last_exit(driver, now).map(|exit| format!("last exit: {exit}")));
        }
        if !driver.healthy {
            note(WARNING, driver.stderr_tail.last().map(|line| format!("stderr: {line}")));
        }
        note(WARNING, next_try(driver, now).map(|when| format!("next try {when}")));
        warnings(driver).for_each(|warning| note(WARNING, Some(warning)));
    }
    table.render()
}

fn agents(agents: &[AgentStatus]) -> String {
    if agents.is_empty() {
        return String::new();
    }
    let columns = [("AGENT", Left), ("SESSIONS", Right), ("CALLS", Right), ("DENIED", Right)];
    let mut table = Table::with_headings(columns);
    for agent in agents {
        table.push([
            Cell::new(STRONG, &agent.name),
            Cell::plain(count(agent.sessions)),
            Cell::plain(count(agent.calls)),
            Cell::new(if agent.denied > 0 { WARNING } else { PLAIN }, count(agent.denied)),
        ]);
    }
    table.render()
}

fn approvals(agents: &[AgentStatus]) -> String {
    let lines = agents.iter().filter(|agent| agent.waiting > 0).map(|agent| {
        let calls = if agent.waiting == 1 { "call waits" } else { "calls wait" };
        let AgentStatus { name, waiting, .. } = agent;
        paint(WARNING, &format!("{name}: {waiting} {calls} for approval; see `agentsd approvals`"))
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn warnings(driver: &DriverStatus) -> impl Iterator<Item = String> {
    let temporary = driver.temporary.then(|| {
        format!("temporary: runs {} until the daemon stops", human::command(&driver.command))
    });
    driver.warnings.iter().cloned().chain(temporary)
}

fn last_exit(driver: &DriverStatus, now: f64) -> Option<String> {
    let when = driver.last_exit_at.map(|time| format!(", {} ago", age(now - time)));
    Some(driver.last_exit.clone()? + &when.unwrap_or_default())
}

fn next_try(driver: &DriverStatus, now: f64) -> Option<String> {
    driver.next_retry_at.map(|time| format!("in {}", age((time - now).ceil())))
}

fn latency(micros: u64) -> String {
    human::elapsed(Duration::from_micros(micros))
}

fn percent(share: f64) -> String {
    format!("{share:.1}%")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::style::unpainted;

    const NOW: f64 = 1000.0;

    fn running() -> DriverStatus {
        DriverStatus {
            name: "fs".into(),
            state: State::Running,
            healthy: true,
            pid: Some(4107),
            uptime_s: Some(86.2),
            calls: 5120,
            errors: 2,
            p50_us: Some(31),
            p99_us: Some(1200),
            rss_bytes: Some(3 << 20),
            cpu_percent: Some(0.42),
            ..DriverStatus::default()
        }
    }

    fn failing() -> DriverStatus {
        DriverStatus {
            name: "weather".into(),
            state: State::Failing,
            reason: Some("it keeps dying".into()),
            command: vec!["python3".into(), "my plugin.py".into()],
            restarts: 5,
            restarts_1h: 5,
            last_exit: Some("exited with 1".into()),
            last_exit_at: Some(NOW - 3.0),
            next_retry_at: Some(NOW + 4.5),
            stderr_tail: vec!["Traceback".into(), "\x1b[2Jno key".into()],
            ..DriverStatus::default()
        }
    }

    #[test]
    fn the_overview_says_what_is_wrong() {
        let report = Report {
            version: "0.1.0".into(),
            pid: 4100,
            uptime_s: 90.0,
            rss_bytes: 5 << 20,
            warnings: vec!["the disk is full".into()],
            drivers: vec![running(), failing()],
            agents: vec![AgentStatus {
                name: "default".into(),
                sessions: 1,
                calls: 9,
                denied: 0,
                waiting: 2,
            }],
            ..Report::default()
        };
        let expected = r"agentsd 0.1.0 is unhealthy: pid 4100, up 1m30s, 5.0 MiB
the disk is full

DRIVER   STATE     PID     UP  RESTARTS  CALLS  ERRORS  OPEN   P50    P99   MEMORY   CPU
fs       running  4107  1m26s         0  5,120       2     0  31µs  1.2ms  3.0 MiB  0.4%
weather  failing     -      -         5      0       0     0     -      -        -     -

weather:  it keeps dying
weather:  last exit: exited with 1, 3s ago
weather:  stderr: \u{1b}[2Jno key
weather:  next try in 5s

AGENT    SESSIONS  CALLS  DENIED
default         1      9       0

default: 2 calls wait for approval; see `agentsd approvals`";
        assert_eq!(unpainted(&overview(&report, NOW)), expected);
    }

    #[test]
    fn a_driver_in_full_has_its_last_words() {
        let expected = r"driver     weather
state      failing
reason     it keeps dying
next try   in 5s
command    python3 'my plugin.py'
calls      0 (0 failed, 0 open)
restarts   5 (5 in the last hour)
last exit  exited with 1, 3s ago
stderr     Traceback
           \u{1b}[2Jno key";
        assert_eq!(unpainted(&in_full(&failing(), NOW)), expected);
    }
}
