//! How a driver reads and answers. None of this needs it to serve calls concurrently.

use std::time::Duration;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::{Syscall, control, fs, memory, timer};
use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::wire::{Frame, Payload};
use anyhow::{Result, bail, ensure};
use rmpv::Value;

use super::{Bench, Verdict, passed, skipped};
use crate::cli::commands::check::bench::Sample;
use crate::cli::commands::check::subject::{Subject, ends_in, failed};

const PIPELINED: usize = 32;
/// Lets the driver read one piece before the next is there.
const BETWEEN_PIECES: Duration = Duration::from_millis(2);

/// The calls that a check may make for their own sake. Those of a plugin could do anything, so
/// unless its author has named some, it gets one that it does not have.
pub fn samples(bench: &Bench) -> Vec<Sample> {
    fn of<S: Syscall>(args: S) -> Vec<Sample> {
        vec![Sample { call: S::NAME.to_owned(), args: Payload::of(&args) }]
    }

    match bench.plan.name.as_str() {
        _ if !bench.plan.samples.is_empty() => bench.plan.samples.clone(),
        fs::FAMILY => of(fs::List { dir: ".".into(), ..Default::default() }),
        memory::FAMILY => of(memory::List::default()),
        timer::FAMILY => of(timer::List {}),
        name => vec![Sample { call: unknown_in(name), args: Payload::EMPTY_MAP }],
    }
}

pub async fn refuses_unknown_calls(bench: &Bench) -> Verdict {
    let (mut driver, call) = (bench.started().await?, unknown_in(&bench.plan.name));
    let id = driver.begin(&bench.caller(), &call, Payload::EMPTY_MAP);
    ends_in(&call, driver.answer(id).await?, &Code::UnknownCall)?;
    let id = driver.begin_control(&unknown_in(control::FAMILY), Payload::EMPTY_MAP);
    let _either_way = driver.answer(id).await?;
    driver.ping().await?;
    passed("refuses a call that it does not have")
}

pub async fn serves_its_samples(bench: &Bench) -> Verdict {
    if bench.plan.samples.is_empty() {
        return skipped("none was named with --call");
    }
    let mut driver = bench.started().await?;
    for Sample { call, args } in &bench.plan.samples {
        let is_offered = driver.probe.hello.calls.iter().any(|spec| spec.name == *call);
        ensure!(is_offered, "its hello does not offer {call}");
        let id = driver.begin(&bench.caller(), call, args.clone());
        driver.ok(id).await?;
    }
    let names: Vec<_> = bench.plan.samples.iter().map(|sample| sample.call.as_str()).collect();
    passed(format!("serves {}", names.join(", ")))
}

pub async fn ignores_what_is_new(bench: &Bench) -> Verdict {
    let mut driver = bench.started().await?;
    for Sample { call, args } in samples(bench) {
        let plain = driver.begin(&bench.caller(), &call, args.clone());
        let plain = driver.answer(plain).await?;
        let frame = driver.prepare(Some(&bench.caller()), &call, args);
        driver.write(&grown(&frame, Value::Array(vec![1.into(), "new".into()]))?).await?;
        match (plain, driver.answer(frame.id()).await?) {
            (Ok(_), Err(error)) => {
                return Err(failed(&call, &error).context("with more in its frame"));
            }
            _ => driver.ping().await?,
        }
    }
    passed("ignores further array elements and context keys")
}

pub async fn ignores_ended_ids(bench: &Bench) -> Verdict {
    let mut driver = bench.started().await?;
    for id in begin_samples(bench, &mut driver) {
        let _either_way = driver.answer(id).await?;
        driver.probe.send(Frame::More { id, count: 1 });
        driver.probe.send(Frame::Item { id, value: Payload::EMPTY_MAP, cursor: None });
        driver.probe.send(Frame::End { id });
        driver.probe.send(Frame::Cancel { id });
        driver.ping().await?;
    }
    passed("ignores more, item, end and cancel for a call that has ended")
}

pub async fn takes_many_frames_at_once(bench: &Bench) -> Verdict {
    let (mut driver, mut bytes, mut ids) = (bench.started().await?, Vec::new(), Vec::new());
    let calls = samples(bench).into_iter().map(|sample| (Some(bench.caller()), sample));
    let ping = Sample { call: control::PING.to_owned(), args: Payload::EMPTY_MAP };
    let calls: Vec<_> = calls.chain([(None, ping)]).collect();
    for (caller, Sample { call, args }) in calls.iter().cycle().take(PIPELINED) {
        let frame = driver.prepare(caller.as_ref(), call, args.clone());
        frame.encode(&mut bytes);
        ids.push(frame.id());
    }
    driver.write(&bytes).await?;
    for id in ids {
        let _either_way = driver.answer(id).await?;
    }
    passed(format!("answers {PIPELINED} calls that came in one write"))
}

pub async fn takes_a_frame_in_pieces(bench: &Bench) -> Verdict {
    let (mut driver, mut bytes) = (bench.started().await?, Vec::new());
    let ping = driver.prepare(None, control::PING, Payload::EMPTY_MAP);
    ping.encode(&mut bytes);
    for byte in bytes {
        driver.write(&[byte]).await?;
        tokio::time::sleep(BETWEEN_PIECES).await;
    }
    driver.ok(ping.id()).await?;

    // More than a socket holds, so that no single read can bring it.
    let call = unknown_in(&bench.plan.name);
    let args = Payload::map([("data", &Payload::of(&"x".repeat(MIB)))]);
    let id = driver.begin(&bench.caller(), &call, args);
    let _either_way = driver.answer(id).await?;
    passed("reads a frame that comes byte by byte, and one of 1 MiB")
}

pub async fn answers_a_cancelled_call(bench: &Bench) -> Verdict {
    let mut driver = bench.started().await?;
    for Sample { call, args } in samples(bench) {
        let id = driver.begin(&bench.caller(), &call, args);
        driver.probe.send(Frame::Cancel { id });
        let _either_way = driver.answer(id).await?;
    }
    driver.ping().await?;
    passed("a cancelled call still gets its answer")
}

pub async fn answers_once(bench: &Bench) -> Verdict {
    match &bench.seen.borrow().answered_twice {
        Some(call) => bail!("it answered {call} twice"),
        None => passed("no call in any check was answered twice"),
    }
}

fn unknown_in(family: &str) -> String {
    format!("{family}.no_such_call")
}

fn begin_samples(bench: &Bench, driver: &mut Subject<'_>) -> Vec<u64> {
    let begin = |Sample { call, args }| driver.begin(&bench.caller(), &call, args);
    samples(bench).into_iter().map(begin).collect()
}

/// `call` as a later protocol might write it, with `new` in its context and after it.
fn grown(call: &Frame, new: Value) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    call.encode(&mut bytes);
    let mut elements: Vec<Value> = rmp_serde::from_slice(&bytes[size_of::<u32>()..])?;
    if let Some(Value::Map(context)) = elements.last_mut() {
        context.push(("from_a_later_version".into(), new.clone()));
    }
    elements.push(new);
    let body = Payload::of(&elements);
    Ok([&u32::try_from(body.size())?.to_be_bytes(), body.as_bytes()].concat())
}
