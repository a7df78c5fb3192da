//! `glob`, and the walk that it shares with `grep`.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::fs::{self, Kind};

use crate::rig::{Rig, Step, globbing, refused, searching};

async fn glob(rig: &mut Rig, args: fs::Glob) -> String {
    let (found, _) = rig.stream(args).await.unwrap();
    found.iter().map(|found| rig.short(&found.path)).collect::<Vec<_>>().join(" ")
}

async fn project() -> Rig {
    let rig = Rig::new().await;
    for path in [".env", "a.rs", "a/b/c.rs", "a/b/d.txt", "a/x.rs", "a-b/É.RS", "z/b/y.rs"] {
        rig.put(format!("work/{path}"), "text");
    }
    rig.link("work/link", "a");
    rig
}

#[tokio::test]
async fn patterns_match_depth_first_and_sorted() {
    let mut rig = project().await;
    for (pattern, expected) in [
        ("*", ".env a a-b a.rs link z"),
        ("*/", "a a-b z"),
        ("./*.rs", "a.rs"),
        ("**/*.rs", "a/b/c.rs a/x.rs a.rs z/b/y.rs"),
        ("a/**", "a/b a/b/c.rs a/b/d.txt a/x.rs"),
        ("a/**/x.rs", "a/x.rs"),
        ("*/b/?.{rs,md}", "a/b/c.rs z/b/y.rs"),
        ("{a/b,z}/*", "a/b/c.rs a/b/d.txt z/b"),
        ("{a,z/b}", "a z/b"),
        ("[!a.]*", "link z"),
        ("link/*", ""),
        ("**/é.rs", ""),
    ] {
        assert_eq!(glob(&mut rig, globbing(".", pattern)).await, expected, "{pattern}");
    }
    let folding = fs::Glob { case_sensitive: Some(false), ..globbing(".", "A-B/é.rs") };
    assert_eq!(glob(&mut rig, folding).await, "a-b/É.RS");
    assert_eq!(glob(&mut rig, globbing("link", "*")).await, "a/b a/x.rs");

    let (found, _) = rig.stream(globbing(".", "{a,a.rs,link}")).await.unwrap();
    assert!(found.iter().map(|it| it.kind).eq([Kind::Dir, Kind::File, Kind::Symlink]));
    for pattern in ["", "a[", "{a", "/etc/*", "../*", &"{".repeat(5000)] {
        refused(rig.call(globbing(".", pattern)).await, Code::Invalid, &["`pattern`"]);
    }
}

#[tokio::test]
async fn a_walk_goes_on_from_any_cursor_even_one_that_is_gone() {
    let mut rig = project().await;
    for pattern in ["**", "*/*"] {
        let whole = rig.stream(globbing(".", pattern)).await.unwrap();
        assert_eq!(rig.stream_in_repeats(globbing(".", pattern)).await, whole);
    }
    let id = rig.begin(globbing(".", "**/*.rs"));
    let Step::Item(_, cursor) = rig.step::<fs::Glob>(id).await.unwrap() else { panic!("no item") };
    rig.restart().await;
    std::fs::remove_dir_all(rig.at("work/a/b")).unwrap();
    rig.caller.cursor = Some(cursor);
    assert_eq!(glob(&mut rig, globbing(".", "**/*.rs")).await, "a/x.rs a.rs z/b/y.rs");
}

#[tokio::test]
async fn what_is_hidden_is_in_no_walk() {
    let mut rig = project().await;
    rig.link("work/secret", "z/b/y.rs");
    rig.grant().hide = ["a/b", "**/*.RS", ".env", "secret"].map(Into::into).into();
    rig.caller.grant.reserved.push(rig.at("work/a/x.rs").into());
    assert_eq!(glob(&mut rig, globbing(".", "**")).await, "a a-b a.rs link z z/b");
    let (lines, result) = rig.stream(searching(".", "text")).await.unwrap();
    assert_eq!((lines.len(), rig.short(&lines[0].path), result.skipped), (1, "a.rs".into(), 0));
}

#[tokio::test]
async fn a_paused_walk_does_not_follow_its_folder_out_of_sight() {
    let mut rig = Rig::new().await;
    rig.put_many((0..3000).map(|n| format!("work/d/{n}")), "open");
    rig.put("work/d/z/a", "open");
    let (glob, grep) = (rig.begin(globbing(".", "**")), rig.begin(searching(".", "")));
    rig.step::<fs::Glob>(glob).await.unwrap();
    rig.step::<fs::Grep>(grep).await.unwrap();
    std::fs::rename(rig.at("work/d"), rig.at("outside")).unwrap();
    rig.put("outside/z/secret", "secret");
    rig.link("work/d", "../outside");
    let (found, _) = rig.rest::<fs::Glob>(glob).await.unwrap();
    assert!(!found.iter().any(|found| found.path.ends_with("secret")));
    let (lines, _) = rig.rest::<fs::Grep>(grep).await.unwrap();
    assert!(lines.iter().all(|line| line.text == "open"));
}

#[tokio::test]
async fn what_cannot_be_read_is_counted_once() {
    let mut rig = project().await;
    if !rig.hold_to_permissions().await {
        return;
    }
    rig.chmod("work/a/b", 0);
    rig.chmod("work/a.rs", 0);
    let (_, walked) = rig.stream(globbing(".", "**")).await.unwrap();
    let (_, resumed) = rig.stream_in_repeats(globbing(".", "**")).await;
    let (_, searched) = rig.stream_in_repeats(searching(".", "text")).await;
    let itself = rig.call(searching("a.rs", "text")).await;
    rig.chmod("work/a/b", 0o755);
    assert!(walked.notice.unwrap().contains("a/b`: Permission denied"));
    assert_eq!((walked.skipped, resumed.skipped, searched.skipped, searched.matches), (1, 1, 2, 4));
    refused(itself, Code::Io, &["Permission denied"]);
}

#[tokio::test]
async fn a_huge_folder_is_walked_in_order_in_bounded_memory() {
    let mut rig = Rig::new().await;
    let name = |n: usize| format!("{n:06}{}", "x".repeat(244));
    rig.put_many((0..60_000).map(|n| format!("work/{}", name(n))), "");
    rig.put("small/a", "");
    rig.caller.grant.read.push(rig.at("small").into());
    rig.call(globbing("../small", "?*")).await.unwrap();
    let before = rig.peak_memory();
    let (found, _) = rig.stream(globbing(".", "?????7*")).await.unwrap();
    assert!(found.iter().map(|it| rig.short(&it.path)).eq((7..60_000).step_by(10).map(name)));
    assert!(rig.names_in("driver-state").is_empty());
    assert!(rig.peak_memory() < before + 10, "the names alone are 14 MiB");
}
