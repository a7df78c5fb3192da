//! The console's connection. It outlasts drivers and daemons, and tells nothing twice.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::display::{self, Posting};
use agentsd_runtime::syscalls::input::{self, Question, Reply};
use agentsd_runtime::syscalls::sys::{self, DriverStatus, State};
use agentsd_runtime::{Code, Error, Result};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::{sleep, timeout};

use super::request::Request;
use crate::cli::commands::approvals;
use crate::cli::context::Context;
use crate::cli::failure::Outcome;
use crate::disk::blocking;

const BACKLOG: usize = 64;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);
/// Not every step of a driver's way back to health is an event.
const WHILE_UNSETTLED: Duration = Duration::from_secs(1);

pub enum News {
    Posted(Posting),
    Asked(Question),
    Requested(Request),
    /// Of a question or a request.
    Ended {
        id: String,
        how: String,
    },
    Health(Vec<DriverStatus>),
    /// The daemon is out of reach, for this reason, until the next `Health`.
    Lost(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Answer(Reply),
    /// To an agent's `input.events`.
    Direct(Reply),
    Decide {
        id: String,
        allow: bool,
    },
}

pub struct Link {
    client: RefCell<Client>,
    news: mpsc::Sender<News>,
    told: RefCell<Told>,
    /// Changes whenever a driver may have come back.
    drivers: watch::Sender<()>,
    /// Events go one at a time, which keeps their order through a crash.
    directing: Arc<Mutex<()>>,
}

#[derive(Default)]
struct Told {
    last_posting: Option<String>,
    questions: BTreeSet<String>,
    requests: BTreeSet<String>,
}

impl Link {
    pub async fn connect(context: &Context) -> Outcome<(Self, mpsc::Receiver<News>)> {
        let client = RefCell::new(context.operator().await?);
        let (news, receiver) = mpsc::channel(BACKLOG);
        let (told, drivers, directing) = Default::default();
        Ok((Self { client, news, told, drivers, directing }, receiver))
    }

    pub fn client(&self) -> Client {
        self.client.borrow().clone()
    }

    pub fn perform(&self, action: Action) -> impl Future<Output = Result<()>> + use<> {
        let (client, directing) = (self.client(), self.directing.clone());
        async move {
            match action {
                Action::Answer(reply) => client.call(reply).await.map(drop),
                Action::Direct(reply) => {
                    let _turn = directing.lock().await;
                    client.call(reply).await.map(drop)
                }
                Action::Decide { id, allow: true } => {
                    client.call(sys::Allow { id }).await.map(drop)
                }
                Action::Decide { id, allow: false } => {
                    client.call(sys::Deny { id }).await.map(drop)
                }
            }
        }
    }

    pub async fn follow(&self, context: &Context) -> Infallible {
        loop {
            let client = self.client();
            let ended = tokio::select! {
                ended = self.health(&client) => ended,
                ended = self.requests(&client) => ended,
                never = self.persist(async || self.postings(&client).await) => match never {},
                never = self.persist(async || self.questions(&client).await) => match never {},
            };
            let mut reason =
                ended.err().map_or("lost the daemon".to_owned(), |error| error.message);
            self.tell(News::Lost(reason.clone())).await;
            let mut pause = FIRST_RETRY;
            // Each try reads the token afresh.
            let client = loop {
                sleep(pause).await;
                pause = LONGEST_RETRY.min(2 * pause);
                match context.operator().await {
                    Ok(client) => break client,
                    Err(failure) if failure.message == reason => {}
                    Err(failure) => {
                        reason = failure.message;
                        self.tell(News::Lost(reason.clone())).await;
                    }
                }
            };
            self.client.replace(client);
        }
    }

    /// Opens a driver's stream again whenever it ends. For one that is stopped, it does not poll.
    async fn persist(&self, stream: impl AsyncFn() -> Result<()>) -> Infallible {
        loop {
            let mut drivers = self.drivers.subscribe();
            if let Err(Error { code: Code::Unavailable | Code::UnknownCall, .. }) = stream().await {
                let _ = drivers.changed().await;
            }
            sleep(FIRST_RETRY).await;
        }
    }

    async fn health(&self, client: &Client) -> Result<()> {
        let events = sys::Events { last: Some(1), follow: Some(true), ..Default::default() };
        let mut events = client.open(events).await?;
        loop {
            let drivers = client.call(sys::Status {}).await?.drivers;
            let is_settled = drivers.iter().all(|driver| match driver.state {
                State::Running => driver.healthy,
                state => matches!(state, State::Absent | State::Stopped),
            });
            self.drivers.send_replace(());
            self.tell(News::Health(drivers)).await;
            let patience = if is_settled { Duration::MAX } else { WHILE_UNSETTLED };
            if let Ok(event) = timeout(patience, events.next()).await
                && event?.is_none()
            {
                return Ok(());
            }
        }
    }

    async fn postings(&self, client: &Client) -> Result<()> {
        let after = self.told.borrow().last_posting.clone();
        let mut postings = client.open(display::Follow { after }).await?;
        while let Some(posting) = postings.next().await? {
            let id = posting.id.clone();
            self.tell(News::Posted(posting)).await;
            self.told.borrow_mut().last_posting = Some(id);
        }
        Ok(())
    }

    async fn questions(&self, client: &Client) -> Result<()> {
        let known = || Vec::from_iter(self.told.borrow().questions.iter().cloned());
        let mut questions = client.open(input::Follow { known: Some(known()) }).await?;
        loop {
            match questions.next().await {
                Ok(Some(Question { id, ended: Some(how), .. })) => self.end(id, &how).await,
                Ok(Some(question)) => {
                    let id = question.id.clone();
                    self.tell(News::Asked(question)).await;
                    self.told.borrow_mut().questions.insert(id);
                }
                // The driver is stopped, and so every call that waited there has ended.
                Err(error @ Error { code: Code::Unavailable, .. }) => {
                    for id in known() {
                        self.end(id, "withdrawn").await;
                    }
                    return Err(error);
                }
                ended => return ended.map(drop),
            }
        }
    }

    async fn requests(&self, client: &Client) -> Result<()> {
        let mut approvals = client.open(sys::Approvals { follow: Some(true) }).await?;
        // The stream tells the end only of those that it has listed itself.
        let known = self.told.borrow().requests.clone();
        for id in known {
            match client.call(sys::ShowApproval { id: id.clone() }).await {
                Err(Error { code: Code::NotFound, .. }) => self.end(id, "withdrawn").await,
                shown => drop(shown?),
            }
        }
        while let Some(approval) = approvals.next().await? {
            let id = approval.id.clone();
            let is_known = self.told.borrow().requests.contains(&id);
            match &approval.ended {
                Some(how) if is_known => self.end(id, how).await,
                None if !is_known => {
                    let Some(full) = approvals::in_full(client, approval).await? else { continue };
                    let request = blocking(|| Request::from(full)).await?;
                    self.tell(News::Requested(request)).await;
                    self.told.borrow_mut().requests.insert(id);
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn end(&self, id: String, how: &str) {
        self.tell(News::Ended { id: id.clone(), how: how.to_owned() }).await;
        let Told { questions, requests, .. } = &mut *self.told.borrow_mut();
        questions.remove(&id);
        requests.remove(&id);
    }

    async fn tell(&self, news: News) {
        // The receiver goes only as the console ends.
        let _ = self.news.send(news).await;
    }
}
