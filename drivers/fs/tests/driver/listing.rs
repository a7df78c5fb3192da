//! `list` and `stat`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::fs::{self, Kind};

use crate::rig::Rig;

fn page(limit: u64) -> fs::List {
    fs::List { dir: ".".into(), limit: Some(limit), after: None }
}

#[tokio::test]
async fn pages_are_sorted_by_bytes_and_count_only_what_is_seen() {
    let mut rig = Rig::new().await;
    let odd = Path::new(OsStr::from_bytes(b"z\xff"));
    rig.write(odd, "odd").await.unwrap();
    rig.put("work/B", "four");
    rig.put("work/a/inner", "");
    rig.put("work/b-hidden", "");
    rig.link("work/c", "B");
    rig.grant().hide.push("*-hidden".into());

    let first = rig.call(page(2)).await.unwrap();
    let second = rig.call(fs::List { after: first.next, ..page(2) }).await.unwrap();
    assert_eq!((first.entries[0].size, second.next), (4, None));
    let all = first.entries.iter().chain(&second.entries);
    let expected = [("B", Kind::File), ("a", Kind::Dir), ("c", Kind::Symlink)];
    let expected = expected.map(|(name, kind)| (Path::new(name), kind));
    assert!(all.map(|it| (&*it.name, it.kind)).eq(expected.into_iter().chain([(odd, Kind::File)])));
    assert_eq!(rig.read(odd).await.unwrap(), "odd");
    assert_eq!(rig.call(page(0)).await.unwrap_err().code, Code::Invalid);
}

#[tokio::test]
async fn a_huge_folder_is_listed_in_bounded_memory() {
    let mut rig = Rig::new().await;
    let name = |n: usize| format!("{n:06}{}", "x".repeat(194));
    // Links are far cheaper to make than files.
    for n in 0..200_000 {
        if n % 1000 == 0 {
            rig.put(format!("seed{}", n / 1000), "");
        }
        let seed = rig.at(format!("seed{}", n / 1000));
        std::fs::hard_link(seed, rig.at("work").join(name(n))).unwrap();
    }
    assert_eq!(rig.list(".").await.unwrap().len(), 10_000);
    assert!(rig.peak_memory() < 35, "the names alone are 38 MiB");

    let (mut after, mut seen) = (None, 0);
    loop {
        let listing = rig.call(fs::List { after, ..page(u64::MAX) }).await.unwrap();
        for entry in listing.entries {
            assert_eq!(entry.name, name(seen).into());
            seen += 1;
        }
        after = listing.next;
        if after.is_none() {
            break;
        }
    }
    assert_eq!(seen, 200_000);
}

#[tokio::test]
async fn stat_describes_a_link_or_its_target() {
    let mut rig = Rig::new().await;
    rig.put("work/a", "text");
    rig.link("work/link", "a");
    rig.link("work/outward", "../outside");
    let (found, real) = (rig.stat("link").await.unwrap(), rig.metadata("work/a"));
    assert_eq!((found.kind, found.size, found.nlink), (Kind::File, 4, 1));
    assert_eq!((found.mode, found.ino, found.dev), (real.mode(), real.ino(), real.dev()));
    assert_eq!((found.uid, found.gid), (real.uid(), real.gid()));
    let modified = real.modified().unwrap().duration_since(std::time::UNIX_EPOCH).unwrap();
    assert!((found.mtime - modified.as_secs_f64()).abs() < 1e-5);

    let link = fs::Stat { path: "outward".into(), follow_symlinks: Some(false) };
    assert_eq!(rig.call(link).await.unwrap().kind, Kind::Symlink);
    assert_eq!(rig.stat(".").await.unwrap().kind, Kind::Dir);
}
