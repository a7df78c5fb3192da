//! Where a daemon keeps its files.

mod search;

use std::path::{Path, PathBuf};
use std::{fs, io};

use search::Surroundings;

use crate::client::Endpoint;
use crate::wire::OPERATOR;
use crate::{Error, Result, text};

/// The agent that exists when the configuration names none.
pub const DEFAULT_AGENT: &str = "default";

/// What [`is_valid_name`] accepts, in words.
pub const NAME_RULE: &str =
    "a name is 1 to 64 ASCII letters, digits, `-` and `_`, and starts with a letter or a digit";

/// `sun_path` holds 108 bytes, and most clients need one of them for a NUL.
const LONGEST_SOCKET_PATH: usize = 107;

const CONFIG: &str = "agentsd.yaml";
const SOCKET: &str = "agentsd.sock";

/// The places of one daemon. All are absolute, and none need exist yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    pub config: PathBuf,
    pub socket: PathBuf,
    pub state: PathBuf,
    /// Beside `state` and never in it, because no grant covers `state`.
    pub workspaces: PathBuf,
}

impl Home {
    /// Everything in one folder.
    pub fn under(dir: impl AsRef<Path>) -> Self {
        let dir = absolute(dir.as_ref());
        Self::spread(&dir, &dir, &dir)
    }

    /// The places of the system service.
    pub fn system() -> Self {
        Self::spread("/etc/agentsd".as_ref(), "/run/agentsd".as_ref(), "/var/lib/agentsd".as_ref())
    }

    /// Under `explicit` or `AGENTSD_HOME`; else in systemd's folders; else in the XDG ones.
    pub fn for_daemon(explicit: Option<&Path>) -> Result<Self> {
        Surroundings::of_this_process().daemon(explicit)
    }

    /// Under `explicit` or `AGENTSD_HOME`; else this user's daemon, or failing that the system's.
    /// `AGENTSD_SOCKET` moves the socket, unless `explicit` is given.
    pub fn for_client(explicit: Option<&Path>) -> Result<Self> {
        Surroundings::of_this_process().client(explicit)
    }

    pub fn tokens(&self) -> PathBuf {
        self.state.join("tokens")
    }

    /// `agent` must be [a valid name](is_valid_name); any other is made harmless.
    pub fn token_file(&self, agent: &str) -> PathBuf {
        self.tokens().join(agent.replace(['/', '.'], "?"))
    }

    /// Where the running daemon lists its agents, one a line.
    pub fn agents_file(&self) -> PathBuf {
        self.state.join("agents")
    }

    /// Those of the daemon's agents, and its operator, whose token file is gone. None if this user
    /// cannot look into `state`.
    pub fn missing_tokens(&self) -> Vec<String> {
        let Ok(list) = fs::read_to_string(self.agents_file()) else { return Vec::new() };
        let is_gone = |agent: &&str| {
            fs::metadata(self.token_file(agent)).is_err_and(|e| e.kind() == io::ErrorKind::NotFound)
        };
        list.split_whitespace().chain([OPERATOR]).filter(is_gone).map(str::to_owned).collect()
    }

    /// Leaves the socket's path in `state`, for clients whose environment would not lead them to
    /// it. The daemon calls this once it holds the lock on `state`.
    pub fn record_socket(&self) -> io::Result<()> {
        let _ = fs::remove_file(self.socket_record());
        std::os::unix::fs::symlink(&self.socket, self.socket_record())
    }

    pub fn check_socket_path(&self) -> Result<()> {
        let length = self.socket.as_os_str().len();
        if length <= LONGEST_SOCKET_PATH {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the socket path {} is too long: it has {length} bytes, and a socket address holds \
             {LONGEST_SOCKET_PATH}; give --home or AGENTSD_HOME a shorter path, or a link to this one",
            self.socket.display()
        )))
    }

    /// How to connect as `agent`; else as `AGENTSD_AGENT`, the only agent, or `default`.
    /// `AGENTSD_TOKEN` takes the place of the token file.
    pub fn endpoint(&self, agent: Option<&str>) -> Result<Endpoint> {
        Surroundings::of_this_process().endpoint(self, agent)
    }

    /// How to connect as `agent` with its token file, whatever the environment says.
    pub fn endpoint_of(&self, agent: &str) -> Result<Endpoint> {
        self.check_socket_path()?;
        if !is_valid_name(agent) {
            let agent = text::quote(agent);
            return Err(Error::invalid(format!("{agent} cannot be an agent: {NAME_RULE}")));
        }
        // With no token, the daemon may still admit this user by its peer credentials.
        let token = fs::read_to_string(self.token_file(agent)).ok();
        let token = token.map(|token| token.trim().to_owned());
        Ok(Endpoint { socket: self.socket.clone(), agent: agent.to_owned(), token })
    }

    fn spread(configuration: &Path, runtime: &Path, state: &Path) -> Self {
        Self {
            config: configuration.join(CONFIG),
            socket: runtime.join(SOCKET),
            state: state.join("state"),
            workspaces: state.join("workspaces"),
        }
    }

    fn socket_record(&self) -> PathBuf {
        self.state.join("socket")
    }

    fn only_agent(&self) -> Option<String> {
        let list = fs::read_to_string(self.agents_file()).ok()?;
        let mut agents = list.split_whitespace();
        agents.next().filter(|_| agents.next().is_none()).map(str::to_owned)
    }
}

/// Whether `name` may name an agent or a driver. Both become file names.
pub fn is_valid_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_in_the_tokens_folder() {
        let home = Home::under("/h");
        for name in ["../x", "/etc/passwd", "..", "a/b"] {
            assert!(home.endpoint_of(name).is_err());
            assert_eq!(home.token_file(name).parent(), Some(Path::new("/h/state/tokens")));
        }
    }

    #[test]
    fn says_that_a_socket_path_is_too_long() {
        let error = Home::under(format!("/{}", "x".repeat(100))).check_socket_path().unwrap_err();
        assert!(error.message.contains("too long: it has 114 bytes"), "{error}");
    }
}
