//! Uncompressed samples, raw or after a wav header. Each is played as soon as it has come.

use std::io::{Read, Take};

use agentsd_runtime::{Error, Result};
use symphonia::core::audio::{Channels, Position};
use symphonia::core::codecs::audio::well_known::*;
use symphonia::core::codecs::audio::{AudioCodecId, AudioCodecParameters, AudioDecoder};
use symphonia::core::formats::FormatReader;
use symphonia::core::io::{MediaSourceStream, SeekBuffered};
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};
use symphonia::default::codecs::PcmDecoder;
use symphonia::default::formats::WavReader;

use super::{Sink, cut_short, damaged, layout};
use crate::format::{Encoding, Raw};

const RUN_FRAMES: usize = 4096;
/// A program that streams a wav file claims no samples, or about 2 or 4 GiB of them.
const LEAST_PLACEHOLDER: u64 = 0x7fff_0000;

pub fn play_raw(raw: Raw, stream: MediaSourceStream<'_>, sink: &mut Sink) -> Result<()> {
    let speakers = Position::from_bits_truncate(raw.layout.speakers.into());
    let mut params = AudioCodecParameters::new();
    params.for_codec(codec(raw.encoding)).with_sample_rate(raw.layout.rate);
    params.with_channels(Channels::Positioned(speakers));
    match play(params, raw.frame_bytes(), &mut stream.take(u64::MAX), sink)? {
        0 => Ok(()),
        _ => Err(Error::invalid("it ends in the middle of a frame; check `format`")),
    }
}

pub fn play_wav(stream: MediaSourceStream<'_>, sink: &mut Sink) -> Result<()> {
    let reader = Box::new(WavReader::try_new(stream, Default::default()).map_err(damaged)?);
    let unknown = || Error::invalid("of wav files, only PCM, float, A-law and µ-law are played");
    let track = reader.tracks().first().ok_or_else(unknown)?;
    let params = track.codec_params.as_ref().and_then(|params| params.audio());
    let params = params.ok_or_else(unknown)?.clone();
    let channels = params.channels.as_ref().ok_or_else(unknown)?;
    let channels = layout(params.sample_rate.unwrap_or(0), channels)?.channels;
    let sample_bytes = match Encoding::all().find(|&encoding| codec(encoding) == params.codec) {
        Some(encoding) => encoding.bytes(),
        None if params.codec == CODEC_ID_PCM_F64LE => 8,
        None => return Err(unknown()),
    };
    let frame_bytes = sample_bytes * channels;
    let claimed = track.num_frames.map(|frames| frames * u64::from(frame_bytes));
    let claimed = claimed.filter(|bytes| (1..LEAST_PLACEHOLDER).contains(bytes));

    let mut samples = reader.into_inner().take(claimed.unwrap_or(u64::MAX));
    play(params, frame_bytes.into(), &mut samples, sink)?;
    if claimed.is_some() && samples.limit() > 0 { Err(cut_short()) } else { Ok(()) }
}

/// Gives the number of bytes that were left over.
fn play(
    mut params: AudioCodecParameters,
    frame_bytes: usize,
    stream: &mut Take<MediaSourceStream<'_>>,
    sink: &mut Sink,
) -> Result<usize> {
    params.with_max_frames_per_packet(RUN_FRAMES as u64);
    let mut decoder = PcmDecoder::try_new(&params, &Default::default()).map_err(damaged)?;
    let (mut buffer, mut filled) = (vec![0; RUN_FRAMES * frame_bytes], 0);
    // The stream would wait to fill a longer buffer, so take one byte and then what came with it.
    while stream.read(&mut buffer[filled..=filled]).map_err(damaged)? == 1 {
        filled += 1;
        let end = buffer.len().min(filled + stream.get_ref().unread_buffer_len());
        filled += stream.read(&mut buffer[filled..end]).map_err(damaged)?;
        let frames = filled / frame_bytes;
        let bytes = &buffer[..frames * frame_bytes];
        let packet = Packet::new(0, Timestamp::ZERO, Duration::from(frames as u64), bytes.to_vec());
        sink.put(&decoder.decode(&packet).map_err(damaged)?)?;
        buffer.copy_within(frames * frame_bytes..filled, 0);
        filled %= frame_bytes;
    }
    Ok(filled)
}

fn codec(encoding: Encoding) -> AudioCodecId {
    match encoding {
        Encoding::U8 => CODEC_ID_PCM_U8,
        Encoding::S16Le => CODEC_ID_PCM_S16LE,
        Encoding::S16Be => CODEC_ID_PCM_S16BE,
        Encoding::S24Le => CODEC_ID_PCM_S24LE,
        Encoding::S32Le => CODEC_ID_PCM_S32LE,
        Encoding::F32Le => CODEC_ID_PCM_F32LE,
        Encoding::Alaw => CODEC_ID_PCM_ALAW,
        Encoding::Mulaw => CODEC_ID_PCM_MULAW,
    }
}
