//! Damaged and absurd sounds, and wrong arguments.

use agentsd_runtime::Code::{Invalid, TooLarge};
use agentsd_runtime::syscalls::audio::{Piece, RecordStart, Volume};
use agentsd_tests::{fails, mentions};

use super::rig::{NATIVE, Studio, piece, upload, whole};

fn patched(file: &[u8], at: usize, bytes: &[u8]) -> Vec<u8> {
    [&file[..at], bytes, &file[at + bytes.len()..]].concat()
}

fn places<'a>(file: &'a [u8], mark: &'a [u8]) -> impl Iterator<Item = usize> {
    (0..file.len()).filter(|&at| file[at..].starts_with(mark))
}

/// With other first bytes in its first codebook, and a checksum to match.
fn with_codebook(ogg: &[u8], codebook: &[u8]) -> Vec<u8> {
    let pages: Vec<_> = places(ogg, b"OggS").collect();
    let ogg = patched(ogg, places(ogg, b"BCV").next().unwrap() + 3, codebook);
    let ogg = patched(&ogg, pages[1] + 22, &[0; 4]);
    let checksum = ogg[pages[1]..pages[2]].iter().fold(0, |sum, &byte| {
        (0..8).fold(sum ^ u32::from(byte) << 24, |sum, _| (sum << 1) ^ ((sum >> 31) * 0x04c1_1db7))
    });
    patched(&ogg, pages[1] + 22, &checksum.to_le_bytes())
}

#[tokio::test]
async fn bad_input_names_its_cause_and_restarts_nothing() {
    let Some(mut studio) = Studio::start().await else { return };
    let wav = studio.tone("-r 16000 -c 1 -b 16 a.wav", 0.2).await;
    let cut = studio.agent.call(whole(None, &wav[..44 + 3200])).await;
    mentions(fails(cut, Invalid), &["past 0.10 s", "cut short"]);
    studio.hear().await.is_tone(0.1, 0.5, "up to the damage");

    let (agent, pid) = (&studio.agent, studio.daemon.pid_of("audio").await);
    let flac = studio.tone("-r 96000 -c 1 -b 16 a.flac", 0.2).await;
    let ogg = studio.tone("-r 8000 -c 1 a.ogg", 0.1).await;
    let mp3 = studio.tone("-r 24000 -c 1 a.mp3", 0.1).await;
    let adpcm = studio.tone("-r 8000 -c 1 -e ima-adpcm a.wav", 0.1).await;
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(50_000).collect();
    let huge_tag = [&wav[..36], b"LIST\0\0\0\xf0INFOICMT\0\0\0\xe0", &vec![b'a'; 5 << 20]].concat();

    for (format, sound, code, cause) in [
        (Some("aac"), wav.clone(), Invalid, "use wav, flac, mp3, ogg"),
        (Some("s16l:16000:1"), wav.clone(), Invalid, "did you mean `s16le`"),
        (Some("s16le:16k:1"), wav.clone(), Invalid, "whole numbers"),
        (Some("s16le:0:1"), wav.clone(), Invalid, "0 Hz"),
        (Some("s16le:16000:300"), wav.clone(), Invalid, "300 channels"),
        (Some(NATIVE), vec![0; 3], Invalid, "middle of a frame"),
        (Some("flac"), wav.clone(), Invalid, "the data is wav"),
        (Some("wav"), b"<html>".into(), Invalid, "`<html>`"),
        (Some("mp3"), noise.clone(), Invalid, "mp3"),
        (None, noise.clone(), Invalid, "raw samples need a `format`"),
        (None, b"/tmp/hello.wav".into(), Invalid, "data=@FILE"),
        (None, Vec::new(), Invalid, "empty"),
        (None, wav[..30].into(), Invalid, "cut short"),
        (None, patched(&wav, 24, &[0xff; 4]), Invalid, "4294967295 Hz"),
        (None, patched(&wav, 22, &[0; 2]), Invalid, "channel"),
        (None, adpcm, Invalid, "only PCM"),
        (None, huge_tag, TooLarge, "4 MiB"),
        (None, flac[..flac.len() / 2].into(), Invalid, "cut short"),
        (None, patched(&flac, flac.len() / 2, &noise[..16]), Invalid, "damaged"),
        (None, ogg[..ogg.len() - 9].into(), Invalid, "cut short"),
        (None, patched(&ogg, 100, &noise[..16]), Invalid, "damaged"),
        // 32 dimensions of 131,072 entries; then a code of 33 bits, at which the decoder panics.
        (None, with_codebook(&ogg, &[32, 0, 0, 0, 2]), TooLarge, "codebooks"),
        (None, with_codebook(&ogg, &[1, 0, 1, 0, 0, 0xbf, 0]), Invalid, "decoder gave up"),
        (None, [&mp3[..], &noise].concat(), Invalid, "damaged"),
        (None, b"ID3\x04\0\0\x7f\x7f\x7f\x7fab".into(), Invalid, "claims 268435455 bytes"),
    ] {
        let error = agent.call(whole(format, sound)).await.expect_err(cause);
        assert!(error.code == code && error.message.contains(cause), "{cause}: {error}");
    }

    let mut call = upload(agent, Some(NATIVE)).await;
    call.send(Piece { format: Some("wav".into()), ..piece(&wav) }).await.unwrap();
    mentions(fails(call.finish().await, Invalid), &["is wav", NATIVE]);
    for level in [-0.1, 50.0, f64::NAN] {
        mentions(fails(agent.call(Volume { level: Some(level) }).await, Invalid), &["0 to 1"]);
    }
    let refused = agent.call(RecordStart { format: Some("mp3".into()) }).await;
    mentions(fails(refused, Invalid), &["record wav"]);
    assert_eq!(studio.daemon.pid_of("audio").await, pid);
}
