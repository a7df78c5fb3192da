//! `agentsd service install`. Each step does only what is not yet done, so it also upgrades.

use std::os::unix::net::UnixStream;
use std::path::Path;

use agentsd_runtime::home::Home;
use nix::unistd::{User, geteuid};

use super::manager::Manager;
use super::program::Program;
use super::units::{self, SERVICE, SOCKET};
use super::{Scope, files, say};
use crate::cli::failure::{Failure, Outcome};
use crate::config;

const SERVICE_USER: &str = "agentsd";
const ENVIRONMENT: &str = include_str!("../../../../systemd/environment");

pub fn run(manager: &Manager, home: &Home) -> Outcome {
    let program = Program::for_service(manager.scope)?;
    check_the_way_is_clear(manager, home)?;

    if manager.scope == Scope::System {
        let is_new = !matches!(User::from_name(SERVICE_USER), Ok(Some(_)));
        manager.add_service_user()?;
        if is_new {
            say(&format!("added the user and the group {SERVICE_USER}"))?;
        }
    }
    copy_if_needed(&program)?;
    wrote(&home.config, |path| files::put_if_missing(path, config::STARTER.as_bytes(), 0o644))?;
    let secrets = manager.environment_file();
    wrote(&secrets, |path| files::put_if_missing(path, ENVIRONMENT.as_bytes(), 0o600))?;

    let service = units::service(manager.scope, &program.path, home);
    let mut changed = Vec::new();
    for (unit, text) in [(SOCKET, units::socket(manager.scope)), (SERVICE, service)] {
        if wrote(&manager.unit_file(unit), |path| files::put(path, text.as_bytes(), 0o644))? {
            changed.push(unit);
        }
    }
    manager.systemctl(&["daemon-reload"])?;
    manager.systemctl(&["enable", SOCKET, SERVICE])?;
    start(manager, &program, changed)?;
    say(&next_steps(manager, home))
}

/// All that can be known to fail, before anything is changed.
fn check_the_way_is_clear(manager: &Manager, home: &Home) -> Outcome {
    if manager.has_packaged_units() {
        return Err(Failure::failed(
            "the package agentsd has installed the system service already; start it with \
             `systemctl enable --now agentsd`, or remove the package first",
        ));
    }
    for unit in [SOCKET, SERVICE] {
        files::has_our_unit(&manager.unit_file(unit))?;
    }
    config::load(home, None)?;
    let is_ours = manager.property(SOCKET, "ActiveState")? == "active";
    if !is_ours && UnixStream::connect(&home.socket).is_ok() {
        return Err(Failure::failed(format!(
            "a daemon already listens at {}; stop it with `agentsd stop` first",
            home.socket.display()
        )));
    }
    Ok(())
}

fn copy_if_needed(Program { path, original }: &Program) -> Outcome {
    let Some(original) = original else { return Ok(()) };
    let from = original.display();
    let bytes = std::fs::read(original);
    let bytes = bytes.map_err(|cause| Failure::io(format!("cannot read {from}"), &cause))?;
    if files::put(path, &bytes, 0o755)? {
        let to = path.display();
        say(&format!("copied {from} to {to}, where anyone can run it and only root change it"))?;
    }
    Ok(())
}

fn wrote(path: &Path, write: impl FnOnce(&Path) -> Outcome<bool>) -> Outcome<bool> {
    let changed = write(path)?;
    if changed {
        say(&format!("wrote {}", path.display()))?;
    }
    Ok(changed)
}

/// Leaves a daemon alone that runs this program under these units. A socket that has not changed
/// stays open through a restart, so that clients wait and are not refused.
fn start(manager: &Manager, program: &Program, changed: Vec<&str>) -> Outcome {
    let pid = manager.property(SERVICE, "MainPID")?;
    let (command, done) = match pid.as_str() {
        "0" => ("restart", "enabled and started"),
        _ if changed.is_empty() && program.is_run_by(&pid) => ("start", "already running:"),
        _ => ("restart", "restarted"),
    };
    let units = if changed.contains(&SOCKET) { &[SOCKET, SERVICE][..] } else { &[SERVICE] };
    if let Err(failure) = manager.systemctl(&[&[command], units].concat()) {
        let words = Some(manager.last_words()).filter(|words| !words.is_empty());
        return Err(Failure::failed(format!(
            "the service is installed, but did not start:\n{}\nsystemd goes on trying; follow it \
             with `{} -fu agentsd`",
            words.unwrap_or(failure.message),
            manager.typed("journalctl"),
        )));
    }
    say(&format!("{done} {SERVICE} ({})", manager.property(SERVICE, "StatusText")?))
}

fn next_steps(manager: &Manager, home: &Home) -> String {
    let (config, secrets) = (home.config.display(), manager.environment_file());
    let sudo = if manager.scope == Scope::System { "sudo " } else { "" };
    let (systemctl, journalctl) = (manager.typed("systemctl"), manager.typed("journalctl"));
    let mut steps = vec![
        ("look at it", format!("{sudo}agentsd status")),
        ("read its log", format!("{sudo}{journalctl} -u agentsd")),
        ("configure it", format!("edit {config}, then {sudo}{systemctl} reload agentsd")),
        ("give it secrets", format!("edit {}, then restart it", secrets.display())),
    ];
    match manager.scope {
        Scope::System => {
            steps.push(("share its status", format!("sudo usermod -aG {SERVICE_USER} USER")));
        }
        Scope::User if !lingers() => {
            steps.push(("outlast logout", "loginctl enable-linger".into()))
        }
        Scope::User => {}
    }
    let lines = steps.iter().map(|(aim, how)| format!("\n  {aim:18}{how}"));
    format!("\nNext:{}", lines.collect::<String>())
}

fn lingers() -> bool {
    let user = User::from_uid(geteuid()).ok().flatten();
    user.is_some_and(|user| Path::new("/var/lib/systemd/linger").join(user.name).exists())
}
