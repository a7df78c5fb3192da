//! A file's bytes, a chunk at a time: without the byte-order mark, and as UTF-8 if they were not.

use std::fs::{File, Metadata};
use std::io;

use agentsd_runtime::wire::limits::KIB;
use encoding_rs::{Decoder, UTF_8};
use rustix::buffer::spare_capacity;
use rustix::io::{read, retry_on_intr};

use super::Encoding;
use crate::off_loop::OffLoop;
use crate::read::size_at_most;

pub const CHUNK: usize = 64 * KIB;

pub struct Source {
    pub file: OffLoop,
    /// Counting down saves the read that would only find the end.
    left: u64,
    pub has_begun: bool,
    pub encoding: Encoding,
    /// UTF-8 needs none. It passes as it is, valid or not.
    decoder: Option<Decoder>,
    /// Whether the decoder has met bytes that mean nothing.
    pub was_lossy: bool,
}

impl Source {
    pub fn new(file: File, metadata: &Metadata, encoding: Option<Encoding>) -> Self {
        Self {
            file: OffLoop::new(file),
            left: size_at_most(metadata),
            has_begun: false,
            encoding: encoding.unwrap_or(UTF_8),
            decoder: None,
            was_lossy: false,
        }
    }

    pub fn is_done(&self) -> bool {
        self.left == 0
    }

    /// Adds the next chunk to `text`.
    pub fn fill(&mut self, text: &mut Vec<u8>) -> io::Result<()> {
        let known = text.len();
        text.shrink_to(known + 2 * CHUNK);
        text.reserve_exact(usize::try_from(self.left).map_or(CHUNK, |left| left.min(CHUNK)));
        let count = retry_on_intr(|| read(&*self.file, spare_capacity(text)))?;
        self.left = if count == 0 { 0 } else { self.left.saturating_sub(count as u64) };

        if !std::mem::replace(&mut self.has_begun, true) {
            if let Some((encoding, mark)) = encoding_rs::Encoding::for_bom(text) {
                self.encoding = encoding;
                text.drain(..mark);
            }
            self.decoder =
                (self.encoding != UTF_8).then(|| self.encoding.new_decoder_without_bom_handling());
        }
        if let Some(decoder) = &mut self.decoder {
            let room = decoder.max_utf8_buffer_length(text.len() - known).unwrap_or(0);
            let mut decoded = String::with_capacity(room);
            self.was_lossy |=
                decoder.decode_to_string(&text[known..], &mut decoded, self.left == 0).2;
            text.truncate(known);
            text.extend_from_slice(decoded.as_bytes());
        }
        Ok(())
    }
}
