//! The audio driver, against a real PulseAudio.

mod bad_input;
mod control;
mod playing;
mod recording;
mod rig;
mod servers;
