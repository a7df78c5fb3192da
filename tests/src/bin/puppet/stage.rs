//! The puppet's loop: answers the supervisor's own calls, and gives each other call a thread.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Write;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, mpsc};
use std::time::Duration;
use std::{process, thread};

use agentsd_runtime::syscalls::control;
use agentsd_runtime::wire::{Context, Frame, Payload};
use agentsd_runtime::{Error, Result};
use agentsd_tests::puppet::{Heirloom, Kind, LAST_WORDS, LEDGER, Note, flag};
use serde_json::Value;

use crate::Quirks;
use crate::link::{Incoming, Outgoing};
use crate::performance::Performance;

pub const BETWEEN_LOOKS: Duration = Duration::from_millis(5);

/// By id: the supervisor's calls, and the puppet's own, which have no kind.
type OpenCalls = HashMap<u64, (Option<Kind>, mpsc::Sender<Frame>)>;

pub struct Stage {
    pub quirks: Quirks,
    pub outgoing: Outgoing,
    started: OnceLock<Started>,
    open: Mutex<OpenCalls>,
    next_own_id: AtomicU64,
}

pub struct Started {
    pub settings: Value,
    pub kept: BTreeMap<String, Heirloom>,
    folder: PathBuf,
    ledger: File,
}

impl Stage {
    pub fn new(quirks: Quirks, outgoing: Outgoing) -> Arc<Self> {
        let (started, open) = Default::default();
        Arc::new(Self { quirks, outgoing, started, open, next_own_id: AtomicU64::new(1) })
    }

    pub fn serve(self: Arc<Self>, mut incoming: Incoming) {
        while let Some(frame) = incoming.next() {
            let Frame::Call { id, name, args, extra } = frame else {
                self.open().get(&frame.id()).map(|(_, cues)| cues.send(frame));
                continue;
            };
            match name.as_str() {
                control::START => self.answer(id, self.start(&args, &mut incoming)),
                control::PING => self.answer(id, Ok(Payload::EMPTY_MAP)),
                control::DRAIN => self.drain(id),
                control::SESSION_ENDED => {
                    let control::SessionEnded { session } = args.decode().expect("a session");
                    self.note(&Note::SessionEnded { session });
                    self.answer(id, Ok(Payload::EMPTY_MAP));
                }
                _ => self.perform(id, &name, &args, &extra.expect("a context")),
            }
        }
    }

    pub fn started(&self) -> &Started {
        self.started.get().expect("driver.start before any other call")
    }

    pub fn is_raised(&self, flag: &str) -> bool {
        self.started().folder.join(flag).exists()
    }

    pub fn note(&self, note: &Note) {
        let line = serde_json::to_string(note).expect("JSON") + "\n";
        (&self.started().ledger).write_all(line.as_bytes()).expect("room for the ledger");
    }

    pub fn answer(&self, id: u64, result: Result<Payload>) {
        self.outgoing.send(&Frame::Answer { id, result });
        self.open().remove(&id);
    }

    /// Makes a call of the driver's own.
    pub fn call(&self, name: &str, args: &Value, descriptors: &[BorrowedFd<'_>]) -> Result<Value> {
        let id = self.next_own_id.fetch_add(2, Ordering::Relaxed);
        let frames = self.enter(id, None);
        self.outgoing.send_with(&Frame::call(id, name, Payload::of(args)), descriptors);
        let answer = frames.iter().find_map(|frame| match frame {
            Frame::Answer { result, .. } => Some(result),
            _ => None,
        });
        self.open().remove(&id);
        answer.expect("an answer")?.decode()
    }

    fn start(&self, args: &Payload, incoming: &mut Incoming) -> Result<Payload> {
        let control::Start { settings, state_dir, kept } = args.decode()?;
        let kept = kept.into_iter().map(|(name, control::Kept { value, fds })| {
            let files = incoming.descriptors.drain(..fds).map(text_of).collect();
            Ok((name, Heirloom { value: Payload::of(&value).decode()?, files }))
        });
        let ledger = File::options().create(true).append(true).open(state_dir.join(LEDGER));
        let started = Started {
            settings: Payload::of(&settings).decode()?,
            kept: kept.collect::<Result<_>>()?,
            ledger: ledger.map_err(|cause| Error::from_io("cannot open the ledger", cause))?,
            folder: state_dir.0,
        };
        assert!(self.started.set(started).is_ok(), "driver.start came twice");
        self.note(&Note::Starting { pid: process::id() });

        while self.is_raised(flag::SLOW) {
            thread::sleep(BETWEEN_LOOKS);
        }
        if self.is_raised(flag::DOWN) {
            eprintln!("{LAST_WORDS}");
            process::exit(1);
        }
        if self.is_raised(flag::ABSENT) {
            return Err(Error::unavailable("this machine has no theatre"));
        }
        if self.quirks.cannot_start {
            return Err(Error::io("the curtain is stuck"));
        }
        Ok(Payload::EMPTY_MAP)
    }

    fn drain(self: &Arc<Self>, id: u64) {
        self.note(&Note::Draining { pid: process::id() });
        if self.quirks.never_drains {
            return;
        }
        for (&id, (kind, cues)) in self.open().iter() {
            if kind.is_some_and(Kind::is_repeatable) {
                let _ = cues.send(Frame::Answer { id, result: Err(Error::moved("draining")) });
            }
        }
        let stage = self.clone();
        thread::spawn(move || {
            let must_end = |kind: &Option<Kind>| kind.is_some_and(|kind| kind != Kind::Long);
            while stage.open().values().any(|(kind, _)| must_end(kind)) {
                thread::sleep(BETWEEN_LOOKS);
            }
            stage.answer(id, Ok(Payload::EMPTY_MAP));
        });
    }

    fn perform(self: &Arc<Self>, id: u64, name: &str, args: &Payload, context: &Payload) {
        let script = match args.decode() {
            Ok(script) => script,
            Err(error) => return self.answer(id, Err(error)),
        };
        let kind = Kind::ALL.into_iter().find(|kind| kind.call_of(&self.quirks.name) == name);
        let cues = self.enter(id, Some(kind.unwrap_or(Kind::Once)));
        let context: Context<'_> = context.decode().expect("a context");
        let performance = Performance::begin(self.clone(), id, script, &context, cues);
        if self.quirks.fragile {
            process::exit(1);
        } else if self.quirks.serial {
            performance.run();
        } else {
            thread::spawn(|| performance.run());
        }
    }

    fn enter(&self, id: u64, kind: Option<Kind>) -> mpsc::Receiver<Frame> {
        let (sender, frames) = mpsc::channel();
        self.open().insert(id, (kind, sender));
        frames
    }

    fn open(&self) -> MutexGuard<'_, OpenCalls> {
        self.open.lock().expect("no panic under this lock")
    }
}

fn text_of(descriptor: OwnedFd) -> String {
    let mut text = [0; 256];
    let length = File::from(descriptor).read_at(&mut text, 0).expect("a file in memory");
    String::from_utf8_lossy(&text[..length]).into()
}
