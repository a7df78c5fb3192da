//! The file on disk: what is refused, and what is written when.

use std::fs;

use agentsd_runtime::store::redb::Database;
use agentsd_runtime::store::{self, Table};
use agentsd_runtime::syscalls::control;
use agentsd_runtime::syscalls::memory::Write;
use agentsd_runtime::{Any, Code};
use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::rig::{Rig, launch, launch_ignoring, read, refused, search, until, write};

const MARK: &str = "a value to look for in the file";

/// Starts a driver on `contents`, which it must refuse and leave alone.
async fn refuses(rig: &mut Rig, contents: &[u8], code: Code, naming: &str) {
    fs::write(rig.file(), contents).unwrap();
    let error = refused(rig.restart().await, code, naming);
    assert!(error.message.contains(rig.file().to_str().unwrap()), "{error}");
    assert!(error.message.contains("backup"), "{error}");
    assert!(fs::read(rig.file()).unwrap() == contents, "the file was changed");
}

fn overwrite_pages_with_mark(contents: &mut [u8]) {
    for page in contents.chunks_mut(4096) {
        if page.windows(MARK.len()).any(|window| window == MARK.as_bytes()) {
            page.fill(0xa5);
        }
    }
}

#[tokio::test]
async fn a_damaged_store_is_refused_untouched() {
    for drained in [false, true] {
        let mut rig = Rig::new().await;
        rig.call(write("k", MARK)).await.unwrap();
        if drained {
            rig.probe.control(control::DRAIN).await.unwrap();
        }
        rig.kill().await;
        let sound = fs::read(rig.file()).unwrap();

        let (mut bad_page, mut bad_body, mut bad_bit) =
            (sound.clone(), sound.clone(), sound.clone());
        overwrite_pages_with_mark(&mut bad_page);
        bad_body[4096..].fill(0xff);
        for at in (0..sound.len()).filter(|&at| sound[at..].starts_with(MARK.as_bytes())) {
            bad_bit[at] ^= 1;
        }
        let cut_short = [&sound[..100], &sound[..8192]];
        for contents in [&b""[..], b"text", &bad_page, &bad_body, &bad_bit].iter().chain(&cut_short)
        {
            refuses(&mut rig, contents, Code::Io, "is damaged").await;
        }

        fs::write(rig.file(), sound).unwrap();
        rig.restart().await.unwrap();
        assert_eq!(rig.call(read("k")).await.unwrap().value, MARK.into());
    }
}

#[tokio::test]
async fn damage_that_a_call_finds_is_reported_and_stops_all_writes() {
    let mut rig = Rig::new().await;
    rig.call(write("k", MARK)).await.unwrap();
    rig.until_indexed().await;
    // Pushes the page out of the cache.
    for filler in ["x", "y", "z"].repeat(2) {
        rig.call(write(filler, vec![0_u8; 3 << 20])).await.unwrap();
        rig.call(read(filler)).await.unwrap();
    }
    rig.until_indexed().await;
    let mut contents = fs::read(rig.file()).unwrap();
    overwrite_pages_with_mark(&mut contents);
    fs::write(rig.file(), contents).unwrap();

    refused(rig.call(read("k")).await, Code::Io, "is damaged");
    refused(rig.call(write("other", 0)).await, Code::Io, "is damaged");
    rig.probe.control(control::PING).await.unwrap();
    rig.probe.control(control::DRAIN).await.unwrap();
}

#[tokio::test]
async fn a_newer_store_is_refused_untouched() {
    let mut rig = Rig::new().await;
    rig.kill().await;
    let database = Database::open(rig.file()).unwrap();
    let transaction = database.begin_write().unwrap();
    store::put(&mut transaction.open_table(Table::new("format")).unwrap(), b"memory", &3).unwrap();
    transaction.commit().unwrap();
    let crashed = fs::read(rig.file()).unwrap();
    database.close().unwrap();
    let closed = fs::read(rig.file()).unwrap();

    for contents in [crashed, closed] {
        refuses(&mut rig, &contents, Code::Conflict, "format 3, newer").await;
    }
}

#[tokio::test]
async fn a_store_has_one_driver() {
    let mut rig = Rig::new().await;
    let second = launch().await.start(rig.folder.path(), Any::default()).await;
    refused(second, Code::Busy, "another process");
    rig.call(write("k", 0)).await.unwrap();
}

/// A limit on file size stands in for a full disk, since any user may set one.
#[tokio::test]
async fn a_failed_commit_loses_nothing_and_writes_resume() {
    let mut rig = Rig::unstarted().await;
    rig.probe = launch_ignoring("XFSZ").await;
    rig.start().await.unwrap();
    rig.call(write("early", MARK)).await.unwrap();
    let driver = Pid::from_raw(rig.probe.child.id().unwrap().cast_signed());
    let maximum = rustix::process::getrlimit(Resource::Fsize).maximum;
    let limit = |current| prlimit(driver, Resource::Fsize, Rlimit { current, maximum }).unwrap();
    let large = || write("large", vec![0_u8; 6 << 20]);

    limit(Some(4 << 20));
    for _ in 0..2 {
        let error = refused(rig.call(large()).await, Code::Io, "memory.redb");
        assert_eq!(error.errno, Some(rustix::io::Errno::FBIG.raw_os_error()));
        assert_eq!(rig.call(read("early")).await.unwrap().value, MARK.into());
    }
    limit(maximum);
    assert_eq!(rig.version_after(large()).await, 1);
}

#[tokio::test]
async fn a_search_is_right_while_upkeep_cannot_write() {
    let mut rig = Rig::unstarted().await;
    rig.probe = launch_ignoring("XFSZ").await;
    rig.start().await.unwrap();
    let driver = Pid::from_raw(rig.probe.child.id().unwrap().cast_signed());
    let maximum = rustix::process::getrlimit(Resource::Fsize).maximum;
    let limit = |current| prlimit(driver, Resource::Fsize, Rlimit { current, maximum }).unwrap();
    let words: String = (0..40_000).map(|number| format!("{number} ")).collect();
    rig.call(write("long", &*words)).await.unwrap();

    // Only the header can be written.
    limit(Some(4096));
    assert_eq!(rig.found("39999").await, ["long"]);
    limit(maximum);
    rig.until_indexed().await;
    assert_eq!(rig.found("39999").await, ["long"]);
}

#[tokio::test]
async fn expired_values_and_answered_receipts_leave_the_file() {
    let mut rig = Rig::new().await;
    for key in 0..20 {
        rig.call(Write { ttl: Some(0.2), ..write(&key.to_string(), MARK) }).await.unwrap();
    }
    until(async || rig.rows("values") == Some(0)).await;
    until(async || rig.rows("receipts").is_some_and(|rows| rows <= 2)).await;
}

#[tokio::test]
async fn reads_write_nothing() {
    let mut rig = Rig::new().await;
    rig.call(Write { ttl: Some(3600.0), ..write("k", 0) }).await.unwrap();
    rig.until_indexed().await;
    let before = fs::read(rig.file()).unwrap();
    rig.call(read("k")).await.unwrap();
    rig.keys("").await;
    rig.call(search("k")).await.unwrap();
    assert!(fs::read(rig.file()).unwrap() == before);
}
