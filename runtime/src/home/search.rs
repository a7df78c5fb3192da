//! Finds a daemon's home, and who to be there, from the environment.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::{DEFAULT_AGENT, Home, SOCKET, absolute};
use crate::client::Endpoint;
use crate::{Error, Result};

/// All that the search depends on, so that tests can make their own.
pub struct Surroundings {
    variables: Vec<(OsString, OsString)>,
    user_home: Option<PathBuf>,
    /// `/run/user/UID`.
    login_runtime: PathBuf,
    system: Home,
}

impl Surroundings {
    pub fn of_this_process() -> Self {
        Self {
            variables: env::vars_os().collect(),
            user_home: env::home_dir().filter(|home| home.is_absolute()),
            login_runtime: format!("/run/user/{}", rustix::process::geteuid().as_raw()).into(),
            system: Home::system(),
        }
    }

    pub fn daemon(&self, explicit: Option<&Path>) -> Result<Home> {
        if let Some(dir) = explicit.or(self.path("AGENTSD_HOME")) {
            return Ok(Home::under(dir));
        }
        self.layout(|name| env::split_paths(self.path(name)?).find(|dir| dir.is_absolute()))
    }

    pub fn client(&self, explicit: Option<&Path>) -> Result<Home> {
        if let Some(dir) = explicit {
            return Ok(Home::under(dir));
        }
        let homes = self.candidates();
        if let Some(socket) = self.path("AGENTSD_SOCKET").map(absolute) {
            let home = homes.iter().find(|home| home.socket == socket).unwrap_or(&homes[0]);
            return Ok(Home { socket, ..home.clone() });
        }
        let present: Vec<_> = homes.iter().filter(|home| home.socket.exists()).collect();
        // A killed daemon leaves its socket behind, and that must not hide a living one.
        let living = present.iter().find(|home| present.len() == 1 || listens(&home.socket));
        Ok(living.copied().unwrap_or(&homes[0]).clone())
    }

    /// Where a daemon may be, the likeliest first. Never empty.
    fn candidates(&self) -> Vec<Home> {
        if let Some(dir) = self.path("AGENTSD_HOME") {
            return vec![Home::under(dir)];
        }
        let mut homes = Vec::new();
        // This process may have inherited systemd's variables from some other service.
        for home in [self.daemon(None), self.layout(|_| None)].into_iter().flatten() {
            let sockets = [
                Some(home.socket.clone()),
                fs::read_link(home.socket_record()).ok(),
                private(&self.login_runtime).map(|dir| dir.join("agentsd").join(SOCKET)),
                Some(home.state.with_file_name(SOCKET)),
            ];
            for socket in sockets.into_iter().flatten() {
                if homes.iter().all(|known: &Home| known.socket != socket) {
                    homes.push(Home { socket, ..home.clone() });
                }
            }
        }
        homes.push(self.system.clone());
        homes
    }

    /// The XDG folders, but for those that `systemd` names.
    fn layout(&self, systemd: impl Fn(&str) -> Option<PathBuf>) -> Result<Home> {
        let xdg = |name, default| {
            let base = self.path(name).filter(|dir| dir.is_absolute()).map(Path::to_owned);
            Some(base.or_else(|| Some(self.user_home.as_ref()?.join(default)))?.join("agentsd"))
        };
        let state = systemd("STATE_DIRECTORY").or_else(|| xdg("XDG_STATE_HOME", ".local/state"));
        let state = state.ok_or_else(|| {
            Error::invalid("this user has no home folder; name one with --home or AGENTSD_HOME")
        })?;
        let configuration =
            systemd("CONFIGURATION_DIRECTORY").or_else(|| xdg("XDG_CONFIG_HOME", ".config"));
        let runtime = systemd("RUNTIME_DIRECTORY").or_else(|| {
            let dir = self.path("XDG_RUNTIME_DIR").and_then(private);
            Some(dir.or_else(|| private(&self.login_runtime))?.join("agentsd"))
        });
        let [configuration, runtime] =
            [&configuration, &runtime].map(|dir| dir.as_ref().unwrap_or(&state));
        Ok(Home::spread(configuration, runtime, &state))
    }

    pub fn endpoint(&self, home: &Home, agent: Option<&str>) -> Result<Endpoint> {
        let agent = agent.map(str::to_owned).or_else(|| self.text("AGENTSD_AGENT"));
        let agent = agent.or_else(|| home.only_agent());
        let endpoint = home.endpoint_of(agent.as_deref().unwrap_or(DEFAULT_AGENT))?;
        Ok(Endpoint { token: self.text("AGENTSD_TOKEN").or(endpoint.token), ..endpoint })
    }

    /// An empty variable counts as unset.
    fn path(&self, name: &str) -> Option<&Path> {
        let (_, value) = self.variables.iter().find(|(key, _)| key == name)?;
        (!value.is_empty()).then(|| Path::new(value))
    }

    fn text(&self, name: &str) -> Option<String> {
        Some(self.path(name)?.to_string_lossy().trim().to_owned())
    }
}

/// `dir`, unless someone else could plant a socket in it. After `su`, `XDG_RUNTIME_DIR` is another
/// user's, and in containers it is often `/tmp`.
fn private(dir: &Path) -> Option<&Path> {
    let metadata = fs::metadata(dir).ok()?;
    let ours = metadata.uid() == rustix::process::geteuid().as_raw();
    (dir.is_absolute() && metadata.is_dir() && ours && metadata.mode() & 0o002 == 0).then_some(dir)
}

fn listens(socket: &Path) -> bool {
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let knock = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)
        .and_then(|probe| net::connect(probe, &SocketAddrUnix::new(socket)?));
    matches!(knock, Ok(()) | Err(Errno::AGAIN | Errno::ACCESS))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::net::UnixListener;

    use super::*;

    struct Machine(tempfile::TempDir);

    impl Machine {
        fn with_folders(folders: &[&str]) -> Self {
            let machine = Self(tempfile::tempdir().unwrap());
            folders.iter().for_each(|folder| fs::create_dir_all(machine.at(folder)).unwrap());
            machine
        }

        fn at(&self, path: &str) -> PathBuf {
            self.0.path().join(path)
        }

        /// A value that starts with `/` is a path on this machine.
        fn seen_with(&self, variables: &[(&str, &str)]) -> Surroundings {
            let value =
                |text: &str| text.strip_prefix('/').map_or(text.into(), |path| self.at(path));
            Surroundings {
                variables: variables.iter().map(|(k, v)| (k.into(), value(v).into())).collect(),
                user_home: Some(self.at("me")),
                login_runtime: self.at("login"),
                system: Home::under(self.at("system")),
            }
        }
    }

    fn serve(home: &Home) -> UnixListener {
        fs::create_dir_all(home.socket.parent().unwrap()).unwrap();
        fs::create_dir_all(home.state.join("tokens")).unwrap();
        UnixListener::bind(&home.socket).unwrap()
    }

    #[test]
    fn the_flag_beats_the_variable_which_beats_systemd_which_beats_xdg() {
        let machine = Machine::with_folders(&[]);
        let all = [("AGENTSD_HOME", "/a"), ("STATE_DIRECTORY", "/b"), ("XDG_STATE_HOME", "/c")];
        let state = |skip, flag| machine.seen_with(&all[skip..]).daemon(flag).unwrap().state;
        assert_eq!(state(0, Some(Path::new("/flag"))), Path::new("/flag/state"));
        assert_eq!(state(0, None), machine.at("a/state"));
        assert_eq!(state(1, None), machine.at("b/state"));
        assert_eq!(state(2, None), machine.at("c/agentsd/state"));
        assert_eq!(state(3, None), machine.at("me/.local/state/agentsd/state"));
    }

    #[test]
    fn the_socket_is_never_in_a_shared_folder() {
        let machine = Machine::with_folders(&["tmp"]);
        fs::set_permissions(machine.at("tmp"), fs::Permissions::from_mode(0o1777)).unwrap();
        let home = machine.seen_with(&[("XDG_RUNTIME_DIR", "/tmp")]).daemon(None).unwrap();
        assert_eq!(home.socket, machine.at("me/.local/state/agentsd/agentsd.sock"));
    }

    #[test]
    fn a_client_with_a_stripped_environment_finds_the_socket() {
        for runtime in ["/login", "/elsewhere", "/missing"] {
            let machine = Machine::with_folders(&["login", "elsewhere"]);
            let home = machine.seen_with(&[("XDG_RUNTIME_DIR", runtime)]).daemon(None).unwrap();
            let _daemon = serve(&home);
            home.record_socket().unwrap();
            assert_eq!(machine.seen_with(&[]).client(None).unwrap(), home);
        }
    }

    #[test]
    fn a_client_prefers_the_users_daemon_while_it_lives() {
        let machine = Machine::with_folders(&[]);
        let seen = machine.seen_with(&[]);
        let user = seen.daemon(None).unwrap();
        assert_eq!(seen.client(None).unwrap(), user);
        let (_system_daemon, user_daemon) = (serve(&seen.system), serve(&user));
        assert_eq!(seen.client(None).unwrap(), user);
        drop(user_daemon);
        // A file that refuses connections, as a stale socket does, but that no child can inherit.
        fs::remove_file(&user.socket).and_then(|()| fs::write(&user.socket, "")).unwrap();
        assert_eq!(seen.client(None).unwrap(), seen.system);
    }

    #[test]
    fn the_socket_variable_yields_only_to_the_flag() {
        let machine = Machine::with_folders(&[]);
        let seen = machine.seen_with(&[("AGENTSD_HOME", "/a"), ("AGENTSD_SOCKET", "/s")]);
        assert_eq!(seen.client(None).unwrap().socket, machine.at("s"));
        assert_eq!(seen.client(Some("/flag".as_ref())).unwrap(), Home::under("/flag"));
    }

    #[test]
    fn picks_the_agent_and_its_token() {
        let machine = Machine::with_folders(&["state/tokens"]);
        let home = Home::under(machine.at(""));
        let who = |variables: &[(&str, &str)], agent| {
            let endpoint = machine.seen_with(variables).endpoint(&home, agent).unwrap();
            format!("{} {}", endpoint.agent, endpoint.token.as_deref().unwrap_or("-"))
        };
        fs::write(home.token_file("coder"), "secret\n").unwrap();
        assert_eq!(who(&[], None), "default -");
        fs::write(home.agents_file(), "coder\n").unwrap();
        assert_eq!(who(&[], None), "coder secret");
        assert_eq!(who(&[("AGENTSD_TOKEN", "given")], None), "coder given");
        assert_eq!(who(&[("AGENTSD_AGENT", "other")], None), "other -");
        assert_eq!(who(&[("AGENTSD_AGENT", "other")], Some("coder")), "coder secret");
        fs::write(home.agents_file(), "coder\nother\n").unwrap();
        assert_eq!(who(&[], None), "default -");
    }
}
