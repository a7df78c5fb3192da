//! Trouble on the disk: stores that are damaged or newer, and no room.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use agentsd_runtime::store::redb::Database;
use agentsd_runtime::store::{self, Table};
use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::syscalls::timer;
use agentsd_runtime::wire::limits::{KIB, MIB};
use agentsd_runtime::{Code, Result};
use agentsd_tests::process::{Signal, signal};
use agentsd_tests::{ByName, Daemon, Running, Site, fails, mentions, skip};
use serde_json::json;

use crate::shorthand::{BUILT_IN, all_serve, pids, read, recall, remember, write};

const ENOSPC: i32 = 28;
const ON_A_SMALL_DISK: &str = "AGENTSD_TESTS_ON_A_SMALL_DISK";

/// Has `spoil` change a driver's store between two daemons.
async fn is_left_untouched(driver: &str, spoil: impl Fn(&Path), cause: &str) {
    let site = Daemon::start("supervision: {backoff_max: 100ms}").await.stop().await;
    let file = site.path(format!("state/drivers/{driver}/{driver}.redb"));
    let sound = fs::read(&file).unwrap();
    spoil(&file);
    let spoilt = fs::read(&file).unwrap();

    let daemon = Daemon::start_in(&site).await;
    let reason = daemon.until_state(driver, State::Failing).await.reason.unwrap();
    mentions(reason, &[file.to_str().unwrap(), cause]);
    let client = daemon.client().await;
    for name in ["fs", "memory", "timer"] {
        let args = if name == "fs" { json!({"dir": "."}) } else { json!({}) };
        match client.by_name(&format!("{name}.list"), args).await {
            listed if name == driver => mentions(fails(listed, Code::Unavailable), &[cause]),
            listed => drop(listed.unwrap()),
        }
    }
    daemon.run("status").await.check(1);
    assert!(fs::read(&file).unwrap() == spoilt, "the store was changed");

    site.write("mended", sound);
    fs::rename(site.path("mended"), &file).unwrap();
    daemon.until_state(driver, State::Running).await;
    all_serve(&client).await;
}

#[tokio::test]
async fn a_damaged_store_is_left_untouched_and_only_its_driver_is_failing() {
    let cut_short = |file: &Path| {
        File::options().write(true).open(file).unwrap().set_len(5000).unwrap();
    };
    is_left_untouched("memory", cut_short, "damaged").await;
    is_left_untouched("timer", |file| fs::write(file, "not a store").unwrap(), "damaged").await;
}

#[tokio::test]
async fn a_newer_store_is_left_untouched_and_only_its_driver_is_failing() {
    for driver in ["memory", "timer"] {
        let from_the_future = |file: &Path| {
            // A copy, as another test's fork may hold the lock on what is opened here for a moment.
            let copy = file.with_extension("copy");
            fs::copy(file, &copy).unwrap();
            let database = Database::open(&copy).unwrap();
            let transaction = database.begin_write().unwrap();
            let mut formats = transaction.open_table(Table::new("format")).unwrap();
            store::put(&mut formats, driver.as_bytes(), &99).unwrap();
            drop(formats);
            transaction.commit().unwrap();
            database.close().unwrap();
            fs::copy(copy, file).unwrap();
        };
        is_left_untouched(driver, from_the_future, "newer").await;
    }
}

#[tokio::test]
async fn a_newer_state_folder_keeps_the_daemon_from_starting() {
    let site = Daemon::with_defaults().await.stop().await;
    site.write("state/format", "99\n");
    mentions(site.run("serve").await.exits(1), &["format 99", "upgrade"]);
    assert_eq!(site.read("state/format"), "99\n");
}

/// Says whether this process has its temporary folder on a small disk of its own. If not, it runs
/// the test `name` again in one that has, since only a new process can enter a user namespace.
async fn is_on_a_small_disk(name: &str) -> bool {
    if std::env::var_os(ON_A_SMALL_DISK).is_some() {
        return true;
    }
    let site = Site::empty();
    let inside = |program: &std::ffi::OsStr| {
        let mut command = site.program("unshare");
        command.args([
            "-Urm",
            "sh",
            "-c",
            r#"mount -t tmpfs -o size=32m small "$TMPDIR" && exec "$@""#,
            "sh",
        ]);
        command.arg(program).env("TMPDIR", site.root()).env(ON_A_SMALL_DISK, "1");
        command.env("AGENTSD_BIN", agentsd_tests::programs::agentsd());
        command
    };
    if inside("true".as_ref()).output().is_ok_and(|output| output.status.success()) {
        let mut again = inside(std::env::current_exe().unwrap().as_ref());
        again.args(["--exact", name]);
        mentions(Running::spawn(again).finish().await.ok(), &["1 passed"]);
    } else {
        skip("a full disk", "allow user namespaces, so that `unshare -Urm true` works");
    }
    false
}

fn fill_the_disk(site: &Site) {
    let mut filler = File::create(site.path("filler")).unwrap();
    let full = std::iter::repeat_with(|| filler.write_all(&[1; 64 * KIB])).find_map(Result::err);
    assert_eq!(full.unwrap().kind(), ErrorKind::StorageFull);
}

#[track_caller]
fn finds_no_space<T: std::fmt::Debug>(result: Result<T>) {
    let error = result.unwrap_err();
    assert_eq!((&error.code, error.errno), (&Code::Io, Some(ENOSPC)), "{error}");
}

#[tokio::test]
async fn a_full_disk_fails_writes_until_there_is_room() {
    if !is_on_a_small_disk("stores::a_full_disk_fails_writes_until_there_is_room").await {
        return;
    }
    let daemon = Daemon::with_defaults().await;
    let (client, before, large) = (daemon.client().await, pids(&daemon).await, vec![7_u8; 4 * MIB]);
    client.call(remember("k", "earlier")).await.unwrap();
    client.call(write("f", "earlier")).await.unwrap();
    let once = |payload: usize| timer::Once {
        delay: Some(3600.0),
        payload: Some(vec![7_u8; payload].into()),
        ..Default::default()
    };
    client.call(once(0)).await.unwrap();

    fill_the_disk(&daemon);
    finds_no_space(client.call(remember("k", large.clone())).await);
    finds_no_space(client.call(write("f", large.clone())).await);
    // Its store may have some room of its own.
    let mut timers = 1;
    finds_no_space(loop {
        match client.call(once(32 * KIB)).await {
            Ok(_) => timers += 1,
            failure => break failure,
        }
    });
    let is_whole = async || {
        assert_eq!(client.call(recall("k")).await.unwrap().value, "earlier".into());
        assert_eq!(client.call(read("f")).await.unwrap().data, Some("earlier".into()));
        assert_eq!(client.call(timer::List {}).await.unwrap().timers.len(), timers);
    };
    is_whole().await;
    assert_eq!(pids(&daemon).await, before);

    fs::remove_file(daemon.path("filler")).unwrap();
    is_whole().await;
    assert_eq!(client.call(remember("k", large.clone())).await.unwrap().version, 2);
    client.call(write("f", large)).await.unwrap();
    client.call(once(32 * KIB)).await.unwrap();
    assert!(daemon.status().await.healthy);
}

#[tokio::test]
async fn drivers_that_restart_on_a_full_disk_serve_once_there_is_room() {
    if !is_on_a_small_disk("stores::drivers_that_restart_on_a_full_disk_serve_once_there_is_room")
        .await
    {
        return;
    }
    let daemon = Daemon::start("supervision: {backoff_max: 100ms}").await;
    let client = daemon.client().await;
    client.call(remember("k", "earlier")).await.unwrap();
    fill_the_disk(&daemon);
    for name in BUILT_IN {
        signal(daemon.pid_of(name).await, Signal::KILL);
        let settled = |state| matches!(state, State::Running | State::Failing);
        daemon.until_driver(name, "try to start", |d| d.restarts > 0 && settled(d.state)).await;
    }

    fs::remove_file(daemon.path("filler")).unwrap();
    for name in BUILT_IN {
        daemon.until_state(name, State::Running).await;
    }
    assert_eq!(client.call(recall("k")).await.unwrap().value, "earlier".into());
    all_serve(&client).await;
}
