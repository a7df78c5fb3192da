//! The methods of the protocol, in both of its eras.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ErrorData, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{RoleServer, ServerHandler};
use tokio::sync::watch;

use super::dispatch::Dispatcher;
use super::link::Link;

const INSTRUCTIONS: &str = "\
These tools work within one grant: a workspace, at which relative paths start, and whatever else \
the person has allowed. `denied` is that grant speaking; only the person can widen it. A line in \
[brackets] at the end of a result is the server's own, and says how to go on.";

pub struct Server {
    link: Arc<Link>,
    dispatcher: Dispatcher,
    input_ended: watch::Receiver<()>,
}

impl Server {
    pub fn new(link: Arc<Link>, input_ended: watch::Receiver<()>) -> Self {
        Self { dispatcher: Dispatcher::new(link.clone()), link, input_ended }
    }

    /// Calls `tell` whenever the tools are no longer those that the host may have seen, for as long
    /// as it says that the host still listens.
    async fn announce<F: Future<Output = bool>>(&self, tell: impl Fn() -> F) {
        let (mut changes, mut input_ended) = (self.link.tool_changes(), self.input_ended.clone());
        let telling = async { while changes.changed().await.is_ok() && tell().await {} };
        tokio::select! {
            () = telling => {}
            _ = input_ended.changed() => {}
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let tools = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        ServerConfig::new(tools.build())
            .with_server_info(Implementation::new("agentsd", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.link.list().await))
    }

    /// A cancel drops the work, and with it the call, which the daemon then ends.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        // Boxed at once, since it has kilobytes and every future around it would copy them.
        let call = Box::pin(self.dispatcher.call(request, &context));
        let response = context.ct.run_until_cancelled(call).await;
        response.unwrap_or_else(|| Err(ErrorData::internal_error("cancelled", None)))
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        self.announce(|| async { context.peer.notify_tool_list_changed().await.is_ok() }).await;
    }

    fn accepted_subscription_filter(
        &self,
        asked: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(asked.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let tell = || async {
            let wants_it = context.accepted().tools_list_changed == Some(true);
            !wants_it || context.sink().notify_tool_list_changed().await.is_ok()
        };
        context.request_context().ct.run_until_cancelled(self.announce(tell)).await;
        Ok(())
    }
}
