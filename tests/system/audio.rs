//! The audio driver, against a real PulseAudio.
