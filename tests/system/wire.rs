//! Protocol 1 as bytes, and what a frame that breaks it costs.

use agentsd_runtime::Code;
use agentsd_tests::puppet::{Step, script, stage};
use agentsd_tests::raw::{self, Connection, framed};
use agentsd_tests::{Daemon, fails, mentions};
use serde_json::json;

use crate::shorthand::{all_serve, pids};

/// Sends `body` as one frame, and gives the next frame's.
async fn exchange(connection: &mut Connection, body: &[u8]) -> Vec<u8> {
    connection.writer.bytes(&framed(body)).await;
    connection.reader.body().await.unwrap()
}

#[track_caller]
fn begins(body: &[u8], start: &[u8]) {
    assert!(body.starts_with(start), "{}", body.escape_ascii());
}

#[tokio::test]
async fn a_session_written_by_hand_gets_exactly_these_bytes() {
    let daemon = Daemon::with_defaults().await;
    let token = daemon.endpoint("default").token.unwrap();
    let heading = b"\x93\xa5hello\x00\x83\xa8protocol\x01\xa5agent\xa7default\xa5token\xd9";
    let hello = [heading, &[u8::try_from(token.len()).unwrap()][..], token.as_bytes()].concat();
    let connection = &mut daemon.stranger().await;
    begins(&exchange(connection, &hello).await, b"\x93\xa2ok\x00");

    let write =
        b"\x00\x00\x00\x22\x94\xa4call\x01\xa8fs.write\x82\xa4path\xa1a\xa4data\xc4\x03\x00\xff\n";
    connection.writer.bytes(write).await;
    assert_eq!(connection.reader.body().await.unwrap(), b"\x93\xa2ok\x01\x81\xa7written\x03");

    let read = b"\x94\xa4call\x02\xa7fs.read\x81\xa4path\xa1a";
    let contents = b"\x93\xa2ok\x02\x82\xa4data\xc4\x03\x00\xff\n\xa4size\x03";
    assert_eq!(exchange(connection, read).await, contents);

    let stream = b"\x94\xa4call\x03\xa7fs.read\x82\xa4path\xa1a\xa6stream\xc3";
    let item = b"\x93\xa4item\x03\x81\xa4data\xc4\x03\x00\xff\n";
    assert_eq!(exchange(connection, stream).await, item);
    assert_eq!(connection.reader.body().await.unwrap(), b"\x93\xa2ok\x03\x81\xa4size\x03");

    connection.writer.bytes(&framed(b"\x94\xa4call\x04\xa8fs.write\x81\xa4path\xa1b")).await;
    connection.writer.bytes(&framed(b"\x93\xa4item\x04\x81\xa4data\xa2hi")).await;
    assert_eq!(
        exchange(connection, b"\x92\xa3end\x04").await,
        b"\x93\xa2ok\x04\x81\xa7written\x02"
    );

    let missing = exchange(connection, b"\x94\xa4call\x05\xa7fs.read\x81\xa4path\xa1c").await;
    begins(&missing, b"\x93\xa3err\x05\x83\xa4code\xa9not_found\xa7message");
    assert!(missing.ends_with(b"\xa5errno\x02"), "{}", missing.escape_ascii());
}

#[tokio::test]
async fn a_call_may_follow_the_hello_before_its_answer_and_come_a_byte_at_a_time() {
    let daemon = Daemon::with_defaults().await;
    let mut connection = daemon.stranger().await;
    connection.send(&raw::hello(&daemon.endpoint("default"))).await;
    for byte in framed(b"\x94\xa4call\x01\xa9timer.now\x80") {
        connection.writer.bytes(&[byte]).await;
        tokio::task::yield_now().await;
    }
    connection.answer(0).await.unwrap();
    connection.answer(1).await.unwrap();
}

#[tokio::test]
async fn what_a_later_protocol_may_add_is_passed_over() {
    let daemon = Daemon::with_defaults().await;
    let mut hello = raw::hello(&daemon.endpoint("default"));
    hello[2]["colour"] = json!("blue");
    let mut connection = daemon.stranger().await;
    connection.send(&hello).await;
    connection.answer(0).await.unwrap();

    connection.send(&json!(["call", 1, "timer.now", {}, {"priority": 9}, "sixth", [7]])).await;
    connection.answer(1).await.unwrap();
}

#[tokio::test]
async fn frames_for_a_call_that_has_ended_are_passed_over() {
    let daemon = Daemon::with_defaults().await;
    let mut connection = daemon.raw().await;
    connection.call(1, "timer.now", &json!({})).await.unwrap();
    for late in
        [json!(["cancel", 1]), json!(["more", 1, 5]), json!(["item", 1, {}]), json!(["end", 1])]
    {
        connection.send(&late).await;
    }
    connection.is_quiet().await;
}

#[tokio::test]
async fn a_frame_that_cannot_be_parsed_costs_only_its_connection() {
    let daemon = Daemon::with_defaults().await;
    let (neighbour, drivers) = (&mut daemon.raw().await, pids(&daemon).await);
    let bodies: [&[u8]; 10] = [
        b"",
        b"\xc1",
        b"{\"call\": \"timer.now\"}",
        b"\x81\xa4call\x01",
        b"\x91\xa4call",
        b"\x92\xa5shout\x01",
        b"\x94\xa4call\xff\xa9timer.now\x80",
        b"\x94\xa4call\x01\x07\x80",
        b"\x94\xa4call\x01\xa9timer.now\xdf\x00\x00\x00\x09",
        b"\x94\xa4call\x01\xa9timer.now\x80\x80",
    ];
    for body in bodies {
        let mut connection = daemon.raw().await;
        connection.writer.bytes(&framed(body)).await;
        connection.is_dismissed(Code::Invalid).await;
        neighbour.is_quiet().await;
    }
    assert_eq!(pids(&daemon).await, drivers);
}

#[tokio::test]
async fn a_connection_that_ends_inside_a_frame_runs_nothing_of_it() {
    let daemon = Daemon::with_defaults().await;
    let mut connection = daemon.raw().await;
    let frame = framed(b"\x94\xa4call\x01\xa8fs.write\x82\xa4path\xa1a\xa4data\xa5whole");
    connection.writer.bytes(&frame[..frame.len() - 1]).await;
    connection.writer.close().await;
    while connection.reader.body().await.is_some() {}

    all_serve(&daemon.client().await).await;
    assert!(!daemon.path("workspaces/default/a").exists());
}

#[tokio::test]
async fn a_connection_must_begin_with_a_hello_of_protocol_1() {
    let daemon = Daemon::with_defaults().await;
    let mut later = raw::hello(&daemon.endpoint("default"));
    later[2]["protocol"] = json!(2);
    for (first, cause) in [(json!(["call", 1, "timer.now", {}]), "hello"), (later, "protocol 2")] {
        let mut connection = daemon.stranger().await;
        connection.send(&first).await;
        mentions(connection.is_dismissed(Code::Invalid).await, &[cause]);
    }
}

#[tokio::test]
async fn an_id_that_is_still_open_ends_the_connection_and_one_that_has_ended_may_come_again() {
    let (daemon, _) = stage("").await;
    let mut connection = daemon.raw().await;
    connection.is_quiet().await;
    connection.is_quiet().await;

    connection.send(&("call", 1, "puppet.long", script("first", &[Step::Idle]))).await;
    connection.send(&json!(["call", 1, "timer.now", {}])).await;
    mentions(connection.is_dismissed(Code::Invalid).await, &["id 1"]);
}

#[tokio::test]
async fn arguments_or_options_of_the_wrong_shape_cost_only_their_call() {
    let daemon = Daemon::with_defaults().await;
    let mut connection = daemon.raw().await;
    for (args, options) in [(json!([1]), json!({})), (json!({}), json!({"timeout_ms": "soon"}))] {
        connection.send(&("call", 1, "timer.now", args, options)).await;
        fails(connection.answer(1).await, Code::Invalid);
    }
    connection.is_quiet().await;
}
