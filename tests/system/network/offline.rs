//! `network.available`, and a daemon in a namespace that has no network.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::network::Available;
use agentsd_runtime::syscalls::timer;
use agentsd_tests::{Daemon, Site, fails, mentions, programs, skip};

use super::{bind, config, get, isolate, start_with};

#[tokio::test]
async fn with_no_network_the_rest_works_and_private_addresses_are_still_refused() {
    let site = Site::new(
        r#"agents: {default: {allow: [network.*, timer.*], hosts: ["*.example.org", "*:81"]}}"#,
    );
    site.write("hosts", "10.0.0.1 private.example.org\n203.0.113.1 public.example.org\n");
    let inside = |program: &std::ffi::OsStr| {
        let mut command = site.program("unshare");
        command.args(["-Urnm", "sh", "-c", r#"mount --bind hosts /etc/hosts && exec "$@""#, "sh"]);
        isolate(command.arg(program));
        command
    };
    if !inside("true".as_ref()).output().is_ok_and(|output| output.status.success()) {
        return skip("no network", "allow user namespaces, so that `unshare -Urnm true` works");
    }
    let mut serve = inside(programs::agentsd().as_ref());
    serve.arg("serve");
    let daemon = Daemon::start_by(&site, serve).await;
    let client = daemon.client().await;
    assert!(!client.call(Available {}).await.unwrap().available);
    client.call(timer::Now::default()).await.unwrap();

    for (host, code, phrase) in [
        ("badexample.org", Code::Denied, "not among"),
        ("private.example.org", Code::Denied, "leads to 10.0.0.1:80"),
        ("192.168.0.1:81", Code::Denied, "private"),
        ("[fe80::1]:81", Code::Denied, "private"),
        ("public.example.org", Code::Unavailable, "cannot connect"),
        ("unknown.example.org", Code::Unavailable, "no network"),
    ] {
        mentions(fails(get(&client, format!("http://{host}")).await, code), &[phrase]);
    }
    assert_eq!(daemon.driver("network").await.restarts, 0);
}

#[tokio::test]
async fn a_configured_probe_decides_whether_the_network_is_available() {
    let (listener, probe) = bind().await;
    let settings = format!("drivers:\n  network:\n    settings: {{probe: {probe:?}}}\n");
    let (_daemon, client) = start_with(&Site::new(&(settings + &config("", ""))), &[]).await;
    assert!(client.call(Available {}).await.unwrap().available);
    drop(listener);
    assert!(!client.call(Available {}).await.unwrap().available);
}
