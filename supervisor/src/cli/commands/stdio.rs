//! `agentsd stdio`: one connection to the daemon, on standard input and output.
//!
//! Only the two greetings are parsed. All after them is passed on as it comes, so this is no
//! obstacle to a client or a daemon of a later version.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agentsd_runtime::client::Endpoint;
use agentsd_runtime::wire::limits::{CLIENT_HELLO, DRIVER_HELLO, FrameLimits, HELLO_DEADLINE, KIB};
use agentsd_runtime::wire::{Frame, Malformed, Payload};
use agentsd_runtime::{Code, Error, Result, text};
use rmpv::Value;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;

use crate::cli::context::Context;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::json;

const BUFFER: usize = 64 * KIB;

#[derive(clap::Args)]
pub struct Args {
    /// Act as this agent, and refuse a hello that names another [env: AGENTSD_AGENT]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

pub fn run(args: &Args, context: &Context) -> Outcome {
    if io::stdin().is_terminal() || io::stdout().is_terminal() {
        return Err(Failure::usage(
            "this carries binary frames, which a terminal would garble; give ssh the option -T, \
             or make a call with `agentsd call`",
        ));
    }
    let (mut input, mut output) = (unbuffered(io::stdin())?, unbuffered(io::stdout())?);
    let greeted = greet(args, context, &mut input);
    let answer = greeted.as_ref().map(|greeted| greeted.answer.clone()).map_err(Error::clone);
    let answered = write_frame(&mut output, &Frame::Answer { id: 0, result: answer });
    let Greeted { daemon, at_end, .. } = greeted.map_err(|error| match error.code {
        Code::Unavailable => Failure::new(Exit::NoDaemon, error.message),
        _ => error.into(),
    })?;
    answered.map_err(|_| Failure::silent(Exit::ReaderLeft))?;

    let (daemon, input_ended) = (Arc::new(daemon), Arc::new(AtomicBool::new(false)));
    std::thread::spawn({
        let (daemon, input_ended) = (daemon.clone(), input_ended.clone());
        move || {
            let mut buffer = vec![0; BUFFER];
            while let Some(bytes) = read_some(&input, &mut buffer) {
                if (&*daemon).write_all(bytes).is_err() {
                    return;
                }
            }
            input_ended.store(true, Ordering::SeqCst);
            let _ = daemon.shutdown(at_end);
        }
    });
    pass_answers(&daemon, &output)?;
    if input_ended.load(Ordering::SeqCst) {
        return Ok(());
    }
    Err(Failure::new(Exit::NoDaemon, "the daemon closed the connection"))
}

struct Greeted {
    daemon: UnixStream,
    answer: Payload,
    /// What the end of the input closes.
    at_end: Shutdown,
}

fn greet(args: &Args, context: &Context, input: &mut File) -> Result<Greeted> {
    let hello = match read_frame(input, CLIENT_HELLO) {
        Ok(Frame::Hello(hello)) => json::decode(&hello),
        Ok(_) => return Err(Error::invalid("the first frame must be a hello")),
        Err(cause) => return Err(Error::invalid(format!("cannot read a hello: {cause}"))),
    };
    let endpoint = context.endpoint(args.agent.as_deref()).map_err(|failure| {
        let code = if failure.exit == Exit::NoDaemon { Code::Unavailable } else { Code::Invalid };
        Error::new(code, failure.message)
    })?;
    // To ssh, a client that has died looks like one that has only finished sending.
    let at_end =
        if hello["half_close"].as_bool() == Some(false) { Shutdown::Both } else { Shutdown::Write };
    let hello = fill_in(&hello, &endpoint)?;

    let path = endpoint.socket.display();
    let mut daemon = UnixStream::connect(&endpoint.socket).map_err(|cause| match cause.kind() {
        ErrorKind::PermissionDenied => {
            Error::denied(format!("this user may not connect to {path}"))
        }
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => Error::unavailable(format!(
            "no daemon listens at {path}; start one with `agentsd serve`"
        )),
        _ => Error::unavailable(format!("cannot connect to {path}: {cause}")),
    })?;
    let mut exchange = || {
        daemon.set_read_timeout(Some(HELLO_DEADLINE))?;
        write_frame(&mut daemon, &Frame::Hello(Payload::of(&hello)))?;
        read_frame(&mut daemon, DRIVER_HELLO)
    };
    match exchange() {
        Ok(Frame::Answer { id: 0, result }) => Ok(Greeted { daemon, answer: result?, at_end }),
        Err(cause) if cause.kind() == ErrorKind::WouldBlock => {
            Err(Error::unavailable(format!("the daemon at {path} does not answer; is it frozen?")))
        }
        _ => Err(Error::unavailable(format!("what listens at {path} did not say hello"))),
    }
}

/// The agent is never the client's choice, so that a key's forced command holds it to one.
fn fill_in(hello: &Value, endpoint: &Endpoint) -> Result<Value> {
    let given = |key: &str| hello[key].as_str().filter(|text| !text.is_empty());
    let agent = endpoint.agent.as_str();
    if let Some(other) = given("agent").filter(|&named| named != agent) {
        return Err(Error::denied(format!(
            "the hello names the agent {}, and this `agentsd stdio` acts as `{agent}`; its \
             --agent chooses",
            text::quote(other)
        )));
    }
    let entries = hello.as_map().ok_or_else(|| Error::invalid("a hello must be a map"))?;
    let kept = entries.iter().filter(|(key, _)| !matches!(key.as_str(), Some("agent" | "token")));
    let token = endpoint.token.as_deref().or(given("token")).map_or(Value::Nil, Value::from);
    let filled = [("agent".into(), agent.into()), ("token".into(), token)];
    Ok(Value::Map(kept.cloned().chain(filled).collect()))
}

/// Until the daemon has no more to say. A reader that leaves is noticed even while nothing flows,
/// or an idle stream would outlive its ssh session.
fn pass_answers(daemon: &UnixStream, mut output: &File) -> Outcome {
    let mut buffer = vec![0; BUFFER];
    loop {
        let mut ends =
            [PollFd::new(daemon, PollFlags::IN), PollFd::new(output, PollFlags::empty())];
        retry_on_intr(|| poll(&mut ends, None))
            .map_err(|cause| Failure::io("cannot wait for the daemon", &cause.into()))?;
        if !ends[1].revents().is_empty() {
            return Err(Failure::silent(Exit::ReaderLeft));
        }
        let Some(bytes) = read_some(daemon, &mut buffer) else { return Ok(()) };
        output.write_all(bytes).map_err(|cause| Failure::unwritable("the answers", &cause))?;
    }
}

fn unbuffered(stream: impl AsFd) -> Outcome<File> {
    let copy = stream.as_fd().try_clone_to_owned();
    copy.map(File::from).map_err(|cause| Failure::io("cannot use input and output", &cause))
}

/// `None` at the end, however it came.
fn read_some(source: impl AsFd, buffer: &mut [u8]) -> Option<&[u8]> {
    let count = retry_on_intr(|| rustix::io::read(&source, &mut *buffer)).ok()?;
    (count > 0).then_some(&buffer[..count])
}

/// Reads no byte past the frame.
fn read_frame(source: &mut impl Read, limits: FrameLimits) -> io::Result<Frame> {
    let mut prefix = [0; 4];
    source.read_exact(&mut prefix)?;
    let (length, limit) = (u32::from_be_bytes(prefix) as usize, limits.bytes);
    if length > limit {
        return Err(io::Error::other(Malformed::TooLong { length, limit }));
    }
    let mut body = vec![0; length];
    source.read_exact(&mut body)?;
    Frame::decode(&body.into(), limits).map_err(io::Error::other)
}

fn write_frame(sink: &mut impl Write, frame: &Frame) -> io::Result<()> {
    let mut bytes = Vec::new();
    frame.encode(&mut bytes);
    sink.write_all(&bytes)
}
