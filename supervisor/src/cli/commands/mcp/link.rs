//! The way to the daemon, which may come and go, and the tools that it last offered.

use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::sys::{self, AgentInfo};
use agentsd_runtime::wire::OPERATOR;
use agentsd_runtime::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

use super::tools::Catalog;
use crate::cli::context::{Context, query};
use crate::cli::failure::Failure;
use crate::cli::occasion::Occasion;
use crate::cli::output;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const SLOWEST_RETRY: Duration = Duration::from_secs(2);

pub enum Identity {
    /// `None` is the agent that the environment names, or the only one.
    Agent(Option<String>),
    Occasion(Box<Occasion>),
}

pub struct Link {
    context: Context,
    identity: Identity,
    client: tokio::sync::Mutex<Option<Client>>,
    reconnected: Notify,
    known: Mutex<Known>,
    tools_changed: watch::Sender<()>,
}

#[derive(Default)]
struct Known {
    catalog: Arc<Catalog>,
    /// What the host has been given, or told of. `None` until it first asks.
    listed: Option<Vec<rmcp::model::Tool>>,
}

impl Link {
    pub fn new(context: Context, identity: Identity) -> Self {
        let (client, reconnected, known, tools_changed) = Default::default();
        Self { context, identity, client, reconnected, known, tools_changed }
    }

    /// A living connection. Each new one reads the token again, and asks what is on offer.
    pub async fn client(&self) -> Result<Client> {
        let mut held = self.client.lock().await;
        if let Some(client) = held.as_ref().filter(|client| !client.is_lost()) {
            return Ok(client.clone());
        }
        let client = match &self.identity {
            Identity::Agent(name) => self.context.connect(name.as_deref()).await,
            Identity::Occasion(occasion) => occasion.client().await,
        };
        let client = client.map_err(out_of_reach)?;
        self.refresh(&client).await?;
        self.reconnected.notify_one();
        Ok(held.insert(client).clone())
    }

    /// `None` unless this user is the daemon's operator too.
    pub async fn operator(&self) -> Option<Client> {
        let endpoint = self.context.home().ok()?.endpoint_of(OPERATOR).ok()?;
        Client::connect(endpoint).await.ok()
    }

    pub fn is_for_occasion(&self) -> bool {
        matches!(self.identity, Identity::Occasion(_))
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.known.lock().catalog.clone()
    }

    pub async fn refresh(&self, client: &Client) -> Result<()> {
        self.adopt(query(client, sys::Info::default()).await.map_err(out_of_reach)?.decode()?);
        Ok(())
    }

    /// The tools as of now. While the daemon is away they stay, so that a call can say so.
    pub async fn list(&self) -> Vec<rmcp::model::Tool> {
        if let Ok(client) = self.client().await {
            let _ = self.refresh(&client).await;
        }
        let mut known = self.known.lock();
        let tools = known.catalog.list();
        known.listed.insert(tools).clone()
    }

    pub fn tool_changes(&self) -> watch::Receiver<()> {
        self.tools_changed.subscribe()
    }

    /// Keeps the catalog up to date, for ever.
    pub async fn follow(self: Arc<Self>) {
        let mut pause = FIRST_RETRY;
        loop {
            match self.client().await {
                Ok(client) => {
                    while self.await_change(&client).await.is_ok() {}
                    pause = if client.is_lost() { FIRST_RETRY } else { SLOWEST_RETRY };
                }
                Err(error) if pause == FIRST_RETRY => {
                    output::remark(&error.message);
                }
                Err(_) => {}
            }
            sleep(pause).await;
            pause = SLOWEST_RETRY.min(pause * 2);
            // To connect is to start a daemon, and one that was stopped stays so until a call.
            while self.is_for_occasion() && self.is_lost().await {
                self.reconnected.notified().await;
            }
        }
    }

    async fn is_lost(&self) -> bool {
        self.client.lock().await.as_ref().is_none_or(Client::is_lost)
    }

    async fn await_change(&self, client: &Client) -> Result<()> {
        let after = Some(self.catalog().info.revision);
        self.adopt(client.call(sys::Info { after }).await?);
        Ok(())
    }

    fn adopt(&self, info: AgentInfo) {
        let mut known = self.known.lock();
        if known.catalog.info == info {
            return;
        }
        known.catalog = Arc::new(Catalog::new(info));
        let tools = known.catalog.list();
        if let Some(listed) = known.listed.as_mut().filter(|listed| **listed != tools) {
            *listed = tools;
            self.tools_changed.send_replace(());
        }
    }
}

fn out_of_reach(failure: Failure) -> Error {
    Error::unavailable(format!("cannot reach the agentsd daemon: {}", failure.message))
}
