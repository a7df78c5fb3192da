//! Decompression, a bounded step at a time.

use std::io::Write;

use brotli_decompressor::{
    BrotliDecoderIsFinished, BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc,
};
use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use flate2::{Decompress, FlushDecompress, Status};

use crate::PIECE;

pub const ENCODINGS: &str = "gzip, deflate, br";

pub enum Decoder {
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
    /// Servers disagree on whether it has zlib's header, so its first byte decides.
    Deflate(Option<Decompress>),
    Brotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>),
    /// What follows the end is ignored.
    Ended,
}

impl Decoder {
    pub fn named(encoding: &[u8]) -> Option<Self> {
        match &encoding.to_ascii_lowercase()[..] {
            b"gzip" | b"x-gzip" => Some(Self::Gzip(MultiGzDecoder::new(Vec::new()).into())),
            b"deflate" => Some(Self::Deflate(None)),
            b"br" => {
                // Strict, or a few bytes could ask for a window of a gigabyte.
                let heap = StandardAlloc::default();
                Some(Self::Brotli(BrotliState::new_strict(heap, heap, heap).into()))
            }
            _ => None,
        }
    }

    /// Takes some of `input`. Once that is empty, an empty result asks for more. `None` is damage.
    pub fn unpack(&mut self, input: &mut Bytes) -> Option<Vec<u8>> {
        let (taken, output, has_ended) = match self {
            Self::Gzip(gzip) => {
                let taken = if input.is_empty() { 0 } else { gzip.write(input).ok()? };
                gzip.flush().ok()?;
                (taken, std::mem::take(gzip.get_mut()), false)
            }
            Self::Deflate(state) => {
                let is_zlib = input.first().is_some_and(|first| first & 0x8f == 0x08);
                let state = state.get_or_insert_with(|| Decompress::new(is_zlib));
                let (before, mut output) = (state.total_in(), Vec::with_capacity(PIECE));
                let status =
                    state.decompress_vec(input, &mut output, FlushDecompress::None).ok()?;
                let taken = usize::try_from(state.total_in() - before).ok()?;
                (taken, output, status == Status::StreamEnd)
            }
            Self::Brotli(state) => {
                let (mut output, mut taken, mut made) = (vec![0; PIECE], 0, 0);
                let (mut left, mut room) = (input.len(), PIECE);
                let result = BrotliDecompressStream(
                    &mut left,
                    &mut taken,
                    input,
                    &mut room,
                    &mut made,
                    &mut output,
                    &mut 0,
                    state,
                );
                if let BrotliResult::ResultFailure = result {
                    return None;
                }
                output.truncate(made);
                (taken, output, BrotliDecoderIsFinished(state))
            }
            Self::Ended => (input.len(), Vec::new(), true),
        };
        let is_stuck = taken == 0 && output.is_empty() && !input.is_empty() && !has_ended;
        input.advance(taken);
        if has_ended {
            *self = Self::Ended;
        }
        (!is_stuck).then_some(output)
    }

    /// Whether the input stopped where it should.
    pub fn finish(self) -> bool {
        match self {
            Self::Gzip(gzip) => gzip.finish().is_ok(),
            other => matches!(other, Self::Ended),
        }
    }
}

#[cfg(test)]
mod tests {
    use agentsd_runtime::wire::limits::ITEM_BYTES;
    use flate2::Compression;
    use flate2::bufread::{DeflateEncoder, GzEncoder, ZlibEncoder};

    use super::*;

    /// The test's text, since this crate has no encoder for it.
    const BROTLI: &[u8] =
        b"\x5b\x7f\x1a\x86\x5f\x0a\x84\xac\x08\xb9\xac\x1c\x30\x46\x28\x23\x61\x10";

    fn unpack(encoding: &str, packed: &[u8], step: usize) -> Option<Vec<u8>> {
        let (mut decoder, mut all) = (Decoder::named(encoding.as_bytes())?, Vec::new());
        for mut input in packed.chunks(step).map(Bytes::copy_from_slice) {
            loop {
                let piece = decoder.unpack(&mut input)?;
                assert!(piece.len() < ITEM_BYTES / 2, "{encoding}: {}", piece.len());
                if piece.is_empty() && input.is_empty() {
                    break;
                }
                all.extend(piece);
            }
        }
        decoder.finish().then_some(all)
    }

    fn read(mut encoder: impl std::io::Read) -> Vec<u8> {
        let mut packed = Vec::new();
        encoder.read_to_end(&mut packed).unwrap();
        packed
    }

    #[test]
    fn each_encoding_unpacks_in_bounded_steps_however_it_is_cut() {
        let (plain, level) = (b"agentsd ".repeat(50_000), Compression::default());
        let half = read(GzEncoder::new(&plain[..plain.len() / 2], level));
        for (encoding, packed) in [
            ("gzip", read(GzEncoder::new(&plain[..], level))),
            ("X-Gzip", half.repeat(2)),
            ("deflate", read(ZlibEncoder::new(&plain[..], level))),
            ("deflate", read(DeflateEncoder::new(&plain[..], level))),
            ("br", BROTLI.to_vec()),
        ] {
            for step in [1, 7, packed.len()] {
                assert!(
                    unpack(encoding, &packed, step) == Some(plain.clone()),
                    "{encoding} {step}"
                );
            }
            assert_eq!(unpack(encoding, &packed[..packed.len() - 1], 7), None, "{encoding}");
            assert_eq!(unpack(encoding, &[0xff; 64], 7).filter(|all| !all.is_empty()), None);
        }
    }
}
