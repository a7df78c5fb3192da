//! The daemon's parts, as the operator's calls and the root need them: the configuration in force,
//! and the set of drivers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use agentsd_runtime::syscalls::family_of;
use agentsd_runtime::{Error, Result, text};
use parking_lot::{Mutex, MutexGuard};
use ractor::{ActorCell, ActorId};
use tokio::sync::{Notify, watch};

use super::driver::{Blueprint, Driver, Launcher};
use super::host::blocking;
use super::host::socket::Door;
use super::host::state::{StateFolder, folder_of, make_private_folder};
use super::machine::Command;
use super::occasions::Occasions;
use super::records::Hook;
use super::session::Services;
use super::version::{Program, Setup, Version, Versions};
use crate::config::{Config, DriverConfig, Supervision};
use crate::confine::Terms;

pub struct Kernel {
    pub began: Instant,
    pub root: ActorCell,
    pub state: StateFolder,
    pub services: Services,
    pub launcher: Arc<Launcher>,
    pub versions: Versions,
    pub door: Door,
    pub hook: watch::Sender<Option<Hook>>,
    /// The file given on the command line.
    pub config_file: Option<PathBuf>,
    pub config: watch::Sender<Arc<Config>>,
    /// Held through a reload, a token's rotation or an occasion's start, so that they do not interleave.
    pub changing: tokio::sync::Mutex<()>,
    pub drivers: Mutex<BTreeMap<String, Member>>,
    pub occasions: Occasions,
    pub stop_requested: Notify,
}

/// A driver that the configuration names.
#[derive(Clone)]
pub struct Member {
    pub driver: Driver,
    /// The configuration that it has taken on, which a failed reload leaves behind the file's.
    pub config: DriverConfig,
    /// Those that its processes were started under.
    pub terms: Terms,
}

pub const DISABLED: &str = "it is disabled in the configuration";

impl Kernel {
    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    pub fn members(&self) -> MutexGuard<'_, BTreeMap<String, Member>> {
        self.drivers.lock()
    }

    pub fn member(&self, name: &str) -> Result<Member> {
        let members = self.members();
        members.get(name).cloned().ok_or_else(|| {
            let hint = text::suggest(name, members.keys().map(String::as_str));
            Error::not_found(format!("there is no driver {}; {hint}", text::quote(name)))
        })
    }

    pub fn name_of(&self, actor: ActorId) -> Option<String> {
        self.members()
            .iter()
            .find(|(_, member)| member.driver.id() == actor)
            .map(|(name, _)| name.clone())
    }

    pub fn state_dir(&self, driver: &str) -> PathBuf {
        folder_of(driver, &self.state.home)
    }

    /// Puts a driver on the bus and sets it going. The future that this gives ends with its first start.
    pub async fn add_driver(
        self: &Arc<Self>,
        name: &str,
        config: &DriverConfig,
    ) -> Result<impl Future<Output = Result<()>> + use<>> {
        let command = self.versions.command_of(name, config.command.as_ref());
        // A program that is not there yet is no reason not to serve: its driver fails and retries.
        let version = self.pin(command.clone(), config).await.unwrap_or_else(|_| {
            let program = Program::OnDisk(command.first().map(PathBuf::from).unwrap_or_default());
            Arc::new(Version::unpinned(command, self.setup(config), program))
        });
        let folder = self.state_dir(name);
        if let Err(cause) = blocking(move || make_private_folder(&folder)).await? {
            tracing::warn!(driver = name, "cannot make its state folder: {cause}");
        }
        let first =
            if config.enabled { Command::Start } else { Command::Stop { reason: DISABLED.into() } };
        let terms = Terms::of(name, &self.config());
        let (driver, started) =
            self.attach(name, version, self.config().supervision, first).await?;
        self.members().insert(name.to_owned(), Member { driver, config: config.clone(), terms });
        Ok(started)
    }

    /// Makes a driver's actor, gives it its first command, and routes its family to it.
    pub async fn attach(
        &self,
        name: &str,
        version: Arc<Version>,
        tuning: Supervision,
        first: Command,
    ) -> Result<(Driver, impl Future<Output = Result<()>> + use<>)> {
        let blueprint = Blueprint {
            name: name.to_owned(),
            version,
            tuning,
            state_dir: self.state_dir(name),
            services: self.services.clone(),
            launcher: self.launcher.clone(),
            config: self.config.subscribe(),
        };
        let driver = Driver::spawn(blueprint, self.root.clone()).await?;
        let (name, routed) = (name.to_owned(), driver.clone());
        self.services.bus.tell(|directory| directory.add_driver(name, routed));
        let done = driver.command(first);
        Ok((driver, done))
    }

    pub async fn remove_driver(&self, name: &str) -> Result<()> {
        let Member { driver, .. } = self.member(name)?;
        driver.command(Command::Stop { reason: "it has left the configuration".into() }).await?;
        self.members().remove(name);
        let name = name.to_owned();
        self.services.bus.ask(move |directory| directory.remove_driver(&name)).await?;
        driver.end();
        Ok(())
    }

    /// A version from `command` as it is on disk now.
    pub async fn pin(
        self: &Arc<Self>,
        command: Vec<String>,
        config: &DriverConfig,
    ) -> Result<Arc<Version>> {
        let (kernel, setup) = (self.clone(), self.setup(config));
        let doing =
            format!("cannot run {}", text::quote(command.first().map_or("", String::as_str)));
        let version = blocking(move || kernel.versions.pin(command, setup)).await?;
        version.map(Arc::new).map_err(|cause| Error::from_io(doing, cause))
    }

    pub fn setup(&self, config: &DriverConfig) -> Setup {
        let folder = self.config().folder.clone();
        Setup { folder, settings: config.settings.clone(), memory: config.memory }
    }

    /// The drivers in waves, each drained before any that it may call. Those that may call each
    /// other share a wave.
    pub fn in_draining_order(&self) -> Vec<Vec<(String, Driver)>> {
        let config = self.config();
        let may_call = |caller: &str, family: &str| {
            let agent = config.drivers.get(caller).and_then(|driver| driver.agent.as_ref());
            let agent = agent.and_then(|agent| config.agents.get(agent));
            agent.is_some_and(|agent| {
                agent
                    .whitelist
                    .allow()
                    .chain(agent.whitelist.ask())
                    .any(|pattern| reaches(pattern, family))
            })
        };
        let members = self.members();
        let mut left: Vec<_> =
            members.iter().map(|(name, member)| (name.clone(), member.driver.clone())).collect();
        let mut waves = Vec::new();
        while !left.is_empty() {
            let names: Vec<String> = left.iter().map(|(name, _)| name.clone()).collect();
            let others = |name: &str, test: &dyn Fn(&str) -> bool| {
                names.iter().any(|other| other != name && test(other))
            };
            let is_called = |name: &str| others(name, &|other| may_call(other, name));
            let is_circle = names.iter().all(|name| is_called(name));
            let goes = |name: &str| match is_circle {
                true => others(name, &|other| may_call(name, other)),
                false => !is_called(name),
            };
            waves.push(left.extract_if(.., |(name, _)| goes(name)).collect());
        }
        waves
    }
}

/// Whether `pattern` can match a call of `family`.
fn reaches(pattern: &str, family: &str) -> bool {
    let begins = |(start, _): (&str, _)| family.starts_with(start);
    family_of(pattern) == family || pattern.split_once('*').is_some_and(begins)
}
