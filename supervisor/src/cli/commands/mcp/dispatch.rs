//! The way of one tool call.

use std::sync::Arc;

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::{Syscall, input};
use agentsd_runtime::text::{quote, suggest};
use agentsd_runtime::{Code, Error, Result};
use rmcp::RoleServer;
use rmcp::model::{CallToolRequestParams, CallToolResponse, ErrorData, JsonObject};
use rmcp::service::RequestContext;
use rmpv::Value;
use serde_json::Value as Json;

use super::approval::{Admission, Approvals};
use super::calls::{self, Surroundings};
use super::job::Job;
use super::link::Link;
use super::prompt::{self, Question, Way};
use super::shelf::{Shelf, new_handle};
use super::show::Answer;
use super::tools::{Arguments, Extra, Manner, Tool};
use super::turn::{LONGEST_WAIT, Turn, USUAL_WAIT};
use crate::cli::output;

const OPEN_JOBS: usize = 128;
/// Each may be as large as a frame.
const LONG_RESULTS: usize = 8;
const FOLLOWED_COMMANDS: usize = 1024;
const CANCELLED: &str = "cancelled";

pub struct Dispatcher {
    link: Arc<Link>,
    approvals: Approvals,
    /// By handle, or a command's by its pid.
    jobs: Shelf<Job>,
    /// By handle: what did not fit in a result.
    rests: Shelf<String>,
    shown: Shelf<[u64; 2]>,
}

impl Dispatcher {
    pub fn new(link: Arc<Link>) -> Self {
        Self {
            approvals: Approvals::new(link.clone()),
            link,
            jobs: Shelf::new(OPEN_JOBS),
            rests: Shelf::new(LONG_RESULTS),
            shown: Shelf::new(FOLLOWED_COMMANDS),
        }
    }

    /// Every failure is a tool error, which a model reads, but for a tool that there is not.
    pub async fn call(
        &self,
        mut request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let mut turn = Turn::begin(context);
        let given = request.arguments.take().unwrap_or_default();
        let (tool, outcome) = match self.find(&request.name).await {
            Ok((client, tool)) => (
                Some(tool.clone()),
                self.carry_out(&client, tool, given, &request, &mut turn).await,
            ),
            Err(error) => (None, Err(error)),
        };
        outcome.or_else(|error| match error.code {
            Code::UnknownCall => {
                let tools = self.link.catalog().list();
                let hint = suggest(&request.name, tools.iter().map(|tool| &*tool.name));
                let message = format!("there is no tool {}; {hint}", quote(&request.name));
                Err(ErrorData::invalid_params(message, None))
            }
            Code::Denied if self.link.is_for_occasion() => {
                let error = self.with_true_cure(error, tool.as_deref());
                Ok(Answer::default().failing(&error, tool.as_deref()).into())
            }
            _ => Ok(Answer::default().failing(&error, tool.as_deref()).into()),
        })
    }

    /// The daemon's cure is a line of the configuration, in which an occasion's agent is not.
    fn with_true_cure(&self, error: Error, tool: Option<&Tool>) -> Error {
        let entry = format!("`agents.{}", self.link.catalog().info.agent);
        match tool.filter(|tool| !tool.is_granted).map(|tool| &tool.spec.name) {
            Some(call) => Error::denied(format!(
                "{call} is not granted; `agentsd mcp` would need `--allow {call}`"
            )),
            None if error.message.contains(&entry) => Error::denied(format!(
                "{}, and serve that agent with `agentsd mcp --agent NAME` in place of `--workspace`",
                error.message.replace(&entry, "`agents.NAME")
            )),
            None => error,
        }
    }

    async fn find(&self, name: &str) -> Result<(Client, Arc<Tool>)> {
        let client = self.link.client().await?;
        if let Some(tool) = self.link.catalog().get(name) {
            return Ok((client, tool));
        }
        self.link.refresh(&client).await?;
        let catalog = self.link.catalog();
        let tool = catalog.get(name).or_else(|| catalog.unlisted(name));
        Ok((client, tool.ok_or_else(|| Error::unknown_call(name))?))
    }

    async fn carry_out(
        &self,
        client: &Client,
        tool: Arc<Tool>,
        given: JsonObject,
        request: &CallToolRequestParams,
        turn: &mut Turn<'_>,
    ) -> Result<CallToolResponse> {
        let Arguments { args, wait, handle, cancel, base64 } = Arguments::read(&tool, given)?;
        let continued_command = || {
            let pid = args["pid"].as_u64().filter(|_| tool.manner == Manner::Wait)?;
            self.jobs.take(&pid.to_string())
        };
        let mut job = if let Some(handle) = &handle {
            if let Some(rest) = self.rests.take(handle) {
                let rest = if cancel { CANCELLED.into() } else { rest };
                return Ok(self.fit(Answer::text(rest), &tool).into());
            }
            let job = self.jobs.take_if(handle, |job| job.tool.name == tool.name);
            job.ok_or_else(|| no_such_handle(handle))?
        } else if let Some(job) = continued_command() {
            job
        } else if request.request_state.is_some() {
            self.approvals.resume(request, &tool, &args).await?
        } else if let Some(response) = ask_in_the_host(&tool, &args, request, turn).await {
            return response;
        } else {
            match self.approvals.open(client, tool.clone(), args, turn).await? {
                Admission::Open(job) => *job,
                Admission::Question(question) => return Ok(question.into()),
            }
        };
        if cancel {
            turn.wait(job.cancel()).await;
            return Ok(Answer::text(CANCELLED).into());
        }
        turn.limit(wait.unwrap_or(if tool.offers(Extra::Wait) {
            USUAL_WAIT
        } else {
            LONGEST_WAIT
        }));
        let catalog = self.link.catalog();
        let surroundings = Surroundings { client, catalog: &catalog, shown: &self.shown, base64 };
        let mut answer = calls::follow(&mut job, turn, &surroundings).await?;
        if answer.goes_on {
            answer = self.leave(answer, job, handle)?;
        }
        Ok(self.fit(answer, &tool).into())
    }

    /// Keeps a call open for a later tool call, if there is a way to come back to it.
    fn leave(&self, answer: Answer, job: Job, handle: Option<String>) -> Result<Answer> {
        let name = &job.tool.name;
        let (key, note) = match job.pid {
            Some(pid) => (pid.to_string(), calls::still_running(pid)),
            None if job.tool.offers(Extra::Handle) => {
                let handle = handle.unwrap_or_else(new_handle);
                let state = if job.tool.asks && !job.has_begun {
                    "Not ended: it needs the person's approval, in `agentsd console` or with \
                     `agentsd approvals`"
                } else {
                    "Still open"
                };
                let note = format!(
                    "{state}. For what comes next, call {name} again with handle=\"{handle}\"; add \
                     cancel=true to end it"
                );
                (handle, note)
            }
            None => {
                return Err(Error::timeout(format!(
                    "{name} gave no answer in time, and was cancelled"
                )));
            }
        };
        self.jobs.put(key, job);
        Ok(answer.noting(note))
    }

    /// Cuts what is too long, and keeps the rest if the tool has a way to ask for it.
    fn fit(&self, mut answer: Answer, tool: &Tool) -> Answer {
        let Some(rest) = answer.split_off_rest() else { return answer };
        let (bytes, name) = (rest.len(), &tool.name);
        if !tool.offers(Extra::Handle) {
            return answer
                .noting(format!("{bytes} more bytes are left out; ask for less at a time"));
        }
        let handle = new_handle();
        self.rests.put(handle.clone(), rest);
        answer.noting(format!("{bytes} more bytes: call {name} again with handle=\"{handle}\""))
    }
}

fn no_such_handle(handle: &str) -> Error {
    Error::not_found(format!(
        "nothing is open under the handle {}: it has ended or been read; leave `handle` out to \
         begin anew",
        quote(handle)
    ))
}

/// `input.text`. `None` leaves it to the daemon, and so to the console.
async fn ask_in_the_host(
    tool: &Tool,
    args: &Value,
    request: &CallToolRequestParams,
    turn: &Turn<'_>,
) -> Option<Result<CallToolResponse>> {
    let is_granted = tool.spec.name == input::Text::NAME && tool.is_granted && !tool.asks;
    let way = is_granted.then(|| prompt::way(turn.context)).flatten()?;
    let message = args["prompt"].as_str().unwrap_or("The agent waits for your answer.");
    let question = Question::text(output::inert(message));
    let answer = match way {
        Way::Request => question.ask(&turn.context.peer).await?,
        Way::Retry if request.input_responses.is_some() => question.answer_in(request)?,
        Way::Retry => return Some(Ok(question.as_result(None).into())),
    };
    Some(Ok(match answer {
        Json::String(text) => Answer::text(text).into(),
        _ => Answer::default().noting("The person declined to answer").into(),
    }))
}
