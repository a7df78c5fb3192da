use agentsd_runtime::Error;
use agentsd_runtime::wire::limits::CLIENT_FRAME;
use agentsd_runtime::wire::{Frame, Payload, ReadError};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use rmpv::Value;

use crate::{framed, read_all};

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        4 => prop_oneof![Just(Value::Nil), any::<bool>().prop_map(Value::from), any::<f32>().prop_map(Value::from)],
        4 => (any::<i64>(), 0..64_u32).prop_map(|(number, shift)| Value::from(number >> shift)),
        4 => ".{0,40}".prop_map(Value::from),
        2 => (any::<i8>(), vec(any::<u8>(), 0..20)).prop_map(|(kind, bytes)| Value::Ext(kind, bytes)),
        // On both sides of each size of the reader's buffer.
        1 => (0..18_u32, 0..40_usize).prop_map(|(power, more)| Value::Binary(vec![7; (1_usize << power).saturating_sub(20) + more])),
    ];
    leaf.prop_recursive(4, 24, 18, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..18).prop_map(Value::Array),
            vec((inner.clone(), inner), 0..4).prop_map(Value::Map)
        ]
    })
}

fn frame() -> impl Strategy<Value = Frame> {
    (0..8, any::<u64>(), 0..64_u32, ".{0,20}", value()).prop_map(
        |(kind, id, shift, name, value)| {
            let (id, value) = (id >> shift, Payload::of(&[value]));
            match kind {
                0 => Frame::Hello(value),
                1 => Frame::Call { id, name, args: value.clone(), extra: Some(value) },
                2 => Frame::Item { id, value, cursor: None },
                3 => Frame::End { id },
                4 => Frame::Answer { id, result: Ok(value) },
                5 => Frame::Answer { id, result: Err(Error::io(name)) },
                6 => Frame::Cancel { id },
                _ => Frame::More { id, count: id },
            }
        },
    )
}

fn cuts() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![1..8_usize, 1..100_000_usize], 0..8).prop_map(|mut cuts| {
        cuts.push(3000);
        cuts
    })
}

fn encode(frames: &[Frame]) -> Vec<u8> {
    let mut bytes = Vec::new();
    frames.iter().for_each(|frame| frame.encode(&mut bytes));
    bytes
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn frames_come_back_however_their_bytes_are_cut(frames in vec(frame(), 0..8), cuts in cuts()) {
        let (read, end) = read_all(&encode(&frames), &cuts, CLIENT_FRAME);
        prop_assert_eq!(read, frames);
        prop_assert!(matches!(end, ReadError::Closed));
    }

    #[test]
    fn a_stream_that_stops_early_gives_only_whole_frames(frames in vec(frame(), 1..4), stop: Index) {
        let bytes = encode(&frames);
        let bytes = &bytes[..stop.index(bytes.len())];
        let (read, end) = read_all(bytes, &[], CLIENT_FRAME);
        prop_assert!(frames.starts_with(&read));
        prop_assert_eq!(matches!(end, ReadError::CutOff), encode(&read).len() < bytes.len());
    }

    /// The oracle is another decoder.
    #[test]
    fn damage_is_refused_unless_it_is_still_one_value(value in value(), damage in vec(any::<(Index, u8)>(), 1..4)) {
        let mut encoded = Payload::of(&value).as_bytes().to_vec();
        for (place, byte) in damage {
            *place.get_mut(&mut encoded) = byte;
        }
        let mut rest = &encoded[..];
        let is_one_value = rmpv::decode::read_value_ref(&mut rest).is_ok() && rest.is_empty();
        let (read, _) = read_all(&framed(&[b"\x93\xa4item\x01", &encoded[..]].concat()), &[], CLIENT_FRAME);
        // That decoder takes the reserved marker for nil.
        prop_assume!(!encoded.contains(&0xc1));
        prop_assert_eq!(read.len(), usize::from(is_one_value));
    }
}
