//! One process of the driver under check. Every frame that it sends is held to the protocol, and its
//! own calls are served. An `Err` from here says, of the driver, what is wrong with it.

use std::collections::{HashMap, VecDeque};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use agentsd_runtime::driver::{Caller, Probe};
use agentsd_runtime::syscalls::{Syscall, control};
use agentsd_runtime::text::{clip, quote};
use agentsd_runtime::wire::limits::AGENT_BYTES;
use agentsd_runtime::wire::{Frame, Payload, ReadError};
use agentsd_runtime::{Code, Error};
use anyhow::{Result, anyhow, bail, ensure};
use tokio::time::{Instant, timeout, timeout_at};

use super::bench::Bench;
use crate::daemon::{Catalog, check_frame};

/// No check gives cause for nearly so many, and their answers take memory until they are read.
const MOST_OWN_CALLS: usize = 100_000;
/// What a frame that is held costs beside its bytes.
const FRAME_OVERHEAD: usize = 128;
/// A process that is dying is reaped within moments of its socket's end.
const EXIT_AFTER_HANG_UP: Duration = Duration::from_secs(1);

/// How a call ended. Unlike an `Err` around it, an `err` may be just what a check wants.
pub type Answer = agentsd_runtime::Result<Payload>;

pub struct Subject<'a> {
    pub probe: Probe,
    bench: &'a Bench,
    calls: HashMap<u64, Exchange>,
    held_bytes: usize,
    own_calls: usize,
}

pub struct Item {
    pub value: Payload,
    pub cursor: Option<Payload>,
}

pub enum Reply {
    Item(Item),
    Answer(Answer),
}

#[derive(Default)]
struct Exchange {
    name: String,
    unread: VecDeque<(Reply, usize)>,
    is_answered: bool,
}

impl<'a> Subject<'a> {
    pub async fn greet(bench: &'a Bench, probe: Probe) -> Result<Self> {
        let mut subject = Self { probe, bench, calls: HashMap::new(), held_bytes: 0, own_calls: 0 };
        let Frame::Hello(hello) = subject.receive(subject.deadline(), "say hello").await? else {
            bail!("its first frame is not a hello");
        };
        let catalog = Catalog::read(&bench.plan.name, &hello);
        subject.probe.hello = catalog.map_err(|fault| anyhow!("it {fault}"))?.hello;
        Ok(subject)
    }

    pub async fn try_start(&mut self) -> Result<Answer> {
        let (id, Bench { plan, kept, .. }) = (self.expect(control::START), self.bench);
        let start = kept.start_call(id, &plan.settings, &self.bench.state_dir());
        self.probe.send_with(start.frame, start.descriptors);
        self.answer(id).await
    }

    pub async fn start(&mut self) -> Result<()> {
        self.try_start().await?.map(drop).map_err(|error| failed(control::START, &error))
    }

    pub async fn ping(&mut self) -> Result<()> {
        let id = self.begin_control(control::PING, Payload::EMPTY_MAP);
        self.ok(id).await.map(drop)
    }

    pub async fn drain(&mut self) -> Result<()> {
        let id = self.begin_control(control::DRAIN, Payload::EMPTY_MAP);
        self.ok(id).await.map(drop)
    }

    /// Makes a call that must succeed.
    pub async fn call<S: Syscall>(&mut self, caller: &Caller, args: S) -> Result<S::Output> {
        let id = self.begin(caller, S::NAME, Payload::of(&args));
        let result = self.ok(id).await?.decode();
        result.map_err(|error| anyhow!("the result of {} is amiss: {}", S::NAME, error.message))
    }

    /// Makes a call that must end in `code`. `what` says what the call is after.
    pub async fn refuses<S: Syscall>(
        &mut self,
        what: &str,
        caller: &Caller,
        args: S,
        code: Code,
    ) -> Result<()> {
        let id = self.begin(caller, S::NAME, Payload::of(&args));
        ends_in(&format!("{} of {what}", S::NAME), self.answer(id).await?, &code)
    }

    pub fn begin(&mut self, caller: &Caller, name: &str, args: Payload) -> u64 {
        let frame = self.prepare(Some(caller), name, args);
        self.post(frame)
    }

    pub fn begin_control(&mut self, name: &str, args: Payload) -> u64 {
        let frame = self.prepare(None, name, args);
        self.post(frame)
    }

    /// A call for the check to send in some way of its own.
    pub fn prepare(&mut self, caller: Option<&Caller>, name: &str, args: Payload) -> Frame {
        let id = self.expect(name);
        let extra = caller.map(|caller| self.probe.context(caller, id));
        Frame::Call { id, name: name.to_owned(), args, extra }
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let patience = self.bench.plan.patience;
        match timeout(patience, self.probe.write(bytes)).await {
            Ok(Ok(())) => Ok(()),
            Ok(Err(_)) => Err(self.left("read all that was sent").await),
            Err(_) => bail!("it did not read what was sent within {patience:?}"),
        }
    }

    pub async fn ok(&mut self, id: u64) -> Result<Payload> {
        self.answer(id).await?.map_err(|error| failed(self.name_of(id), &error))
    }

    /// Passes over the call's items, and gives credit for them.
    pub async fn answer(&mut self, id: u64) -> Result<Answer> {
        let deadline = self.deadline();
        loop {
            match self.reply_by(id, deadline).await? {
                Reply::Item(_) => self.probe.send(Frame::More { id, count: 1 }),
                Reply::Answer(answer) => return Ok(answer),
            }
        }
    }

    pub async fn reply(&mut self, id: u64) -> Result<Reply> {
        self.reply_by(id, self.deadline()).await
    }

    /// A reply that has come already.
    pub fn unread(&mut self, id: u64) -> Option<Reply> {
        let (reply, bytes) = self.calls.get_mut(&id)?.unread.pop_front()?;
        self.held_bytes -= bytes;
        Some(reply)
    }

    pub fn is_answered(&self, id: u64) -> bool {
        self.calls.get(&id).is_some_and(|call| call.is_answered)
    }

    fn expect(&mut self, name: &str) -> u64 {
        let id = self.probe.next_id();
        self.calls.insert(id, Exchange { name: name.to_owned(), ..Exchange::default() });
        id
    }

    fn post(&self, frame: Frame) -> u64 {
        let id = frame.id();
        self.probe.send(frame);
        id
    }

    fn name_of(&self, id: u64) -> &str {
        self.calls.get(&id).map_or("a call", |call| &call.name)
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.bench.plan.patience
    }

    async fn reply_by(&mut self, id: u64, deadline: Instant) -> Result<Reply> {
        let awaited = format!("answer {}", self.name_of(id));
        loop {
            if let Some(reply) = self.unread(id) {
                return Ok(reply);
            }
            let frame = self.receive(deadline, &awaited).await?;
            self.take(frame)?;
        }
    }

    /// `awaited` completes the sentence "it did not".
    async fn receive(&mut self, deadline: Instant, awaited: &str) -> Result<Frame> {
        // A timeout looks at the clock only when there is nothing to read, and a flood has no gaps.
        let received = timeout_at(deadline, self.probe.receive()).await.ok();
        match received.filter(|_| Instant::now() <= deadline) {
            Some(Ok(frame)) => Ok(frame),
            Some(Err(ReadError::Malformed(cause))) => bail!("it did not {awaited}: {cause}"),
            Some(Err(_)) => Err(self.left(awaited).await),
            None => bail!("it did not {awaited} within {:?}", self.bench.plan.patience),
        }
    }

    async fn left(&mut self, awaited: &str) -> anyhow::Error {
        let how = match timeout(EXIT_AFTER_HANG_UP, self.probe.child.wait()).await {
            Ok(Ok(status)) => ending(status),
            _ => "closed its socket".to_owned(),
        };
        anyhow!("it {how}, and did not {awaited}")
    }

    fn take(&mut self, frame: Frame) -> Result<()> {
        let (id, bytes) = (frame.id(), frame.weight() + FRAME_OVERHEAD);
        match &frame {
            Frame::Call { name, args, .. } if id % 2 == 1 => return self.serve(id, name, args),
            Frame::Answer { .. } | Frame::Hello(_) => {}
            _ if id % 2 == 1 => return Ok(()),
            _ => {}
        }
        check_frame(&frame, |id| self.calls.contains_key(&id)).map_err(anyhow::Error::msg)?;
        let (reply, call) = match (frame, self.calls.get_mut(&id)) {
            (Frame::Answer { result, .. }, Some(call)) => (Reply::Answer(result), call),
            (Frame::Item { value, cursor, .. }, Some(call)) => {
                (Reply::Item(Item { value, cursor }), call)
            }
            _ => return Ok(()),
        };
        match (&reply, call.is_answered) {
            (Reply::Answer(_), true) => {
                self.bench
                    .seen
                    .borrow_mut()
                    .answered_twice
                    .get_or_insert_with(|| call.name.clone());
            }
            (Reply::Item(_), true) => {}
            (_, false) => {
                call.is_answered = matches!(reply, Reply::Answer(_));
                call.unread.push_back((reply, bytes));
                self.held_bytes += bytes;
            }
        }
        ensure!(self.held_bytes <= AGENT_BYTES, "it floods its socket, far past its credit");
        Ok(())
    }

    fn serve(&mut self, id: u64, name: &str, args: &Payload) -> Result<()> {
        self.own_calls += 1;
        ensure!(self.own_calls <= MOST_OWN_CALLS, "it floods its socket with calls of its own");
        let kept = &self.bench.kept;
        let result = match name {
            control::KEEP => kept.serve_keep(args, |count| self.probe.take_descriptors(count)),
            control::FORGET => args.decode().map(|control::Forget { name }| kept.forget(&name)),
            _ => Err(Error::unavailable(format!("`driver check` does not serve {}", quote(name)))),
        };
        if [control::KEEP, control::FORGET].contains(&name) {
            let mut seen = self.bench.seen.borrow_mut();
            seen.keeps += 1;
            if let Err(error) = &result {
                seen.refused_keep.get_or_insert_with(|| format!("its {}", failed(name, error)));
            }
        }
        self.probe.send(Frame::Answer { id, result: result.map(|()| Payload::EMPTY_MAP) });
        Ok(())
    }
}

pub fn failed(call: &str, error: &Error) -> anyhow::Error {
    anyhow!("{call} ended in {}", clip(&error.to_string(), 300))
}

pub fn ends_in(call: &str, answer: Answer, code: &Code) -> Result<()> {
    let found = match answer {
        Err(error) if error.code == *code => return Ok(()),
        Err(error) => quote(error.code.as_str()),
        Ok(_) => quote("ok"),
    };
    bail!("{call} ended in {found}, and not in `{code}`")
}

pub fn ending(status: ExitStatus) -> String {
    match status.signal().map(signal_hook::low_level::signal_name) {
        Some(signal) => format!("died of {}", signal.unwrap_or("a signal")),
        None => format!("exited with status {}", status.code().unwrap_or(-1)),
    }
}
