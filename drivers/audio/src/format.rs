//! The `format` argument, and the shapes that sound may have.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::str::FromStr;

use agentsd_runtime::text::{quote, suggest};
use agentsd_runtime::{Error, Result};

const RATES: RangeInclusive<u32> = 1000..=384_000;
const CHANNELS: RangeInclusive<u8> = 1..=8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    File(Container),
    Raw(Raw),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Container {
    Wav,
    Flac,
    Mp3,
    Ogg,
}

/// Interleaved samples with no header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Raw {
    pub encoding: Encoding,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    U8,
    S16Le,
    S16Be,
    S24Le,
    S32Le,
    F32Le,
    Alaw,
    Mulaw,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub rate: u32,
    pub channels: u8,
    /// One bit for each channel, as in a wav file's channel mask.
    pub speakers: u32,
}

const CONTAINERS: [(&str, Container); 4] = [
    ("wav", Container::Wav),
    ("flac", Container::Flac),
    ("mp3", Container::Mp3),
    ("ogg", Container::Ogg),
];

const ENCODINGS: [(&str, Encoding); 8] = [
    ("u8", Encoding::U8),
    ("s16le", Encoding::S16Le),
    ("s16be", Encoding::S16Be),
    ("s24le", Encoding::S24Le),
    ("s32le", Encoding::S32Le),
    ("f32le", Encoding::F32Le),
    ("alaw", Encoding::Alaw),
    ("mulaw", Encoding::Mulaw),
];

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |why: &str| Error::invalid(format!("`format` is {}: {why}", quote(text)));
        let lowered = text.to_ascii_lowercase();
        let parts: Vec<&str> = lowered.splitn(4, ':').map(str::trim).collect();
        match parts[..] {
            [name] if let Some(container) = named(&CONTAINERS, name) => Ok(Self::File(container)),
            [name, rate, channels] => {
                let encoding = named(&ENCODINGS, name).ok_or_else(|| {
                    let cure = suggest(name, ENCODINGS.map(|(name, _)| name));
                    refuse(&format!("there is no such kind of sample; {cure}"))
                })?;
                let (Ok(rate), Ok(channels)) = (rate.parse(), channels.parse()) else {
                    return Err(refuse("the rate and the channels are whole numbers"));
                };
                let layout = Layout::new(rate, channels).map_err(|bad| refuse(&bad.message))?;
                Ok(Self::Raw(Raw { encoding, layout }))
            }
            _ => Err(refuse(
                "use wav, flac, mp3, ogg, or SAMPLE:RATE:CHANNELS for raw samples, as in s16le:16000:1",
            )),
        }
    }
}

impl Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::File(container) => container.fmt(f),
            Self::Raw(Raw { encoding, layout: Layout { rate, channels, .. } }) => {
                write!(f, "{}:{rate}:{channels}", name_of(&ENCODINGS, encoding))
            }
        }
    }
}

impl Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(name_of(&CONTAINERS, *self))
    }
}

fn named<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|row| row.0 == name).map(|row| row.1)
}

fn name_of<T: PartialEq>(table: &[(&'static str, T)], value: T) -> &'static str {
    table.iter().find(|row| row.1 == value).map_or("", |row| row.0)
}

impl Encoding {
    pub fn all() -> impl Iterator<Item = Self> {
        ENCODINGS.into_iter().map(|(_, encoding)| encoding)
    }

    pub fn bytes(self) -> u8 {
        match self {
            Self::U8 | Self::Alaw | Self::Mulaw => 1,
            Self::S16Le | Self::S16Be => 2,
            Self::S24Le => 3,
            Self::S32Le | Self::F32Le => 4,
        }
    }
}

impl Layout {
    /// With the speakers that so many channels usually mean.
    pub fn new(rate: u32, channels: usize) -> Result<Self> {
        if !RATES.contains(&rate) {
            let (least, most) = RATES.into_inner();
            return Err(Error::invalid(format!("the rate is {rate} Hz, not {least} to {most}")));
        }
        let Some(channels) = u8::try_from(channels).ok().filter(|count| CHANNELS.contains(count))
        else {
            let (least, most) = CHANNELS.into_inner();
            let message = format!("there are {channels} channels, not {least} to {most}");
            return Err(Error::invalid(message));
        };
        let usual = [0x4, 0x3, 0x7, 0x33, 0x37, 0x3f, 0x70f, 0x63f];
        Ok(Self { rate, channels, speakers: usual[usize::from(channels) - 1] })
    }

    pub fn seconds(self, frames: usize) -> f64 {
        frames as f64 / f64::from(self.rate)
    }
}

impl Raw {
    pub fn frame_bytes(self) -> usize {
        usize::from(self.encoding.bytes() * self.layout.channels)
    }

    pub fn seconds(self, bytes: usize) -> f64 {
        self.layout.seconds(bytes / self.frame_bytes())
    }

    /// The most of `bytes` that is whole frames.
    pub fn whole(self, bytes: usize) -> usize {
        bytes - bytes % self.frame_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_is_written_as_it_is_read() {
        let raw = ENCODINGS.map(|(name, _)| format!("{name}:44100:2"));
        for text in raw.iter().map(String::as_str).chain(CONTAINERS.map(|(name, _)| name)) {
            assert_eq!(text.parse::<Format>().unwrap().to_string(), text);
        }
        assert_eq!(" S16LE: 8000 :1\r\n".parse::<Format>().unwrap().to_string(), "s16le:8000:1");
    }

    #[test]
    fn each_channel_has_a_speaker() {
        for channels in CHANNELS {
            let layout = Layout::new(8000, channels.into()).unwrap();
            assert_eq!(layout.speakers.count_ones(), u32::from(channels));
        }
    }
}
