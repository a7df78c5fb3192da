//! Decompression, a bounded step at a time.

use std::io::Write;

use brotli_decompressor::{
    BrotliDecoderIsFinished, BrotliDecompressStream, BrotliResult, BrotliState, StandardAlloc,
};
use bytes::{Buf, Bytes};
use flate2::write::GzDecoder;
use flate2::{Decompress, FlushDecompress, Status};

use crate::PIECE;

pub const ENCODINGS: &str = "gzip, deflate, br";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub enum Decoder {
    Gzip(Box<GzDecoder<Vec<u8>>>),
    /// After a whole member of gzip, with so many bytes of the next one's magic number seen.
    BetweenMembers(usize),
    /// Servers disagree on whether it has zlib's header, so its first byte decides.
    Deflate(Option<Decompress>),
    Brotli(Box<BrotliState<StandardAlloc, StandardAlloc, StandardAlloc>>),
    /// What follows the end is ignored.
    Ended,
}

impl Decoder {
    pub fn named(encoding: &[u8]) -> Option<Self> {
        match &encoding.to_ascii_lowercase()[..] {
            b"gzip" | b"x-gzip" => Some(Self::Gzip(GzDecoder::new(Vec::new()).into())),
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
                let output = std::mem::take(gzip.get_mut());
                if taken == 0 && !input.is_empty() {
                    gzip.try_finish().ok()?;
                    *self = Self::BetweenMembers(0);
                    return Some(output);
                }
                (taken, output, false)
            }
            Self::BetweenMembers(seen) => {
                let Some(&byte) = input.first() else { return Some(Vec::new()) };
                let has_ended = byte != GZIP_MAGIC[*seen];
                *seen += 1;
                if *seen == GZIP_MAGIC.len() && !has_ended {
                    let mut gzip = GzDecoder::new(Vec::new());
                    gzip.write_all(&GZIP_MAGIC).ok()?;
                    *self = Self::Gzip(gzip.into());
                }
                (1, Vec::new(), has_ended)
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
            other => matches!(other, Self::BetweenMembers(_) | Self::Ended),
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

    #[test]
    fn what_follows_gzip_is_ignored_unless_it_begins_a_member() {
        let member = read(GzEncoder::new(&b"text"[..], Compression::default()));
        let mut damaged = member.clone();
        damaged[member.len() - 5] ^= 1;
        for step in [1, 7, 100] {
            let with = |first: &[u8], tail: &[u8]| unpack("gzip", &[first, tail].concat(), step);
            for tail in [&b"\n"[..], b"\0\0", b"\x1f", b"\x1f\x1f\x8b", &[0; 64]] {
                assert_eq!(with(&member, tail).unwrap(), b"text");
                assert_eq!(with(&member.repeat(2), tail).unwrap(), b"texttext");
                assert_eq!(with(&damaged, tail), None);
            }
            assert_eq!(with(&member, &GZIP_MAGIC), None);
        }
    }
}
