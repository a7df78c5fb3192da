//! `read`, whole and as a stream.

use std::os::unix::fs::FileExt;

use agentsd_runtime::syscalls::fs;
use agentsd_runtime::wire::Frame;
use agentsd_runtime::wire::limits::{MIB, RESULT_DATA};
use agentsd_runtime::{Any, Code, Result};
use rustix::io::Errno;

use crate::rig::{
    Rig, appending, consuming, expanding, fails, globbing, patching, pattern, reading, searching,
    viewing,
};

fn streaming(path: &str) -> fs::Read {
    fs::Read { stream: Some(true), ..reading(path) }
}

/// The bytes of a stream, and its `size`.
async fn collect(rig: &mut Rig, args: fs::Read) -> Result<(Vec<u8>, u64)> {
    let (id, mut data) = (rig.begin(args), Vec::new());
    loop {
        match rig.probe.next_of(id).await? {
            Frame::Item { value, .. } => data.extend(value.decode::<fs::Chunk>()?.data.0),
            Frame::Answer { result, .. } => {
                return Ok((data, result?.decode::<fs::Contents>()?.size));
            }
            _ => {}
        }
        rig.probe.send(Frame::More { id, count: 1 });
    }
}

/// Takes one item, kills the driver, and makes the next call a repeat. Returns the item's bytes.
async fn crash_during(rig: &mut Rig, args: fs::Read) -> Vec<u8> {
    let id = rig.begin(args);
    let Frame::Item { value, cursor, .. } = rig.probe.next_of(id).await.unwrap() else {
        panic!("no item came");
    };
    rig.restart().await;
    (rig.caller.repeats, rig.caller.cursor) = (1, Some(cursor.unwrap().decode::<Any>().unwrap()));
    value.decode::<fs::Chunk>().unwrap().data.0
}

#[tokio::test]
async fn any_span_gives_its_bytes_and_the_whole_size() {
    let mut rig = Rig::new().await;
    rig.put("work/a", "0123456789");
    for (offset, length, expected) in [
        (None, None, "0123456789"),
        (Some(3), Some(4), "3456"),
        (Some(8), Some(u64::MAX), "89"),
        (None, Some(0), ""),
        (Some(10), None, ""),
        (Some(u64::MAX), Some(u64::MAX), ""),
    ] {
        let args = fs::Read { offset, length, ..reading("a") };
        for _ in 0..2 {
            let contents = rig.call(args.clone()).await.unwrap();
            assert_eq!(contents, fs::Contents { data: Some(expected.into()), size: 10 });
        }
        let streamed = collect(&mut rig, fs::Read { stream: Some(true), ..args }).await;
        assert_eq!(streamed.unwrap(), (expected.into(), 10));
    }
    rig.put("work/empty", "");
    assert_eq!(rig.read("empty").await.unwrap(), "");
    let far = fs::Read { offset: Some(u64::MAX / 2 - 1), ..reading("empty") };
    assert_eq!(rig.call(far).await.unwrap().size, 0);
}

#[tokio::test]
async fn a_file_that_claims_to_be_empty_is_read_to_its_end() {
    let mut rig = Rig::new().await;
    rig.grant().read.push("/proc/version".into());
    assert_eq!(rig.read("/proc/version").await.unwrap(), rig.text("/proc/version"));
}

#[tokio::test]
async fn what_is_no_file_is_refused_at_once() {
    let mut rig = Rig::new().await;
    rig.put("work/a", "a");
    rig.read("a").await.unwrap();
    rig.fifo("work/fifo");
    assert!(fails(rig.read("fifo").await, Code::Invalid, Errno::INVAL).contains("FIFO"));
    fails(rig.call(streaming("fifo")).await, Code::Invalid, Errno::INVAL);
    fails(rig.write("fifo", "a").await, Code::Invalid, Errno::INVAL);
    fails(rig.call(appending("fifo", "a")).await, Code::Invalid, Errno::INVAL);
    fails(rig.call(viewing("fifo")).await, Code::Invalid, Errno::INVAL);
    fails(rig.call(searching("fifo", "a")).await, Code::Invalid, Errno::INVAL);
    fails(rig.call(patching("fifo", "a", "b")).await, Code::Invalid, Errno::INVAL);
    fails(rig.call(expanding("{{file:fifo:1:1}}")).await, Code::Invalid, Errno::INVAL);
    fails(rig.call(consuming("fifo")).await, Code::Invalid, Errno::INVAL);
    fails(rig.call(globbing("fifo", "*")).await, Code::Io, Errno::NOTDIR);
    fails(rig.list("fifo").await, Code::Io, Errno::NOTDIR);
    fails(rig.read(".").await, Code::Io, Errno::ISDIR);
    fails(rig.read("a/").await, Code::Io, Errno::NOTDIR);
    fails(rig.read("b").await, Code::NotFound, Errno::NOENT);
}

#[tokio::test]
async fn a_huge_file_is_refused_whole_and_served_in_parts() {
    let mut rig = Rig::new().await;
    let size = 3 << 30;
    let file = std::fs::File::create(rig.at("work/huge")).unwrap();
    file.write_all_at(b"end", size - 3).unwrap();
    assert!(fails(rig.read("huge").await, Code::TooLarge, Errno::FBIG).contains("`stream`"));
    fails(rig.call(patching("huge", "end", "")).await, Code::TooLarge, Errno::FBIG);
    fails(rig.call(consuming("huge")).await, Code::TooLarge, Errno::FBIG);
    assert!(fails(rig.call(viewing("huge")).await, Code::Invalid, Errno::INVAL).contains("binary"));
    assert_eq!(rig.call(searching("huge", "end")).await.unwrap().matches, 0);
    let tail = rig.call(fs::Read { offset: Some(size - 3), ..reading("huge") }).await.unwrap();
    assert_eq!(tail, fs::Contents { data: Some("end".into()), size });

    let part = fs::Read { offset: Some(size - 50_000_000), ..streaming("huge") };
    let (data, whole) = collect(&mut rig, part).await.unwrap();
    assert!(data.len() == 50_000_000 && data.ends_with(b"end") && whole == size);
    assert!(rig.peak_memory() < 40);

    let most = fs::Read { length: Some(RESULT_DATA as u64), ..reading("huge") };
    assert_eq!(rig.call(most).await.unwrap().data.unwrap().len(), RESULT_DATA);
}

#[tokio::test]
async fn a_stream_goes_on_from_its_cursor() {
    let mut rig = Rig::new().await;
    let bytes = pattern(2 * MIB);
    rig.put("work/a", &bytes);
    let args = fs::Read { offset: Some(7), length: Some(MIB as u64), ..streaming("a") };
    let mut data = crash_during(&mut rig, args.clone()).await;
    data.extend(collect(&mut rig, args).await.unwrap().0);
    assert!(data == bytes[7..7 + MIB]);
}

#[tokio::test]
async fn a_repeat_never_splices_two_files() {
    for in_place in [false, true] {
        let mut rig = Rig::new().await;
        rig.put("work/a", vec![1; MIB]);
        crash_during(&mut rig, streaming("a")).await;
        let before = rig.metadata("work/a").modified().unwrap();
        while rig.metadata("work/a").modified().unwrap() == before {
            if !in_place {
                std::fs::remove_file(rig.at("work/a")).unwrap();
            }
            rig.put("work/a", vec![2; MIB]);
        }
        assert_eq!(collect(&mut rig, streaming("a")).await.unwrap_err().code, Code::Interrupted);
    }
}
