//! Compressed sound. symphonia passes over damage in silence, so this looks for what is missing.

use agentsd_runtime::{Error, Result};
use symphonia::core::codecs::audio::AudioDecoder;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_OPUS, CODEC_ID_VORBIS};
use symphonia::core::errors::Error as Fault;
use symphonia::core::formats::{FormatReader, Track, TrackType};
use symphonia::core::io::MediaSourceStream;
use symphonia::core::units::Duration;
use symphonia::default::formats::{FlacReader, MpaReader, OggReader};

use super::{Sink, cut_short, damaged, layout};
use crate::format::Container;

/// mp3 has no checksums, and a tag between two frames can look like a frame or two.
const MP3_BAD_FRAMES: usize = 3;
/// Some programs that write Ogg round their positions. A lost page is longer than this.
const OGG_SLACK_FRAMES: i64 = 1024;
/// Encoders need a tenth of this. A header of a few kilobytes can ask for a thousand times as much.
const VORBIS_CODEBOOK_VALUES: u64 = 4 << 20;

pub fn play(container: Container, stream: MediaSourceStream<'_>, sink: &mut Sink) -> Result<()> {
    let options = Default::default();
    let mut reader: Box<dyn FormatReader> = match container {
        Container::Flac => Box::new(FlacReader::try_new(stream, options).map_err(damaged)?),
        Container::Ogg => Box::new(OggReader::try_new(stream, options).map_err(damaged)?),
        _ => Box::new(MpaReader::try_new(stream, options).map_err(|_| no_mp3())?),
    };
    while play_track(container, &mut *reader, sink)? {
        reader.metadata().skip_to_latest();
    }
    sink.allowance.check()
}

/// Says whether another follows, as in a chain of Ogg files.
fn play_track(
    container: Container,
    reader: &mut dyn FormatReader,
    sink: &mut Sink,
) -> Result<bool> {
    let track = reader.default_track(TrackType::Audio).ok_or_else(no_track)?;
    let (id, claimed, mut decoder) = (track.id, track.num_frames, decoder_for(track)?);
    let is_mp3 = container == Container::Mp3;
    let slack = if container == Container::Ogg { OGG_SLACK_FRAMES } else { 0 };
    let (mut frames, mut due, mut bad_frames) = (0, None, 0);
    loop {
        let mut packet = match reader.next_packet() {
            Ok(Some(packet)) if packet.track_id == id => packet,
            Ok(Some(_)) => continue,
            Ok(None) => break,
            Err(Fault::ResetRequired) => return Ok(true),
            Err(fault) => return Err(damaged(fault)),
        };
        let start = packet.pts.get();
        if due.is_some_and(|due: i64| start > due.saturating_add(slack)) {
            return Err(missing());
        }
        let parts = [packet.trim_start, packet.dur, packet.trim_end].map(|part| part.get());
        due = Some(parts.into_iter().fold(start, i64::saturating_add_unsigned));
        // Where mp3 files are joined, the first one's length would silence the others.
        if is_mp3 && claimed.is_some_and(|claimed| start >= claimed.cast_signed()) {
            packet.trim_end = Duration::ZERO;
        }
        match decoder.decode(&packet) {
            Ok(audio) => {
                (frames, bad_frames) = (frames + audio.frames() as u64, 0);
                sink.put(&audio)?;
            }
            Err(_) if is_mp3 && bad_frames < MP3_BAD_FRAMES => bad_frames += 1,
            Err(fault) => return Err(damaged(fault)),
        }
    }
    match container {
        Container::Flac if claimed.is_some_and(|claimed| frames < claimed) => Err(cut_short()),
        Container::Mp3 if frames == 0 => Err(no_mp3()),
        _ => Ok(false),
    }
}

fn decoder_for(track: &Track) -> Result<Box<dyn AudioDecoder>> {
    let params = track.codec_params.as_ref().and_then(|params| params.audio());
    let params = params.ok_or_else(no_track)?;
    if params.codec == CODEC_ID_OPUS {
        return Err(Error::invalid("it is Opus, which is not supported; use Vorbis, flac or mp3"));
    }
    if let (Some(rate), Some(channels)) = (params.sample_rate, &params.channels) {
        layout(rate, channels)?;
    }
    let header = params.extra_data.as_deref().unwrap_or_default();
    if params.codec == CODEC_ID_VORBIS && codebook_values(header) > VORBIS_CODEBOOK_VALUES {
        let message = format!("its codebooks have more than {VORBIS_CODEBOOK_VALUES} values");
        return Err(Error::too_large(message));
    }
    let codecs = symphonia::default::get_codecs();
    codecs.make_audio_decoder(params, &Default::default()).map_err(damaged)
}

/// At least what a Vorbis header's codebooks unpack to. Each begins, at any bit, with a mark of 24
/// bits, its dimensions in 16 and its entries in 24.
fn codebook_values(header: &[u8]) -> u64 {
    const MARK: u64 = 0x56_4342;
    let (mut window, mut values) = (0_u64, 0_u64);
    for bit in header.iter().flat_map(|byte| (0..8).map(move |place| byte >> place & 1)) {
        window = window >> 1 | u64::from(bit) << 63;
        let (dimensions, entries) = (window >> 24 & 0xffff, window >> 40);
        // symphonia refuses more dimensions, and a chance likeness to the mark has them.
        if window & 0xff_ffff == MARK && dimensions <= 32 {
            values += dimensions * entries;
        }
    }
    values
}

fn missing() -> Error {
    Error::invalid("it is damaged (a part is missing, or fails its checksum)")
}

fn no_track() -> Error {
    Error::invalid("it holds no Vorbis, flac or mp3 sound")
}

fn no_mp3() -> Error {
    Error::invalid("it holds no mp3 frames")
}
