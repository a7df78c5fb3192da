//! `agentsd backup` and `restore`.

use std::cell::Cell;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use agentsd_runtime::client::OpenCall;
use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::syscalls::{memory, sys, timer};
use agentsd_tests::puppet::{self, Kind, flag};
use agentsd_tests::{Daemon, Ran, Running, Site, mentions, skip, until};
use futures_util::future::join_all;

const CONFIG: &str = "agents: {default: {allow: [memory.*, timer.*]}}\n";
const NOBODY: u32 = 65534;

async fn restore(from: &Site, into: &Site) -> Ran {
    into.run(&format!("restore {}", from.path("b.tar").display())).await
}

fn mode(site: &Site, path: &str) -> u32 {
    site.path(path).metadata().unwrap().mode() & 0o7777
}

fn names_in(site: &Site, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(site.path(folder)).unwrap();
    let mut names: Vec<_> =
        entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// A backup that has been copied, and is too large to be streamed unless someone reads it.
async fn stalled_backup(daemon: &Daemon) -> OpenCall<sys::Backup> {
    daemon.write("state/drivers/retired/ballast", vec![1; 16 << 20]);
    let mut call = daemon.operator().await.open(sys::Backup {}).await.unwrap();
    call.next().await.unwrap();
    assert!(daemon.path("state/staging").exists());
    call
}

#[tokio::test]
async fn under_load_no_call_fails_and_every_acknowledged_write_is_kept() {
    let daemon = Daemon::start(CONFIG).await;
    let (acknowledged, is_done) = ([const { Cell::new(0) }; 4], Cell::new(false));
    let writers = acknowledged.iter().enumerate().map(async |(writer, count)| {
        let client = daemon.client().await;
        while !is_done.get() {
            let key = format!("{writer}/{}", count.get());
            let once =
                timer::Once { delay: Some(1e6), callback: key.clone(), ..Default::default() };
            let write = memory::Write { value: key.as_str().into(), key, ..Default::default() };
            assert_eq!(client.call(write).await.unwrap().version, 1);
            if count.get() < 200 {
                client.call(once).await.unwrap();
            }
            count.set(count.get() + 1);
        }
    });
    let operator = async {
        let mut before = [0; 4];
        for _ in 0..3 {
            let has_moved =
                || acknowledged.iter().zip(before).all(|(now, was)| now.get() > was + 3);
            until("more writes", async || has_moved()).await;
            before = acknowledged.each_ref().map(Cell::get);
            mentions(daemon.run("backup b.tar").await.ok(), &["backed up"]);
        }
        is_done.set(true);
        before
    };
    let (_, before) = tokio::join!(join_all(writers), operator);
    assert!(daemon.status().await.drivers.iter().all(|driver| driver.restarts == 0));
    assert_eq!(mode(&daemon, "b.tar"), 0o600);
    assert!(!daemon.path("state/staging").exists());

    let site = Site::empty();
    restore(&daemon, &site).await.ok();
    assert_eq!(names_in(&site, ""), ["agentsd.yaml", "state"]);
    assert_eq!(names_in(&site, "state"), ["audit", "drivers", "events", "format", "tokens"]);
    assert_eq!([mode(&site, "state"), mode(&site, "state/tokens/default")], [0o700, 0o600]);
    assert_eq!(site.read("state/tokens/default"), daemon.read("state/tokens/default"));
    assert_eq!(site.read("agentsd.yaml"), CONFIG);

    let restored = Daemon::start_in(&site).await;
    mentions(restored.run("audit --agent default").await.ok(), &["memory.write  0/0"]);
    let client = restored.client().await;
    let timers = client.call(timer::List {}).await.unwrap().timers;
    for (writer, count) in before.into_iter().enumerate() {
        for number in 0..count {
            let key = format!("{writer}/{number}");
            let stored = client.call(memory::Read { key: key.clone(), scope: None }).await;
            assert_eq!(stored.unwrap().value, key.as_str().into());
            assert!(number >= 200 || timers.iter().any(|timer| timer.callback == key), "{key}");
        }
    }
}

#[tokio::test]
async fn plugins_are_saved_even_while_failing_and_their_links_are_not_followed() {
    let (daemon, puppet) = puppet::stage("backoff_max: 20ms").await;
    let folder = "state/drivers/puppet";
    daemon.write(format!("{folder}/deep/a b\n.sh"), "script");
    let script = daemon.path(format!("{folder}/deep/a b\n.sh"));
    fs::set_permissions(script, Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(daemon.path(format!("{folder}/empty"))).unwrap();
    symlink(daemon.path("agentsd.yaml"), daemon.path(format!("{folder}/link"))).unwrap();
    mentions(daemon.run("backup b.tar").await.exits(0), &["left out state/drivers/puppet/link"]);
    puppet.run(Kind::Once, "resumed", &[]).await.unwrap();

    puppet.raise(flag::DOWN);
    daemon.run("driver restart puppet").await.exits(1);
    daemon.until_state(puppet::NAME, State::Failing).await;
    daemon.run("driver stop timer").await.ok();
    mentions(daemon.run("backup b.tar --force").await.exits(0), &["warning:", "puppet is failing"]);
    assert_eq!(daemon.driver("timer").await.state, State::Stopped);
    puppet.lower(flag::DOWN);
    daemon.until_state(puppet::NAME, State::Running).await;

    let site = Site::empty();
    restore(&daemon, &site).await.ok();
    assert_eq!(names_in(&site, folder), ["deep", "down", "empty", "ledger"]);
    assert_eq!(mode(&site, &format!("{folder}/deep/a b\n.sh")), 0o700);

    let mut by_hand = daemon.program("sh");
    by_hand.args(["-c", "mkdir out && cd out && tar xf ../b.tar && sha256sum -c SHA256SUMS"]);
    mentions(Running::spawn(by_hand).finish().await.ok(), &["timer.redb: OK"]);
}

#[tokio::test]
async fn a_damaged_store_displaces_no_backup() {
    let site = Daemon::with_defaults().await.stop().await;
    site.write("state/drivers/memory/memory.redb", "not a store");
    site.write("b.tar", "the last good one");
    let daemon = Daemon::start_in(&site).await;
    daemon.until_state("memory", State::Failing).await;
    let refusal = daemon.run("backup b.tar").await.exits(1);
    mentions(refusal, &["memory is failing", "memory.redb", "--force"]);
    assert_eq!(daemon.read("b.tar"), "the last good one");
}

#[tokio::test]
async fn a_store_that_is_linked_to_another_disk_is_saved() {
    let site = Daemon::with_defaults().await.stop().await;
    let store = "state/drivers/memory/memory.redb";
    fs::rename(site.path(store), site.path("elsewhere")).unwrap();
    symlink(site.path("elsewhere"), site.path(store)).unwrap();
    let daemon = Daemon::start_in(&site).await;
    let ran = daemon.run("backup -").await;
    daemon.write("b.tar", &ran.bytes);
    assert_eq!(ran.exits(0), "");

    let other = Site::empty();
    restore(&daemon, &other).await.ok();
    assert!(other.path(store).symlink_metadata().unwrap().is_file());
}

#[tokio::test]
async fn a_slow_reader_holds_no_driver_and_leaves_nothing_behind() {
    let daemon = Daemon::with_defaults().await;
    let stalled = stalled_backup(&daemon).await;
    daemon.run("call memory.write key=k value=v").await.ok();
    mentions(daemon.run("backup b.tar").await.exits(1), &["another backup is running"]);
    drop(stalled);
    until("the staging to go", async || !daemon.path("state/staging").exists()).await;

    let _stalled = stalled_backup(&daemon).await;
    let daemon = Daemon::start_in(&daemon.crash()).await;
    assert!(!daemon.path("state/staging").exists());
    daemon.run("backup b.tar").await.ok();
}

#[tokio::test]
async fn a_backup_without_room_harms_nothing() {
    let daemon = Daemon::with_defaults().await;
    daemon.write("b.tar", "the last good one");
    daemon.write("state/drivers/retired/huge", "");
    let huge = daemon.path("state/drivers/retired/huge");
    let disk = rustix::fs::statvfs(daemon.root()).unwrap();
    let file = fs::File::options().write(true).open(&huge).unwrap();
    file.set_len(disk.f_blocks * disk.f_frsize).unwrap();
    let (pid, names) = (daemon.pid_of("memory").await, names_in(&daemon, ""));
    mentions(daemon.run("backup b.tar").await.exits(1), &["no space", "make room"]);
    assert_eq!((daemon.pid_of("memory").await, names_in(&daemon, "")), (pid, names));
    assert_eq!(daemon.read("b.tar"), "the last good one");

    fs::remove_file(huge).unwrap();
    mentions(daemon.run("backup state").await.exits(1), &["not a plain file"]);
    mentions(daemon.run("backup nowhere/b.tar").await.exits(1), &["cannot write nowhere/b.tar"]);
    daemon.run("backup b.tar").await.ok();
}

#[tokio::test]
async fn a_bad_file_is_refused_before_anything_is_written() {
    let daemon = Daemon::start(CONFIG).await;
    daemon.run("backup b.tar").await.ok();
    mentions(daemon.run("restore --check b.tar").await.ok(), &["ok:"]);
    let whole = fs::read(daemon.path("b.tar")).unwrap();
    let token = daemon.read("state/tokens/default");
    let mut damaged = whole.clone();
    damaged[whole.windows(token.len()).position(|at| at == token.as_bytes()).unwrap()] ^= 1;

    let site = Site::empty();
    for (bytes, expected) in [
        (&whole[..whole.len() - 1], "is cut off"),
        (&whole[..whole.len() / 2], "is cut off"),
        (&damaged, "`state/tokens/default` does not match its checksum"),
        (CONFIG.as_bytes(), "is not a backup"),
    ] {
        daemon.write("b.tar", bytes);
        mentions(restore(&daemon, &site).await.exits(1), &[expected]);
        assert_eq!(names_in(&site, ""), [""; 0]);
    }
}

#[tokio::test]
async fn a_restore_overwrites_nothing() {
    let daemon = Daemon::start(CONFIG).await;
    daemon.run("backup b.tar").await.ok();
    mentions(daemon.run("restore b.tar").await.exits(1), &["a daemon serves"]);
    mentions(daemon.run("restore b.tar --check --system").await.exits(2), &["AGENTSD_HOME"]);
    let site = daemon.stop().await;
    mentions(site.run("restore b.tar").await.exits(1), &["is not empty"]);

    let other = Site::new("# mine\n");
    fs::create_dir(other.path("state")).unwrap();
    other.write("state.restoring/format", "left by a restore that was killed");
    mentions(restore(&site, &other).await.exits(0), &["kept", "tar -xOf"]);
    assert_eq!([other.read("agentsd.yaml"), other.read("state/format")], ["# mine\n", "1\n"]);
    assert_eq!(names_in(&other, ""), ["agentsd.yaml", "state"]);
}

#[tokio::test]
async fn root_restores_for_the_user_who_owns_the_home() {
    let site = Site::empty();
    if !rustix::process::geteuid().is_root()
        || chown(site.root(), Some(NOBODY), Some(NOBODY)).is_err()
    {
        return skip("a restore for another user", "run the tests as root");
    }
    let daemon = Daemon::start(CONFIG).await;
    daemon.run("backup b.tar").await.ok();
    restore(&daemon, &site).await.ok();
    for path in ["agentsd.yaml", "state", "state/tokens/operator", "state/drivers/timer/timer.redb"]
    {
        let file = site.path(path).metadata().unwrap();
        assert_eq!((file.uid(), file.gid()), (NOBODY, NOBODY), "{path}");
    }
}
