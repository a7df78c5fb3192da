//! A grant for the occasion: an agent that lasts as long as this command holds it, in a daemon that
//! is started if none runs.
//!
//! ```ignore
//! let occasion = Occasion::begin(context, Terms::for_folder(folder, &patterns)?).await?;
//! occasion.client().await?.call(fs::List::default()).await?;
//! ```
//!
//! Ask for the [`client`](Occasion::client) before each call. That costs nothing while the daemon
//! lives, and takes the grant anew once it has been restarted or stopped.

mod summons;
mod terms;

use agentsd_runtime::client::{Client, Endpoint, OpenCall};
use agentsd_runtime::syscalls::sys;
use agentsd_runtime::{Code, Error};
use futures_util::FutureExt;
pub use summons::Summons;
pub use terms::Terms;
use tokio::sync::Mutex;

use super::context::Context;
use super::failure::{Exit, Failure, Outcome};

/// How many may have one name at a time, with a number after it from the second on.
const NAMESAKES: usize = 256;
/// A daemon may stop for idleness just as it is found.
const TRIES: usize = 3;

/// Dropping this, or the end of the process, ends the agent with its sessions and commands.
pub struct Occasion {
    summons: Summons,
    terms: Terms,
    hold: Mutex<Hold>,
}

/// The grant, as one daemon has given it.
struct Hold {
    call: OpenCall<sys::Occasion>,
    endpoint: Endpoint,
    client: Option<Client>,
}

impl Occasion {
    /// Terms that the daemon refuses are a usage error.
    pub async fn begin(context: &Context, terms: Terms) -> Outcome<Self> {
        Self::begin_by(Summons::new(context)?, terms).await
    }

    pub async fn begin_by(summons: Summons, terms: Terms) -> Outcome<Self> {
        let hold = Hold::take(&summons, &terms, None).await?.into();
        Ok(Self { summons, terms, hold })
    }

    /// A living connection as the agent. Every caller gets the same one.
    pub async fn client(&self) -> Outcome<Client> {
        let mut hold = self.hold.lock().await;
        if let Some(client) = hold.client.as_ref().filter(|client| !client.is_lost()) {
            return Ok(client.clone());
        }
        let mut tries_left = TRIES;
        loop {
            self.renew_if_lost(&mut hold).await?;
            tries_left -= 1;
            match Client::connect(hold.endpoint.clone()).await {
                Ok(client) => return Ok(hold.client.insert(client).clone()),
                Err(error) if tries_left == 0 => return Err(error.into()),
                Err(_) => {}
            }
        }
    }

    /// For connections of the caller's own. The token, and seldom the name, changes with the daemon.
    pub async fn endpoint(&self) -> Outcome<Endpoint> {
        let mut hold = self.hold.lock().await;
        self.renew_if_lost(&mut hold).await?;
        Ok(hold.endpoint.clone())
    }

    /// Ends the grant, and waits until the daemon has.
    pub async fn end(self) {
        let Hold { call, .. } = self.hold.into_inner();
        call.cancel();
        let _ = call.finish().await;
    }

    async fn renew_if_lost(&self, hold: &mut Hold) -> Outcome {
        if hold.call.next().now_or_never().is_some() {
            *hold = Hold::take(&self.summons, &self.terms, Some(&hold.endpoint.agent)).await?;
        }
        Ok(())
    }
}

impl Hold {
    async fn take(summons: &Summons, terms: &Terms, former_name: Option<&str>) -> Outcome<Self> {
        let mut tries_left = TRIES;
        loop {
            let (home, operator) = summons.operator().await?;
            tries_left -= 1;
            let error = match ask(&operator, terms, former_name).await {
                Ok((call, agent, token)) => {
                    let endpoint = Endpoint { socket: home.socket, agent, token: Some(token) };
                    return Ok(Self { call, endpoint, client: None });
                }
                Err(error) => error,
            };
            return Err(match error.code {
                Code::Unavailable | Code::Interrupted if tries_left > 0 => continue,
                Code::Unavailable | Code::Interrupted => {
                    Failure::new(Exit::NoDaemon, error.message)
                }
                Code::Invalid => Failure::usage(error.message),
                Code::UnknownCall => Failure::failed(
                    "the daemon that runs is older than this program; `agentsd stop` ends it",
                ),
                _ => error.into(),
            });
        }
    }
}

/// The open call, the first name that was free, and its token.
async fn ask(
    operator: &Client,
    terms: &Terms,
    former_name: Option<&str>,
) -> Result<(OpenCall<sys::Occasion>, String, String), Error> {
    let Terms { name, grant, memory_scope, candidate } = terms;
    let numbered = (2..=NAMESAKES).map(|number| format!("{name}-{number}"));
    for agent in former_name.into_iter().chain([&**name]).map(str::to_owned).chain(numbered) {
        let args = sys::Occasion {
            agent: agent.clone(),
            grant: grant.to_string(),
            memory_scope: memory_scope.clone(),
            candidate: candidate.clone(),
        };
        let mut call = operator.open(args).await?;
        match call.next().await {
            Ok(Some(sys::Admitted { token })) => return Ok((call, agent, token)),
            Ok(None) => return Err(Error::interrupted("the daemon ended the grant at once")),
            Err(Error { code: Code::Exists, .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Err(Error::busy(format!("{NAMESAKES} agents are called `{name}` already; end one")))
}
