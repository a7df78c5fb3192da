//! A response's body, in pieces of a bounded size however well it was compressed.

use agentsd_runtime::{Error, Result};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use hyper::http::response::Parts;
use hyper::{Method, StatusCode};

use super::decoder::Decoder;
use super::explain;
use super::hop::Hop;
use crate::PIECE;
use crate::dial::Target;

pub struct Body {
    target: Target,
    incoming: Incoming,
    unread: Bytes,
    decoder: Option<Decoder>,
    has_begun: bool,
}

impl Body {
    /// Removes the headers that will not be true of the body once it is unpacked.
    pub fn new(hop: &Hop, head: &mut Parts, incoming: Incoming) -> Self {
        let is_whole = hop.method() != Method::HEAD
            && !matches!(head.status, StatusCode::PARTIAL_CONTENT | StatusCode::NOT_MODIFIED);
        let decoder = match head.headers.get_all(CONTENT_ENCODING).iter().collect::<Vec<_>>()[..] {
            [encoding] if is_whole => Decoder::named(encoding.as_bytes()),
            _ => None,
        };
        if decoder.is_some() {
            head.headers.remove(CONTENT_ENCODING);
            head.headers.remove(CONTENT_LENGTH);
        }
        let target = hop.target.clone();
        Self { target, incoming, unread: Bytes::new(), decoder, has_begun: false }
    }

    /// What the server has announced.
    pub fn least_size(&self) -> u64 {
        self.incoming.size_hint().lower()
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            let piece = match &mut self.decoder {
                Some(decoder) if self.has_begun => {
                    // A few bytes may unpack to gigabytes, with no wait in between.
                    tokio::task::yield_now().await;
                    decoder.unpack(&mut self.unread).ok_or_else(|| damaged(&self.target))?.into()
                }
                _ => self.unread.split_to(self.unread.len().min(PIECE)),
            };
            if !piece.is_empty() {
                return Ok(Some(piece));
            }
            if self.unread.is_empty() && !self.read().await? {
                let is_whole = !self.has_begun || self.decoder.take().is_none_or(Decoder::finish);
                return if is_whole { Ok(None) } else { Err(damaged(&self.target)) };
            }
        }
    }

    /// Says whether the body went on.
    async fn read(&mut self) -> Result<bool> {
        let Some(frame) = self.incoming.frame().await else { return Ok(false) };
        let frame = frame.map_err(|failure| explain(&self.target, &failure))?;
        self.unread = frame.into_data().unwrap_or_default();
        self.has_begun |= !self.unread.is_empty();
        Ok(true)
    }
}

fn damaged(target: &Target) -> Error {
    Error::io(format!(
        "the compressed body from {target} is damaged or cut short; the header \
         `accept-encoding: identity` asks for a plain one"
    ))
}
