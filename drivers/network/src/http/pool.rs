//! One agent's HTTP connections, which it gets from its own [`Dialer`] alone.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;

use agentsd_runtime::{Error, Result};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::PROXY_AUTHORIZATION;
use hyper::{HeaderMap, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use super::explain;
use super::hop::Hop;
use super::link::{self, Link};
use crate::dial::{Dialer, Offer, Proxy, Target};

/// Shorter than most servers and middleboxes wait.
const IDLE: Duration = Duration::from_secs(30);
/// An HTTP/2 connection that is in use never idles, so only a ping shows that it has died.
const PING: Duration = Duration::from_secs(20);
const IDLE_PER_HOST: usize = 16;
/// A pool is given up after so many, which bounds its idle connections over all hosts.
const DIALS: usize = 256;
/// The status line and headers of a response. As text they still fit in an item.
const HEAD_BYTES: u32 = 96 << 10;
const MOST_HEADERS: usize = 256;
/// The connection's window holds many streams', so that one slow reader stalls no other.
const STREAM_WINDOW: u32 = 1 << 20;
const CONNECTION_WINDOW: u32 = 128 * STREAM_WINDOW;

#[derive(Clone)]
pub struct Pool {
    client: Arc<Client<Connector, Full<Bytes>>>,
    connector: Connector,
}

#[derive(Clone)]
struct Connector {
    dialer: Arc<Dialer>,
    dials: Arc<AtomicUsize>,
}

impl Pool {
    pub fn new(dialer: Dialer) -> Self {
        let connector = Connector { dialer: dialer.into(), dials: Arc::default() };
        let client = Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE)
            .pool_max_idle_per_host(IDLE_PER_HOST)
            .http1_max_buf_size(HEAD_BYTES as usize)
            .http1_max_headers(MOST_HEADERS)
            .http1_title_case_headers(true)
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING)
            .http2_max_header_list_size(HEAD_BYTES)
            .http2_initial_stream_window_size(STREAM_WINDOW)
            .http2_initial_connection_window_size(CONNECTION_WINDOW)
            .build(connector.clone());
        Self { client: client.into(), connector }
    }

    pub fn dialer(&self) -> &Dialer {
        &self.connector.dialer
    }

    pub fn is_spent(&self) -> bool {
        self.connector.dials.load(Relaxed) >= DIALS
    }

    pub async fn send(&self, hop: &Hop, mut secrets: HeaderMap) -> Result<Response<Incoming>> {
        if !hop.is_secure() {
            let login = Proxy::for_plain_http(&hop.target)?.and_then(|proxy| proxy.authorization);
            secrets.extend(login.map(|login| (PROXY_AUTHORIZATION, login)));
        }
        let send = || self.client.request(hop.to_request(secrets.clone()));
        let response = match send().await {
            // A server may close an idle connection just as a request sets out on it. The client
            // itself tries again if the request has not left.
            Err(failure) if hop.may_be_resent() && link::was_stale(&failure) => send().await,
            response => response,
        };
        let response = response.inspect(link::note_answer);
        response.map_err(|failure| explain(&hop.target, &failure))
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = TokioIo<Link>;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let dialer = self.dialer.clone();
        self.dials.fetch_add(1, Relaxed);
        Box::pin(async move {
            let target = Target::of(&uri).ok_or_else(|| Error::internal("a URL has no host"))?;
            if uri.scheme_str() == Some("https") {
                let (stream, is_http_2) = dialer.tls(&target, Offer::Http).await?;
                Ok(TokioIo::new(Link::new(stream, is_http_2, false)))
            } else {
                let (stream, is_to_proxy) = dialer.http(&target).await?;
                Ok(TokioIo::new(Link::new(stream, false, is_to_proxy)))
            }
        })
    }
}
