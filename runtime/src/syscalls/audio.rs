//! Sound, played and recorded through a PulseAudio or PipeWire server.

use super::Empty;
use crate::Data;

syscalls! {
    family "audio";

    /// Play a sound, and answer when it has been played.
    play(Play) -> Played, uploads Piece [long, upload_if(&[], &["data"]), small, subject("format")];
    /// End this agent's playback.
    stop(Stop) -> Empty [small, stops];
    /// Read or set the volume of this agent's playback.
    volume(Volume) -> Level [repeatable, small];
    /// Begin to record from the microphone.
    record_start(RecordStart) -> Empty [small, subject("format")];
    /// End the recording, and return it.
    record_stop(RecordStop) -> Recording [large, stops];
    /// Receive the microphone's sound as it comes.
    record_stream(RecordStream) -> Empty, items Recording [long, read_only, subject("format")];
}

arguments! {
    pub struct Play {
        /// `wav`, `flac`, `mp3`, `ogg`, or raw samples as in `s16le:16000:1`. Default: what the data is.
        pub format: Option<String>,
        /// The whole sound. Without it, upload items.
        pub data: Option<Data>,
    }

    pub struct Stop {}

    pub struct Volume {
        /// From 0 to 1. Left out, the volume stays as it is.
        pub level: Option<f64>,
    }

    pub struct RecordStart {
        /// `wav`, the default, or raw samples as in `s16le:16000:1`.
        pub format: Option<String>,
    }

    pub struct RecordStop {}

    pub struct RecordStream {
        /// `wav`, the default, whose items join into one file; or raw samples as in `s16le:16000:1`.
        pub format: Option<String>,
    }
}

results! {
    pub struct Piece {
        pub data: Data,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub format: Option<String>,
    }

    pub struct Played {
        /// How much was played.
        pub seconds: f64,
        /// Whether `audio.stop` ended it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub stopped: bool,
    }

    pub struct Level {
        pub level: f64,
    }

    pub struct Recording {
        pub data: Data,
        pub format: String,
        /// What is missing from the recording and why, if anything is.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub lost: Option<String>,
    }
}
