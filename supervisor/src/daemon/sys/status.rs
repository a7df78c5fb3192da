//! The report behind `agentsd status`.

use std::collections::BTreeMap;

use agentsd_runtime::Result;
use agentsd_runtime::syscalls::sys::{DriverStatus, Report, State};

use super::Sys;
use crate::daemon::VERSION;
use crate::daemon::driver::Inspection;
use crate::daemon::host::blocking;
use crate::daemon::kernel::Kernel;

impl Sys {
    pub(super) async fn report(&self) -> Result<Report> {
        let (inspections, usage, pid) =
            (inspect(&self.kernel).await, self.usage.clone(), std::process::id());
        let (drivers, rss_bytes) = blocking(move || {
            let pids = inspections.iter().filter_map(|inspection| inspection.status.pid);
            let usage = usage.sample(pids.chain([pid]));
            let drivers = inspections.into_iter().map(|Inspection { mut status, version }| {
                (status.rss_bytes, status.cpu_percent) = status.pid.and_then(|pid| usage.get(&pid)).copied().unzip();
                let name = &status.name;
                let outdated = version.changed_on_disk().map(|file| {
                    let file = file.display();
                    format!("{file} is newer on disk than what runs; `agentsd driver replace {name}` takes it on")
                });
                status.warnings.extend(outdated);
                status
            });
            (drivers.collect::<Vec<DriverStatus>>(), usage.get(&pid).map_or(0, |&(rss, _)| rss))
        })
        .await?;
        Ok(Report {
            version: VERSION.to_owned(),
            pid,
            uptime_s: self.kernel.began.elapsed().as_secs_f64(),
            healthy: drivers.iter().all(|driver| driver.healthy),
            rss_bytes,
            warnings: self.kernel.services.records.warnings(),
            drivers,
            agents: self.kernel.services.bus.ask(|directory| directory.agent_statuses()).await?,
        })
    }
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
        status.healthy = match status.state {
            State::Running | State::Replacing | State::Stopped => true,
            State::Absent => !member.config.required,
            _ => false,
        };
        inspections.push(inspection);
    }
    inspections
}
