//! `agentsd metrics`: the status, in Prometheus's text format.

use agentsd_runtime::syscalls::sys::{AgentStatus, DriverStatus, Report, State};

use crate::cli::context::{Context, ask_status};
use crate::cli::failure::Outcome;
use crate::cli::output;

/// A name, its help, and its value if it has one. A name that ends in `_total` is a counter.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

const DAEMON: &[Metric<Report>] = &[
    ("healthy", "Whether every driver is healthy", |r| flag(r.healthy)),
    ("warnings", "Warnings about the daemon as a whole", |r| count(r.warnings.len() as u64)),
    ("uptime_seconds", "Time since the daemon started", |r| Some(r.uptime_s)),
    ("resident_memory_bytes", "Memory of the supervisor alone", |r| count(r.rss_bytes)),
];

const DRIVER: &[Metric<DriverStatus>] = &[
    ("healthy", "Whether the driver is healthy", |d| flag(d.healthy)),
    ("warnings", "Warnings about the driver", |d| count(d.warnings.len() as u64)),
    ("uptime_seconds", "Time since its process started", |d| d.uptime_s),
    ("restarts_total", "Deaths of its process", |d| count(d.restarts)),
    ("last_exit_timestamp_seconds", "When its process last died", |d| d.last_exit_at),
    ("calls_total", "Calls to it", |d| count(d.calls)),
    ("errors_total", "Calls to it that ended in an error", |d| count(d.errors)),
    ("open_calls", "Calls to it that have not ended", |d| count(d.in_flight)),
    ("latency_p50_seconds", "Median time of recent calls", |d| Some(d.p50_us? as f64 / 1e6)),
    ("latency_p99_seconds", "99th percentile of recent calls", |d| Some(d.p99_us? as f64 / 1e6)),
    ("resident_memory_bytes", "Memory of its process", |d| count(d.rss_bytes?)),
    ("cpu_ratio", "Its recent share of one core", |d| Some(d.cpu_percent? / 100.0)),
];

const AGENT: &[Metric<AgentStatus>] = &[
    ("sessions", "Open connections of the agent", |a| count(a.sessions)),
    ("calls_total", "Calls by the agent", |a| count(a.calls)),
    ("denied_total", "Calls by the agent that were denied", |a| count(a.denied)),
];

const STATES: [State; 7] = {
    use State::*;
    [Starting, Running, Replacing, Restarting, Failing, Absent, Stopped]
};

/// With no daemon it still prints `agentsd_up 0`, which is the sample that an alert needs most.
pub async fn run(context: &Context) -> Outcome {
    let report = async { ask_status(&context.operator().await?).await }.await;
    let printed = output::print_bytes(render(report.as_ref().ok()).as_bytes());
    report.and(printed)
}

fn render(report: Option<&Report>) -> String {
    let up = [(String::new(), f64::from(report.is_some()))];
    let mut text = family("up", "Whether the daemon answers", up);
    let Some(report @ Report { version, drivers, agents, .. }) = report else { return text };

    text += &family("info", "The daemon's version", [(labels(&[("version", version)]), 1.0)]);
    text += &families("", DAEMON, std::slice::from_ref(report), |_| String::new());
    let states = drivers.iter().flat_map(|driver| {
        STATES.map(|state| {
            let labels = labels(&[("driver", &driver.name), ("state", &state.to_string())]);
            (labels, f64::from(driver.state == state))
        })
    });
    text += &family("driver_state", "1 for the state that the driver is in", states);
    text += &families("driver_", DRIVER, drivers, |driver| labels(&[("driver", &driver.name)]));
    text + &families("agent_", AGENT, agents, |agent| labels(&[("agent", &agent.name)]))
}

fn families<T>(prefix: &str, metrics: &[Metric<T>], rows: &[T], label: fn(&T) -> String) -> String {
    let each = metrics.iter().map(|(name, help, value)| {
        let samples = rows.iter().filter_map(|row| Some((label(row), value(row)?)));
        family(&format!("{prefix}{name}"), help, samples)
    });
    each.collect()
}

fn family(name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let mut text = format!("# HELP agentsd_{name} {help}.\n# TYPE agentsd_{name} {kind}\n");
    for (labels, value) in samples.into_iter().filter(|(_, value)| value.is_finite()) {
        text += &format!("agentsd_{name}{labels} {value}\n");
    }
    text
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().map(|(name, value)| {
        let value = value.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        format!("{name}=\"{value}\"")
    });
    format!("{{{}}}", pairs.collect::<Vec<_>>().join(","))
}

fn flag(is_set: bool) -> Option<f64> {
    Some(is_set.into())
}

fn count(number: u64) -> Option<f64> {
    Some(number as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_labels_and_uses_base_units() {
        let driver = DriverStatus { name: "fs".into(), p50_us: Some(31), ..Default::default() };
        let report =
            Report { version: "a\"b\\c\nd".into(), drivers: vec![driver], ..Report::default() };
        let text = render(Some(&report));
        for line in [
            r#"agentsd_info{version="a\"b\\c\nd"} 1"#,
            r#"agentsd_driver_latency_p50_seconds{driver="fs"} 0.000031"#,
            r#"agentsd_driver_state{driver="fs",state="starting"} 1"#,
            r#"agentsd_driver_state{driver="fs",state="running"} 0"#,
            "# TYPE agentsd_driver_calls_total counter",
        ] {
            assert!(text.lines().any(|found| found == line), "{line} in\n{text}");
        }
        assert!(!text.contains("agentsd_driver_uptime_seconds{"), "an unknown value is no zero");
    }
}
