//! Stop and volume, through crashes and replaces, and between agents.

use agentsd_runtime::Code;
use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::audio::{RecordStream, Stop, Volume};
use agentsd_tests::{fails, mentions, process};

use super::rig::{NATIVE, Studio, piece, run, upload, whole};

async fn volume(agent: &Client, level: Option<f64>) -> f64 {
    agent.call(Volume { level }).await.unwrap().level
}

#[tokio::test]
async fn stop_and_volume_reach_each_process_that_plays() {
    let Some(mut studio) = Studio::start().await else { return };
    let (daemon, agent) = (&studio.daemon, &studio.agent);
    let (first_pid, first) = (daemon.pid_of("audio").await, studio.drone(agent).await);
    studio.until_level(0.5).await;
    assert_eq!(volume(agent, Some(0.5)).await, 0.5);
    studio.until_level(0.25).await;

    // This one has run dry, and so looks at nothing until it is woken.
    daemon.replace("audio", "").await.unwrap();
    let (second_pid, mut second) =
        (daemon.pid_of("audio").await, upload(agent, Some(NATIVE)).await);
    second.send(piece(&[0; 2])).await.unwrap();
    studio.until_streams("sink-inputs", 2).await;
    daemon.replace("audio", "").await.unwrap();
    let third = upload(agent, None).await;
    studio.until_level(0.25).await;
    volume(agent, Some(0.2)).await;
    studio.until_level(0.1).await;

    // Neither another agent nor the end of the serving process touches them.
    studio.other.call(Stop {}).await.unwrap();
    assert_eq!(volume(&studio.other, None).await, 1.0);
    volume(&studio.other, Some(0.0)).await;
    daemon.kill_driver("audio").await;
    fails(third.finish().await, Code::Interrupted);
    assert_eq!(volume(agent, None).await, 0.2);
    let fourth = upload(agent, None).await;
    volume(agent, Some(0.6)).await;
    studio.until_level(0.3).await;

    agent.call(Stop {}).await.unwrap();
    let played = first.finish().await.unwrap();
    assert!(second.finish().await.unwrap().stopped && fourth.finish().await.unwrap().stopped);
    process::until_gone(first_pid).await;
    process::until_gone(second_pid).await;
    let heard = studio.hear().await;
    assert!(played.stopped && (played.seconds - heard.seconds).abs() < 0.3, "{played:?} {heard:?}");

    // A stop is for what was playing, and the volume stays.
    let tone = studio.tone("-r 16000 -c 1 a.s16", 0.2).await;
    assert!(!studio.agent.call(whole(Some(NATIVE), tone)).await.unwrap().stopped);
    studio.hear().await.is_tone(0.2, 0.3, "after a stop");
}

#[tokio::test]
async fn an_agents_streams_are_bounded_and_end_with_their_calls() {
    let Some(studio) = Studio::start().await else { return };
    let mut silent = Vec::new();
    for _ in 0..8 {
        silent.push(upload(&studio.agent, None).await);
    }
    let ninth = studio.agent.call(whole(Some(NATIVE), [0; 2])).await;
    mentions(fails(ninth, Code::Busy), &["8 sound streams", "audio.stop"]);
    fails(studio.agent.call(RecordStream::default()).await, Code::Busy);

    let others = studio.drone(&studio.other).await;
    studio.until_level(0.5).await;
    mentions(run(&studio.daemon, "pactl list sink-inputs").await, &["agentsd: other"]);
    others.cancel();
    fails(others.finish().await, Code::Cancelled);
    studio.until_streams("sink-inputs", 0).await;

    drop(silent);
    let mut raw = studio.daemon.raw().await;
    raw.send(&("call", 1, "audio.play", whole(Some(NATIVE), vec![0; 2_000_000]))).await;
    raw.send(&("call", 2, "audio.record_stream", RecordStream::default())).await;
    studio.until_streams("sink-inputs", 1).await;
    studio.until_streams("source-outputs", 2).await;
    drop(raw);
    studio.until_streams("sink-inputs", 0).await;
    studio.until_streams("source-outputs", 1).await;
}
