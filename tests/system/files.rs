//! Walks, watches and streams of files through the daemon. The fs driver's own tests have the rest.

use std::path::PathBuf;

use agentsd_runtime::Code;
use agentsd_runtime::client::OpenCall;
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::fs::{self, ChangeKind};
use agentsd_runtime::wire::limits::MIB;
use agentsd_tests::{Daemon, fails, mentions, within};

const AGENTS: &str = "
agents:
  default: {workspace: $T/work, allow: [fs.*]}
  neighbour: {workspace: $T/next, allow: [fs.*], limits: {max_file_bytes: 1KiB}}
";

async fn daemon() -> Daemon {
    let site = agentsd_tests::Site::new(AGENTS);
    for folder in ["work", "next"] {
        std::fs::create_dir(site.path(folder)).expect("a workspace");
    }
    Daemon::start_in(&site).await
}

/// Reads a stream to its end. After every `stride` items, the driver is killed or replaced.
async fn under_faults<S: Syscall>(
    daemon: &Daemon,
    args: S,
    stride: usize,
) -> (Vec<S::Item>, S::Output) {
    let mut call = daemon.client().await.open(args).await.expect("a call");
    let mut items = Vec::new();
    while let Some(item) = within("an item", call.next()).await.expect("a stream that goes on") {
        items.push(item);
        match items.len() % (2 * stride) {
            0 => drop(daemon.replace("fs", "").await.expect("a replace")),
            rest if rest == stride => drop(daemon.kill_driver("fs").await),
            _ => {}
        }
    }
    (items, call.finish().await.expect("a result"))
}

async fn change(watch: &mut OpenCall<fs::Watch>) -> fs::Change {
    within("a change", watch.next()).await.expect("a watch that goes on").expect("a change")
}

fn watching() -> fs::Watch {
    fs::Watch { path: ".".into(), recursive: Some(true) }
}

#[tokio::test]
async fn walks_miss_and_double_nothing_through_kills_and_replaces() {
    let daemon = daemon().await;
    let top = daemon.path("work").canonicalize().unwrap();
    // `d1/…` comes before `d1.txt`, although `/` sorts after `.`.
    let name = |n: usize| {
        if n < 10 { format!("d{n}.txt") } else { format!("d{}/e{}/{n}.txt", n % 7, n % 3) }
    };
    let mut files: Vec<PathBuf> = (0..900).map(|n| top.join(name(n))).collect();
    files.sort();
    files.iter().for_each(|file| daemon.write(file, "x\nother\nx\nx\n"));

    let glob = fs::Glob { path: ".".into(), pattern: "**/*.txt".into(), case_sensitive: None };
    let (found, _) = under_faults(&daemon, glob, 101).await;
    assert!(found.iter().map(|found| &found.path.0).eq(&files));

    let grep =
        fs::Grep { path: ".".into(), pattern: "x".into(), limit: Some(2500), ..Default::default() };
    let (lines, result) = under_faults(&daemon, grep, 307).await;
    let expected = files.iter().flat_map(|file| [1, 3, 4].map(|line| (file, line)));
    assert!(lines.iter().map(|line| (&line.path.0, line.line)).eq(expected.take(2500)));
    assert_eq!((result.matches, result.truncated), (2500, true));
}

#[tokio::test]
async fn a_file_larger_than_a_frame_goes_up_and_comes_down_through_faults() {
    let daemon = daemon().await;
    let piece = |n: u8| vec![n; MIB];
    let args = fs::Write { path: "large".into(), ..Default::default() };
    let mut upload = daemon.client().await.open(args).await.unwrap();
    for n in 0..20 {
        upload.send(fs::Chunk { data: piece(n).into() }).await.unwrap();
        if n == 10 {
            daemon.replace("fs", "").await.unwrap();
        }
    }
    upload.end();
    assert_eq!(upload.finish().await.unwrap().written, 20 << 20);

    let read = fs::Read { path: "large".into(), ..Default::default() };
    fails(daemon.client().await.call(read.clone()).await, Code::TooLarge);
    let (chunks, _) = under_faults(&daemon, fs::Read { stream: Some(true), ..read }, 19).await;
    let chunks: Vec<_> = chunks.into_iter().map(|chunk| chunk.data.0).collect();
    assert!(chunks.concat() == (0..20).map(piece).collect::<Vec<_>>().concat());
}

#[tokio::test]
async fn a_watch_says_rescan_after_a_kill_or_a_replace_and_goes_on() {
    let daemon = daemon().await;
    let mut watch = daemon.client().await.open(watching()).await.unwrap();
    assert_eq!(change(&mut watch).await.kind, ChangeKind::Ready);
    for folder in ["killed", "killed/replaced"] {
        if folder == "killed" {
            daemon.kill_driver("fs").await;
        } else {
            daemon.replace("fs", "").await.unwrap();
        }
        assert_eq!(change(&mut watch).await.kind, ChangeKind::Rescan);
        std::fs::create_dir(daemon.path("work").join(folder)).unwrap();
        let created = change(&mut watch).await;
        assert!(created.kind == ChangeKind::Created && created.path.ends_with(folder));
    }
}

#[tokio::test]
async fn a_flood_that_nobody_reads_becomes_a_rescan_and_holds_up_no_other_watch() {
    let daemon = daemon().await;
    let mut watch = daemon.client().await.open(watching()).await.unwrap();
    let mut other = daemon.client_as("neighbour").await.open(watching()).await.unwrap();
    change(&mut watch).await;
    change(&mut other).await;

    // Links are far cheaper to make than files.
    for thousand in 0..50 {
        let seed = daemon.path(format!("work/{thousand}"));
        daemon.write(&seed, "");
        (1..1000)
            .for_each(|n| std::fs::hard_link(&seed, seed.with_extension(n.to_string())).unwrap());
        std::fs::create_dir(daemon.path(format!("next/{thousand}"))).unwrap();
        assert!(change(&mut other).await.path.ends_with(thousand.to_string()));
    }
    std::fs::create_dir(daemon.path("work/unseen")).unwrap();
    while change(&mut watch).await.kind != ChangeKind::Rescan {}
    daemon.write("work/unseen/last", "");
    while !change(&mut watch).await.path.ends_with("unseen/last") {}
    assert_eq!(daemon.driver("fs").await.restarts, 0);
}

#[tokio::test]
async fn the_configured_limit_on_a_files_size_reaches_the_driver() {
    let daemon = daemon().await;
    let write = fs::Write { path: "a".into(), data: Some([0; 1025].into()), ..Default::default() };
    daemon.client().await.call(write.clone()).await.unwrap();
    let refused = daemon.client_as("neighbour").await.call(write).await;
    mentions(fails(refused, Code::TooLarge), &["limits.max_file_bytes", "1024"]);
    assert!(!daemon.path("next/a").exists());
}

#[tokio::test]
async fn the_default_agent_edits_from_the_command_line_and_may_not_consume() {
    let daemon = Daemon::with_defaults().await;
    daemon.write("workspaces/default/notes.txt", "one\ntwo\n");
    assert_eq!(daemon.run("call fs.patch path=notes.txt old=two new=2").await.json()["line"], 2);
    let shown = daemon.run("call fs.view path=notes.txt start=2").await.json();
    assert_eq!(shown["text"], "2\t2\n");
    let lines = daemon.run("call fs.grep path=. pattern=ONE ignore_case=true").await.json_lines();
    assert_eq!((&lines[0]["text"], &lines[1]["matches"]), (&"one".into(), &1.into()));
    mentions(
        daemon.run("call fs.view path=note.txt").await.exits(1),
        &["did you mean `notes.txt`?"],
    );
    mentions(daemon.run("call fs.consume path=notes.txt").await.exits(1), &["denied"]);
}
