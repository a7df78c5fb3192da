//! The report behind `agentsd status`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::env;
use std::time::{Duration, SystemTime};

use agentsd_runtime::Result;
use agentsd_runtime::syscalls::sys::{DriverStatus, Report, State};

use super::Sys;
use crate::builtin;
use crate::config::Config;
use crate::confine::offer::OFFER;
use crate::daemon::VERSION;
use crate::daemon::driver::Inspection;
use crate::daemon::host::blocking;
use crate::daemon::kernel::Kernel;
use crate::daemon::version::Freshness;

impl Sys {
    pub(super) async fn report(&self) -> Result<Report> {
        let (inspections, usage, pid) =
            (inspect(&self.kernel).await, self.usage.clone(), std::process::id());
        let starts_programs = |Inspection { status, version }: &Inspection| {
            status.pid.is_some() && (builtin::reach(&status.name).programs || !version.is_plain())
        };
        let mut warnings = self.kernel.services.records.warnings();
        warnings.extend(unset_credentials(&self.kernel.config()));
        warnings.extend(OFFER.gaps(inspections.iter().any(starts_programs)));
        let (drivers, rss_bytes) = blocking(move || {
            let pids = inspections.iter().filter_map(|inspection| inspection.status.pid);
            let usage = usage.sample(pids.chain([pid]));
            let drivers = inspections.into_iter().map(|inspection| complete(inspection, &usage));
            (drivers.collect::<Vec<DriverStatus>>(), usage.get(&pid).map_or(0, |&(rss, _)| rss))
        })
        .await?;
        Ok(Report {
            version: VERSION.to_owned(),
            pid,
            uptime_s: self.kernel.began.elapsed().as_secs_f64(),
            healthy: drivers.iter().all(|driver| driver.healthy),
            rss_bytes,
            warnings,
            drivers,
            agents: self.kernel.services.bus.ask(|directory| directory.agent_statuses()).await?,
        })
    }
}

fn unset_credentials(config: &Config) -> impl Iterator<Item = String> {
    let credentials = config.agents.values().flat_map(|agent| &agent.grant.credentials);
    let variables: BTreeSet<_> = credentials.map(|credential| &credential.env).collect();
    variables
        .into_iter()
        .filter(|name| env::var_os(name).unwrap_or_default().is_empty())
        .map(|name| format!("a credential is missing; set {name} for the daemon, and restart it"))
}

/// Adds what only the system can say. Blocks.
fn complete(inspection: Inspection, usage: &HashMap<u32, (u64, f64)>) -> DriverStatus {
    let Inspection { mut status, version } = inspection;
    (status.rss_bytes, status.cpu_percent) =
        status.pid.and_then(|pid| usage.get(&pid)).copied().unzip();
    let began = status.uptime_s.map(|uptime| SystemTime::now() - Duration::from_secs_f64(uptime));
    match version.freshness(began) {
        Freshness::Same => {}
        Freshness::Unknown => status.sha256 = None,
        Freshness::Outdated(file) => status.warnings.push(format!(
            "{} is newer on disk than what runs; `agentsd driver replace {}` takes it on",
            file.display(),
            status.name
        )),
    }
    status
}

/// The drivers by state, in one line: "running: fs, timer; failing: memory".
pub async fn summary(kernel: &Kernel) -> String {
    let mut by_state = BTreeMap::<_, Vec<String>>::new();
    for Inspection { status, .. } in inspect(kernel).await {
        by_state.entry((status.healthy, status.state.to_string())).or_default().push(status.name);
    }
    let groups =
        by_state.iter().map(|((_, state), names)| format!("{state}: {}", names.join(", ")));
    groups.collect::<Vec<_>>().join("; ")
}

async fn inspect(kernel: &Kernel) -> Vec<Inspection> {
    let (members, mut inspections) = (kernel.members().clone(), Vec::new());
    for (name, member) in members {
        let Ok(mut inspection) = member.driver.inspect().await else { continue };
        let status = &mut inspection.status;
        status.temporary =
            status.command != kernel.versions.command_of(&name, member.config.command.as_ref());
        if member.config.enabled && inspection.version.setup != kernel.setup(&member.config) {
            status
                .warnings
                .push("it runs with earlier settings; `agentsd reload` applies the file's".into());
        }
        if member.config.enabled && !member.terms.sandbox {
            status.warnings.push(format!("it is not confined: `drivers.{name}.sandbox` is off"));
        }
        status.healthy = match status.state {
            State::Running | State::Replacing | State::Stopped => true,
            State::Absent => !member.config.required,
            _ => false,
        };
        inspections.push(inspection);
    }
    inspections
}
