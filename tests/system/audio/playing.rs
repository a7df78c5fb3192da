//! What is played is what is heard.

use agentsd_runtime::syscalls::audio::{Piece, Stop};
use agentsd_tests::within;
use serde_json::json;

use super::rig::{NATIVE, Studio, piece, upload, whole};

const SECONDS: f64 = 0.3;

#[tokio::test]
async fn a_tone_has_its_length_level_and_pitch_in_each_format() {
    let Some(mut studio) = Studio::start().await else { return };
    for (format, options) in [
        (None, "-r 44100 -c 2 -b 16 a.wav"),
        (Some("WAV"), "-r 48000 -c 1 -b 24 a.wav"),
        (None, "-r 22050 -c 1 -e float -b 64 a.wav"),
        (None, "-r 8000 -c 1 -e u-law a.wav"),
        (Some("flac"), "-r 44100 -c 2 -b 16 a.flac"),
        (None, "-r 24000 -c 1 -C 64 a.mp3"),
        (None, "-r 22050 -c 2 a.ogg"),
        (Some(NATIVE), "-r 16000 -c 1 a.s16"),
        (Some("f32le:48000:2"), "-r 48000 -c 2 a.f32"),
        (Some("u8:11025:1"), "-r 11025 -c 1 a.u8"),
        (Some("mulaw:8000:1"), "-r 8000 -c 1 a.ul"),
    ] {
        let tone = studio.tone(options, SECONDS).await;
        let played = studio.agent.call(whole(format, tone)).await.expect(options);
        // An mp3 with no note of its length is padded with silence.
        let padding = if options.ends_with("mp3") { 0.1 } else { 0.001 };
        let excess = played.seconds - SECONDS;
        assert!((-0.001..padding).contains(&excess) && !played.stopped, "{options}: {played:?}");
        studio.hear().await.is_tone(SECONDS, 0.5, options);
    }

    // As programs really write them: tagged, joined, and with lengths that they could not know.
    let tag = [&b"ID3\x04\0\0\0\0\x08\0"[..], &[0xff; 1024]].concat();
    let mp3 = studio.tone("-r 24000 -c 1 -C -4.2 a.mp3", SECONDS / 2.0).await;
    let first_ogg = studio.tone("-r 8000 -c 1 a.ogg", SECONDS / 2.0).await;
    let second_ogg = studio.tone("-r 22050 -c 2 a.ogg", SECONDS / 2.0).await;
    let wav = studio.tone("-r 16000 -c 1 -b 16 a.wav", SECONDS).await;
    let claiming = |length: u32| {
        let length = length.to_le_bytes();
        [&wav[..4], &length, &wav[8..40], &length, &wav[44..]].concat()
    };
    for (what, sound) in [
        ("joined mp3", [&tag[..], &mp3, &mp3].concat()),
        ("chained ogg", [first_ogg, second_ogg].concat()),
        ("wav of no length", claiming(0)),
        ("wav of 2 GiB", claiming(0x7fff_ffff)),
        ("wav with a tag after it", [&wav[..], &tag].concat()),
    ] {
        studio.agent.call(whole(None, sound)).await.expect(what);
        studio.hear().await.is_tone(SECONDS, 0.5, what);
    }

    // A sound that came whole needs nothing more from its caller.
    let mut raw = studio.daemon.raw().await;
    raw.send(&json!(["call", 1, "audio.play", {"format": "u8:8000:1", "data": "ab"}])).await;
    raw.writer.close().await;
    raw.answer(1).await.unwrap();
}

#[tokio::test]
async fn an_upload_sounds_before_it_ends_and_costs_no_memory() {
    let Some(mut studio) = Studio::start().await else { return };
    // A flac frame or an Ogg page is played once it is whole, so those need more than one.
    for (format, options, seconds) in [
        (Some(NATIVE), "-r 16000 -c 1 a.s16", 0.5),
        (None, "-r 16000 -c 1 -b 16 a.wav", 0.5),
        (None, "-r 44100 -c 1 -b 24 a.flac", 0.7),
        (Some("mp3"), "-r 24000 -c 1 -C 64 a.mp3", 0.7),
        (None, "-r 192000 -c 1 -C 10 a.ogg", 0.6),
    ] {
        let tone = studio.tone(options, seconds).await;
        let (early, late) = tone.split_at(tone.len() - 99);
        let mut call = upload(&studio.agent, None).await;
        for bytes in early.chunks(333) {
            call.send(Piece { format: format.map(Into::into), ..piece(bytes) }).await.unwrap();
        }
        studio.until_sound().await;
        call.send(piece(late)).await.unwrap();
        call.end();
        call.finish().await.expect(options);
        studio.hear().await.is_tone(seconds, 0.5, options);
    }

    // An upload without end, as fast as the daemon takes it.
    let before = studio.daemon.driver("audio").await.rss_bytes.unwrap();
    let mut call = upload(&studio.agent, None).await;
    let tone = studio.tone("-r 16000 -c 1 -b 16 a.wav", 0.1).await;
    let header = [&tone[..40], &[0xff; 4]].concat();
    call.send(piece(&header)).await.unwrap();
    let (uploader, seconds) = (call.uploader(), piece(&tone[44..].repeat(40)));
    let sending = tokio::spawn(async move {
        let mut sent = 0;
        while uploader.send(seconds.clone()).await.is_ok() {
            sent += seconds.data.len();
        }
        sent
    });
    studio.until_level(0.5).await;
    let after = studio.daemon.driver("audio").await.rss_bytes.unwrap();
    studio.daemon.client().await.call(Stop {}).await.unwrap();
    assert!(call.finish().await.unwrap().stopped);
    let sent = within("the upload to be refused", sending).await.unwrap();
    assert!(after < before + (8 << 20), "it grew from {before} to {after}, and {sent} were sent");
}
