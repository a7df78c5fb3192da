//! `write` and `mkdir`.

use std::os::unix::fs::{MetadataExt, chown};

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::fs;
use agentsd_runtime::wire::Frame;
use agentsd_runtime::wire::limits::MIB;
use rustix::fs::{XattrFlags, getxattr, setxattr};
use rustix::io::Errno;

use crate::rig::{
    Rig, appending, fails, is_root, patching, pattern, reading, refused, skip, uploading, writing,
};

#[tokio::test]
async fn a_real_program_comes_back_the_same() {
    let mut rig = Rig::new().await;
    let program = std::fs::read("/bin/sh").unwrap();
    assert_eq!(rig.call(writing("sh", &*program)).await.unwrap().written, program.len() as u64);
    assert!(rig.call(reading("sh")).await.unwrap().data.unwrap().0 == program);
    rig.write("sh", "").await.unwrap();
    assert_eq!(rig.text("work/sh"), "");
    rig.write("n".repeat(255), "twice").await.unwrap();
    rig.write("n".repeat(255), "twice").await.unwrap();
    assert_eq!(rig.names_in("work").len(), 2);
}

#[tokio::test]
async fn mode_owner_attributes_and_links_survive() {
    let mut rig = Rig::new().await;
    if !is_root() {
        skip("keeping another user's ownership", "run the tests as root");
    }
    for (name, mode, hard_link) in
        [("script", 0o755, true), ("key", 0o600, false), ("id", 0o4750, false)]
    {
        let (path, link) = (format!("work/{name}"), format!("{name}.link"));
        rig.put(&path, "the old, longer text");
        if is_root() {
            chown(rig.at(&path), Some(1234), Some(5678)).unwrap();
        }
        let is_tagged = setxattr(rig.at(&path), "user.tag", b"kept", XattrFlags::empty()).is_ok();
        if !is_tagged {
            skip("extended attributes", "set TMPDIR to a file system that has them");
        }
        rig.chmod(&path, mode);
        rig.link(&format!("work/{link}"), name);
        if hard_link {
            std::fs::hard_link(rig.at(&path), rig.at("twin")).unwrap();
        }
        let old = rig.metadata(&path);

        for text in ["whole", "patched", "uploaded"] {
            let inode = rig.metadata(&path).ino();
            if text == "whole" {
                rig.write(&link, text).await.unwrap();
            } else if text == "patched" {
                rig.call(patching(&link, "whole", text)).await.unwrap();
            } else {
                let upload = rig.begin(uploading(&link));
                rig.upload(upload, text).await;
                rig.end_upload(upload).await.unwrap();
            }
            let new = rig.metadata(&path);
            assert_eq!(rig.text(if hard_link { "twin" } else { &path }), text);
            assert_eq!((new.mode(), new.uid(), new.gid()), (old.mode(), old.uid(), old.gid()));
            assert_eq!(new.ino() == inode, hard_link, "only a second link costs atomicity");
            assert!(rig.metadata(format!("work/{link}")).is_symlink());
            let mut tag = [0; 4];
            let _ = getxattr(rig.at(&path), "user.tag", &mut tag);
            assert_eq!(&tag == b"kept", is_tagged);
        }
    }
}

#[tokio::test]
async fn the_files_own_permissions_decide_not_its_folders() {
    let mut rig = Rig::new().await;
    if !rig.hold_to_permissions().await {
        return;
    }
    if is_root() {
        rig.put("work/theirs", "old");
        rig.chmod("work/theirs", 0o666);
        chown(rig.at("work/theirs"), Some(1234), None).unwrap();
        rig.write("theirs", "new").await.unwrap();
        assert_eq!((rig.metadata("work/theirs").uid(), &*rig.text("work/theirs")), (1234, "new"));
    }
    rig.put("work/read-only", "old");
    rig.chmod("work/read-only", 0o444);
    fails(rig.write("read-only", "new").await, Code::Io, Errno::ACCESS);

    rig.put("work/closed/a", "old");
    rig.chmod("work/closed", 0o555);
    let whole = rig.write("closed/a", "whole").await;
    let upload = rig.begin(uploading("closed/a"));
    rig.upload(upload, "uploaded").await;
    let (uploaded, new) = (rig.end_upload(upload).await, rig.write("closed/b", "").await);
    rig.chmod("work/closed", 0o755);
    assert_eq!((whole, uploaded, &*rig.text("work/closed/a")), (Ok(5), Ok(8), "uploaded"));
    fails(new, Code::Io, Errno::ACCESS);
}

#[tokio::test]
async fn an_upload_of_any_size_appears_whole_at_its_end() {
    let mut rig = Rig::new().await;
    let item = pattern(MIB);
    let upload = rig.begin(fs::Write { parents: Some(true), ..uploading("a/b/big") });
    for _ in 0..64 {
        rig.upload(upload, &*item).await;
    }
    assert!(rig.names_in("work").is_empty());
    rig.write_with_parents("a/b/big").await.expect("an open upload holds up nobody");
    assert_eq!(rig.end_upload(upload).await.unwrap(), 64 << 20);
    assert!(std::fs::read(rig.at("work/a/b/big")).unwrap() == item.repeat(64));
    assert!(rig.peak_memory() < 40);
}

#[tokio::test]
async fn a_cancelled_or_killed_upload_leaves_nothing() {
    let mut rig = Rig::new().await;
    rig.put("work/a", "old");
    let [cancelled, killed] = [(); 2].map(|()| rig.begin(uploading("a")));
    rig.upload(cancelled, "new").await;
    rig.upload(killed, "new").await;
    rig.probe.send(Frame::Cancel { id: cancelled });
    assert_eq!(rig.probe.answer(cancelled).await.unwrap_err().code, Code::Cancelled);
    rig.restart().await;
    assert_eq!((rig.names_in("work"), rig.text("work/a")), (vec!["a".into()], "old".into()));
    assert!(rig.names_in("driver-state").is_empty());
}

#[tokio::test]
async fn kills_during_writes_tear_no_file_and_pile_up_no_drafts() {
    let mut rig = Rig::new().await;
    for round in 0..20 {
        let ids: Vec<_> = (0..8).map(|n| rig.begin(writing("a", vec![n; 200_000]))).collect();
        rig.probe.answer(ids[round % 7]).await.unwrap();
        rig.restart().await;
        let data = std::fs::read(rig.at("work/a")).unwrap();
        assert!(data == vec![data[0]; 200_000]);
        assert!(rig.names_in("work").len() <= 2);
    }
    // What a kill between the draft's link and its rename leaves.
    rig.put("work/.agentsd-af63dc4c8601ec8c.tmp", "draft");
    rig.write("a", "last").await.unwrap();
    assert_eq!(rig.names_in("work"), ["a"]);
}

#[tokio::test]
async fn folders_are_made_only_on_request() {
    let mut rig = Rig::new().await;
    assert!(fails(rig.write("a/b", "").await, Code::NotFound, Errno::NOENT).contains("`parents`"));
    fails(rig.call(uploading("a/b")).await, Code::NotFound, Errno::NOENT);
    rig.call(fs::Write { parents: Some(true), ..appending("a/b", "text") }).await.unwrap();
    fails(rig.write("a", "").await, Code::Io, Errno::ISDIR);
    fails(rig.write("new/", "").await, Code::Io, Errno::ISDIR);
    fails(rig.write_with_parents("a/b/c").await, Code::Io, Errno::NOTDIR);

    let plain = |path: &str| fs::Mkdir { path: path.into(), ..Default::default() };
    fails(rig.call(plain("x/y")).await, Code::NotFound, Errno::NOENT);
    rig.call(plain("x/")).await.unwrap();
    assert!(fails(rig.call(plain("x")).await, Code::Exists, Errno::EXIST).contains("`exist_ok`"));
    for path in ["x", "x/y/z", "."] {
        rig.mkdir(path).await.unwrap();
    }
    fails(rig.mkdir("a/b").await, Code::Exists, Errno::EXIST);
    assert!(rig.metadata("work/x/y/z").is_dir());
}

#[tokio::test]
async fn no_call_brings_a_file_past_the_grants_limit() {
    let mut rig = Rig::new().await;
    rig.grant().limits.max_file_bytes = Some(10);
    let too_large = |result: agentsd_runtime::Result<()>| {
        refused(result, Code::TooLarge, &["`limits.max_file_bytes` is 10"]);
    };
    too_large(
        rig.call(fs::Write { parents: Some(true), ..writing("d/a", "0123456789+") })
            .await
            .map(drop),
    );
    assert!(rig.names_in("work").is_empty());

    rig.write("a", "01234567").await.unwrap();
    too_large(rig.write("a", "0123456789+").await.map(drop));
    too_large(rig.call(appending("a", "89+")).await.map(drop));
    too_large(rig.call(patching("a", "7", "789+")).await.map(drop));
    for (append, first) in [(None, "0123456789"), (Some(true), "89")] {
        let upload = rig.begin(fs::Write { append, ..uploading("a") });
        rig.upload(upload, first).await;
        rig.upload(upload, "+").await;
        too_large(rig.probe.answer(upload).await.map(drop));
    }
    assert_eq!(rig.text("work/a"), "01234567");

    let appends = [(); 5].map(|()| rig.begin(appending("a", "x")));
    for (index, id) in appends.into_iter().enumerate() {
        assert_eq!(rig.probe.answer(id).await.is_ok(), index < 2);
    }
    assert_eq!(rig.text("work/a"), "01234567xx");

    rig.put("work/large", "past the limit already");
    rig.call(patching("large", "already", "still")).await.unwrap();
    too_large(rig.call(patching("large", "still", "further")).await.map(drop));
}
