//! Finds the daemon, and connects to it.

use std::path::PathBuf;
use std::time::Duration;

use agentsd_runtime::client::{Client, Endpoint};
use agentsd_runtime::home::Home;
use agentsd_runtime::syscalls::{Syscall, sys};
use agentsd_runtime::wire::{OPERATOR, Options, Payload};
use agentsd_runtime::{Code, Result};
use futures_util::future::{BoxFuture, LocalBoxFuture};
use tokio::time::timeout;

use super::failure::{Exit, Failure, Outcome};

/// The daemon keeps the deadlines, so a frozen one needs a clock on this side.
const PATIENCE: Duration = Duration::from_secs(5);

/// The options that every command has.
#[derive(Clone)]
pub struct Context {
    home: Option<PathBuf>,
}

impl Context {
    pub fn new(home: Option<PathBuf>) -> Self {
        Self { home }
    }

    /// Whether `--home` or `AGENTSD_HOME` says where the home is.
    pub fn names_a_home(&self) -> bool {
        self.home.is_some() || std::env::var_os("AGENTSD_HOME").is_some_and(|dir| !dir.is_empty())
    }

    /// The home of the daemon that runs, or else where this user's would.
    pub fn home(&self) -> Outcome<Home> {
        Home::for_client(self.home.as_deref()).map_err(|error| Failure::failed(error.message))
    }

    /// The home that `serve` would use.
    pub fn daemon_home(&self) -> Outcome<Home> {
        Home::for_daemon(self.home.as_deref()).map_err(|error| Failure::failed(error.message))
    }

    /// `None` is the agent that the environment names, or the only one.
    pub fn endpoint(&self, agent: Option<&str>) -> Outcome<Endpoint> {
        let home = self.home()?;
        home.check_socket_path().map_err(|error| Failure::new(Exit::NoDaemon, error.message))?;
        home.endpoint(agent).map_err(|error| Failure::usage(error.message))
    }

    pub async fn connect(&self, agent: Option<&str>) -> Outcome<Client> {
        let (home, endpoint) = (self.home()?, self.endpoint(agent)?);
        let (agent, has_token) = (endpoint.agent.clone(), endpoint.token.is_some());
        Client::connect(endpoint).await.map_err(|error| match error.code {
            Code::Unavailable => Failure::new(Exit::NoDaemon, error.message),
            Code::Denied if !has_token && home.missing_tokens().contains(&agent) => {
                let [cause, cure] = missing_token(&home, &agent);
                Failure::new(Exit::NotPermitted, format!("{cause}; {cure}"))
            }
            _ => error.into(),
        })
    }

    pub async fn operator(&self) -> Outcome<Client> {
        self.connect(Some(OPERATOR)).await
    }
}

/// The cause and the cure.
pub fn missing_token(home: &Home, agent: &str) -> [String; 2] {
    // `agentsd reload` itself needs the operator's token.
    let reload = if home.token_file(OPERATOR).exists() {
        "`agentsd reload`".to_owned()
    } else {
        let pid = std::fs::read_link(home.state.join("pid")).unwrap_or_else(|_| "PID".into());
        format!("SIGHUP to the daemon, `kill -HUP {}`,", pid.display())
    };
    let file = home.token_file(agent);
    [format!("the token file {} is missing", file.display()), format!("{reload} writes a new one")]
}

/// Makes a call that a living daemon answers at once. The result stays encoded, so that `--json`
/// can pass on what a newer daemon adds to it.
pub async fn query<S: Syscall>(client: &Client, args: S) -> Outcome<Payload> {
    let answer = timeout(PATIENCE, call_encoded(client, S::NAME, Payload::of(&args))).await;
    let frozen = |_| Failure::new(Exit::NoDaemon, "the daemon does not answer; is it frozen?");
    answer.map_err(frozen)?.map_err(Failure::of_daemon)
}

pub async fn ask_status(client: &Client) -> Outcome<sys::Report> {
    Ok(query(client, sys::Status {}).await?.decode()?)
}

/// Boxed, so that the program has this code once, and not in the future of each caller.
pub fn call_encoded<'a>(
    client: &'a Client,
    name: &'a str,
    args: Payload,
) -> BoxFuture<'a, Result<Payload>> {
    Box::pin(async move { client.open_raw(name, args, Options::default()).await?.finish().await })
}

/// Runs a command on a runtime of its own.
pub fn block_on(command: impl Future<Output = Outcome>) -> Outcome {
    // Not generic, or each command would have its own copy of the runtime's loop.
    fn run(command: LocalBoxFuture<'_, Outcome>) -> Outcome {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| Failure::io("cannot start", &cause))?;
        let outcome = runtime.block_on(command);
        // A thread may still wait for standard input.
        runtime.shutdown_background();
        outcome
    }
    run(Box::pin(command))
}
