//! `agentsd mcp`: an agent's calls as tools, for an MCP host on standard input and output.
//!
//! ```text
//! transport ─ server ─ dispatch ─┬─ tools      which there are, and their arguments
//!                                ├─ approval   `ask`, in the host's own prompt
//!                                ├─ calls      how long each is followed
//!                                ├─ show       what a model then reads
//!                                └─ link       the daemon, wherever it has got to
//! ```
//!
//! Only the daemon decides what an agent may do. Nothing here is a check that it relies on.

mod approval;
mod calls;
mod dispatch;
mod job;
mod link;
mod prompt;
mod server;
mod shelf;
mod show;
mod tools;
mod transport;
mod turn;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::wire::OPERATOR;
use link::{Identity, Link};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use server::Server;
use transport::Lines;

use crate::cli::context::Context;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::occasion::{Occasion, Terms};

/// For the last answers to reach a host that has closed the input.
const LAST_WORDS: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Args {
    /// Act as this agent [env: AGENTSD_AGENT]
    #[arg(long, value_name = "NAME", conflicts_with = "workspace")]
    agent: Option<String>,
    /// Work in this folder, under a grant that lasts as long as this server. Starts a daemon if
    /// none runs
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Add calls to that grant, as in 'proc.*'
    #[arg(long, value_name = "PATTERN", requires = "workspace")]
    allow: Vec<String>,
}

pub async fn run(args: Args, context: &Context) -> Outcome {
    let identity = match &args.workspace {
        Some(folder) => {
            let terms = Terms::for_folder(folder, &args.allow)?;
            Identity::Occasion(Box::new(Occasion::begin(context, terms).await?))
        }
        None if context.endpoint(args.agent.as_deref())?.agent == OPERATOR => {
            return Err(Failure::usage(
                "a model must not act as the operator, who approves its calls; name an agent",
            ));
        }
        None => Identity::Agent(args.agent),
    };
    let link = Arc::new(Link::new(context.clone(), identity));
    tokio::spawn(link.clone().follow());
    let (lines, writer) =
        Lines::on_standard_streams().map_err(|cause| Failure::io("cannot serve", &cause))?;
    let outcome = match Server::new(link, lines.input_ended()).serve(lines).await {
        Ok(service) => {
            service.waiting().await.map(drop).map_err(|cause| Failure::failed(cause.to_string()))
        }
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(cause) => Err(Failure::failed(format!("the host did not open a session: {cause}"))),
    };
    let _ = tokio::time::timeout(LAST_WORDS, writer).await;
    outcome
}
