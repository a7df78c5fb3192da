//! The daemon's own start and end.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::process::CommandExt;

use agentsd_runtime::Code;
use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::sys::State;
use agentsd_tests::process::{self, Signal};
use agentsd_tests::puppet::{self, Kind, Note, Puppet, Step, stage};
use agentsd_tests::{Daemon, Running, Site, fails, mentions, until};
use rustix::pty::{self, OpenptFlags};

use crate::crashes::sleeper_under;
use crate::shorthand::{BUILT_IN, all_serve, now};

/// `send` signals the daemon while a call is open.
async fn drains_and_stops(send: impl Fn(&Daemon)) {
    let site = Site::new(puppet::CONFIG);
    let mut serve = site.command("serve");
    serve.process_group(0);
    let mut daemon = Daemon::start_by(&site, serve).await;
    let (puppet, pid) = (Puppet::of(&daemon).await, daemon.pid_of("puppet").await);
    let short = puppet.begin(Kind::Once, "short", &[Step::wait_for("go")]).await;
    let endless = puppet.begin(Kind::Stream, "endless", &[Step::Idle]).await;
    let family = process::descendants(daemon.pid());

    send(&daemon);
    puppet.until_noted(Note::Draining { pid }).await;
    puppet.raise("go");
    short.finish().await.unwrap();
    fails(endless.finish().await, Code::Interrupted);
    assert_eq!(daemon.until_ended().await.code(), Some(0));
    assert!(!site.home().socket.exists());
    for pid in family {
        process::until_gone(pid).await;
    }
}

#[tokio::test]
async fn sigterm_drains_the_drivers_and_stops() {
    drains_and_stops(|daemon| daemon.signal(Signal::TERM)).await;
}

#[tokio::test]
async fn ctrl_c_which_goes_to_the_whole_process_group_drains_the_drivers_and_stops() {
    drains_and_stops(|daemon| {
        let group = rustix::process::Pid::from_raw(daemon.pid().cast_signed()).unwrap();
        rustix::process::kill_process_group(group, Signal::INT).unwrap();
    })
    .await;
}

#[tokio::test]
async fn neither_a_frozen_driver_nor_a_long_call_keeps_the_daemon_from_stopping() {
    let (daemon, puppet) = stage("drain_timeout: 500ms, ping_timeout: 1h").await;
    let long = puppet.begin(Kind::Long, "long", &[Step::IgnoreCancel]).await;
    let frozen = daemon.pid_of("fs").await;
    process::freeze(frozen).await;
    daemon.stop().await;
    fails(long.finish().await, Code::Interrupted);
    assert!(!process::is_alive(frozen));
}

#[tokio::test]
async fn sigkill_leaves_no_orphan_and_the_next_daemon_has_one_of_each_driver() {
    let (mut daemon, puppet) = stage("").await;
    // None of these would notice the end of its socket.
    let open = puppet.begin(Kind::Stream, "open", &[Step::Daemonize, Step::Hang]).await;
    sleeper_under(&daemon).await;
    process::freeze(daemon.pid_of("memory").await).await;
    let family = process::descendants(daemon.pid());

    daemon.signal(Signal::KILL);
    daemon.until_ended().await;
    fails(open.finish().await, Code::Interrupted);
    for pid in family {
        process::until_gone(pid).await;
    }

    assert!(daemon.home().socket.exists(), "the next daemon is to find a stale socket");
    let half_written = daemon.home().tokens().join(".agentsd-draft-x");
    fs::write(&half_written, "").unwrap();
    let next = Daemon::start_in(&daemon).await;
    assert!(!half_written.exists());
    let running: Vec<_> =
        process::descendants(next.pid()).into_iter().map(process::command_line).collect();
    for name in BUILT_IN {
        let processes = running.iter().filter(|line| line.ends_with(&format!("driver run {name}")));
        assert_eq!(processes.count(), 1, "{running:?}");
    }
    all_serve(&puppet.client).await;
    assert_eq!(puppet.attempts("open").len(), 1, "the client sent its call again");
}

#[tokio::test]
async fn a_second_daemon_names_the_first_even_after_a_cleaner_took_the_socket() {
    let daemon = Daemon::with_defaults().await;
    let (open, pid) = (daemon.client().await, daemon.pid().to_string());
    mentions(daemon.run("serve").await.exits(1), &[&pid]);

    fs::remove_file(daemon.home().socket).unwrap();
    mentions(daemon.run("serve").await.exits(1), &[&pid]);
    open.call(now()).await.unwrap();
    until("the socket to be back", async || {
        Client::connect(daemon.endpoint("default")).await.is_ok()
    })
    .await;
    assert_eq!(daemon.status().await.pid, daemon.pid());
}

#[tokio::test]
async fn a_home_too_long_for_a_socket_address_is_refused_in_words() {
    let site = Site::empty();
    for line in ["serve", "status", "call timer.now"] {
        let mut command = site.command(line);
        command.env("AGENTSD_HOME", site.path("long".repeat(30)));
        let ran = Running::spawn(command).finish().await;
        assert_ne!(ran.code, Some(0));
        mentions(ran.stderr, &["too long", "AGENTSD_HOME"]);
    }
}

#[tokio::test]
async fn a_bad_file_keeps_the_daemon_from_starting() {
    let site = Site::new("supervision:\n  ping_timout: 3s\n");
    mentions(site.run("serve").await.exits(1), &["agentsd.yaml:2:3", "ping_timeout"]);
    assert!(!site.home().socket.exists());
}

#[tokio::test]
async fn a_file_named_on_the_command_line_is_the_one_served_and_reloaded() {
    let site = Site::new("not: [even, yaml");
    site.write("etc/other.yaml", "agents: {first: {workspace: work, allow: [fs.*]}}");
    let daemon = Daemon::start_by(&site, site.command("serve --config etc/other.yaml")).await;
    site.run("call fs.write path=a data=x").await.ok();
    assert_eq!(site.read("etc/work/a"), "x");

    site.write("etc/other.yaml", "agents: {second: {}}");
    site.run("reload").await.ok();
    assert_eq!(daemon.status().await.agents[0].name, "second");
}

#[tokio::test]
async fn with_no_home_given_the_daemon_and_its_commands_meet_in_the_xdg_folders() {
    let site = Site::empty();
    let homeless = |line| {
        let mut command = site.command(line);
        command.env_remove("AGENTSD_HOME").env("XDG_RUNTIME_DIR", site.path("run"));
        command.stderr(std::process::Stdio::null());
        command
    };
    let private = &mut fs::DirBuilder::new();
    std::os::unix::fs::DirBuilderExt::mode(private, 0o700).create(site.path("run")).unwrap();
    let daemon = Daemon::spawn(&site, homeless("serve"));
    // Without its socket, a command would go on to look for the machine's own daemon.
    until("the socket", async || site.path("run/agentsd/agentsd.sock").exists()).await;

    let status = Running::spawn(homeless("status --json")).finish().await.json();
    assert_eq!(status["pid"], daemon.pid());
    assert!(site.path(".local/state/agentsd/state/tokens/default").exists());
}

#[tokio::test]
async fn on_a_terminal_it_says_where_it_listens_and_what_to_try() {
    let site = Site::empty();
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = pty::openpt(flags).unwrap();
    pty::unlockpt(&screen).unwrap();
    let terminal = pty::ioctl_tiocgptpeer(&screen, flags).unwrap();
    rustix::io::ioctl_fionbio(&screen, true).unwrap();
    let mut serve = site.command("serve");
    serve.stdout(terminal.try_clone().unwrap()).stderr(terminal);
    let _daemon = Daemon::spawn(&site, serve);

    let (mut screen, mut shown) = (File::from(screen), Vec::new());
    until("the welcome", async || {
        let _until_it_would_block = screen.read_to_end(&mut shown);
        String::from_utf8_lossy(&shown).contains("Ctrl-C")
    })
    .await;
    let shown = String::from_utf8_lossy(&shown);
    mentions(&shown, &[site.home().socket.to_str().unwrap(), " status", " drill"]);

    let mut pasted = site.program("sh");
    pasted.env_remove("AGENTSD_HOME").arg("-c");
    pasted.arg(shown.lines().find(|line| line.contains(" call fs.write")).unwrap());
    Running::spawn(pasted).finish().await.ok();
}

#[tokio::test]
async fn off_a_terminal_it_prints_only_its_log() {
    let site = Daemon::with_defaults().await.stop().await;
    let log = site.read("daemon.log");
    mentions(&log, &[site.home().socket.to_str().unwrap()]);
    assert!(!log.contains("Ctrl-C") && !log.contains('\x1b'), "{log}");
}

#[tokio::test]
async fn a_replace_that_waits_for_its_hello_does_not_keep_the_daemon_from_stopping() {
    let (mut daemon, _) = stage("start_timeout: 1h").await;
    let (replaced, ()) = tokio::join!(daemon.replace("puppet", "$PUPPET --mute"), async {
        daemon.until_state("puppet", State::Replacing).await;
        daemon.signal(Signal::TERM);
    });
    replaced.unwrap_err();
    assert_eq!(daemon.until_ended().await.code(), Some(0));
}
