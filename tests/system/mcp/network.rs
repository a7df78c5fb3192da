//! Pages, pictures and connections, from a server on loopback.

use agentsd_tests::{Daemon, mentions};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::host::{Era, Host, PNG, PNG_BASE64, config, text_of, told};

#[tokio::test]
async fn a_page_comes_in_its_own_encoding_and_a_picture_as_an_image() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let daemon = Daemon::start(&config(&format!("allow: [network.*], hosts: ['{address}']"))).await;
    let mut host = Host::start(&daemon, Era::Stateless).await;
    let url = format!("http://{address}/");
    let mut fetch = async |kind: &str, body: &[u8]| {
        let id = host.begin_tool("network_request", json!({"url": url})).await;
        let mut peer = BufReader::new(listener.accept().await.unwrap().0).lines();
        while peer.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
        let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: {kind}\r\n\r\n");
        peer.into_inner().write_all(&[head.as_bytes(), body].concat()).await.unwrap();
        host.result(id).await
    };
    for (kind, body, expected) in [
        ("text/html; charset=GBK", &b"\xc4\xe3\xba\xc3"[..], "\n\n你好"),
        ("text/plain; Charset=\"iso-8859-1\"", b"caf\xe9", "\n\ncafé"),
        ("text/html", b"<meta charset='gb2312'>\xc4\xe3\xba\xc3", ">你好"),
        ("application/json", "\"é\"".as_bytes(), "\n\n\"é\""),
    ] {
        let text = text_of(&fetch(kind, body).await, false);
        assert!(
            text.starts_with(&format!("HTTP 200 {url}\n")) && text.ends_with(expected),
            "{text}"
        );
    }
    let picture = fetch("image/png; charset=utf-8", PNG).await;
    assert_eq!(
        picture["content"][0],
        json!({"type": "image", "data": PNG_BASE64, "mimeType": "image/png"})
    );
    let archive = text_of(&fetch("application/zip", &[0; 3000]).await, false);
    mentions(&archive, &["3000 bytes of binary data"]);
    let rest = json!({"url": url, "handle": told(&archive, "handle")});
    mentions(host.ok("network_request", rest).await, &[&"A".repeat(4000)]);

    let opened = host.ok("network_open_conn", json!({"addr": address})).await;
    let event: serde_json::Value = opened.lines().next().unwrap().parse().unwrap();
    let mut peer = listener.accept().await.unwrap().0;
    host.ok("network_send", json!({"conn_id": event["conn_id"], "data": "/w==", "base64": true}))
        .await;
    assert_eq!(peer.read_u8().await.unwrap(), 0xff);
    peer.write_all(b"pong").await.unwrap();
    mentions(
        host.ok("network_open_conn", json!({"handle": told(&opened, "handle")})).await,
        &["data:\npong"],
    );
}
