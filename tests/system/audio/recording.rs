//! Recordings, whole and streamed.

use agentsd_runtime::Code;
use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::audio::{RecordStart, RecordStop, RecordStream};
use agentsd_runtime::wire::Options;
use agentsd_tests::{fails, mentions};

use super::rig::{NATIVE, Sound, Studio, piece, run, samples, upload, whole};

/// 12 MB a second.
const DENSE: &str = "s32le:384000:8";

async fn start(agent: &Client, format: Option<&str>) {
    agent.call(RecordStart { format: format.map(Into::into) }).await.unwrap();
}

/// As sox reads it.
async fn sound_in(studio: &Studio, wav: &[u8]) -> Sound {
    studio.daemon.write("in.wav", wav);
    run(&studio.daemon, "sox in.wav -r 16000 -c 1 out.s16").await;
    Sound::of(&samples(&std::fs::read(studio.daemon.path("out.s16")).unwrap()))
}

#[tokio::test]
async fn a_recording_holds_what_was_heard_up_to_its_bound() {
    let Some(studio) = Studio::start().await else { return };
    let (agent, other) = (&studio.agent, &studio.other);
    mentions(fails(agent.call(RecordStop {}).await, Code::NotFound), &["record_start"]);
    start(agent, None).await;
    mentions(fails(agent.call(RecordStart::default()).await, Code::Conflict), &["record_stop"]);
    fails(other.call(RecordStop {}).await, Code::NotFound);
    let mut stream = other.open(RecordStream::default()).await.unwrap();
    let mut streamed = stream.next().await.unwrap().unwrap().data.0;

    let tone = studio.tone("-r 16000 -c 1 a.s16", 0.3).await;
    agent.call(whole(Some(NATIVE), tone)).await.unwrap();
    let recording = studio.daemon.client().await.call(RecordStop {}).await.unwrap();
    assert_eq!((&*recording.format, recording.lost), ("wav", None));
    sound_in(&studio, &recording.data).await.is_tone(0.3, 0.5, "recorded");
    let count = run(&studio.daemon, "sox --info -s in.wav").await;
    assert_eq!(count.trim(), ((recording.data.len() - 44) / 2).to_string());
    while streamed.len() < recording.data.len() + 8000 {
        streamed.extend(stream.next().await.unwrap().unwrap().data.0);
    }
    drop(stream);
    sound_in(&studio, &streamed).await.is_tone(0.3, 0.5, "streamed");

    // One is full, and the other's reader falls behind. Each closes its microphone, and says so.
    start(agent, Some(DENSE)).await;
    let mut slow = studio.daemon.raw_as("other").await;
    let options = Options { window: Some(1), ..Options::default() };
    let args = RecordStream { format: Some(DENSE.into()) };
    slow.send(&("call", 1, "audio.record_stream", args, options)).await;
    slow.item(1).await;
    studio.until_streams("source-outputs", 1).await;
    let full = agent.call(RecordStop {}).await.unwrap();
    mentions(full.lost.unwrap(), &["ended at 1.36 s", "16 MiB", "record_stream"]);
    assert!(full.data.len() > 16_700_000 && full.data.len().is_multiple_of(32));
    slow.send(&("more", 1, 1000)).await;
    let ended = loop {
        if let agentsd_runtime::wire::Frame::Answer { result, .. } = slow.next().await {
            break result;
        }
    };
    mentions(fails(ended, Code::Busy), &["4 MiB", "behind"]);
}

#[tokio::test]
async fn no_sample_is_lost_in_a_replace_and_a_crash_tells_of_its_gap() {
    let Some(studio) = Studio::start().await else { return };
    let (daemon, agent) = (&studio.daemon, &studio.agent);
    start(agent, Some(NATIVE)).await;
    let mut stream = agent.open(RecordStream { format: Some(NATIVE.into()) }).await.unwrap();
    stream.next().await.unwrap();

    // Each sample is its own number, and a zero is a pause between the parts.
    let count: Vec<i16> = (1000..25_000).collect();
    let mut call = upload(agent, Some(NATIVE)).await;
    for part in count.chunks(8000) {
        let bytes: Vec<u8> = part.iter().flat_map(|sample| sample.to_le_bytes()).collect();
        call.send(piece(&bytes)).await.unwrap();
        studio.until_sound().await;
        daemon.replace("audio", "").await.unwrap();
    }
    call.end();
    assert_eq!(call.finish().await.unwrap().seconds, 1.5);
    let mut streamed = Vec::new();
    while streamed.last() != count.last() {
        let item = stream.next().await.unwrap().unwrap();
        streamed.extend(samples(&item.data).into_iter().filter(|&sample| sample != 0));
    }
    drop(stream);
    let recording = agent.call(RecordStop {}).await.unwrap();
    let mut recorded = samples(&recording.data);
    recorded.retain(|&sample| sample != 0);
    assert_eq!((recorded.len(), streamed.len(), recording.lost), (count.len(), count.len(), None));
    assert!(recorded == count && streamed == count);

    let tone = whole(Some(NATIVE), studio.tone("-r 16000 -c 1 a.s16", 0.2).await);
    start(agent, None).await;
    daemon.replace("audio", "").await.unwrap();
    agent.call(tone.clone()).await.unwrap();
    agent.call(whole(Some(NATIVE), [0; 8000])).await.unwrap();
    daemon.kill_driver("audio").await;
    studio.until_streams("source-outputs", 2).await;
    agent.call(tone).await.unwrap();
    let recording = agent.call(RecordStop {}).await.unwrap();
    mentions(recording.lost.unwrap(), &["is missing at", "the driver restarted"]);
    sound_in(&studio, &recording.data).await.is_tone(0.4, 0.5, "around a crash");

    // What has been collected is gone.
    daemon.kill_driver("audio").await;
    fails(agent.call(RecordStop {}).await, Code::NotFound);

    // To stop the driver closes the microphone.
    start(agent, None).await;
    daemon.run("driver stop audio").await.ok();
    studio.until_streams("source-outputs", 1).await;
    daemon.run("driver start audio").await.ok();
    mentions(agent.call(RecordStop {}).await.unwrap().lost.unwrap(), &["driver was stopped"]);
}
