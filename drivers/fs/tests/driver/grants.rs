//! What the roots let an agent reach.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::fs;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::rig::{Rig, denied, fails, globbing, reading, searching};

#[tokio::test]
async fn nothing_outside_is_reached_by_any_spelling() {
    let mut rig = Rig::new().await;
    rig.put("outside/a", "secret");
    rig.put("work-old/a", "secret");
    rig.put("work/mine", "mine");
    rig.link("work/link", rig.at("outside/a"));
    rig.link("work/dangling", "../outside/new");
    rig.link("work/folder", "../outside");
    for path in ["link", "dangling", "folder/a", "folder/x/y", "../outside/a", "..", "folder/../x"]
    {
        rig.assert_unreachable(path).await;
    }
    rig.assert_unreachable(rig.at("work-old/a")).await;
    denied(rig.delete("folder/a").await);
    denied(rig.rename("folder/a", "a").await);
    denied(rig.rename("mine", "folder/mine").await);
    assert_eq!(rig.names_in("outside"), ["a"]);

    // The link itself is the agent's.
    rig.delete("folder").await.unwrap();
    assert_eq!(rig.text("outside/a"), "secret");
}

#[tokio::test]
async fn a_denial_names_the_path_and_the_line_that_allows_it() {
    let mut rig = Rig::new().await;
    let outside = rig.at("outside/a");
    rig.put(&outside, "text");
    rig.link("work/link", &outside);
    let message = denied(rig.read("link").await);
    for part in ["`link`", &format!("`read: [{}]`", outside.display()), "`agents.coder`"] {
        assert!(message.contains(part), "{message}");
    }
    rig.grant().read.push(outside.clone().into());
    assert_eq!(rig.read("link").await.unwrap(), "text");

    let message = denied(rig.write("link", "new").await);
    assert!(message.contains(&format!("`write: [{}]`", outside.display())), "{message}");
    rig.grant().write.push(outside.into());
    rig.write("link", "new").await.unwrap();
    assert_eq!(rig.text("outside/a"), "new");
}

#[tokio::test]
async fn a_denial_tells_nothing_of_what_is_outside() {
    let mut rig = Rig::new().await;
    rig.link("outside/link", "private-name");
    rig.put("work/a", "a");
    assert!(!denied(rig.read("../outside/link").await).contains("private-name"));
    for detour in ["../outside/../work/a", "../absent/../work/a"] {
        assert_eq!(rig.read(detour).await.unwrap(), "a");
    }
}

#[tokio::test]
async fn links_and_dots_work_within_the_roots() {
    let mut rig = Rig::new().await;
    rig.put("work/a/b/file", "inside");
    rig.put("shelf/file", "inside");
    rig.caller.grant.read.push(rig.at("shelf").into());
    rig.link("work/relative", "a/b/file");
    rig.link("work/absolute", rig.at("work/a/b/file"));
    rig.link("work/across", rig.at("shelf"));
    rig.link("work/deep", "a/b");
    for path in ["relative", "absolute", "across/file", "deep/../b/file", "./a//b/../b/file"] {
        assert_eq!(rig.read(path).await.unwrap(), "inside", "{path}");
    }
    rig.assert_unwritable("across/file").await;
    denied(rig.delete("across/file").await);

    rig.link("work/loop", "loop");
    fails(rig.read("loop").await, Code::Io, Errno::LOOP);
    fails(rig.read("absent/../relative").await, Code::NotFound, Errno::NOENT);
    fails(rig.read("relative/../file").await, Code::Io, Errno::NOTDIR);
}

#[tokio::test]
async fn a_workspace_that_is_a_link_works_by_both_names_and_can_be_repointed() {
    let mut rig = Rig::new().await;
    rig.put("work/a", "first");
    rig.put("next/a", "second");
    rig.link("alias", "work");
    rig.caller.grant.workspace = rig.at("alias").into();
    for path in [rig.at("alias/a"), rig.at("work/a"), "a".into()] {
        rig.write(&path, "first").await.unwrap();
        assert_eq!(rig.read(&path).await.unwrap(), "first");
    }
    std::fs::remove_file(rig.at("alias")).unwrap();
    rig.link("alias", "next");
    assert_eq!(rig.read("a").await.unwrap(), "second");
    denied(rig.read(rig.at("work/a")).await);
}

#[tokio::test]
async fn an_agent_cannot_point_a_root_elsewhere() {
    let mut rig = Rig::new().await;
    rig.put("outside/a", "secret");
    rig.link("work/link", "../outside");
    rig.caller.grant.write.push(rig.at("work/out").into());
    rig.rename("link", "out").await.unwrap();
    rig.assert_unreachable("out/a").await;
    rig.assert_unreachable(rig.at("outside/a")).await;
}

#[tokio::test]
async fn a_folder_swapped_with_a_link_never_yields_a_byte_from_outside() {
    let mut rig = Rig::new().await;
    rig.put("work/folder/a", "inside");
    rig.put("outside/a", "secret");
    rig.put("outside/only-outside", "secret");
    rig.link("work/link", "../outside");
    let (folder, link) = (rig.at("work/folder"), rig.at("work/link"));
    let done = Arc::new(AtomicBool::new(false));
    let seen = done.clone();
    let swapper = std::thread::spawn(move || {
        while !seen.load(Ordering::Relaxed)
            && renameat_with(CWD, &folder, CWD, &link, RenameFlags::EXCHANGE).is_ok()
        {}
    });
    let (mut served, mut refused) = (0, 0);
    while served < 200 || refused < 200 {
        match rig.call(reading("folder/a")).await {
            Ok(contents) => {
                assert_eq!(contents.data, Some("inside".into()));
                served += 1;
            }
            Err(error) => {
                assert!(matches!(error.code, Code::Denied | Code::Conflict), "{error}");
                refused += 1;
            }
        }
        if (served + refused) % 8 == 0 {
            let _ = rig.write("folder/a", "inside").await;
        }
    }
    for _ in 0..200 {
        let (lines, _) = rig.stream(searching(".", "")).await.unwrap();
        assert!(lines.iter().all(|line| line.text == "inside"), "{lines:?}");
        let (found, _) = rig.stream(globbing(".", "**/only-outside")).await.unwrap();
        assert_eq!(found, []);
    }
    done.store(true, Ordering::Relaxed);
    swapper.join().unwrap();
    assert_eq!(rig.text("outside/a"), "secret");
}

#[tokio::test]
async fn a_removed_workspace_is_named_and_works_once_remade() {
    let mut rig = Rig::new().await;
    rig.put("work/a", "old");
    rig.read("a").await.unwrap();
    std::fs::remove_dir_all(rig.at("work")).unwrap();
    let results = [
        rig.read("a").await.map(drop),
        rig.list(".").await.map(drop),
        rig.write_with_parents("b/c").await,
        rig.write_with_parents(rig.at("work")).await,
    ];
    for result in results {
        let message = fails(result, Code::NotFound, Errno::NOENT);
        assert!(message.contains(&format!("{} is missing", rig.at("work").display())), "{message}");
    }
    rig.put("work/a", "new");
    assert_eq!(rig.read("a").await.unwrap(), "new");
}

#[tokio::test]
async fn a_root_cannot_be_taken_away() {
    let mut rig = Rig::new().await;
    rig.put("work/a", "a");
    rig.caller.grant.write.push(rig.at("out").into());
    rig.mkdir(rig.at("out")).await.unwrap();
    denied(rig.delete(".").await);
    denied(rig.rename(".", rig.at("out/work")).await);
    assert!(rig.has("work/a"));
}

#[tokio::test]
async fn system_folders_allow_stat_and_nothing_else() {
    let mut rig = Rig::new().await;
    assert_eq!(rig.stat("/bin/sh").await.unwrap().kind, fs::Kind::File);
    assert_eq!(rig.stat("/usr").await.unwrap().kind, fs::Kind::Dir);
    fails(rig.stat("/usr/no-such-thing").await, Code::NotFound, Errno::NOENT);
    denied(rig.read("/bin/sh").await);
    denied(rig.list("/usr").await);
    denied(rig.stat("/usr/../var").await);
    denied(rig.stat("/").await);
    rig.grant().reserved.push("/usr/bin".into());
    denied(rig.stat("/usr/bin/env").await);
}

#[tokio::test]
async fn an_empty_grant_and_a_bad_path_are_refused() {
    let mut rig = Rig::new().await;
    fails(rig.read("").await, Code::Invalid, Errno::INVAL);
    fails(rig.write("a\0b", "").await, Code::Invalid, Errno::INVAL);
    let message = fails(rig.read("a/".repeat(100_000)).await, Code::Invalid, Errno::NAMETOOLONG);
    assert!(message.contains("4095"), "{message}");
    fails(rig.write("a".repeat(256), "").await, Code::Io, Errno::NAMETOOLONG);
    rig.caller.grant = Default::default();
    rig.assert_unreachable("a").await;
    rig.assert_unreachable(rig.at("work")).await;
}
