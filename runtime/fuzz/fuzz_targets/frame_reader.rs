//! No bytes make the frame reader panic, and every frame that it accepts survives a round trip.

#![no_main]

use agentsd_runtime::Any;
use agentsd_runtime::wire::limits::{CLIENT_FRAME, FrameLimits};
use agentsd_runtime::wire::{ClientHello, Context, DriverHello, Frame, FrameReader, Options};
use futures_util::FutureExt;

/// Small, so that short inputs reach them.
const LIMITS: FrameLimits = FrameLimits { bytes: 8192, depth: 16, values: 512 };

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check_stream(bytes);
    // The same bytes as one body, since a right length is hard to stumble on.
    check_stream(&[&(bytes.len() as u32).to_be_bytes(), bytes].concat());
});

fn check_stream(bytes: &[u8]) {
    let mut frames = FrameReader::new(bytes, LIMITS);
    while let Some(Ok(_)) = frames.heading().now_or_never()
        && let Some(Ok(frame)) = frames.next().now_or_never()
    {
        let mut encoded = Vec::new();
        frame.encode(&mut encoded);
        let again = FrameReader::new(&encoded[..], CLIENT_FRAME).next().now_or_never();
        assert_eq!(again.and_then(Result::ok).as_ref(), Some(&frame));

        if let Frame::Hello(payload) | Frame::Call { args: payload, .. } = frame {
            assert!(payload.entries().count() <= payload.size());
            let _ = (payload.decode::<ClientHello>(), payload.decode::<DriverHello>());
            let _ =
                (payload.decode::<Options>(), payload.decode::<Context>(), payload.decode::<Any>());
        }
    }
}
