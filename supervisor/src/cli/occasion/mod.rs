//! A grant for the occasion: an agent that lasts as long as this command holds it, in a daemon that
//! is started if none runs.
//!
//! ```text
//! let occasion = Occasion::begin(context, Terms::for_folder(folder, &patterns)?).await?;
//! occasion.client().await?.call(fs::List::default()).await?;
//! ```
//!
//! Ask for the [`client`](Occasion::client) before each call. That costs nothing while the daemon
//! lives, and takes the grant anew once it has been restarted or stopped.

mod summons;
mod terms;

use std::time::Duration;

use agentsd_runtime::client::{Client, Endpoint, OpenCall};
use agentsd_runtime::syscalls::sys;
use agentsd_runtime::{Code, Error};
pub use summons::Summons;
pub use terms::{Terms, Witness};
use tokio::sync::Mutex;
use tokio::task::JoinSet;

use super::context::Context;
use super::failure::{Exit, Failure, Outcome};

/// How many may have one name at a time, with a number after it from the second on.
const NAMESAKES: usize = 256;
/// A daemon may stop for idleness just as it is found.
const TRIES: usize = 3;
/// A frozen daemon must not keep the command from ending.
const LAST_LINES: Duration = Duration::from_secs(10);

/// Dropping this, or the end of the process, ends the agent with its sessions and commands.
pub struct Occasion {
    summons: Summons,
    terms: Terms,
    hold: Mutex<Hold>,
}

/// The grant, as one daemon has given it.
struct Hold {
    operator: Client,
    /// One task, which holds the call and ends as that does.
    call: JoinSet<Result<(), Error>>,
    is_dismissed: bool,
    welcome: sys::OccasionNews,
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

    /// What the daemon said as it gave the grant.
    pub async fn welcome(&self) -> sys::OccasionNews {
        self.hold.lock().await.welcome.clone()
    }

    /// Ends the grant, and waits until the daemon has, and the witness has had the last lines.
    pub async fn end(self) {
        let Hold { operator, mut call, endpoint, client, .. } = self.hold.into_inner();
        drop(client);
        let ended = async {
            if !operator.is_lost() && !call.is_empty() {
                let _ = operator.call(sys::Dismiss { agent: endpoint.agent }).await;
            }
            call.join_next().await
        };
        let _ = tokio::time::timeout(LAST_LINES, ended).await;
    }

    async fn renew_if_lost(&self, hold: &mut Hold) -> Outcome {
        hold.is_dismissed |= matches!(hold.call.try_join_next(), Some(Ok(Ok(()))));
        if hold.is_dismissed {
            return Err(Failure::new(Exit::NotPermitted, "the operator has ended this grant"));
        }
        if hold.call.is_empty() || hold.operator.is_lost() {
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
                Ok((call, agent, mut welcome)) => {
                    let endpoint =
                        Endpoint { socket: home.socket, agent, token: welcome.token.take() };
                    let call = JoinSet::from_iter([listen(call, terms.witness.clone())]);
                    return Ok(Self {
                        operator,
                        call,
                        is_dismissed: false,
                        welcome,
                        endpoint,
                        client: None,
                    });
                }
                Err(error) => error,
            };
            return Err(match error.code {
                Code::Unavailable | Code::Interrupted if tries_left > 0 => continue,

                Code::Invalid => Failure::usage(error.message),
                Code::UnknownCall => Failure::failed(
                    "the daemon that runs is older than this program; `agentsd stop` ends it",
                ),
                _ => Failure::of_daemon(error),
            });
        }
    }
}

async fn listen(mut call: OpenCall<sys::Occasion>, witness: Option<Witness>) -> Result<(), Error> {
    while let Some(news) = call.next().await? {
        if let Some(witness) = &witness {
            witness(news.audit, news.lost);
        }
    }
    Ok(())
}

/// The open call, the first name that was free, and the first item.
async fn ask(
    operator: &Client,
    terms: &Terms,
    former_name: Option<&str>,
) -> Result<(OpenCall<sys::Occasion>, String, sys::OccasionNews), Error> {
    let Terms { name, grant, memory_scope, candidate, workspace_access, witness } = terms;
    let numbered = (2..=NAMESAKES).map(|number| format!("{name}-{number}"));
    for agent in former_name.into_iter().chain([&**name]).map(str::to_owned).chain(numbered) {
        let args = sys::Occasion {
            agent: agent.clone(),
            grant: grant.to_string(),
            memory_scope: memory_scope.clone(),
            candidate: candidate.clone(),
            workspace_access: Some(*workspace_access),
            audit: Some(witness.is_some()),
        };
        let mut call = operator.open(args).await?;
        match call.next().await {
            Ok(Some(welcome)) => return Ok((call, agent, welcome)),
            Ok(None) => return Err(Error::interrupted("the daemon ended the grant at once")),
            Err(Error { code: Code::Exists, .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Err(Error::busy(format!("{NAMESAKES} agents are called `{name}` already; end one")))
}
