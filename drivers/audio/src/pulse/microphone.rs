//! A record stream.

use std::time::{Duration, SystemTime};

use agentsd_runtime::Result;
use pulseaudio::protocol::stream::{BufferAttr, StreamFlags};
use pulseaudio::protocol::{
    Command, CreateRecordStreamReply, LatencyParams, MAX_MEMBLOCKQ_LENGTH, Prop, RecordLatency,
    RecordStreamParams,
};

use super::connection::{Connection, Message, silent};
use super::{bytes_for, channel_map, device, named, sample_spec};
use crate::backend::{Handover, Microphone};
use crate::format::Raw;

const PER_FRAGMENT: Duration = Duration::from_millis(40);
/// The longest wait for the end of a recording.
const FINISHING: Duration = Duration::from_secs(3);

pub struct Capture {
    connection: Connection,
    channel: u32,
    raw: Raw,
}

impl Capture {
    pub async fn open(mut connection: Connection, raw: Raw) -> Result<Self> {
        let fragment_size = bytes_for(raw, PER_FRAGMENT);
        let params = RecordStreamParams {
            sample_spec: sample_spec(raw),
            channel_map: channel_map(raw.layout),
            source_name: device("PULSE_SOURCE"),
            buffer_attr: BufferAttr { fragment_size, ..BufferAttr::default() },
            props: named(Prop::MediaName, "recording"),
            flags: StreamFlags { adjust_latency: true, ..StreamFlags::default() },
            ..RecordStreamParams::default()
        };
        let stream: CreateRecordStreamReply =
            connection.ask(Command::CreateRecordStream(params)).await?;
        Ok(Self { connection, channel: stream.channel, raw })
    }

    /// A reply overtakes the samples that the server and the device still hold, and says how many.
    async fn catch_up(&mut self, rest: &mut Vec<u8>) -> Result<()> {
        let now = LatencyParams { channel: self.channel, now: SystemTime::now() };
        self.connection.request(Command::GetRecordLatency(now)).await?;
        let behind: RecordLatency = loop {
            match self.connection.next().await? {
                Message::Samples(samples) => rest.extend(samples),
                Message::Reply(reply) => break self.connection.parse(&reply)?,
                Message::Wanted(_) | Message::Other => {}
            }
        };
        let in_server = behind.write_offset.saturating_sub(behind.read_offset);
        let in_server = usize::try_from(in_server).unwrap_or(0).min(Self::HELD_BYTES);
        let in_device = Duration::from_micros(behind.source_usec).min(FINISHING / 4);
        let all = rest.len() + in_server + bytes_for(self.raw, in_device) as usize;
        while rest.len() < all {
            rest.extend(self.next().await?);
        }
        Ok(())
    }
}

impl Microphone for Capture {
    const HELD_BYTES: usize = MAX_MEMBLOCKQ_LENGTH;

    async fn next(&mut self) -> Result<Vec<u8>> {
        loop {
            if let Message::Samples(samples) = self.connection.next().await? {
                return Ok(samples);
            }
        }
    }

    async fn finish(mut self, rest: &mut Vec<u8>) -> Result<()> {
        let caught_up = tokio::time::timeout(FINISHING, self.catch_up(rest)).await;
        caught_up.unwrap_or_else(|_| Err(silent(FINISHING)))
    }

    fn hand_over(self) -> Result<Handover> {
        self.connection.hand_over(self.channel)
    }

    fn take_over(handover: Handover, raw: Raw) -> Result<Self> {
        let (connection, channel) = Connection::take_over(handover)?;
        Ok(Self { connection, channel, raw })
    }
}
