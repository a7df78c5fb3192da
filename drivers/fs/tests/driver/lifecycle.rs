//! Start, drain, and a file system that hangs.

use std::fs::File;
use std::process::Stdio;

use agentsd_runtime::driver::Probe;
use agentsd_runtime::syscalls::{control, fs};
use agentsd_runtime::wire::limits::MIB;
use agentsd_runtime::wire::{Frame, Payload};
use agentsd_runtime::{Any, Code};
use tokio::process::Command;

use crate::rig::{
    DRIVER, PATIENCE, Rig, appending, globbing, reading, searching, skip, until, uploading,
    viewing, writing,
};

#[tokio::test]
async fn a_setting_is_refused_by_name() {
    let mut probe = Probe::launch(Command::new(DRIVER), PATIENCE).await.unwrap();
    let settings: Any = Payload::map([("threads", &Payload::of(&4))]).decode().unwrap();
    let error = probe.start("/".as_ref(), settings).await.unwrap_err();
    assert!(error.code == Code::Invalid && error.message.contains("`threads`"), "{error}");
}

#[tokio::test]
async fn a_drain_finishes_writes_moves_streams_and_keeps_uploads() {
    let mut rig = Rig::new().await;
    rig.put("work/big", vec![0; 8 * MIB]);
    let upload = rig.begin(uploading("uploaded"));
    rig.upload(upload, "before ").await;
    let stream = rig.begin(fs::Read { stream: Some(true), ..reading("big") });
    let write = rig.begin(writing("written", "text"));
    rig.probe.control(control::DRAIN).await.unwrap();
    assert_eq!(rig.text("work/written"), "text");
    rig.probe.answer(write).await.unwrap();
    assert_eq!(rig.probe.answer(stream).await.unwrap_err().code, Code::Moved);
    rig.upload(upload, "and after").await;
    rig.end_upload(upload).await.unwrap();
    assert_eq!(rig.text("work/uploaded"), "before and after");
}

/// Runs the driver in a mount namespace where `work/hung` is a FUSE mount that nobody serves. All
/// access to it hangs until the returned file is dropped.
async fn hang_a_folder(rig: &mut Rig) -> Option<File> {
    const SCRIPT: &str = r#"mount -i -t fuse -o fd=0,rootmode=40000,user_id=0,group_id=0 hung "$1" &&
                            exec "$2" </dev/null"#;
    let folder = rig.at("work/hung");
    std::fs::create_dir(&folder).unwrap();
    let run = |program| {
        let fuse = File::options().read(true).write(true).open("/dev/fuse").ok()?;
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", SCRIPT, "sh"]).arg(&folder).arg(program);
        command.stdin(fuse.try_clone().ok()?);
        Some((command, fuse))
    };
    run("true")?.0.stderr(Stdio::null()).status().await.ok().filter(|status| status.success())?;
    let (command, fuse) = run(DRIVER)?;
    rig.restart_as(command).await;
    Some(fuse)
}

#[tokio::test]
async fn a_file_that_hangs_delays_only_its_own_calls_and_the_drain() {
    let mut rig = Rig::new().await;
    let Some(hang) = hang_a_folder(&mut rig).await else {
        return skip(
            "a file system that hangs",
            "run the tests as root, with /dev/fuse and unshare",
        );
    };
    rig.put("work/a", "a");
    rig.read("a").await.unwrap();
    // Far more calls than there are workers.
    let mut stuck = Vec::new();
    for _ in 0..200 {
        stuck.extend([rig.begin(reading("hung/file")), rig.begin(writing("hung/file", "text"))]);
    }
    rig.probe.control(control::PING).await.unwrap();
    rig.write("a", "b").await.unwrap();
    rig.call(appending("a", "c")).await.unwrap();
    assert_eq!(rig.read("a").await.unwrap(), "bc");

    for id in stuck {
        rig.probe.send(Frame::Cancel { id });
        assert_eq!(rig.probe.answer(id).await.unwrap_err().code, Code::Cancelled);
    }
    let drain = rig.probe.begin_control(control::DRAIN, Payload::EMPTY_MAP);
    for _ in 0..10 {
        let ping = rig.probe.begin_control(control::PING, Payload::EMPTY_MAP);
        assert_eq!(rig.probe.next().await.unwrap().id(), ping, "the jobs have not ended");
    }
    drop(hang);
    rig.probe.answer(drain).await.unwrap();
}

#[tokio::test]
async fn walks_that_hang_delay_no_small_call_no_other_agent_and_no_drain() {
    let mut rig = Rig::new().await;
    let Some(_hang) = hang_a_folder(&mut rig).await else {
        return skip("a walk that hangs", "run the tests as root, with /dev/fuse and unshare");
    };
    rig.put("work/sound/a", "a");
    // Far more walks than there are threads of any kind.
    let mut stuck = Vec::new();
    for _ in 0..150 {
        stuck.extend([rig.begin(globbing(".", "hung/*")), rig.begin(searching(".", "absent"))]);
    }
    let threads = format!("/proc/{}/task", rig.probe.child.id().unwrap());
    let is_stuck = |thread: &String| {
        std::fs::read_to_string(format!("{threads}/{thread}/stat"))
            .is_ok_and(|it| it.contains(") D "))
    };
    until(|| rig.names_in(&threads).into_iter().filter(is_stuck).count() >= 16).await;

    rig.probe.control(control::PING).await.unwrap();
    rig.write("sound/a", "b").await.unwrap();
    assert_eq!(rig.read("sound/a").await.unwrap(), "b");
    assert_eq!(rig.call(viewing("sound/a")).await.unwrap().text, "1\tb\n");
    assert_eq!(rig.list("sound").await.unwrap(), ["a"]);
    rig.caller.agent = "neighbour".into();
    assert_eq!(rig.call(searching("sound", "b")).await.unwrap().matches, 1);

    rig.probe.control(control::DRAIN).await.unwrap();
    for id in stuck {
        assert_eq!(rig.probe.answer(id).await.unwrap_err().code, Code::Moved);
    }
}

#[tokio::test]
async fn readers_that_stall_hold_no_thread() {
    let mut rig = Rig::new().await;
    rig.put_many((0..40).map(|n| format!("work/{n}")), "line\n");
    rig.put("large", vec![0; MIB]);
    rig.caller.grant.read.push(rig.at("large").into());
    rig.caller.window = Some(1);
    let large = fs::Read { stream: Some(true), ..reading("../large") };
    for _ in 0..70 {
        let ids = [
            rig.begin(globbing(".", "*")),
            rig.begin(searching(".", "line")),
            rig.begin(large.clone()),
        ];
        for id in ids {
            assert!(matches!(rig.probe.next_of(id).await.unwrap(), Frame::Item { .. }));
        }
    }
    assert_eq!(rig.call(searching(".", "line")).await.unwrap().matches, 40);
    assert_eq!(rig.call(large).await.unwrap().size, MIB as u64);
}
