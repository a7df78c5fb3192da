//! A playback stream.

use std::time::Duration;

use agentsd_runtime::{Error, Result};
use pulseaudio::protocol::stream::{BufferAttr, StreamFlags};
use pulseaudio::protocol::{Command, CreatePlaybackStreamReply, PlaybackStreamParams, Prop};

use super::connection::{Connection, Message};
use super::{bytes_for, channel_map, device, named, sample_spec};
use crate::backend::Speaker;
use crate::format::{Encoding, Layout, Raw};

/// How far the driver runs ahead of the ear. More rides out a busier machine, and delays a change
/// of volume.
const BUFFERED: Duration = Duration::from_millis(250);
/// How much must have come before sound starts, or starts again after it ran dry.
const TO_START: Duration = Duration::from_millis(20);
const PER_REQUEST: Duration = Duration::from_millis(40);

pub struct Playback {
    connection: Connection,
    channel: u32,
    frame_bytes: usize,
    /// In bytes: what the server holds when it is full, and how far it is from that.
    capacity: usize,
    wanted: usize,
}

impl Playback {
    pub async fn open(mut connection: Connection, layout: Layout) -> Result<Self> {
        let raw = Raw { encoding: Encoding::F32Le, layout };
        let params = PlaybackStreamParams {
            sample_spec: sample_spec(raw),
            channel_map: channel_map(layout),
            sink_name: device("PULSE_SINK"),
            buffer_attr: BufferAttr {
                target_length: bytes_for(raw, BUFFERED),
                pre_buffering: bytes_for(raw, TO_START),
                minimum_request_length: bytes_for(raw, PER_REQUEST),
                ..BufferAttr::default()
            },
            props: named(Prop::MediaName, "playback"),
            // Keeps the device's own buffer as short as a request.
            flags: StreamFlags { early_requests: true, ..StreamFlags::default() },
            ..PlaybackStreamParams::default()
        };
        let stream: CreatePlaybackStreamReply =
            connection.ask(Command::CreatePlaybackStream(params)).await?;
        Ok(Self {
            connection,
            channel: stream.channel,
            frame_bytes: raw.frame_bytes(),
            capacity: stream.buffer_attr.target_length as usize,
            wanted: stream.requested_bytes as usize,
        })
    }

    /// Says whether it was a reply.
    async fn hear(&mut self) -> Result<bool> {
        let message = self.connection.next().await?;
        if let Message::Wanted(bytes) = message {
            self.wanted += bytes;
        }
        Ok(matches!(message, Message::Reply(_)))
    }
}

impl Speaker for Playback {
    async fn room(&mut self) -> Result<usize> {
        while self.wanted < self.frame_bytes {
            self.hear().await?;
        }
        Ok(self.wanted / self.frame_bytes)
    }

    async fn write(&mut self, samples: &[f32]) -> Result<()> {
        let bytes: Vec<_> = samples.iter().map(|sample| sample.to_le_bytes()).collect();
        self.connection.send_samples(self.channel, bytes.as_flattened()).await?;
        self.wanted = self.wanted.saturating_sub(size_of_val(samples));
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        self.connection.request(Command::DrainPlaybackStream(self.channel)).await?;
        while !self.hear().await? {}
        Ok(())
    }

    async fn idle(&mut self) -> Error {
        loop {
            if let Err(error) = self.connection.until_spoken().await {
                return error;
            }
            if let Err(error) = self.hear().await {
                return error;
            }
        }
    }

    fn unplayed(&self) -> usize {
        self.capacity.saturating_sub(self.wanted) / self.frame_bytes
    }
}
