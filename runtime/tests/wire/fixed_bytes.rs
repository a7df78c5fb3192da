use agentsd_runtime::Error;
use agentsd_runtime::syscalls::fs;
use agentsd_runtime::wire::limits::CLIENT_FRAME;
use agentsd_runtime::wire::{Frame, Malformed, Payload, ReadError};
use serde_json::json;

use crate::{framed, read_all};

fn decode(body: &[u8]) -> Result<Frame, Malformed> {
    match read_all(&framed(body), &[], CLIENT_FRAME) {
        (mut frames, ReadError::Closed) => Ok(frames.remove(0)),
        (_, ReadError::Malformed(cause)) => Err(cause),
        (_, other) => panic!("{other}"),
    }
}

#[test]
fn each_frame_has_its_bytes() {
    let (map, one) = (Payload::EMPTY_MAP, Payload::of(&1));
    let cases: [(Frame, &[u8]); 8] = [
        (Frame::Hello(map.clone()), b"\x93\xa5hello\x00\x80"),
        (Frame::call(1, "a.b", map.clone()), b"\x94\xa4call\x01\xa3a.b\x80"),
        (Frame::Item { id: 2, value: map.clone(), cursor: Some(one) }, b"\x94\xa4item\x02\x80\x01"),
        (Frame::End { id: 300 }, b"\x92\xa3end\xcd\x01\x2c"),
        (Frame::Answer { id: 3, result: Ok(map) }, b"\x93\xa2ok\x03\x80"),
        (
            Frame::Answer { id: 4, result: Err(Error::denied("no")) },
            b"\x93\xa3err\x04\x83\xa4code\xa6denied\xa7message\xa2no\xa5errno\x0d",
        ),
        (Frame::Cancel { id: 5 }, b"\x92\xa6cancel\x05"),
        (Frame::More { id: 6, count: 7 }, b"\x93\xa4more\x06\x07"),
    ];
    for (frame, body) in cases {
        let mut encoded = Vec::new();
        frame.encode(&mut encoded);
        assert_eq!(encoded, framed(body), "{frame:?}");
        assert_eq!(decode(body), Ok(frame));
    }
}

#[test]
fn what_a_later_version_adds_is_ignored() {
    assert_eq!(decode(b"\x97\xa3end\x01\x01\x02\x03\x04\x90"), Ok(Frame::End { id: 1 }));
    let error = Error::new("new".to_owned().into(), "");
    let frame = decode(b"\x93\xa3err\x01\x82\xa4code\xa3new\xa4hint\x01");
    assert_eq!(frame, Ok(Frame::Answer { id: 1, result: Err(error) }));
}

#[test]
fn each_limit_holds_exactly() {
    let item = |value: &[u8]| [b"\x93\xa4item\x01", value].concat();
    let nested = |levels: usize| item(&[vec![0x91; levels - 1], vec![0xc0]].concat());
    assert!(decode(&nested(64)).is_ok());
    assert_eq!(decode(&nested(65)), Err(Malformed::TooDeep(64)));

    // The frame, its kind, its id and the array are values too.
    let nils = |count: u32| {
        item(&[&[0xdd], &count.to_be_bytes()[..], &vec![0xc0; count as usize]].concat())
    };
    assert!(decode(&nils(1_000_000 - 4)).is_ok());
    assert_eq!(decode(&nils(1_000_000 - 3)), Err(Malformed::TooManyValues(1_000_000)));

    let limit = CLIENT_FRAME.bytes;
    let of_length = |length: usize| item(&[&[0xc6], &framed(&vec![0; length - 12])[..]].concat());
    assert!(decode(&of_length(limit)).is_ok());
    assert_eq!(decode(&of_length(limit + 1)), Err(Malformed::TooLong { length: limit + 1, limit }));
}

#[test]
fn a_value_of_the_wrong_type_is_named() {
    for (args, expected) in [
        (json!({"path": 1, "offset": 0}), "`path`: "),
        (json!({"path": "a", "offset": -1, "length": 1}), "`offset`: "),
        (json!({"path": "a", "offset": 0, "stream": []}), "`stream`: "),
        (json!({"offset": 0}), "missing field `path`"),
    ] {
        let message = Payload::of(&args).decode::<fs::Read>().unwrap_err().message;
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn a_wrong_type_is_named_in_words() {
    for (offset, kind) in [
        (json!("5"), "text"),
        (json!("5".repeat(40)), "text"),
        (json!([5]), "a list"),
        (json!({"a": 5}), "a map"),
    ] {
        let args = Payload::of(&json!({"path": "a", "offset": offset}));
        let message = args.decode::<fs::Read>().unwrap_err().message;
        assert_eq!(message, format!("`offset`: it cannot be {kind}"));
    }
}

#[test]
fn what_is_no_frame_is_refused() {
    for body in [
        &b""[..],
        b"\xc1",
        b"\x80",
        b"\x91\xa3end",
        b"\x92\xa3end\xff",
        b"\x92\xa4quit\x01",
        b"\x92\xa3end\x01\x00",
        b"\x92\xa2ok\x01",
        b"\x93\xa4call\x01\x01",
        b"\x93\xa3err\x01\x80",
        b"\x93\xa4item\x01\xc6\xff\xff\xff\xff",
        b"\x93\xa4item\x01\xdf\xff\xff\xff\xff",
    ] {
        assert!(matches!(decode(body), Err(Malformed::Shape(_))), "{body:x?}");
    }
}
