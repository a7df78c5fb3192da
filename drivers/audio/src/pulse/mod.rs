//! The sound server as PulseAudio's native protocol reaches it, which PipeWire speaks too.
//!
//! The `pulseaudio` crate gives the messages. Its client is not used: that has a thread and queues
//! of its own, and its connection cannot be passed to another process.

mod connection;
mod microphone;
mod speaker;

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use agentsd_runtime::{Code, Error, Result};
use connection::Connection;
use pulseaudio::protocol::{ChannelMap, ChannelPosition, Prop, Props, SampleFormat, SampleSpec};
use tokio::time::timeout;

use crate::backend::{OPENING, Server};
use crate::format::{Encoding, Layout, Raw};

/// A server that is slower than this to greet is there all the same.
const PROBING: Duration = Duration::from_secs(1);

pub struct Pulse;

impl Server for Pulse {
    type Speaker = speaker::Playback;
    type Microphone = microphone::Capture;

    async fn probe(&self) -> Result<()> {
        let greeted = timeout(PROBING, Connection::open("agentsd")).await;
        greeted.map_or(Ok(()), |greeted| greeted.map(drop).map_err(did_not_run))
    }

    async fn speaker(&self, agent: &str, layout: Layout) -> Result<Self::Speaker> {
        opening(async { speaker::Playback::open(connect(agent).await?, layout).await }).await
    }

    async fn microphone(&self, agent: &str, raw: Raw) -> Result<Self::Microphone> {
        opening(async { microphone::Capture::open(connect(agent).await?, raw).await }).await
    }
}

async fn connect(agent: &str) -> Result<Connection> {
    Connection::open(&format!("agentsd: {agent}")).await
}

async fn opening<T>(open: impl Future<Output = Result<T>>) -> Result<T> {
    let opened = timeout(OPENING, open).await;
    opened.unwrap_or_else(|_| Err(connection::silent(OPENING))).map_err(did_not_run)
}

fn did_not_run(error: Error) -> Error {
    Error { code: Code::Unavailable, ..error }
}

/// The device that the variable names, or else the server's default.
fn device(variable: &str) -> Option<CString> {
    CString::new(std::env::var_os(variable)?.into_vec()).ok().filter(|name| !name.is_empty())
}

fn named(property: Prop, name: &str) -> Props {
    let mut props = Props::new();
    props.set(property, CString::new(name).unwrap_or_default());
    props
}

/// The size of so much sound, in whole frames.
fn bytes_for(raw: Raw, time: Duration) -> u32 {
    let frames = time.as_micros() * u128::from(raw.layout.rate) / 1_000_000;
    u32::try_from(frames * raw.frame_bytes() as u128).unwrap_or(u32::MAX)
}

fn sample_spec(Raw { encoding, layout }: Raw) -> SampleSpec {
    let format = match encoding {
        Encoding::U8 => SampleFormat::U8,
        Encoding::S16Le => SampleFormat::S16Le,
        Encoding::S16Be => SampleFormat::S16Be,
        Encoding::S24Le => SampleFormat::S24Le,
        Encoding::S32Le => SampleFormat::S32Le,
        Encoding::F32Le => SampleFormat::Float32Le,
        Encoding::Alaw => SampleFormat::Alaw,
        Encoding::Mulaw => SampleFormat::Ulaw,
    };
    SampleSpec { format, channels: layout.channels, sample_rate: layout.rate }
}

fn channel_map(layout: Layout) -> ChannelMap {
    use ChannelPosition::*;
    #[rustfmt::skip]
    let by_bit = [
        FrontLeft, FrontRight, FrontCenter, Lfe, RearLeft, RearRight, FrontLeftOfCenter,
        FrontRightOfCenter, RearCenter, SideLeft, SideRight, TopCenter, TopFrontLeft, TopFrontCenter,
        TopFrontRight, TopRearLeft, TopRearCenter, TopRearRight,
    ];
    if layout.channels == 1 {
        return ChannelMap::mono();
    }
    let used = by_bit.into_iter().enumerate().filter(|(bit, _)| layout.speakers >> bit & 1 == 1);
    let positions = used.map(|(_, position)| position).chain(std::iter::repeat(Mono));
    ChannelMap::new(positions.take(layout.channels.into()))
}
