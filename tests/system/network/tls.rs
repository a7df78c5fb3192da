//! TLS and HTTP/2, under an authority of the test's own.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::network::{Close, Kind, OpenConn, Protocol, Request};
use agentsd_tests::{Site, fails, mentions};
use futures_util::future::try_join_all;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::certificates::{Certificate, TRUST};
use super::mock::Mock;
use super::{LOOPBACK, bind, config, expect, get, receive, send, start_with, to};

#[tokio::test]
async fn a_certificate_is_trusted_only_under_ssl_cert_file_and_for_its_own_name() {
    let site = Site::new(&config(r#"hosts: [localhost, "*.localhost"]"#, ""));
    let Some(certificate) = Certificate::issue(&site) else { return };
    let mock = Mock::on("127.0.0.1:0", Some(certificate.acceptor("http/1.1"))).await.unwrap();
    for variables in [&[][..], &[(TRUST.0, "$T/missing.pem")]] {
        let (daemon, client) = start_with(&site, variables).await;
        let refused = get(&client, mock.url("/")).await;
        mentions(fails(refused, Code::Io), &["certificate", "SSL_CERT_FILE"]);
        daemon.stop().await;
    }
    assert!(mock.seen().is_empty());

    let (_daemon, client) = start_with(&site, &[TRUST]).await;
    let named = |host| format!("https://{host}:{}/", mock.address.port());
    for url in [mock.url("/"), named("localhost"), mock.url("/unframed")] {
        assert_eq!(&*get(&client, url).await.unwrap().body, b"hello");
    }
    fails(get(&client, mock.url("/cut")).await, Code::Io);
    mentions(fails(get(&client, named("a.localhost")).await, Code::Io), &["certificate", "name"]);
}

#[tokio::test]
async fn a_tls_connection_carries_the_agents_own_bytes() {
    let site = Site::new(&config(LOOPBACK, ""));
    let Some(certificate) = Certificate::issue(&site) else { return };
    let mock = Mock::on("127.0.0.1:0", Some(certificate.acceptor("http/1.1"))).await.unwrap();
    let (_daemon, client) = start_with(&site, &[TRUST]).await;
    let open = OpenConn { addr: mock.address.to_string(), protocol: Some(Protocol::Tls) };
    let mut call = client.open(open).await.unwrap();
    let conn_id = expect(&mut call, Kind::Open).await.conn_id.unwrap();
    send(&client, &conn_id, "GET / HTTP/1.1\r\n\r\n").await.unwrap();
    let expected = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello";
    assert_eq!(receive(&mut call, expected.len()).await, expected);
    client.call(Close { conn_id }).await.unwrap();
    expect(&mut call, Kind::Closed).await;
}

#[tokio::test]
async fn http_2_carries_many_requests_on_one_connection() {
    let site = Site::new(&config(LOOPBACK, ""));
    let Some(certificate) = Certificate::issue(&site) else { return };
    let ((listener, address), (_daemon, client)) =
        (bind().await, start_with(&site, &[TRUST]).await);
    tokio::spawn(async move {
        let (only, _) = listener.accept().await.unwrap();
        drop(listener);
        echo_over_http_2(only, certificate.acceptor("h2")).await;
    });
    let post = |number: u32| {
        let (method, body) = (Some("POST".into()), Some(number.to_string().into()));
        client.call(Request { method, body, ..to(format!("https://{address}/")) })
    };
    assert_eq!(&*post(0).await.unwrap().body, b"0");
    let responses = try_join_all((0..20).map(post)).await.unwrap();
    for (number, response) in responses.iter().enumerate() {
        assert_eq!(*response.body, *number.to_string().as_bytes());
    }
}

#[tokio::test]
async fn over_http_2_a_get_is_sent_again_after_a_hang_up_and_not_after_a_reset() {
    let site = Site::new(&config(LOOPBACK, ""));
    let Some(certificate) = Certificate::issue(&site) else { return };
    let ((listener, address), (_daemon, client)) =
        (bind().await, start_with(&site, &[TRUST]).await);
    tokio::spawn(async move {
        // Any other request is answered, so one that is sent again succeeds.
        let (hang_up, reset, mut count) = ([1, 3], 5, 0);
        while let Ok((stream, _)) = listener.accept().await {
            let stream = certificate.acceptor("h2").accept(stream).await.unwrap();
            let mut connection = h2::server::handshake(stream).await.unwrap();
            while let Some(Ok((_, mut respond))) = connection.accept().await {
                count += 1;
                if hang_up.contains(&count) {
                    break;
                } else if count == reset {
                    respond.send_reset(h2::Reason::INTERNAL_ERROR);
                } else {
                    respond.send_response(http::Response::new(()), true).unwrap();
                }
            }
        }
    });
    for (case, succeeds) in [("fresh", false), ("plain", true), ("stale", true), ("reset", false)] {
        let result = get(&client, format!("https://{address}/")).await;
        assert_eq!(result.is_ok(), succeeds, "{case}: {result:?}");
    }
}

async fn echo_over_http_2(stream: TcpStream, tls: TlsAcceptor) {
    let mut connection = h2::server::handshake(tls.accept(stream).await.unwrap()).await.unwrap();
    while let Some(Ok((request, mut respond))) = connection.accept().await {
        tokio::spawn(async move {
            let body: bytes::Bytes = request.into_body().data().await.unwrap().unwrap();
            let mut response = respond.send_response(http::Response::new(()), false).unwrap();
            response.send_data(body, true).unwrap();
        });
    }
}
