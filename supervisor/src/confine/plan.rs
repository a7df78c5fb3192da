//! From the configuration to a driver's cage.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use agentsd_runtime::grant::{Exceptions, Layout, SYSTEM_FOLDERS};
use agentsd_runtime::{Any, FilePath, Grant};
use rustix::thread::CapabilitySet;
use serde::{Deserialize, Serialize};

use super::cage::Cage;
use super::desktop::Ways;
use super::files::{CONNECT, READ, RUN, Rules, WRITE};
use super::needs::{Needs, python_user_base};
use super::offer::{LANDLOCK_TRUNCATES, OFFER};
use super::seccomp::{Filter, Liberties};
use super::{Files, Reach};
use crate::builtin;
use crate::config::Config;
use crate::disk::is_in_system_folders;

const DEVICES: [&str; 3] = ["/dev/random", "/dev/urandom", "/dev/zero"];
/// Where a language's runtime learns about itself and the machine.
const FOR_RUNTIMES: [&str; 2] = ["/proc", "/sys/devices/system/cpu"];
const RESOLVER: &str = "/etc/resolv.conf";
/// They would lead a plugin out of the home that it is given.
const XDG_HOMES: [&str; 4] =
    ["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"];

/// What the configuration says of one driver's confinement. No running process can take on new ones.
#[derive(Clone, PartialEq)]
pub struct Terms {
    pub sandbox: bool,
    /// For a plugin with an `agent`: the part of that grant that is about files.
    pub grant: Option<Grant>,
}

/// All that it takes to start one confined process.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub driver: String,
    pub settings: Any,
    pub program: FilePath,
    /// Never empty. The first word is the name that `program` runs under.
    pub command: Vec<String>,
    /// Where it runs.
    pub folder: FilePath,
    /// The driver's own.
    pub state_folder: FilePath,
    /// The daemon's, with the tokens in it.
    pub state: FilePath,
    pub config_file: Option<FilePath>,
    /// Of all agents.
    pub workspaces: Vec<FilePath>,
    /// The roots in which any agent can write.
    pub writable: Vec<FilePath>,
    pub grant: Option<Grant>,
}

impl Terms {
    pub fn of(driver: &str, config: &Config) -> Self {
        let own = config.drivers.get(driver);
        let sandbox = own.is_none_or(|own| own.sandbox);
        let agent = own.and_then(|own| config.agents.get(own.agent.as_ref()?));
        let grant = agent.filter(|_| sandbox && builtin::find(driver).is_none()).map(|agent| {
            let Grant { workspace, read, write, hide, protect, reserved, .. } = agent.grant.clone();
            Grant { workspace, read, write, hide, protect, reserved, ..Grant::default() }
        });
        Self { sandbox, grant }
    }
}

impl Plan {
    /// The command that starts the driver in its cage. With `names_files` it looks at each of the
    /// arguments, and so may block.
    pub fn confined(&self, names_files: bool) -> io::Result<Command> {
        let (reach, files) = builtin::reach_under(&self.driver, &self.settings);
        let (name, arguments) = self.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let named = if names_files { arguments } else { &[] };
        let mut needs = Needs::of(&self.program, named, &self.folder);
        needs.add_named_by(reach.reads_named_by);
        let programs = reach.programs || needs.is_wrapped();
        let (ways, tool) = (Ways::to(reach.servers), reach.find_tool());
        let starts_processes = programs || tool.is_some();
        tool.into_iter().for_each(|tool| needs.add_tool(tool));
        needs.readable.extend(ways.cookies.iter().filter(|cookie| cookie.is_file()).cloned());
        needs.readable.extend(files.iter().map(|file| self.folder.join(file)));
        if names_files {
            needs.distrust_links_in(
                self.writable.iter().flat_map(|root| root.canonicalize()).collect(),
            );
        }

        let liberties = Liberties {
            network: reach.network || !ways.tcp_ports.is_empty(),
            local_sockets: reach.local_sockets || !ways.sockets.is_empty() || ways.abstract_sockets,
            programs: starts_processes,
            metadata: programs || reach.files == Files::All,
            truncation: reach.files == Files::All || OFFER.landlock >= LANDLOCK_TRUNCATES,
        };
        let cage = Cage {
            ruleset: self.rules(reach, &needs, &ways, programs)?.into_ruleset()?,
            filter: OFFER.seccomp.then(|| Filter::for_driver(&liberties)),
            capabilities: reach.capabilities | self.passage(&needs, &ways),
        };

        let mut command = Command::new(&*self.program);
        command.arg0(name).args(arguments);
        if programs && reach.files == Files::StateFolder {
            command.env("TMPDIR", &*self.state_folder);
        }
        if reach.programs {
            command.env("HOME", &*self.state_folder);
            command.envs(python_user_base().map(|base| ("PYTHONUSERBASE", base)));
            XDG_HOMES.iter().for_each(|variable| _ = command.env_remove(variable));
        }
        cage.close_around(&mut command);
        Ok(command)
    }

    fn rules(
        &self,
        reach: &Reach,
        needs: &Needs,
        ways: &Ways,
        programs: bool,
    ) -> io::Result<Rules> {
        let (read, write) = if programs { (RUN, RUN | WRITE) } else { (READ, WRITE) };
        let mut rules =
            if reach.files == Files::All { Rules::all_files() } else { Rules::no_files() };
        match reach.files {
            Files::None => {}
            Files::StateFolder => rules.allow(&*self.state_folder, write),
            Files::All => rules.allow("/", write),
        }
        rules.allow("/dev/null", WRITE);
        if reach.local_sockets {
            rules.allow("/", CONNECT);
        }
        for socket in ways.sockets.iter().filter(|socket| !socket.is_dir()) {
            rules.allow(socket, CONNECT);
        }
        if ways.abstract_sockets {
            rules.allow_abstract_sockets();
        }
        rules.allow_only_ports(&ways.tcp_ports);
        let for_runtimes = FOR_RUNTIMES.iter().filter(|_| programs);
        for path in DEVICES.iter().chain(reach.reads).chain(for_runtimes) {
            rules.allow(path, READ);
        }

        // A home or a workspace may well lie under /opt or /usr.
        let state = self.state.canonicalize()?;
        let is_system = |path: &&FilePath| path.parent().is_some_and(is_in_system_folders);
        let closed = self.workspaces.iter().filter(is_system).flat_map(|it| it.canonicalize());
        let closed: Vec<_> = closed.chain([state.clone()]).collect();
        for folder in SYSTEM_FOLDERS {
            rules.allow_around(folder.as_ref(), read, &closed);
        }

        rules.allow(&*self.program, RUN);
        let config_file = self.config_file.iter().flat_map(|file| file.canonicalize());
        let reserved: Vec<_> = config_file.chain([state.clone()]).collect();
        let resolver = (reach.network || !ways.tcp_ports.is_empty()).then(resolver_place).flatten();
        let to_run = needs.programs.iter().chain(&needs.loaders).map(|path| (path, RUN));
        let to_read = needs.readable.iter().chain(&resolver).map(|path| (path, read));
        for (path, rights) in to_run.chain(to_read) {
            if path.canonicalize().is_ok_and(|path| !path.starts_with(&state)) {
                rules.allow_around(path, rights, &reserved);
            }
        }

        if let Some(grant) = &self.grant {
            let exceptions = Exceptions::compile(grant).map_err(io::Error::other)?;
            for root in Layout::survey(grant, &exceptions, false).roots {
                rules.allow(root.path, if root.writable { write } else { read });
            }
        }
        Ok(rules)
    }

    /// What root keeps in order to pass through other users' folders, if any lie on its way.
    fn passage(&self, needs: &Needs, ways: &Ways) -> CapabilitySet {
        let is_foreign = |path: &Path| path.metadata().is_ok_and(|file| file.uid() != 0);
        let needed = needs.programs.iter().chain(&needs.readable).chain(&ways.sockets);
        let mut folders =
            needed.map(PathBuf::as_path).chain([&*self.state_folder]).flat_map(Path::ancestors);
        let is_root = rustix::process::geteuid().is_root();
        match is_root && (self.grant.is_some() || folders.any(is_foreign)) {
            true => CapabilitySet::DAC_OVERRIDE,
            false => CapabilitySet::empty(),
        }
    }
}

/// The folder that the resolver's file leads into, since a rule on the file would end with the
/// next change of network. One such as /run holds too much else.
fn resolver_place() -> Option<PathBuf> {
    let file = Path::new(RESOLVER).canonicalize().ok()?;
    let folder = file.parent().filter(|folder| folder.components().count() > 2);
    Some(folder.unwrap_or(&file).to_owned())
}
