//! Checks of the daemon that runs.

use agentsd_runtime::syscalls::memory::{self, Keeping, Provider};
use agentsd_runtime::syscalls::sys::{DriverStatus, Report, State};
use agentsd_runtime::wire::OPERATOR;
use agentsd_runtime::{Code, Result};

use super::{Facts, Finding, fault, fine, warning};
use crate::cli::context::Context;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::human;
use crate::confine::offer::GAP;
use crate::daemon::VERSION;
use crate::disk::is_locked;

pub fn daemon(facts: &Facts) -> Vec<Finding> {
    let report = match &facts.report {
        Ok(report) => report,
        Err(failure) => return vec![unreachable(facts, failure)],
    };
    let (version, pid) = (&report.version, report.pid);
    let running = if version == VERSION {
        fine(format!("version {version}, pid {pid}, up {}", human::age(report.uptime_s)))
    } else {
        let text = format!("it is version {version}, and this command is {VERSION}");
        warning(text, "restart the daemon when a short gap suits you")
    };
    // The checks of the kernel speak of its gaps, and have the cures.
    let warnings = report.warnings.iter().filter(|text| !text.starts_with(GAP));
    let warnings = warnings.map(|text| warning(text, "see `agentsd logs`"));
    [running].into_iter().chain(warnings).collect()
}

pub fn drivers(facts: &Facts) -> Vec<Finding> {
    facts.report.iter().flat_map(|report| &report.drivers).flat_map(driver).collect()
}

pub async fn ask_memory(report: &Outcome<Report>, context: &Context) -> Option<Result<Keeping>> {
    let mut drivers = report.iter().flat_map(|report| &report.drivers);
    drivers.find(|driver| driver.name == memory::FAMILY && driver.state == State::Running)?;
    Some(context.operator().await.ok()?.call(Provider { check: Some(true) }).await)
}

pub fn database(facts: &Facts) -> Vec<Finding> {
    match &facts.keeping {
        Some(Ok(Keeping { database: Some(name), .. })) => {
            vec![fine(format!("memory is in {name}"))]
        }
        Some(Err(error)) if error.code != Code::UnknownCall => {
            vec![fault(&error.message, "mend the server, or the URL in the daemon's environment")]
        }
        _ => Vec::new(),
    }
}

fn unreachable(facts: &Facts, Failure { exit, message }: &Failure) -> Finding {
    match exit {
        Exit::NoDaemon if is_locked(&facts.home.state) => fault(
            "one holds the state, and does not answer",
            "if it is not just starting, restart it",
        ),
        Exit::NoDaemon => warning("none is running", "start one with `agentsd serve`"),
        Exit::NotPermitted if facts.home.missing_tokens().iter().any(|name| name == OPERATOR) => {
            warning("it cannot be asked without the operator's token", "mend that first")
        }
        Exit::NotPermitted => warning(message, "run this as the daemon's user, or as root"),
        _ => fault(message, "see the daemon's log"),
    }
}

fn driver(driver: &DriverStatus) -> Vec<Finding> {
    let DriverStatus { name, state, .. } = driver;
    let reason = driver.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let text = format!("{name} is {state}{reason}");
    let look = format!("see `agentsd status {name}` and `agentsd logs {name}`");
    let health = match state {
        _ if !driver.healthy => fault(text, &look),
        State::Absent => warning(text, "give the machine what it lacks, or disable the driver"),
        _ => fine(text),
    };
    let temporary = driver.temporary.then(|| {
        let text = format!("{name} runs {} only for now", human::command(&driver.command));
        warning(text, format!("to keep that, set `drivers.{name}.command`"))
    });
    let warnings = driver.warnings.iter().map(|text| warning(format!("{name}: {text}"), &look));
    [health].into_iter().chain(warnings).chain(temporary).collect()
}
