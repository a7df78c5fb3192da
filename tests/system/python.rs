//! What clients outside this workspace build on: `agentsd stdio`, the table, and the Rust example.
//! The suites of the Python package, and ssh, are in `runtime/python/tests`.

use std::io::Write;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::sys::AgentInfo;
use agentsd_runtime::wire::limits::DRIVER_FRAME;
use agentsd_runtime::wire::{Frame, FrameReader, Payload};
use agentsd_tests::raw::framed;
use agentsd_tests::{Daemon, Running, Site, fails, mentions, programs, until, within};
use serde_json::{Value, json};

const TWO_AGENTS: &str = "agents: {coder: {allow: [fs.*, timer.*]}, other: {allow: [fs.*]}}";

fn encoded(frames: &[Value]) -> Vec<u8> {
    frames.iter().flat_map(|frame| framed(Payload::of(frame).as_bytes())).collect()
}

/// Starts the command, sends it `input`, and leaves its input open.
fn start(site: &Site, line: &str, input: &[u8]) -> (Running, UnixStream) {
    let (mut ours, theirs) = UnixStream::pair().expect("a socket pair");
    ours.write_all(input).expect("room for the input");
    let mut command = site.command(line);
    command.stdin(OwnedFd::from(theirs));
    (Running::spawn(command), ours)
}

/// The answers of a command that is given `input` and then its end, and that exits with `code`.
async fn answers(
    site: &Site,
    line: &str,
    input: &[u8],
    code: i32,
) -> Vec<agentsd_runtime::Result<Payload>> {
    let (running, sender) = start(site, line, input);
    sender.shutdown(Shutdown::Write).expect("an open socket");
    let ran = running.finish().await;
    ran.check(code);
    let (mut frames, mut answers) = (FrameReader::new(&ran.bytes[..], DRIVER_FRAME), Vec::new());
    while let Ok(Frame::Answer { result, .. }) = frames.next().await {
        answers.push(result);
    }
    answers
}

async fn until_streams(daemon: &Daemon, count: u64) {
    until("the streams to change", async || daemon.driver("timer").await.in_flight == count).await;
}

fn subscription(hello: &Value) -> Vec<u8> {
    encoded(&[json!(["hello", 0, hello]), json!(["call", 1, "timer.events", {}])])
}

#[tokio::test]
async fn stdio_fills_in_the_hello_and_lets_calls_finish_after_its_input() {
    let daemon = Daemon::start(TWO_AGENTS).await;
    let hello = json!(["hello", 0, {"protocol": 1, "later": true}]);
    let input = encoded(&[hello, json!(["call", 1, "sys.info", {}])]);
    let answers = answers(&daemon, "stdio --agent coder", &input, 0).await;
    let [Ok(_), Ok(info)] = &answers[..] else { panic!("{answers:?}") };
    assert_eq!(info.decode::<AgentInfo>().expect("a description").agent, "coder");
}

#[tokio::test]
async fn stdio_holds_its_client_to_one_agent() {
    let daemon = Daemon::start(TWO_AGENTS).await;
    for (line, agent) in [("stdio --agent coder", "other"), ("stdio", "operator")] {
        let hello = json!({"protocol": 1, "agent": agent, "token": daemon.endpoint(agent).token});
        let mut answers = answers(&daemon, line, &encoded(&[json!(["hello", 0, hello])]), 4).await;
        mentions(fails(answers.remove(0), Code::Denied), &[agent, "--agent"]);
    }
}

#[tokio::test]
async fn stdio_says_in_a_frame_why_it_cannot_serve() {
    let (site, hello) = (Site::empty(), encoded(&[json!(["hello", 0, {"protocol": 1}])]));
    for (input, exit, code, phrase) in [
        (&hello[..], 3, Code::Unavailable, "no daemon listens"),
        (&hello[..5], 1, Code::Invalid, "cannot read a hello"),
        (b"ls -l\n", 1, Code::Invalid, "past the limit"),
        (&encoded(&[json!(["cancel", 1])]), 1, Code::Invalid, "must be a hello"),
        (&encoded(&[json!(["hello", 0, 7])]), 1, Code::Invalid, "must be a map"),
    ] {
        mentions(fails(answers(&site, "stdio", input, exit).await.remove(0), code), &[phrase]);
    }
}

#[tokio::test]
async fn stdio_ends_with_the_daemon() {
    let daemon = Daemon::with_defaults().await;
    let (running, _sender) = start(&daemon, "stdio", &subscription(&json!({"protocol": 1})));
    until_streams(&daemon, 1).await;
    let _site = daemon.crash();
    mentions(running.finish().await.exits(3), &["the daemon closed the connection"]);
}

#[tokio::test]
async fn stdio_ends_an_idle_stream_with_its_input_if_the_hello_says_so() {
    let daemon = Daemon::with_defaults().await;
    let input = subscription(&json!({"protocol": 1, "half_close": false}));
    let (running, sender) = start(&daemon, "stdio", &input);
    until_streams(&daemon, 1).await;
    sender.shutdown(Shutdown::Write).expect("an open socket");
    running.finish().await.check(0);
    until_streams(&daemon, 0).await;
}

#[tokio::test]
async fn stdio_ends_an_idle_stream_when_its_reader_leaves() {
    let daemon = Daemon::with_defaults().await;
    let (input, mut sender) = std::io::pipe().expect("a pipe");
    let (reader, output) = std::io::pipe().expect("a pipe");
    sender.write_all(&subscription(&json!({"protocol": 1}))).expect("room for the input");
    let mut command = tokio::process::Command::from(daemon.command("stdio"));
    let mut child = command.stdin(input).stdout(output).kill_on_drop(true).spawn().expect("stdio");
    until_streams(&daemon, 1).await;
    drop(reader);
    assert!(within("stdio to end", child.wait()).await.expect("its status").success());
    until_streams(&daemon, 0).await;
}

#[tokio::test]
async fn the_built_in_table_describes_results_and_items() {
    let table = Site::empty().run("syscalls --built-in --json").await.json();
    let calls = table["calls"].as_array().expect("a list");
    let read = calls.iter().find(|call| call["name"] == "fs.read").expect("fs.read");
    assert_eq!(read["result_schema"]["properties"]["size"]["type"], "integer");
    assert_eq!(read["item_schema"]["properties"]["data"]["format"], "bytes");
    assert_eq!(read["upload_schema"], Value::Null);
}

#[tokio::test]
async fn the_rust_example_counts_each_run_once() {
    let example = programs::puppet().with_file_name("examples/client");
    assert!(example.is_file(), "the example is missing; run `cargo build --workspace --examples`");
    let daemon = Daemon::with_defaults().await;
    for running in [(); 3].map(|()| Running::spawn(daemon.program(&example))) {
        mentions(running.finish().await.ok(), &["this is run", "has fired"]);
    }
    let log = daemon.read("workspaces/default/runs.log");
    let mut lines: Vec<_> = log.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, ["run 1", "run 2", "run 3"]);
}
