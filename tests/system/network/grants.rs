//! `hosts` and `credentials`, from the configuration to the wire.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::network::{OpenConn, Protocol};
use agentsd_tests::{Site, fails, mentions, skip, until_some};

use super::mock::Mock;
use super::{LOOPBACK, config, get, start, start_with, to, with_headers};

fn hosts(mocks: &[&Mock]) -> String {
    format!("hosts: {:?}", mocks.iter().map(|mock| mock.address.to_string()).collect::<Vec<_>>())
}

#[tokio::test]
async fn a_redirect_to_a_host_that_is_not_granted_is_denied_unseen() {
    let (a, b) = (Mock::start().await, Mock::start().await);
    let (_daemon, client) = start(&hosts(&[&a])).await;
    let cure = format!("`hosts: [\"{}\"]` under `agents.default`", b.address);
    let refused = get(&client, a.url(&format!("/302?{}", b.url("/")))).await;
    mentions(fails(refused, Code::Denied), &["redirect", &cure]);
    for protocol in [Protocol::Tcp, Protocol::Udp, Protocol::Tls] {
        let open = OpenConn { addr: b.address.to_string(), protocol: Some(protocol) };
        mentions(fails(client.call(open).await, Code::Denied), &[&cure]);
    }
    assert_eq!((a.connections(), b.connections()), (1, 0));
}

#[tokio::test]
async fn a_wildcard_matches_whole_labels_and_reaches_loopback_only_if_that_is_named() {
    let mock = Mock::start().await;
    let wide = config(r#"hosts: ["*.example.localhost", 127.0.0.1]"#, r#"hosts: ["*"]"#);
    let (daemon, client) = start_with(&Site::new(&wide), &[]).await;
    let url = |host| format!("http://{host}:{}/", mock.address.port());
    for host in ["badexample.localhost", "example.localhost", "a.example.localhost@b.localhost"] {
        mentions(fails(get(&client, url(host)).await, Code::Denied), &["not among"]);
    }
    let other = daemon.client_as("other").await;
    for host in ["localhost", "a.localhost", "127.0.0.1", "2130706433", "[::ffff:127.0.0.1]"] {
        mentions(fails(get(&other, url(host)).await, Code::Denied), &["local or private"]);
    }
    assert_eq!(mock.connections(), 0);
    get(&client, url("A.Example.localhost.")).await.unwrap();
}

#[tokio::test]
async fn each_address_of_localhost_is_tried() {
    let (_daemon, client) = start(LOOPBACK).await;
    for address in ["127.0.0.1:0", "[::1]:0"] {
        let Ok(mock) = Mock::on(address, None).await else {
            return skip("a server on ::1", "enable IPv6 on the loopback interface");
        };
        get(&client, format!("http://localhost:{}", mock.address.port())).await.unwrap();
        assert_eq!(mock.seen().len(), 1);
    }
}

#[tokio::test]
async fn an_open_connection_carries_no_grant_to_another_agent_or_past_a_reload() {
    let mock = Mock::start().await;
    // Both pass the test of the name, and differ only in the address.
    let (named, unnamed) = ("hosts: [a.localhost, 127.0.0.1]", "hosts: [a.localhost]");
    let (daemon, client) = start_with(&Site::new(&config(named, unnamed)), &[]).await;
    let (other, url) =
        (daemon.client_as("other").await, format!("http://a.localhost:{}", mock.address.port()));
    get(&client, &url).await.unwrap();
    fails(get(&other, &url).await, Code::Denied);

    daemon.reload(&config(unnamed, named)).await.unwrap();
    fails(get(&client, &url).await, Code::Denied);
    get(&other, &url).await.unwrap();
    assert_eq!((mock.connections(), mock.seen().len()), (2, 2));
}

#[tokio::test]
async fn credentials_reach_their_own_host_and_nothing_else() {
    let (a, b, c) = (Mock::start().await, Mock::start().await, Mock::start().await);
    let grant = format!(
        r#"{LOOPBACK}, credentials: [
            {{host: "{0}", header: Authorization, prefix: "Bearer ", env: TOKEN}},
            {{host: "{0}", header: X-Key, env: TOKEN}}, {{host: "{1}", header: X-Key, env: UNSET}}]"#,
        a.address, c.address
    );
    let site = Site::new(&config(&grant, LOOPBACK));
    let (daemon, client) = start_with(&site, &[("TOKEN", "hunter2\r\n")]).await;

    let request = to(a.url(&format!("/302?{}", b.url("/"))));
    let own = [("authorization", "mine"), ("cookie", "mine"), ("x-note", "mine")];
    let response = client.call(with_headers(request, &own)).await.unwrap();
    assert_eq!(a.last().header("authorization"), Some("Bearer hunter2"));
    assert_eq!(a.last().header("x-key"), Some("hunter2"));
    let at_b =
        ["authorization", "x-key", "cookie", "x-note"].map(|name| b.last().header(name).is_some());
    assert_eq!(at_b, [false, false, false, true]);

    get(&daemon.client_as("other").await, a.url("/")).await.unwrap();
    assert_eq!(a.last().header("x-key"), None);
    mentions(fails(get(&client, c.url("/")).await, Code::Unavailable), &["set UNSET"]);
    assert_eq!(c.connections(), 0);
    let warnings = daemon.status().await.warnings.join("\n");
    assert!(warnings.contains("set UNSET") && !warnings.contains("TOKEN"), "{warnings}");

    let url = format!("http://me:hunter2@{}/cut?hunter2#hunter2", a.address);
    let error = fails(get(&client, url).await, Code::Io);
    let audit = until_some("the audit line", async || {
        Some(daemon.run("audit --json").await.ok()).filter(|audit| audit.contains(r#""io""#))
    });
    let audit = audit.await;
    mentions(&audit, &[&format!(r#""subject":"{}""#, a.url(""))]);
    for text in
        [error, audit, daemon.log(), format!("{response:?}"), daemon.run("config show").await.ok()]
    {
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[tokio::test]
async fn a_bad_host_or_credential_is_refused_with_its_cure_and_is_not_repeated() {
    let credential = |host, header, env| {
        format!(r#"credentials: [{{host: "{host}", header: "{header}", env: "{env}"}}]"#)
    };
    for (grant, phrase) in [
        (r#"hosts: ["https://me:hunter2@a.test"]"#.to_owned(), "found a URL"),
        (r#"hosts: "https://me:hunter2@a.test""#.to_owned(), "[brackets]"),
        (r#"hosts: ["*a.test"]"#.to_owned(), "*.example.org"),
        (r#"hosts: ["a.test:hunter2"]"#.to_owned(), "port"),
        ("credentials: hunter2".to_owned(), "[brackets]"),
        ("credentials: [hunter2]".to_owned(), "env: API_TOKEN"),
        ("credentials: [{host: a.test, header: A, value: hunter2}]".to_owned(), "needs `env`"),
        (credential("*", "A", "B"), "one host"),
        (credential("a.test", "Authorization: Bearer hunter2", "B"), "`prefix`"),
        (credential("a.test", "Host", "B"), "sets this header"),
        (credential("a.test", "A", "sk-hunter2"), "environment variable"),
        (credential("a.test", "A", "key_hunter2hunter2hunter2"), "environment variable"),
        (credential("a.test", "A", "$B"), "no `$`"),
    ] {
        let ran = Site::new(&config(&grant, "")).run("config check").await;
        ran.check(1);
        let said = ran.stdout + &ran.stderr;
        mentions(&said, &["agentsd.yaml:2:", phrase]);
        assert!(!said.contains("hunter2"), "{said}");
    }
}
