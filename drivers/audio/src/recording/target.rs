//! The formats in which sound is recorded.

use std::fmt::{self, Display};

use agentsd_runtime::{Error, Result};

use crate::format::{Container, Encoding, Format, Layout, Raw};

/// What speech recognizers take.
const WAV_RATE: u32 = 16_000;

#[derive(Clone, Copy)]
pub struct Target {
    format: Format,
    pub raw: Raw,
}

impl Target {
    pub fn parse(text: Option<&str>) -> Result<Self> {
        let format = text.map_or(Ok(Format::File(Container::Wav)), str::parse)?;
        let raw = match format {
            Format::Raw(raw) => raw,
            Format::File(Container::Wav) => {
                Raw { encoding: Encoding::S16Le, layout: Layout::new(WAV_RATE, 1)? }
            }
            Format::File(other) => {
                return Err(Error::invalid(format!(
                    "`format` is {other}, which is only played; record wav, or raw samples as in \
                     s16le:16000:1"
                )));
            }
        };
        Ok(Self { format, raw })
    }

    /// What comes before so many bytes of samples, or before a stream of them.
    pub fn header(self, bytes: Option<usize>) -> Vec<u8> {
        if let Format::Raw(_) = self.format {
            return Vec::new();
        }
        const PCM: u16 = 1;
        let length = bytes.and_then(|bytes| u32::try_from(bytes).ok()).unwrap_or(u32::MAX);
        let Layout { rate, channels, .. } = self.raw.layout;
        let (channels, sample_bytes) = (u16::from(channels), u16::from(self.raw.encoding.bytes()));
        let frame_bytes = channels * sample_bytes;
        let parts: [&[u8]; 12] = [
            b"RIFF",
            &length.saturating_add(36).to_le_bytes(),
            b"WAVEfmt ",
            &16_u32.to_le_bytes(),
            &PCM.to_le_bytes(),
            &channels.to_le_bytes(),
            &rate.to_le_bytes(),
            &(rate * u32::from(frame_bytes)).to_le_bytes(),
            &frame_bytes.to_le_bytes(),
            &(8 * sample_bytes).to_le_bytes(),
            b"data",
            &length.to_le_bytes(),
        ];
        parts.concat()
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.format.fmt(f)
    }
}
