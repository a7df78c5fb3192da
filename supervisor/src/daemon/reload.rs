//! Puts a configuration in force. A reload touches only what has changed, and a bad file nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::{Error, Result};
use futures_util::future::join_all;
use sd_notify::NotifyState;

use super::driver::Driver;
use super::host::{blocking, systemd};
use super::kernel::{DISABLED, Kernel, Member};
use super::machine::{Command, Event};
use super::records::Hook;

use crate::config::{self, Config, DriverConfig};
use crate::confine::Terms;

/// Reads the file again, and says what changed. Once begun, it ends even if nobody waits for it.
pub async fn reload(kernel: &Arc<Kernel>) -> Result<Vec<String>> {
    let kernel = kernel.clone();
    let task = tokio::spawn(async move {
        let _one_at_a_time = kernel.changing.lock().await;
        systemd::notify_reloading();
        let reloaded = read_and_apply(&kernel).await;
        systemd::notify(NotifyState::Ready);
        let records = &kernel.services.records;
        match &reloaded {
            Ok(changes) if changes.is_empty() => records.event("reloaded", "nothing changed"),
            Ok(changes) => records.event("reloaded", changes.join("; ")),
            Err(error) => records.event("reload_refused", &error.message),
        }
        reloaded
    });
    task.await.map_err(|cause| Error::internal(cause.to_string()))?
}

/// Puts all but the drivers in force.
pub async fn adopt(kernel: &Arc<Kernel>, config: Arc<Config>) -> Result<()> {
    let (owner, enrolling) = (kernel.clone(), config.clone());
    let enrolments = blocking(move || owner.state.enrol(&enrolling)).await?;
    let enrolments = enrolments.map_err(|error| Error::io(format!("{error:#}")))?;
    kernel.services.bus.ask(|directory| directory.enrol(enrolments)).await?;
    kernel.launcher.keepers.adopt(&config);
    kernel.door.adjust(&config);
    kernel.hook.send_replace(Hook::of(&config));
    for member in kernel.members().values() {
        member.driver.tell(Event::Tune(config.supervision));
    }
    kernel.config.send_replace(config);
    Ok(())
}

async fn read_and_apply(kernel: &Arc<Kernel>) -> Result<Vec<String>> {
    let (home, file) = (kernel.state.home.clone(), kernel.config_file.clone());
    let old = kernel.config();
    let new = blocking(move || config::load(&home, file.as_deref())).await?;
    let new =
        Arc::new(new.map_err(|error| Error::invalid(format!("{error}\nnothing was changed")))?);
    // The defaults might grant what the file did not, and would end its agents' sessions.
    if let (Some(file), None) = (&old.file, &new.file) {
        return Err(Error::not_found(format!(
            "{} is gone; put it back, or leave an empty file to get the defaults. Nothing was changed",
            file.display()
        )));
    }
    if let Some(name) = new.agents.keys().find(|name| kernel.occasions.has(name)) {
        return Err(Error::conflict(format!(
            "`agentsd mcp` or `agentsd run` has an agent called `{name}` just now; pick another \
             name. Nothing was changed"
        )));
    }
    adopt(kernel, new.clone()).await?;

    let mut changes = describe(&old, &new);
    let names: BTreeSet<String> =
        kernel.members().keys().chain(new.drivers.keys()).cloned().collect();
    let outcomes =
        join_all(names.iter().map(|name| reconcile(kernel, name, new.drivers.get(name)))).await;
    let mut failures = Vec::new();
    for (name, outcome) in names.iter().zip(outcomes) {
        match outcome {
            Ok(change) => changes.extend(change.map(|change| format!("driver {name} {change}"))),
            Err(error) => failures.push(format!("driver {name}: {}", error.message)),
        }
    }
    if failures.is_empty() {
        return Ok(changes);
    }
    Err(Error::conflict(format!("{}\nthe rest of the file is in force", failures.join("\n"))))
}

/// Brings one driver in line with its configuration, and says what that took.
async fn reconcile(
    kernel: &Arc<Kernel>,
    name: &str,
    new: Option<&DriverConfig>,
) -> Result<Option<String>> {
    let (Member { driver, config: old, terms: old_terms }, new) =
        match (kernel.member(name).ok(), new) {
            (Some(member), Some(new)) => (member, new),
            (Some(_), None) => {
                return kernel.remove_driver(name).await.map(|()| Some("removed".into()));
            }
            (None, Some(new)) => {
                return Ok(Some(first_start("added", kernel.add_driver(name, new).await?.await)));
            }
            (None, None) => return Ok(None),
        };
    let mut change = (old != *new).then(|| "changed".to_owned());
    let terms = Terms::of(name, &kernel.config());
    if new.enabled {
        // Against what runs, which a rollback may have taken back to earlier settings.
        let running = driver.inspect().await?.version;
        let version = if old.command != new.command || !old.enabled {
            Some(kernel.pin(kernel.versions.command_of(name, new.command.as_ref()), new).await?)
        } else {
            let setup = kernel.setup(new);
            (running.setup != setup || terms != old_terms)
                .then(|| Arc::new(running.with_setup(setup)))
        };
        if let Some(version) = version {
            let replaced = driver.command(Command::Replace(version)).await;
            if replaced.is_err() && terms != old_terms {
                start_afresh(&driver).await?;
                kernel.members().entry(name.to_owned()).and_modify(|it| it.terms = terms.clone());
            }
            replaced?;
            change = Some("replaced".into());
        }
        if !old.enabled {
            change = Some(first_start("enabled", driver.command(Command::Start).await));
        }
    } else if old.enabled {
        driver.command(Command::Stop { reason: DISABLED.into() }).await?;
        change = Some("disabled".into());
    }
    kernel.members().insert(name.to_owned(), Member { driver, config: new.clone(), terms });
    Ok(change)
}

/// Better a driver that fails than one that keeps a reach which was taken away.
async fn start_afresh(driver: &Driver) -> Result<()> {
    if driver.inspect().await?.status.state != State::Stopped {
        driver.command(Command::Stop { reason: "its confinement has changed".into() }).await?;
        let _ = driver.command(Command::Start).await;
    }
    Ok(())
}

/// A driver that fails its first start is configured all the same, and goes on trying.
fn first_start(change: &str, started: Result<()>) -> String {
    started.map_or_else(|error| format!("{change}, but {}", error.message), |()| change.to_owned())
}

fn describe(old: &Config, new: &Config) -> Vec<String> {
    let names: BTreeSet<_> = old.agents.keys().chain(new.agents.keys()).collect();
    let agents =
        names.into_iter().filter_map(|name| match (old.agents.get(name), new.agents.get(name)) {
            (None, _) => Some(format!("agent {name} added")),
            (_, None) => Some(format!("agent {name} removed")),
            (old, new) => (old != new).then(|| format!("agent {name} changed")),
        });
    let supervision = (old.supervision, &old.on_event) != (new.supervision, &new.on_event);
    agents.chain(supervision.then(|| "supervision changed".to_owned())).collect()
}
