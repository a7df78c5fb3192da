//! The model gateway: the program's only way out. It counts each request, gives it the real key,
//! and has the network driver make it.

mod http;
mod provider;
mod scrubber;

use std::cell::Cell;
use std::convert::Infallible;

use agentsd_runtime::grant::WorkspaceAccess;
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::network::{self, Part};
use agentsd_runtime::{Error, Result, text};
use futures_util::StreamExt;
use http::{Connection, Request};
pub use provider::Provider;
pub use scrubber::SHORTEST_SECRET;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::OnceCell;

use super::archive::{Audit, MODEL_REQUEST};
use super::socket::accepted;
use crate::cli::failure::Outcome;
use crate::cli::occasion::{Occasion, Summons, Terms};

/// Each may hold a request of a frame's size. Further ones wait in the listener's queue.
const CONNECTIONS: usize = 16;
/// The SDKs' own limit.
const SECONDS_PER_REQUEST: f64 = 600.0;
const LONGEST_SUBJECT: usize = 200;

pub struct Gateway<'a> {
    provider: &'a Provider,
    summons: Summons,
    audit: Audit,
    /// The agent that makes the requests, from the first on. The run's own has no network.
    courier: OnceCell<Occasion>,
    max_steps: u64,
    steps: Cell<u64>,
    has_refused: Cell<bool>,
}

/// The audit line of one request. It is written even if the run ends first.
struct Entry<'a> {
    audit: &'a Audit,
    subject: String,
    outcome: String,
}

impl<'a> Gateway<'a> {
    pub fn new(provider: &'a Provider, max_steps: u64, summons: Summons, audit: Audit) -> Self {
        let (courier, steps, has_refused) = Default::default();
        Self { provider, summons, audit, courier, max_steps, steps, has_refused }
    }

    pub fn steps(&self) -> u64 {
        self.steps.get()
    }

    /// What it said, if the program has asked for a step too many.
    pub fn refusal(&self) -> Option<String> {
        self.has_refused.get().then(|| self.out_of_steps())
    }

    /// Dropping this closes every connection.
    pub async fn serve(&self, listener: TcpListener) -> Infallible {
        let connections = accepted(async || listener.accept().await);
        connections.for_each_concurrent(CONNECTIONS, |(socket, _)| self.answer(socket)).await;
        std::future::pending().await
    }

    async fn answer(&self, socket: TcpStream) {
        let mut connection = Connection::new(socket);
        let request = match connection.read().await {
            Ok(Some(request)) => request,
            Ok(None) => return,
            Err(error) => return connection.refuse(&error).await,
        };
        let subject =
            text::clip(&format!("{} {}", request.method, request.path()), LONGEST_SUBJECT).into();
        let mut entry = Entry { audit: &self.audit, subject, outcome: "cancelled".into() };
        match self.pass(request, &mut connection).await {
            Ok(status) => {
                (entry.outcome, entry.subject) =
                    ("ok".into(), format!("{} {status}", entry.subject))
            }
            Err(error) => {
                entry.outcome = error.code.as_str().into();
                drop(entry);
                return connection.refuse(&error).await;
            }
        }
        // Before the answer is complete, and so before whatever the program does about it.
        drop(entry);
        connection.finish().await;
    }

    /// Gives the provider's status.
    async fn pass(&self, request: Request, connection: &mut Connection) -> Result<u16> {
        let (url, is_step) = self.provider.route(&request)?;
        if is_step && self.steps.get() == self.max_steps {
            self.has_refused.set(true);
            return Err(Error::denied(self.out_of_steps()));
        }
        self.steps.set(self.steps.get() + u64::from(is_step));

        let request = network::Request {
            url,
            method: Some(request.method),
            headers: Some(self.provider.sign(request.headers)),
            body: Some(request.body.into()),
            stream: Some(true),
            timeout: Some(SECONDS_PER_REQUEST),
            // The key would go along.
            follow_redirects: Some(false),
        };
        let client = async { self.courier().await?.client().await };
        let client = client.await.map_err(|failure| Error::unavailable(failure.message))?;
        let (mut call, mut scrubber) = (client.open(request).await?, self.provider.scrubber());
        while let Some(Part { status, headers, data, .. }) = call.next().await? {
            if let Some(status) = status {
                let headers = headers.into_iter().flatten();
                let headers =
                    headers.filter(|(name, value)| !scrubber.finds(name) && !scrubber.finds(value));
                connection.begin(status, headers.collect()).await?;
            }
            connection.send(&scrubber.pass(&data.unwrap_or_default())).await?;
        }
        connection.send(&scrubber.rest()).await?;
        Ok(call.finish().await?.status)
    }

    async fn courier(&self) -> Outcome<&Occasion> {
        let begin = || {
            let grant = json!({"allow": [network::Request::NAME], "hosts": self.provider.hosts()});
            let name = format!("{}-model", self.audit.agent);
            let workspace_access = WorkspaceAccess::None;
            Occasion::begin_by(
                self.summons.clone(),
                Terms { name, grant, workspace_access, ..Terms::default() },
            )
        };
        self.courier.get_or_try_init(begin).await
    }

    fn out_of_steps(&self) -> String {
        format!("this run has had its {} steps (`runtime.max_steps`)", self.max_steps)
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.audit.note(MODEL_REQUEST, &self.outcome, Some(std::mem::take(&mut self.subject)));
    }
}
