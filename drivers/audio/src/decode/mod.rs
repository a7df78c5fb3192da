//! From a sound's bytes to its samples, on a thread for each playback.
//!
//! symphonia reads by blocking, and a damaged sound may make it panic: neither belongs on the loop.
//! The thread ends when either of its channels closes.

mod container;
mod input;
mod packets;
mod pcm;

use std::panic::{self, AssertUnwindSafe};
use std::{io, thread};

use agentsd_runtime::text::clip;
use agentsd_runtime::{Error, Result};
use input::Input;
use symphonia::core::audio::{Channels, GenericAudioBufferRef};
use symphonia::core::errors::Error as Fault;
use tokio::sync::mpsc;

use crate::format::{Container, Format, Layout};

const THREAD: &str = "decoder";
/// A run is tens of milliseconds as a rule, and 2 MiB at most.
const RUNS_AHEAD: usize = 4;

/// Interleaved samples, from -1 to 1.
pub struct Run {
    pub layout: Layout,
    pub samples: Vec<f32>,
}

/// Dropping it says that the sound is complete.
pub struct Feed(mpsc::Sender<Vec<u8>>);

pub struct Decoded(mpsc::Receiver<Result<Run>>);

/// With no `format`, it goes by the first bytes.
pub fn start(format: Option<Format>, first: Vec<u8>) -> Result<(Feed, Decoded)> {
    let (feed, pieces) = mpsc::channel(1);
    let (runs, decoded) = mpsc::channel(RUNS_AHEAD);
    let work = move || {
        let input = Input::new(first, pieces, runs.clone());
        let mut sink = Sink { runs, allowance: input.allowance(), seconds: 0.0 };
        let ended = panic::catch_unwind(AssertUnwindSafe(|| decode(format, input, &mut sink)));
        let ended = ended.unwrap_or_else(|panic| {
            let words = panic.downcast_ref::<String>().map(String::as_str);
            let words = words.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it panicked");
            Err(Error::invalid(format!("the decoder gave up ({})", clip(words, 200))))
        });
        if let Err(error) = ended {
            let _ = sink.runs.blocking_send(Err(sink.explain(error)));
        }
    };
    let started = thread::Builder::new().name(THREAD.to_owned()).spawn(work);
    started.map_err(|cause| Error::busy(format!("cannot start a decoder: {cause}")))?;
    Ok((Feed(feed), Decoded(decoded)))
}

/// A decoder's panic is its caller's bad input, and is told to the caller and not to the log.
pub fn silence_panics() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if thread::current().name() != Some(THREAD) {
            report(panic);
        }
    }));
}

impl Feed {
    /// What comes after the decoder has finished, such as a tag, is dropped.
    pub async fn send(&self, bytes: Vec<u8>) {
        let _ = self.0.send(bytes).await;
    }
}

impl Decoded {
    pub async fn next(&mut self) -> Result<Option<Run>> {
        self.0.recv().await.transpose()
    }
}

fn decode(format: Option<Format>, mut input: Input, sink: &mut Sink) -> Result<()> {
    let named = match format {
        Some(Format::Raw(raw)) => return pcm::play_raw(raw, input.into_stream(), sink),
        Some(Format::File(container)) => Some(container),
        None => None,
    };
    match container::open(named, &mut input)? {
        Container::Wav => pcm::play_wav(input.into_stream(), sink),
        compressed => packets::play(compressed, input.into_stream(), sink),
    }
}

/// Where the thread puts its samples.
struct Sink {
    runs: mpsc::Sender<Result<Run>>,
    allowance: input::Allowance,
    seconds: f64,
}

impl Sink {
    fn put(&mut self, audio: &GenericAudioBufferRef<'_>) -> Result<()> {
        if audio.is_empty() {
            return Ok(());
        }
        let (layout, mut samples) = (layout(audio.spec().rate(), audio.spec().channels())?, vec![]);
        audio.copy_to_vec_interleaved(&mut samples);
        self.seconds += layout.seconds(audio.frames());
        self.allowance.renew();
        let sent = self.runs.blocking_send(Ok(Run { layout, samples }));
        sent.map_err(|_| Error::cancelled("the playback has ended"))
    }

    fn explain(&self, error: Error) -> Error {
        // A reader may have taken the refusal for the end of the sound.
        let Error { code, message, .. } = self.allowance.check().err().unwrap_or(error);
        let message = match self.seconds {
            0.0 => format!("cannot play the sound: {message}"),
            seconds => format!("cannot play the sound past {seconds:.2} s: {message}"),
        };
        Error::new(code, message)
    }
}

fn layout(rate: u32, channels: &Channels) -> Result<Layout> {
    let usual = Layout::new(rate, channels.count())?;
    let speakers = match channels {
        Channels::Positioned(positions) => u32::try_from(positions.bits()).ok(),
        _ => None,
    };
    Ok(Layout { speakers: speakers.unwrap_or(usual.speakers), ..usual })
}

fn damaged(fault: impl Into<Fault>) -> Error {
    match fault.into() {
        Fault::IoError(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => cut_short(),
        Fault::LimitError(limit) => Error::too_large(format!("it is past a limit ({limit})")),
        Fault::Unsupported(what) => Error::invalid(format!("it is of an unknown kind ({what})")),
        Fault::DecodeError(what) => Error::invalid(format!("it is damaged ({what})")),
        other => Error::invalid(format!("it is damaged ({other})")),
    }
}

fn cut_short() -> Error {
    Error::invalid("it is cut short")
}
