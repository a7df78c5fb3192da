//! X servers that are missing, late, replaced, frozen, or only a part of a Wayland desktop.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::hid::{Capture, Mouse};
use agentsd_runtime::syscalls::sys::State;
use agentsd_runtime::wire::Options;
use agentsd_tests::desktop::{Compositor, Screen, has};
use agentsd_tests::process::{self, Signal};
use agentsd_tests::{Daemon, Site, fails, mentions};
use tokio::net::{TcpListener, UnixStream};
use x11rb::protocol::xproto::ConnectionExt;

use super::rig::{CONFIG, Desk, text};

fn move_to(at: f64) -> Mouse {
    Mouse { x: Some(at), y: Some(at), ..Mouse::default() }
}

async fn assert_absent(daemon: &Daemon, phrases: &[&str]) {
    mentions(daemon.until_state("hid", State::Absent).await.reason.unwrap(), phrases);
    let client = daemon.client().await;
    fails(client.call(text("a")).await, Code::Unavailable);
    fails(client.call(Capture::default()).await, Code::Unavailable);
    daemon.run("status").await.ok();
}

#[tokio::test]
async fn a_server_that_comes_goes_and_returns_with_another_cookie_is_found_by_the_next_call() {
    if !has(&["Xvfb"]) {
        return;
    }
    let mut screen = Screen::off(&Site::new(CONFIG)).with_cookie();
    let daemon = screen.daemon().await;
    let client = daemon.client().await;
    assert_absent(&daemon, &["no X server answers", &screen.display()]).await;
    for _ in 0..2 {
        screen.turn_on().await;
        client.call(move_to(1.0)).await.unwrap();
        assert_eq!(daemon.driver("hid").await.state, State::Running);
    }
    // Killed, it leaves its socket behind.
    process::signal(screen.pid(), Signal::KILL);
    assert_absent(&daemon, &["no X server answers"]).await;

    assert_eq!(daemon.driver("hid").await.restarts, 0);

    screen.turn_on().await;
    let site = daemon.crash();
    let mut serve = site.command("serve");
    serve.env("DISPLAY", screen.display());
    assert_absent(&Daemon::start_by(&site, serve).await, &["set XAUTHORITY"]).await;
}

#[tokio::test]
async fn a_display_on_a_port_works_as_under_ssh() {
    if !has(&["Xvfb"]) {
        return;
    }
    let site = Site::new(CONFIG);
    let screen = Screen::start(&site).await;
    let port = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut serve = site.command("serve");
    serve.env("DISPLAY", format!("localhost:{}.0", port.local_addr().unwrap().port() - 6000));
    let mut server = UnixStream::connect(screen.socket()).await.unwrap();
    let tunnel = tokio::spawn(async move {
        tokio::io::copy_bidirectional(&mut port.accept().await?.0, &mut server).await
    });
    let daemon = Daemon::start_by(&site, serve).await;
    daemon.client().await.call(move_to(1.0)).await.unwrap();
    tunnel.abort();
    assert_absent(&daemon, &["no X server answers at `localhost:"]).await;
}

#[tokio::test]
async fn a_frozen_server_costs_no_ping_and_gets_no_call_that_has_timed_out() {
    let config = format!("{CONFIG}\nsupervision: {{ping_interval: 20ms, ping_timeout: 1s}}");
    let Some(desk) = Desk::start_with(&config, &[]).await else { return };
    desk.client.call(move_to(1.0)).await.unwrap();
    process::freeze(desk.screen.pid()).await;
    for timeout_ms in [Some(1500), Some(10)] {
        let call =
            desk.client.open_with(move_to(2.0), Options { timeout_ms, ..Options::default() });
        fails(call.await.unwrap().finish().await, Code::Timeout);
    }
    process::signal(desk.screen.pid(), Signal::CONT);
    desk.client.call(text("a")).await.unwrap();
    assert_eq!(desk.x.query_pointer(desk.root).unwrap().reply().unwrap().root_x, 1);
    assert_eq!(desk.daemon.driver("hid").await.restarts, 0);
}

#[tokio::test]
async fn a_wayland_desktop_is_absent_with_or_without_xwayland() {
    if !has(&["sway", "Xwayland"]) {
        return;
    }
    let site = Site::new(CONFIG);
    let (mut compositor, mut screen) = (Compositor::off(&site), Screen::off(&site));
    compositor.turn_on().await;
    let mut serve = site.command("serve");
    compositor.attach(&mut serve);
    assert_absent(&Daemon::start_by(&site, serve).await, &["Wayland desktop", "Xvfb"]).await;

    screen.turn_on_in(&compositor).await;
    assert_absent(&screen.daemon().await, &["is Xwayland", "Xvfb"]).await;
}
