//! Each desktop driver reaches its own servers, even those that come later, and no others.

use std::fs;
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use agentsd_tests::Daemon;
use agentsd_tests::desktop::{Screen, has};

use super::{Prober, has_landlock, site_with_probers};

const NAMES: [&str; 4] = ["audio", "display", "hid", "input"];
const CONFIG: &str = "
drivers:
  audio: {command: [bin/audio]}
  display: {command: [bin/display]}
  hid: {command: [bin/hid]}
  input: {command: [bin/input]}
agents: {default: {allow: ['*']}}
";

/// Each attempt, with the drivers that may make it.
async fn check(daemon: &Daemon, attempts: &[(&str, &[&str])]) {
    for name in NAMES {
        let prober = Prober::of(daemon, name).await;
        for &(attempt, allowed) in attempts {
            match allowed.contains(&name) {
                true => prober.can(&[attempt]).await,
                false => prober.cannot(&[attempt]).await,
            }
        }
        assert_eq!(daemon.driver(name).await.restarts, 0);
    }
}

#[tokio::test]
async fn sockets_and_cookies_that_appear_or_are_made_anew_are_reached_by_the_next_call() {
    if !has_landlock(9, "which sockets a driver reaches") || !has(&["Xvfb", "tesseract"]) {
        return;
    }
    let site = site_with_probers(CONFIG, &NAMES);
    let mut screen = Screen::off(&site).with_cookie();
    let mut serve = site.command("serve");
    screen.attach(serve.env("XDG_RUNTIME_DIR", site.path("user")).env("WAYLAND_DISPLAY", "way"));
    let daemon = Daemon::start_by(&site, serve).await;

    for _ in 0..2 {
        screen.turn_on().await;
        for folder in ["user/pulse", ".config/pulse"] {
            let _ = fs::remove_dir_all(site.path(folder).parent().unwrap());
            site.write(format!("{folder}/cookie"), "crumbs");
        }
        let sockets = ["bus", "way", "pulse/native", "keyring"];
        let _servers =
            sockets.map(|name| UnixListener::bind(site.path("user").join(name)).unwrap());
        let attempts: [(&str, &[&str]); _] = [
            (&format!("dial-unix {}", screen.socket().display()), &["hid", "input"]),
            ("read $T/Xauthority", &["hid", "input"]),
            ("dial-unix $T/user/way", &["input"]),
            ("dial-unix $T/user/bus", &["display"]),
            ("dial-unix $T/user/pulse/native", &["audio"]),
            ("read $T/.config/pulse/cookie", &["audio"]),
            ("dial-unix $T/user/keyring", &[]),
            ("dial-unix $T/agentsd.sock", &[]),
            ("write $T/Xauthority", &[]),
            ("run tesseract", &["hid"]),
            ("run /bin/true", &[]),
        ];
        check(&daemon, &attempts).await;
    }
}

#[tokio::test]
async fn ports_and_abstract_sockets_are_open_only_to_a_driver_whose_server_is_there() {
    if !has_landlock(6, "which ports and abstract sockets a driver reaches") {
        return;
    }
    let site = site_with_probers(CONFIG, &NAMES);
    let servers = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [x, other] = servers.each_ref().map(|server| server.local_addr().unwrap());
    let bus = site.path("bus").display().to_string();
    let _bus = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&bus).unwrap()).unwrap();
    let mut serve = site.command("serve");
    serve.env("DISPLAY", format!("localhost:{}.0", x.port() - 6000));
    serve.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:abstract={bus},guid=1"));
    let attempts: [(&str, &[&str]); _] = [
        (&format!("dial {x}"), &["hid", "input"]),
        (&format!("dial {other}"), &[]),
        ("dial-abstract $T/bus", &["display"]),
    ];
    check(&Daemon::start_by(&site, serve).await, &attempts).await;
}
