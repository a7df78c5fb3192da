//! A server that is missing, comes late, freezes, restarts, or wants its cookie.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::audio::{Play, RecordStart, RecordStop, RecordStream, Stop, Volume};
use agentsd_runtime::syscalls::sys::State;
use agentsd_tests::process::{self, Signal};
use agentsd_tests::{Daemon, fails, mentions};
use tokio::net::{TcpListener, TcpStream, UnixListener};

use super::rig::{NATIVE, SOCKET, in_session, piece, site, start_server, upload, whole};

fn blip() -> Play {
    whole(Some(NATIVE), [0; 320])
}

#[tokio::test]
async fn a_server_may_come_late_freeze_and_restart() {
    let Some(site) = site("supervision: {ping_interval: 200ms, ping_timeout: 2s}") else { return };
    let daemon = Daemon::start_by(&site, in_session(&site, site.command("serve"))).await;
    let (agent, other) = (daemon.client().await, daemon.client_as("other").await);
    let reason = daemon.until_state("audio", State::Absent).await.reason.unwrap();
    mentions(reason, &["no sound server", SOCKET, "PipeWire", "PULSE_SERVER"]);
    mentions(fails(agent.call(blip()).await, Code::Unavailable), &["no sound server"]);

    let server = start_server(&site, "").await;
    agent.call(blip()).await.unwrap();
    agent.call(Volume { level: Some(0.5) }).await.unwrap();

    // The wait for a frozen server is longer than the watchdog's for the driver.
    let pid = daemon.pid_of("audio").await;
    let held = other.open(whole(Some(NATIVE), vec![0; 2_000_000])).await.unwrap();
    other.call(blip()).await.unwrap();
    process::freeze(server.pid()).await;
    other.call(Stop {}).await.unwrap();
    assert!(held.finish().await.unwrap().stopped);
    mentions(fails(agent.call(blip()).await, Code::Unavailable), &["did not respond"]);
    process::signal(server.pid(), Signal::CONT);
    agent.call(blip()).await.unwrap();
    assert_eq!(daemon.pid_of("audio").await, pid);

    agent.call(RecordStart::default()).await.unwrap();
    let mut stream = agent.open(RecordStream::default()).await.unwrap();
    stream.next().await.unwrap();
    let mut waiting = upload(&agent, Some(NATIVE)).await;
    waiting.send(piece(&[0; 2])).await.unwrap();
    agent.call(whole(Some(NATIVE), [0; 8000])).await.unwrap();
    process::signal(server.pid(), Signal::KILL);
    mentions(fails(waiting.finish().await, Code::Io), &["lost the sound server"]);
    mentions(fails(stream.finish().await, Code::Io), &["lost the sound server"]);
    drop(server.finish().await);

    // What was recorded can be had with no server.
    daemon.until_state("audio", State::Absent).await;
    let recording = agent.call(RecordStop {}).await.unwrap();
    mentions(recording.lost.unwrap(), &["ended at", "lost the sound server"]);
    assert!(recording.data.len() > 44);
    fails(agent.call(blip()).await, Code::Unavailable);
    daemon.until_state("audio", State::Absent).await;

    let server = start_server(&site, "").await;
    agent.call(blip()).await.unwrap();
    process::signal(server.pid(), Signal::TERM);
    drop(server.finish().await);
    let _server = start_server(&site, "").await;
    agent.call(blip()).await.unwrap();
    assert_eq!(agent.call(Volume::default()).await.unwrap().level, 0.5);
}

/// PulseAudio lets its own user in with no cookie, but cannot tell who calls through a relay to TCP.
#[tokio::test]
async fn the_confined_driver_shows_the_servers_cookie() {
    let Some(site) = site("") else { return };
    let address = TcpListener::bind("127.0.0.1:0").await.unwrap().local_addr().unwrap();
    let module = format!(
        "-L 'module-native-protocol-tcp listen=127.0.0.1 port={} auth-cookie=$T/cookie'",
        address.port()
    );
    let _server = start_server(&site, &module).await;
    let relay = UnixListener::bind(site.path("run/relay")).unwrap();
    tokio::spawn(async move {
        while let Ok((mut near, _)) = relay.accept().await {
            let mut far = TcpStream::connect(address).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    let mut serve = site.command("serve");
    serve.env("PULSE_SERVER", site.expand("unix:$T/run/relay"));
    let daemon = Daemon::start_by(&site, serve).await;
    let reason = daemon.until_state("audio", State::Absent).await.reason.unwrap();
    mentions(reason, &["denies access", "PULSE_COOKIE"]);

    std::fs::copy(site.path("cookie"), site.path(".config/pulse/cookie")).unwrap();
    daemon.client().await.call(blip()).await.unwrap();
}
