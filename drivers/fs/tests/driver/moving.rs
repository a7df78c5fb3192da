//! `rename` and `delete`.

use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::fs;
use rustix::fs::{CWD, FileType, Mode, mknodat};
use rustix::io::Errno;

use crate::rig::{Rig, denied, fails, renaming, skip};

#[tokio::test]
async fn rename_replaces_only_on_request() {
    let mut rig = Rig::new().await;
    rig.put("work/a", "a");
    rig.put("work/d/b", "b");
    let message = fails(rig.call(renaming("a", "d/b")).await, Code::Exists, Errno::EXIST);
    assert!(message.contains("`overwrite`"), "{message}");
    fails(rig.rename("a", "d/").await, Code::Io, Errno::NOTDIR);
    fails(rig.rename("a", "none/a").await, Code::NotFound, Errno::NOENT);
    fails(rig.rename("none", "a").await, Code::NotFound, Errno::NOENT);
    fails(rig.call(renaming("d", "d/e")).await, Code::Invalid, Errno::INVAL);
    rig.rename("a", "a").await.unwrap();
    rig.rename("a", "d/b").await.unwrap();
    rig.call(renaming("d", "e")).await.unwrap();
    assert_eq!((rig.names_in("work"), rig.text("work/e/b")), (vec!["e".into()], "a".into()));
}

#[tokio::test]
async fn a_tree_moves_across_file_systems() {
    let mut rig = Rig::new().await;
    let other = tempfile::tempdir_in("/dev/shm").ok();
    let Some(other) = other.filter(|it| rig.metadata(it).dev() != rig.metadata("work").dev())
    else {
        return skip("a move across file systems", "mount a tmpfs at /dev/shm, apart from TMPDIR");
    };
    let far = other.path().join("far");
    rig.grant().write.push(other.path().into());
    rig.put("work/d/inner/script", "text");
    rig.chmod("work/d/inner/script", 0o751);
    rig.chmod("work/d/inner", 0o750);
    rig.link("work/d/link", "../../outside");
    mknodat(CWD, rig.at("work/d/fifo"), FileType::Fifo, Mode::RWXU, 0).unwrap();
    let sparse = std::fs::File::create(rig.at("work/d/sparse")).unwrap();
    sparse.write_all_at(b"middle", 1 << 30).unwrap();
    sparse.set_len(3 << 30).unwrap();
    let before =
        ["inner", "inner/script", "sparse"].map(|it| (it, rig.metadata(format!("work/d/{it}"))));

    rig.grant().protect.push("far/inner".into());
    denied(rig.rename("d", &far).await);
    rig.grant().protect.clear();
    rig.call(renaming("d", &far)).await.unwrap();
    assert!(rig.names_in("work").is_empty());
    for (path, old) in before {
        let new = rig.metadata(far.join(path));
        assert_eq!((new.mode(), new.modified().unwrap()), (old.mode(), old.modified().unwrap()));
    }
    assert_eq!(far.join("link").read_link().unwrap().to_str(), Some("../../outside"));
    assert!(rig.metadata(far.join("fifo")).file_type().is_fifo());
    let (sparse, mut middle) = (std::fs::File::open(far.join("sparse")).unwrap(), [0; 6]);
    sparse.read_exact_at(&mut middle, 1 << 30).unwrap();
    let sparse = sparse.metadata().unwrap();
    assert!(&middle == b"middle" && sparse.len() == 3 << 30 && sparse.blocks() < 10_000);

    rig.put("work/a", "old");
    rig.put("work/e/f", "f");
    let script = far.join("inner/script");
    fails(rig.call(renaming(&script, "a")).await, Code::Exists, Errno::EXIST);
    fails(rig.rename("e", &far).await, Code::Io, Errno::NOTEMPTY);
    rig.rename(&script, "a").await.unwrap();
    assert_eq!((&*rig.text("work/a"), &*rig.text("work/e/f")), ("text", "f"));
    assert_eq!(rig.names_in(other.path()), ["far"]);
}

#[tokio::test]
async fn delete_follows_no_link_and_empties_a_folder_only_on_request() {
    let mut rig = Rig::new().await;
    rig.put("work/kept/a", "a");
    rig.put(format!("work/d/{}a", "e/".repeat(300)), "a");
    rig.link("work/d/link", "../kept");
    let plain = |path: &str| fs::Delete { path: path.into(), recursive: None };
    assert!(fails(rig.call(plain("d")).await, Code::Io, Errno::NOTEMPTY).contains("`recursive`"));
    fails(rig.delete("d/link/").await, Code::Io, Errno::NOTDIR);
    rig.delete("d").await.unwrap();
    fails(rig.delete("d").await, Code::NotFound, Errno::NOENT);
    rig.call(plain("kept/a")).await.unwrap();
    rig.call(plain("kept")).await.unwrap();
    assert!(rig.names_in("work").is_empty());
}
