//! What a driver's process is started inside: its confinement and its memory limit.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use agentsd_runtime::Grant;

use super::{Launcher, not_spawned};
use crate::builtin;
use crate::config::Config;
use crate::confine::cgroup::DriverGroup;
use crate::confine::{self, Plan, Terms, Trampoline};
use crate::daemon::host::state::folder_of;
use crate::daemon::machine::Ending;
use crate::daemon::version::Version;

#[derive(Default)]
pub struct Enclosure {
    /// With the command that it is to run.
    trampoline: Option<(Trampoline, String)>,
    /// With its limit.
    group: Option<(DriverGroup, u64)>,
}

impl Enclosure {
    /// And the command that starts `program` in it.
    pub fn around(
        driver: &str,
        program: &Path,
        version: &Version,
        config: &Config,
        Launcher { home, cgroups, .. }: &Launcher,
    ) -> io::Result<(Command, Self)> {
        let (reach, Terms { sandbox, grant }) = (builtin::reach(driver), Terms::of(driver, config));
        let grants = || config.agents.values().map(|agent| &agent.grant);
        let plan = Plan {
            driver: driver.to_owned(),
            settings: version.setup.settings.clone(),
            program: program.into(),
            command: version.command.clone(),
            folder: version.setup.folder.clone().into(),
            state_folder: folder_of(driver, home).into(),
            state: home.state.clone().into(),
            config_file: config.file.clone().map(Into::into),
            workspaces: grants().map(|grant| grant.workspace.clone()).collect(),
            writable: grants().flat_map(Grant::writable_roots).map(Into::into).collect(),
            grant,
        };

        let mut enclosure = Self::default();
        let mut command = if sandbox && (reach.programs || !version.is_plain()) {
            let (command, trampoline) = Trampoline::prepare(&plan)?;
            enclosure.trampoline = Some((trampoline, version.command.join(" ")));
            command
        } else {
            let mut command = if sandbox { plan.confined(false)? } else { unconfined(&plan) };
            command.stdin(Stdio::null());
            command
        };
        for secret in grants().flat_map(|grant| &grant.credentials).filter(|_| !reach.credentials) {
            command.env_remove(&secret.env);
        }
        for (name, other) in config.drivers.iter().filter(|(name, _)| *name != driver) {
            if let Some(variable) = builtin::database_variable(name, &other.settings) {
                command.env_remove(variable);
            }
        }
        if let Some(bytes) = version.setup.memory {
            let (group, entrance) = cgroups.for_driver(driver, bytes)?.unzip();
            confine::limit_memory(&mut command, bytes, entrance);
            enclosure.group = group.map(|group| (group, bytes));
        }
        Ok((command, enclosure))
    }

    pub fn explain(self, status: ExitStatus) -> Ending {
        if let Some((trampoline, program)) = &self.trampoline
            && let Some(cause) = trampoline.failure()
        {
            return not_spawned(program, cause);
        }
        match (self.group, status.signal()) {
            (Some((group, limit)), _) if group.ran_out_of_memory() => Ending::OutOfMemory(limit),
            (_, Some(signal)) => Ending::Signal(signal),
            (_, None) => Ending::Code(status.code().unwrap_or(-1)),
        }
    }
}

fn unconfined(plan: &Plan) -> Command {
    let mut command = Command::new(&*plan.program);
    if let Some((name, arguments)) = plan.command.split_first() {
        command.arg0(name).args(arguments);
    }
    command
}
