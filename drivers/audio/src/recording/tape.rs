//! What has been recorded so far. The supervisor keeps it, so it outlives the process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use agentsd_runtime::driver::{Kept, Supervisor};
use agentsd_runtime::syscalls::audio::Recording;
use agentsd_runtime::wire::limits::{KIB, MIB, RESULT_DATA};
use agentsd_runtime::{Data, Error, Result};

use super::Target;
use crate::backend::Handover;
use crate::kept::{self, Label};

/// Each is kept under this, followed by its agent's name.
pub const PREFIX: &str = "recording of ";

/// One result, less room for a header and for the losses.
const TAPE_BYTES: usize = RESULT_DATA - 8 * KIB;
const LOSSES_TOLD: usize = 8;

pub struct Tape {
    pub agent: String,
    pub target: Target,
    label: Label,
    samples: File,
    length: usize,
    supervisor: Supervisor,
}

impl Tape {
    pub fn blank(agent: &str, target: Target, supervisor: Supervisor) -> Result<Self> {
        let label = Label { format: target.to_string(), ..Label::default() };
        let samples = kept::memory_file("recording")?;
        Ok(Self { agent: agent.to_owned(), target, label, samples, length: 0, supervisor })
    }

    pub fn inherit(
        agent: &str,
        Kept { value, descriptors }: Kept,
        supervisor: Supervisor,
    ) -> Result<(Self, Option<Handover>)> {
        let mut label: Label = kept::read("recording", &value)?;
        let target = Target::parse(Some(&label.format))?;
        let mut descriptors = descriptors.into_iter();
        let samples = descriptors.next().ok_or_else(|| failed(io::ErrorKind::NotFound.into()))?;
        let samples = File::from(samples);
        let length = samples.metadata().map_err(failed)?.len().try_into().unwrap_or(TAPE_BYTES);
        let handover = label.handover.take().zip(descriptors.next());
        let handover = handover.map(|(state, connection)| Handover { connection, state });
        Ok((Self { agent: agent.to_owned(), target, label, samples, length, supervisor }, handover))
    }

    pub fn has_ended(&self) -> bool {
        self.label.has_ended
    }

    /// How long ago the last samples came.
    pub fn pause(&self) -> Duration {
        let written = self.samples.metadata().and_then(|file| file.modified());
        written.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
    }

    /// Takes what fits, and fails if that is not all.
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let fits = &bytes[..bytes.len().min(TAPE_BYTES.saturating_sub(self.length))];
        self.samples.write_all_at(fits, self.length as u64).map_err(failed)?;
        self.length += fits.len();
        if fits.len() < bytes.len() {
            let limit = TAPE_BYTES.div_ceil(MIB);
            let message = format!("it reached {limit} MiB; audio.record_stream has no such limit");
            return Err(Error::too_large(message));
        }
        Ok(())
    }

    /// The samples that follow come from another microphone, and so begin a frame.
    pub fn note_gap(&mut self, gap: Duration) {
        self.length = self.target.raw.whole(self.length);
        let _ = self.samples.set_len(self.length as u64);
        let (gap, at) = (gap.as_secs_f64(), self.target.raw.seconds(self.length));
        let losses = &mut self.label.losses;
        if losses.len() < LOSSES_TOLD {
            losses.push(format!("about {gap:.2} s is missing at {at:.2} s: the driver restarted"));
        } else if losses.len() == LOSSES_TOLD {
            losses.push("there are more such gaps".to_owned());
        }
    }

    pub async fn end(&mut self, outcome: Result<()>) {
        self.label.has_ended = true;
        let at = self.target.raw.seconds(self.length);
        let loss = |cause: Error| format!("the recording ended at {at:.2} s: {}", cause.message);
        self.label.losses.extend(outcome.err().map(loss));
        // If this fails, the next process finds a recording that was cut off, and says that.
        let _ = self.keep(None).await;
    }

    pub async fn keep(&mut self, handover: Option<Handover>) -> Result<()> {
        let mut descriptors = vec![self.samples.try_clone().map_err(failed)?.into()];
        self.label.handover = handover.map(|Handover { connection, state }| {
            descriptors.push(connection);
            state
        });
        kept::keep(&self.supervisor, &self.name(), &self.label, descriptors)?.await
    }

    pub fn into_recording(self) -> Result<Recording> {
        self.supervisor.forget(&self.name());
        let length = self.target.raw.whole(self.length);
        let mut data = self.target.header(Some(length));
        let start = data.len();
        data.resize(start + length, 0);
        self.samples.read_exact_at(&mut data[start..], 0).map_err(failed)?;
        let lost = Some(self.label.losses.join("; ")).filter(|lost| !lost.is_empty());
        Ok(Recording { data: Data(data), format: self.label.format, lost })
    }

    fn name(&self) -> String {
        format!("{PREFIX}{}", self.agent)
    }
}

fn failed(cause: io::Error) -> Error {
    Error::from_io("cannot store the recording", cause)
}
