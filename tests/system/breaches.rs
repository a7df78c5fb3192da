//! A driver that breaks the protocol is restarted, and `status` says why.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::wire::Payload;
use agentsd_runtime::wire::limits::KIB;
use agentsd_tests::puppet::{Kind, Step, stage};
use agentsd_tests::raw::framed;
use agentsd_tests::{Daemon, fails, mentions};
use serde_json::{Value, json};

use crate::shorthand::all_serve;

fn frame(value: &Value) -> Step {
    Step::Garbage(framed(Payload::of(value).as_bytes()).into())
}

async fn is_restarted(breach: Step, cause: &str) {
    let (daemon, puppet) = stage("").await;
    let pid = daemon.pid_of("puppet").await;
    let neighbour = puppet.begin(Kind::Repeatable, "neighbour", &[Step::Idle.at_first()]).await;
    fails(puppet.run(Kind::Long, "breach", &[breach, Step::Idle]).await, Code::Interrupted);
    neighbour.finish().await.unwrap();
    daemon.until_renewed("puppet", pid).await;
    mentions(daemon.run("status puppet").await.ok(), &["protocol", cause]);
}

#[tokio::test]
async fn bytes_that_are_no_frame() {
    is_restarted(Step::Garbage(framed(b"\xc1\xc1").into()), "cannot be parsed").await;
}

#[tokio::test]
async fn text_written_to_the_socket() {
    is_restarted(Step::Garbage("debug: got here\n".into()), "limit").await;
}

#[tokio::test]
async fn a_frame_past_17_mib() {
    is_restarted(Step::Garbage(b"\x01\x10\x00\x01".into()), "17825792").await;
}

#[tokio::test]
async fn an_item_past_256_kib() {
    is_restarted(Step::Items { until: 1, bytes: 256 * KIB }, "262144").await;
}

#[tokio::test]
async fn an_answer_to_a_call_that_was_never_made() {
    is_restarted(frame(&json!(["ok", 1_000_000, {}])), "1000000").await;
}

#[tokio::test]
async fn a_call_with_one_of_the_supervisors_ids() {
    is_restarted(frame(&json!(["call", 2, "timer.now", {}])), "even").await;
}

#[tokio::test]
async fn a_second_hello() {
    is_restarted(frame(&json!(["hello", 0, {"protocol": 1}])), "hello").await;
}

#[tokio::test]
async fn an_answer_behind_a_bad_frame_is_delivered_and_its_call_not_repeated() {
    let (daemon, puppet) = stage("").await;
    let pid = daemon.pid_of("puppet").await;
    // One of these is the call's id on the puppet's socket.
    let answers = (2..200).map(|half| framed(Payload::of(&json!(["ok", 2 * half, {}])).as_bytes()));
    let frames = [framed(b"\xc1")].into_iter().chain(answers);
    let both = Step::Garbage(frames.flatten().collect::<Vec<u8>>().into());
    let call = agentsd_tests::puppet::script("answered", &[both, Step::Idle]);
    daemon.raw().await.call(1, &Kind::Repeatable.call_of("puppet"), &call).await.unwrap();
    daemon.until_renewed("puppet", pid).await;
    assert_eq!(puppet.attempts("answered").len(), 1);
}

#[tokio::test]
async fn a_second_answer_reaches_nobody_and_is_no_breach() {
    let (daemon, puppet) = stage("").await;
    let mut connection = daemon.raw().await;
    let twice = agentsd_tests::puppet::script("twice", &[Step::Answer, Step::Answer]);
    connection.call(1, "puppet.once", &twice).await.unwrap();
    puppet.run(Kind::Once, "next", &[]).await.unwrap();
    connection.is_quiet().await;
    assert_eq!(daemon.driver("puppet").await.restarts, 0);
}

#[tokio::test]
async fn a_bad_hello_at_the_first_start_makes_only_that_driver_failing() {
    let daemon = Daemon::start(
        "supervision: {backoff_max: 50ms}\n\
         drivers:
           misnamed: {command: [$PUPPET]}
           modern: {command: [$PUPPET, --name, modern, --protocol, '2']}
           grasping: {command: [$PUPPET, --name, grasping, --with, fs.read]}",
    )
    .await;
    for (name, cause) in [("misnamed", "puppet"), ("modern", "protocol 2"), ("grasping", "fs.read")]
    {
        mentions(daemon.until_state(name, State::Failing).await.reason.unwrap(), &[cause]);
    }
    all_serve(&daemon.client().await).await;
}
