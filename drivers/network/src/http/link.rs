//! One HTTP connection, which remembers enough to tell a stale one from a failed exchange.

use std::error::Error;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use hyper::Response;
use hyper::body::Incoming;
use hyper::http::Extensions;
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::{Connected, Connection};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::dial::Stream;

pub struct Link {
    stream: Stream,
    is_http_2: bool,
    is_to_proxy: bool,
    history: Arc<History>,
}

#[derive(Default)]
struct History {
    has_answered: AtomicBool,
    /// No byte has come since the last write.
    is_silent: AtomicBool,
}

impl Link {
    pub fn new(stream: Stream, is_http_2: bool, is_to_proxy: bool) -> Self {
        Self { stream, is_http_2, is_to_proxy, history: Arc::default() }
    }
}

pub fn note_answer(response: &Response<Incoming>) {
    if let Some(history) = response.extensions().get::<Arc<History>>() {
        history.has_answered.store(true, Relaxed);
    }
}

/// Whether a connection that had served before was closed ahead of any byte of the response.
pub fn was_stale(failure: &legacy::Error) -> bool {
    let Some(connected) = failure.connect_info() else { return false };
    let mut extras = Extensions::new();
    connected.get_extras(&mut extras);
    let Some(history) = extras.get::<Arc<History>>() else { return false };
    let closed_unanswered = if connected.is_negotiated_h2() {
        // Its bytes may be for any request, or for none, so only the cause can tell.
        std::iter::successors(failure.source(), |&cause| cause.source()).any(|cause| {
            cause.is::<io::Error>() || cause.downcast_ref().is_some_and(h2::Error::is_go_away)
        })
    } else {
        history.is_silent.load(Relaxed)
    };
    closed_unanswered && history.has_answered.load(Relaxed)
}

impl Connection for Link {
    fn connected(&self) -> Connected {
        let connected = Connected::new().proxy(self.is_to_proxy).extra(self.history.clone());
        if self.is_http_2 { connected.negotiated_h2() } else { connected }
    }
}

impl AsyncRead for Link {
    /// Many servers hang up without closing TLS. HTTP itself notices a body that was cut short,
    /// wherever the body has a length or chunks.
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = ready!(Pin::new(&mut self.stream).poll_read(cx, buffer));
        if buffer.filled().len() > before {
            self.history.is_silent.store(false, Relaxed);
        }
        Poll::Ready(match read {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
            read => read,
        })
    }
}

impl AsyncWrite for Link {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.history.is_silent.store(true, Relaxed);
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
