//! The frames that each release really sent, as `tests/freeze` recorded them.

use std::fs;
use std::path::Path;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::{Syscall, control, keeper, proc};
use agentsd_runtime::wire::limits::DRIVER_FRAME;
use agentsd_runtime::wire::{ClientHello, Context, DriverHello, Frame, Options, Payload};
use rmpv::Value;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::read_all;

/// Reads a payload as its type, and writes it again.
type Rewrite = fn(&Payload) -> Payload;

#[test]
fn every_frame_of_every_release_is_read_whole() {
    for line in lines_of(&["wire/agent.txt", "wire/driver.txt", "wire/keeper.txt"]) {
        let [sender, _kind, name, hex] = line.split(' ').collect::<Vec<_>>().try_into().unwrap();
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let bytes: Vec<_> = (0..hex.len()).step_by(2).map(byte).collect();
        let frame = read_all(&bytes, &[], DRIVER_FRAME).0.pop().expect(&line);
        let mut encoded = Vec::new();
        frame.encode(&mut encoded);
        assert_eq!(encoded, bytes, "{line}");

        let check = |payload: &Payload, rewrite: Rewrite| {
            let [new, old] = [&rewrite(payload), payload].map(|it| it.decode::<Value>().unwrap());
            assert!(holds(&new, &old), "{name}: {old} is now read as {new}");
        };
        match (sender, &frame) {
            ("agent", Frame::Hello(hello)) => check(hello, rewrite::<ClientHello>),
            ("driver", Frame::Hello(hello)) => check(hello, rewrite::<DriverHello>),
            ("agent", Frame::Call { extra: Some(it), .. }) => check(it, rewrite::<Options>),
            ("daemon", Frame::Call { extra: Some(it), .. }) => {
                check(it, |it| Payload::of(&it.decode::<Context>().unwrap()));
            }
            _ => {}
        }
        match (&frame, types_of(name)) {
            (Frame::Call { args, .. }, Some([rewrite, _])) => check(args, rewrite),
            (Frame::Answer { result: Ok(it), .. }, Some([_, rewrite])) => check(it, rewrite),
            _ => {}
        }
    }
}

#[test]
fn every_error_code_of_every_release_is_known() {
    for code in lines_of(&["surface/errors.txt"]) {
        assert!(!matches!(Code::from(code.clone()), Code::Other(_)), "{code}");
    }
}

/// The arguments and the result of each call that `agentsd syscalls` does not describe.
fn types_of(name: &str) -> Option<[Rewrite; 2]> {
    fn of<S: Syscall>() -> [Rewrite; 2] {
        [rewrite::<S>, rewrite::<S::Output>]
    }
    Some(match name {
        control::START => [rewrite::<control::Start>, Payload::clone],
        control::PING => [Payload::clone; 2],
        control::DRAIN => [rewrite::<control::Drain>, Payload::clone],
        control::SESSION_ENDED => [rewrite::<control::SessionEnded>, Payload::clone],
        control::KEEP => [rewrite::<control::Keep>, Payload::clone],
        control::FORGET => [rewrite::<control::Forget>, Payload::clone],
        control::START_COMMAND => [rewrite::<control::StartCommand>, rewrite::<control::Reached>],
        control::REACH_COMMAND => [rewrite::<control::ReachCommand>, rewrite::<control::Reached>],
        control::LIST_COMMANDS => [rewrite::<control::ListCommands>, rewrite::<proc::Listing>],
        keeper::Launch::NAME => of::<keeper::Launch>(),
        keeper::Wait::NAME => of::<keeper::Wait>(),
        keeper::Kill::NAME => of::<keeper::Kill>(),
        keeper::Signal::NAME => of::<keeper::Signal>(),
        keeper::Write::NAME => of::<keeper::Write>(),
        keeper::Read::NAME => of::<keeper::Read>(),
        keeper::Digest::NAME => of::<keeper::Digest>(),
        keeper::Resize::NAME => of::<keeper::Resize>(),
        keeper::Leave::NAME => of::<keeper::Leave>(),
        _ if name.starts_with("driver.") || name.starts_with("keeper.") => {
            panic!("{name} has a sample, and no types here")
        }
        _ => return None,
    })
}

fn rewrite<T: Serialize + DeserializeOwned>(payload: &Payload) -> Payload {
    Payload::of(&payload.decode::<T>().unwrap())
}

/// Whether `new` is `old`, but for keys that it has gained.
fn holds(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Map(_), Value::Map(old)) => {
            old.iter().all(|(key, old)| holds(&new[key.as_str().unwrap()], old))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
        }
        _ => new == old,
    }
}

/// Of these files in every release's folder.
fn lines_of(files: &[&str]) -> Vec<String> {
    let releases = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/fixtures");
    let mut lines = Vec::new();
    for release in fs::read_dir(releases).unwrap() {
        let folder = release.unwrap().path();
        for file in files {
            lines.extend(fs::read_to_string(folder.join(file)).unwrap().lines().map(String::from));
        }
    }
    assert!(!lines.is_empty());
    lines
}
