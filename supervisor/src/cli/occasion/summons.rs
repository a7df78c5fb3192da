//! Reaches a daemon as its operator, and starts the user's own if none runs.

use std::fs::File;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use agentsd_runtime::Code;
use agentsd_runtime::client::Client;
use agentsd_runtime::home::Home;
use agentsd_runtime::wire::OPERATOR;
use tokio::process::Command;

use crate::cli::context::Context;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::output;
use crate::daemon::{ON_DEMAND, SYSTEMD_VARIABLES};
use crate::disk::is_locked;

const IDLE_LIMIT: &str = "10m";
/// Longer than a daemon that is stopping gives its drivers.
const PATIENCE: Duration = Duration::from_secs(30);
const BETWEEN_KNOCKS: Duration = Duration::from_millis(10);
const SOCKET_VARIABLE: &str = "AGENTSD_SOCKET";

#[derive(Clone)]
pub struct Summons {
    /// What `--home` or `AGENTSD_HOME` names, made absolute.
    named: Option<PathBuf>,
    /// Variables of this process that a daemon is not to inherit.
    pub withheld: Vec<String>,
}

impl Summons {
    pub fn new(context: &Context) -> Outcome<Self> {
        let named = context.names_a_home().then(|| context.daemon_home()).transpose()?;
        let named = named.and_then(|home| Some(home.state.parent()?.to_owned()));
        Ok(Self { named, withheld: Vec::new() })
    }

    /// Whether [`operator`](Self::operator) would start none.
    pub async fn finds_a_daemon(&self) -> bool {
        Context::new(self.named.clone()).operator().await.is_ok()
    }

    pub async fn operator(&self) -> Outcome<(Home, Client)> {
        let (context, began) = (Context::new(self.named.clone()), Instant::now());
        loop {
            let (found, own) = (context.home()?, context.daemon_home()?);
            // The system's daemon is of no use to one who is not its operator.
            let is_foreign =
                found == Home::system() && File::open(found.token_file(OPERATOR)).is_err();
            let home = if is_foreign { own.clone() } else { found };
            let endpoint =
                home.endpoint_of(OPERATOR).map_err(|error| Failure::failed(error.message))?;
            let has_token = endpoint.token.is_some();
            let error = match Client::connect(endpoint).await {
                Ok(client) => return Ok((home, client)),
                Err(error) if error.code == Code::Unavailable => error,
                // A first daemon wrote its token between this look and this connection.
                Err(_)
                    if !has_token
                        && home.token_file(OPERATOR).exists()
                        && began.elapsed() < PATIENCE =>
                {
                    tokio::time::sleep(BETWEEN_KNOCKS).await;
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            let is_elsewhere = self.named.is_none()
                && std::env::var_os(SOCKET_VARIABLE)
                    .is_some_and(|socket| !socket.is_empty() && *socket != *own.socket);
            if is_elsewhere || began.elapsed() > PATIENCE {
                return Err(Failure::new(Exit::NoDaemon, error.message));
            }
            // A daemon has the state, and is starting or stopping.
            if is_locked(&own.state) {
                tokio::time::sleep(BETWEEN_KNOCKS).await;
            } else {
                self.start(&own).await?;
            }
        }
    }

    /// Returns once a daemon listens, or another has got there first.
    async fn start(&self, home: &Home) -> Outcome {
        let failed = |cause| Failure::io("cannot start a daemon", &cause);
        let idle_limit = std::env::var(ON_DEMAND).ok().filter(|limit| !limit.is_empty());
        let idle_limit = idle_limit.as_deref().unwrap_or(IDLE_LIMIT);
        // The daemon looks for its program on disk, which a link in /proc would hide.
        let mut command = Command::new(std::env::current_exe().map_err(failed)?);
        let ours = [SOCKET_VARIABLE, "AGENTSD_AGENT", "AGENTSD_TOKEN"];
        let withheld = self.withheld.iter().map(String::as_str);
        for variable in SYSTEMD_VARIABLES.into_iter().chain(ours).chain(withheld) {
            command.env_remove(variable);
        }
        command.envs(self.named.as_ref().map(|folder| ("AGENTSD_HOME", folder)));
        command.arg("serve").env(ON_DEMAND, idle_limit).current_dir("/");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
        let ended = command.spawn().map_err(failed)?.wait_with_output().await.map_err(failed)?;
        match String::from_utf8_lossy(&ended.stderr).trim().trim_start_matches("agentsd: ") {
            _ if is_locked(&home.state) && !ended.stderr.is_empty() => Ok(()),
            "" if is_locked(&home.state) => {
                output::remark(&format!(
                    "started a daemon at {}; it stops after {idle_limit} with nothing to do",
                    home.socket.display()
                ));
                Ok(())
            }
            "" => Err(Failure::new(
                Exit::NoDaemon,
                "a daemon was started, and ended at once; `agentsd serve` shows why",
            )),
            cause => Err(Failure::new(Exit::NoDaemon, format!("cannot start a daemon: {cause}"))),
        }
    }
}
