//! The proxy that the daemon's environment names.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::network::{Chunk, Tunnel};
use agentsd_tests::{Site, fails, mentions};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::certificates::{Certificate, TRUST};
use super::mock::Mock;
use super::{LOOPBACK, bind, config, get, next, start_with};

const LOGIN: Option<&str> = Some("Basic bWU6aHVudGVyMg==");

fn with_login(proxy: &Mock) -> String {
    format!("http://me:hunter2@{}", proxy.address)
}

#[tokio::test]
async fn requests_go_through_the_proxy_unless_no_proxy_names_their_host() {
    let site = Site::new(&config(LOOPBACK, r#"hosts: ["*"]"#));
    let Some(certificate) = Certificate::issue(&site) else { return };
    let secure = Mock::on("127.0.0.1:0", Some(certificate.acceptor("http/1.1"))).await.unwrap();
    let (plain, proxy) = (Mock::start().await, Mock::start().await);
    let url = with_login(&proxy);
    let variables = [TRUST, ("HTTPS_PROXY", &url), ("http_proxy", &url), ("NO_PROXY", "localhost")];
    let (daemon, client) = start_with(&site, &variables).await;

    let other = daemon.client_as("other").await;
    for mock in [&secure, &plain] {
        fails(get(&other, mock.url("/")).await, Code::Denied);
        get(&client, mock.url("/").replace("127.0.0.1", "localhost")).await.unwrap();
        assert_eq!(mock.last().header("proxy-authorization"), None);
    }
    assert_eq!(proxy.connections(), 0);

    for (mock, target) in [(&secure, secure.address.to_string()), (&plain, plain.url("/a"))] {
        get(&client, mock.url("/a")).await.unwrap();
        assert_eq!(proxy.last().target, target);
        assert_eq!(proxy.last().header("proxy-authorization"), LOGIN);
    }
    assert_eq!((&*secure.last().target, secure.last().header("proxy-authorization")), ("/a", None));

    let refused = fails(get(&client, format!("https://{}", bind().await.1)).await, Code::Io);
    mentions(&refused, &["the proxy", "502"]);
    assert!(!refused.contains("hunter2"), "{refused}");
}

#[tokio::test]
async fn a_proxy_that_cannot_be_read_is_an_error_and_no_direct_connection() {
    let server = Mock::start().await;
    let secure = format!("https://{}", server.address);
    for bad in ["http://me:hunter2 @127.0.0.1:1", "htp://127.0.0.1:1", "http://127.0.0.1:99999"] {
        let site = Site::new(&config(LOOPBACK, ""));
        let variables = [
            ("HTTPS_PROXY", bad),
            ("HTTP_PROXY", ""),
            ("http_proxy", bad),
            ("NO_PROXY", "localhost"),
        ];
        let (_daemon, client) = start_with(&site, &variables).await;
        let before = server.connections();
        for (url, variable) in [(&secure, "HTTPS_PROXY"), (&server.url("/"), "http_proxy")] {
            let refused = fails(get(&client, url).await, Code::Unavailable);
            mentions(&refused, &[variable, "is not the URL of a proxy"]);
            assert!(!refused.contains("hunter2"), "{refused}");
        }
        assert_eq!(server.connections(), before);
        get(&client, server.url("/").replace("127.0.0.1", "localhost")).await.unwrap();
    }
}

#[tokio::test]
async fn a_tunnel_goes_through_the_proxy_with_its_halves_intact() {
    let ((listener, addr), proxy) = (bind().await, Mock::start().await);
    let site = Site::new(&config(&format!("hosts: [{addr:?}]"), ""));
    let (_daemon, client) = start_with(&site, &[("HTTPS_PROXY", &with_login(&proxy))]).await;
    let mut call = client.open(Tunnel { addr: addr.clone() }).await.unwrap();
    call.send(Chunk { data: "question".into() }).await.unwrap();
    call.end();

    let ((mut peer, _), mut heard) = (listener.accept().await.unwrap(), String::new());
    peer.read_to_string(&mut heard).await.unwrap();
    peer.write_all(b"answer").await.unwrap();
    drop(peer);
    for expected in ["", "answer", ""] {
        assert_eq!(next(&mut call).await.data, expected.into());
    }
    assert_eq!((&*heard, proxy.last().target), ("question", addr));
}
