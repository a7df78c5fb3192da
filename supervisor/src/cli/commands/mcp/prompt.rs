//! Questions to the person, in the host's own prompt.
//!
//! The answer comes in a response or beside a request's `arguments`. A model writes neither.

use rmcp::model::{
    CallToolRequestParams, CancelledNotificationParam, ClientResult, ElicitRequest,
    ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
    ElicitationSchemaBuilder, InputRequest, InputRequiredResult, RequestId, ServerRequest,
};
use rmcp::service::{PeerRequestOptions, RequestContext};
use rmcp::{Peer, RoleServer};
use serde::Deserialize;
use serde_json::Value as Json;

const KEY: &str = "prompt";

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// The server sends a request of its own, while the tool call stays open.
    Request,
    /// The tool call ends with the question, and the host makes it again with the answer.
    Retry,
}

/// A message, and a form of one field.
pub struct Question {
    request: ElicitRequest,
    field: &'static str,
}

/// How this host can be asked, if it can.
pub fn way(context: &RequestContext<RoleServer>) -> Option<Way> {
    context.client_capabilities()?.elicitation.filter(|it| it.supports_form())?;
    Some(if context.protocol_version()?.has_initialize() { Way::Request } else { Way::Retry })
}

impl Question {
    pub fn text(message: String) -> Self {
        Self::new(message, "answer", |form, field| form.required_string(field))
    }

    /// With a field to tick, because some hosts accept an empty form without showing it.
    pub fn consent(message: String) -> Self {
        Self::new(message, "allow", |form, field| {
            form.required_bool_with(field, |flag| flag.title("Allow this call, once"))
        })
    }

    fn new(
        message: String,
        field: &'static str,
        add: fn(ElicitationSchemaBuilder, &str) -> ElicitationSchemaBuilder,
    ) -> Self {
        let requested_schema = add(ElicitationSchema::builder(), field).build_unchecked();
        let form =
            ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema };
        Self { request: ElicitRequest::new(form), field }
    }

    /// What the person filled in, which is null if they declined. `None` if the host has failed.
    pub async fn ask(&self, peer: &Peer<RoleServer>) -> Option<Json> {
        let request = ServerRequest::ElicitRequest(self.request.clone());
        let sent =
            peer.send_cancellable_request(request, PeerRequestOptions::no_options()).await.ok()?;
        let mut open = OpenPrompt { peer: peer.clone(), id: Some(sent.id.clone()) };
        let response = sent.await_response().await;
        open.id = None;
        match response.ok()? {
            ClientResult::ElicitResult(result) => Some(self.filled_in(result)),
            _ => None,
        }
    }

    /// `state` comes back with the answer.
    pub fn as_result(&self, state: Option<String>) -> InputRequiredResult {
        let requests = [(KEY.to_owned(), InputRequest::Elicitation(self.request.clone()))];
        InputRequiredResult::new(Some(requests.into()), state)
    }

    /// As for [`ask`](Self::ask). `None` if `retry` has no answer.
    pub fn answer_in(&self, retry: &CallToolRequestParams) -> Option<Json> {
        let result = ElicitResult::deserialize(retry.input_responses.as_ref()?.get(KEY)?);
        Some(self.filled_in(result.ok()?))
    }

    fn filled_in(&self, result: ElicitResult) -> Json {
        let form = result.content.filter(|_| result.action == ElicitationAction::Accept);
        form.map_or(Json::Null, |form| form[self.field].clone())
    }
}

/// Takes a prompt off the screen when its answer is no longer wanted.
struct OpenPrompt {
    peer: Peer<RoleServer>,
    id: Option<RequestId>,
}

impl Drop for OpenPrompt {
    fn drop(&mut self) {
        if let Some(id) = self.id.take() {
            let (peer, notice) =
                (self.peer.clone(), CancelledNotificationParam::new(Some(id), None));
            tokio::spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}
