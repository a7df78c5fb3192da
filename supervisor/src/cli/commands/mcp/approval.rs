//! `ask`, answered in the host's own prompt.
//!
//! The call waits in the daemon like any other, and this server passes the person's word on as the
//! operator. It knows its own call among those that wait by a random tag, which only the operator
//! sees. The console can decide too, and whoever is first counts.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use agentsd_runtime::client::{Client, OpenCall};
use agentsd_runtime::syscalls::sys;
use agentsd_runtime::text::printable;
use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Error, Result};
use rmcp::model::{CallToolRequestParams, InputRequiredResult};
use rmpv::Value;
use serde_json::Value as Json;

use super::job::Job;
use super::link::Link;
use super::prompt::{self, Question, Way};
use super::shelf::Shelf;
use super::tools::Tool;
use super::turn::Turn;
use crate::cli::{json, output};

const PROMPTS: usize = 64;
/// A host that has not come back with the answer by now has given up, and the call must not run.
const PROMPT_LIFE: Duration = Duration::from_secs(15 * 60);
const LONGEST_VALUE: usize = 4 * KIB;
const LONGEST_MESSAGE: usize = 32 * KIB;

pub struct Approvals {
    link: Arc<Link>,
    /// By the state that the host brings back.
    prompted: Arc<Shelf<(Job, Pending)>>,
}

pub enum Admission {
    /// Decided, or left to the console.
    Open(Box<Job>),
    Question(InputRequiredResult),
}

/// One call's approval.
struct Pending {
    operator: Client,
    id: String,
    question: Question,
}

impl Approvals {
    pub fn new(link: Arc<Link>) -> Self {
        Self { link, prompted: Arc::new(Shelf::new(PROMPTS)) }
    }

    /// Makes the call, and asks the person if that is needed and the host can.
    pub async fn open(
        &self,
        client: &Client,
        tool: Arc<Tool>,
        args: Value,
        turn: &mut Turn<'_>,
    ) -> Result<Admission> {
        let Some(way) = tool.asks.then(|| prompt::way(turn.context)).flatten() else {
            return Ok(Admission::Open(Job::open(client, tool, args, None).await?.into()));
        };
        let tag = random()?;
        let mut job = Job::open(client, tool, args, Some(tag)).await?;
        let Some(Some((pending, mut news))) = turn.wait(self.find(&mut job, tag)).await else {
            return Ok(Admission::Open(job.into()));
        };
        if way == Way::Retry {
            let (state, prompted) =
                (format!("{:x}{:x}", random()?, random()?), self.prompted.clone());
            let question = pending.question.as_result(Some(state.clone()));
            prompted.put(state.clone(), (job, pending));
            tokio::spawn(async move {
                tokio::time::sleep(PROMPT_LIFE).await;
                prompted.take(&state);
            });
            return Ok(Admission::Question(question));
        }
        let decided_elsewhere = async {
            while news.next().await.ok().flatten().is_some_and(|it| it.id != pending.id) {}
        };
        let answer = tokio::select! {
            answer = pending.question.ask(&turn.context.peer) => answer,
            () = decided_elsewhere => None,
        };
        pending.decide(&mut job, answer).await;
        Ok(Admission::Open(job.into()))
    }

    /// The call that `retry` brings the answer for. A state serves once, and only for that call.
    pub async fn resume(
        &self,
        retry: &CallToolRequestParams,
        tool: &Tool,
        args: &Value,
    ) -> Result<Job> {
        let prompted = retry.request_state.as_deref().and_then(|state| self.prompted.take(state));
        let (mut job, pending) = prompted
            .filter(|(job, _)| job.tool.name == tool.name && job.args == *args)
            .ok_or_else(|| Error::cancelled("no such call waits for this answer any more"))?;
        pending.decide(&mut job, pending.question.answer_in(retry)).await;
        Ok(job)
    }

    /// `None` if the call went on without an approval, or this user cannot give one.
    async fn find(&self, job: &mut Job, tag: u64) -> Option<(Pending, OpenCall<sys::Approvals>)> {
        let (operator, catalog) = (self.link.operator().await?, self.link.catalog());
        let mut news = operator.open(sys::Approvals { follow: Some(true) }).await.ok()?;
        loop {
            let sys::Approval { id, agent, call, tag: its_tag, .. } = tokio::select! {
                approval = news.next() => approval.ok()??,
                () = job.stirs() => return None,
            };
            if its_tag == Some(tag) && agent == catalog.info.agent && call == job.tool.spec.name {
                let question = Question::consent(describe(&agent, &call, &job.args));
                return Some((Pending { operator, id, question }, news));
            }
        }
    }
}

impl Pending {
    /// With no answer, the call goes on waiting for the console. How it ends tells who was first.
    async fn decide(&self, job: &mut Job, answer: Option<Json>) {
        let id = self.id.clone();
        let decided = match answer {
            Some(Json::Bool(true)) => self.operator.call(sys::Allow { id }).await,
            Some(_) => self.operator.call(sys::Deny { id }).await,
            None => return,
        };
        job.has_begun |= decided.is_ok();
    }
}

fn random() -> Result<u64> {
    getrandom::u64().map_err(|cause| Error::internal(format!("no random bytes: {cause}")))
}

/// The arguments are a model's text, so none can pass for a line of ours or push another out of sight.
fn describe(agent: &str, call: &str, args: &Value) -> String {
    let mut entries: Vec<_> = args.as_map().into_iter().flatten().collect();
    entries.sort_by_key(|(_, value)| value.as_slice().map_or(0, <[u8]>::len));
    let mut lines = String::new();
    for (name, value) in entries {
        let shown = match json::from_msgpack(value) {
            Json::String(text) if text.contains('\n') => {
                format!("\n{}", output::inert(&text)).replace('\n', "\n  │ ")
            }
            other => json::line(&other),
        };
        let name = printable(name.as_str().unwrap_or_default());
        let _ = write!(lines, "\n{name}: {}", abridge(shown, LONGEST_VALUE));
    }
    format!("The agent {agent} asks to call {}{}", printable(call), abridge(lines, LONGEST_MESSAGE))
}

fn abridge(mut text: String, longest: usize) -> String {
    let left_out = text.split_off(text.floor_char_boundary(longest)).len();
    if left_out > 0 {
        let _ = write!(
            text,
            "\n({left_out} more bytes are NOT shown here; `agentsd approvals` has them)"
        );
    }
    text
}
