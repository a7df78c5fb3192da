//! The systemd that runs the service, through its own tools.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::Scope;
use super::units::SERVICE;
use crate::cli::failure::{Exit, Failure, Outcome};

const SYSUSERS_LINE: &str = include_str!("../../../../systemd/sysusers.conf");
const PACKAGED_UNITS: &str = "/usr/lib/systemd/system";

pub struct Manager {
    pub scope: Scope,
    /// `/etc`, or what the user's manager takes for `~/.config`.
    configuration: PathBuf,
}

impl Manager {
    /// Fails unless the manager runs, and this user may command it.
    pub fn reach(scope: Scope) -> Outcome<Self> {
        if !Path::new("/run/systemd/system").is_dir() {
            return Err(Failure::failed(
                "systemd does not run this machine; have its init or your container run \
                 `agentsd serve`",
            ));
        }
        if scope == Scope::System && !rustix::process::geteuid().is_root() {
            return Err(Failure::new(
                Exit::NotPermitted,
                "the system service needs root; use sudo, or --user for a service of your own",
            ));
        }
        let configuration = match scope {
            Scope::System => "/etc".into(),
            Scope::User => user_configuration()?,
        };
        Ok(Self { scope, configuration })
    }

    pub fn unit_file(&self, unit: &str) -> PathBuf {
        let folder = if self.scope == Scope::User { "systemd/user" } else { "systemd/system" };
        self.configuration.join(folder).join(unit)
    }

    /// Units of ours would hide a package's, and with them each of its upgrades.
    pub fn has_packaged_units(&self) -> bool {
        self.scope == Scope::System && Path::new(PACKAGED_UNITS).join(SERVICE).exists()
    }

    pub fn environment_file(&self) -> PathBuf {
        self.configuration.join("agentsd/environment")
    }

    pub fn systemctl(&self, arguments: &[&str]) -> Outcome<String> {
        run("systemctl", &[self.flags(), arguments].concat())
    }

    pub fn property(&self, unit: &str, name: &str) -> Outcome<String> {
        self.systemctl(&["show", "--value", "--property", name, unit])
    }

    /// What the daemon wrote in its last run, as far as the journal tells.
    pub fn last_words(&self) -> String {
        let lines = self.property(SERVICE, "InvocationID").and_then(|run_id| {
            let filter = format!("_SYSTEMD_INVOCATION_ID={run_id}");
            run("journalctl", &["--quiet", "--output=cat", "--lines=10", &filter])
        });
        lines.unwrap_or_default()
    }

    /// Makes the service's user and group, unless they exist.
    pub fn add_service_user(&self) -> Outcome {
        run("systemd-sysusers", &["--inline", SYSUSERS_LINE.trim()]).map(drop)
    }

    /// `tool` as a person would type it for this manager.
    pub fn typed(&self, tool: &str) -> String {
        [&[tool], self.flags()].concat().join(" ")
    }

    fn flags(&self) -> &'static [&'static str] {
        if self.scope == Scope::User { &["--user"] } else { &[] }
    }
}

/// Asked of the manager, since it may not share this shell's `XDG_CONFIG_HOME`.
fn user_configuration() -> Outcome<PathBuf> {
    let searched = run("systemctl", &["--user", "show", "--value", "--property", "UnitPath"]);
    let searched = searched.map_err(|Failure { message, .. }| {
        Failure::failed(format!(
            "{message}\nthis user's systemd is out of reach, as it is after su or sudo; log in as \
             the user, or run `loginctl enable-linger` and set XDG_RUNTIME_DIR"
        ))
    })?;
    let folders = shlex::split(&searched).unwrap_or_default();
    let first = folders.iter().find_map(|folder| folder.strip_suffix("/systemd/user.control"));
    first.map(PathBuf::from).ok_or_else(|| {
        Failure::failed(format!("cannot tell where this user's units go, among {searched}"))
    })
}

fn run(tool: &str, arguments: &[&str]) -> Outcome<String> {
    let output = Command::new(tool).args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|cause| Failure::io(format!("cannot run {tool}"), &cause))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if !output.status.success() {
        let (arguments, complaint) = (arguments.join(" "), text(&output.stderr));
        return Err(Failure::failed(format!("`{tool} {arguments}` failed: {complaint}")));
    }
    Ok(text(&output.stdout))
}
