//! `network.request` in the clear: its forms, its bounds, and faults of the driver.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::network::Request;
use agentsd_runtime::wire::limits::MIB;
use agentsd_tests::{fails, mentions, process};

use super::mock::Mock;
use super::{LOOPBACK, bind, get, next, pattern, start, to, with_headers};

fn by(method: &str, url: String) -> Request {
    Request { method: Some(method.into()), body: Some("payload".into()), ..to(url) }
}

fn streamed(url: String) -> Request {
    Request { stream: Some(true), ..to(url) }
}

#[tokio::test]
async fn a_request_arrives_as_it_was_made_and_any_status_is_a_result() {
    let (mock, (_daemon, client)) = (Mock::start().await, start(LOOPBACK).await);
    let url = format!("http://me:p%40ss@{}/a b/界?q=é#part", mock.address);
    let headers = [("X-Note", " kept "), ("Content-Length", "1"), ("Transfer-Encoding", "chunked")];
    let response = client.call(with_headers(by("put", url), &headers)).await.unwrap();
    assert_eq!((response.status, &*response.body), (200, &b"hello"[..]));
    assert_eq!(response.url, mock.url("/a%20b/%E7%95%8C?q=%C3%A9#part"));
    let seen = mock.last();
    assert_eq!((&*seen.method, &*seen.target), ("PUT", "/a%20b/%E7%95%8C?q=%C3%A9"));
    assert_eq!((seen.header("x-note"), &*seen.body), (Some("kept"), &b"payload"[..]));
    assert_eq!(seen.header("authorization"), Some("Basic bWU6cEBzcw=="));
    assert_eq!(seen.header("transfer-encoding"), None);

    let response = get(&client, mock.url("/missing")).await.unwrap();
    assert_eq!((response.status, &*response.body), (404, &b"\xff\x00"[..]));
    assert_eq!(
        (&*response.headers["set-cookie"], &*response.headers["vary"]),
        ("a=1\nb=2", "A, B")
    );
    assert_eq!(mock.connections(), 1);
}

#[tokio::test]
async fn a_bad_request_is_invalid_and_is_not_sent() {
    let (mock, (_daemon, client)) = (Mock::start().await, start(LOOPBACK).await);
    let with = |name, value| with_headers(to(mock.url("/")), &[(name, value)]);
    let lasting = |timeout| Request { timeout: Some(timeout), ..to(mock.url("/")) };
    for (request, phrase) in [
        (with("X-A", "secret\r\nX-B: 1"), "line break"),
        (with("X-A", "secret\n"), "`x-a`"),
        (with("X-A: secret", ""), "`X-A`"),
        (with("Host", "other.localhost"), "differs"),
        (to(mock.url("/secret\r\nX-B: 1")), "line break"),
        (to(format!("{}/secret", mock.address)), "http://"),
        (to("file:///secret"), "http://"),
        (to("http://me:secret@localhost:99999/"), "port"),
        (to("http://"), "host"),
        (by("GET /", mock.url("/")), "`method`"),
        (by("trace", mock.url("/")), "credentials"),
        (by("CONNECT", mock.url("/")), "open_conn"),
        (lasting(f64::NAN), "`timeout`"),
        (lasting(-1.0), "`timeout`"),
    ] {
        let message = fails(client.call(request).await, Code::Invalid);
        assert!(message.contains(phrase) && !message.contains("secret"), "{phrase}: {message}");
    }
    assert_eq!(mock.connections(), 0);
    client.call(lasting(1e18)).await.unwrap();
}

#[tokio::test]
async fn redirects_are_followed_as_a_browser_does() {
    let (mock, (_daemon, client)) = (Mock::start().await, start(LOOPBACK).await);
    for (status, method, expected) in [
        (301, "POST", "GET"),
        (302, "PUT", "PUT"),
        (303, "PUT", "GET"),
        (307, "POST", "POST"),
        (308, "POST", "POST"),
    ] {
        let request = by(method, mock.url(&format!("/{status}?a/../end")));
        let request = with_headers(request, &[("content-type", "a/b"), ("cookie", "a=1")]);
        assert_eq!(client.call(request).await.unwrap().url, mock.url("/end"));
        let (seen, keeps_body) = (mock.last(), expected != "GET");
        assert_eq!((&*seen.method, !seen.body.is_empty()), (expected, keeps_body), "{status}");
        assert_eq!(seen.header("content-type").is_some(), keeps_body);
        assert_eq!(seen.header("cookie"), Some("a=1"));
    }
    let first = Request { follow_redirects: Some(false), ..to(mock.url("/302?/end")) };
    assert_eq!(client.call(first).await.unwrap().headers["location"], "/end");
    mentions(fails(get(&client, mock.url("/loop")).await, Code::TooLarge), &["20 redirects"]);
    mentions(fails(get(&client, mock.url("/302?file:///a")).await, Code::Io), &["redirects to"]);
}

#[tokio::test]
async fn a_body_is_unpacked_and_one_that_is_cut_short_is_an_error() {
    let (mock, (_daemon, client)) = (Mock::start().await, start(LOOPBACK).await);
    let response = get(&client, mock.url("/gzip")).await.unwrap();
    assert!(*response.body == pattern(300_000));
    assert!(response.headers.is_empty(), "{:?}", response.headers);
    let head = Request { method: Some("HEAD".into()), ..to(mock.url("/gzip")) };
    assert_eq!(client.call(head).await.unwrap().headers["content-encoding"], "gzip");

    mentions(fails(get(&client, mock.url("/damaged")).await, Code::Io), &["damaged"]);
    mentions(fails(get(&client, mock.url("/cut")).await, Code::Io), &["broke off"]);
    let refused = get(&client, format!("http://{}", bind().await.1)).await.unwrap_err();
    assert_eq!((refused.code, refused.errno), (Code::Io, Some(111)));
}

#[tokio::test]
async fn an_endless_an_exploding_and_a_dripping_body_each_get_a_bounded_answer() {
    let (mock, (daemon, client)) = (Mock::start().await, start(LOOPBACK).await);
    for path in ["/endless", "/bomb", "/bytes?17000000"] {
        mentions(fails(get(&client, mock.url(path)).await, Code::TooLarge), &["16 MiB", "stream"]);
    }
    let drip = Request { timeout: Some(0.3), ..to(mock.url("/drip")) };
    mentions(fails(client.call(drip).await, Code::Timeout), &["300ms"]);

    let mut unread = client.open(streamed(mock.url("/bomb"))).await.unwrap();
    assert_eq!(next(&mut unread).await.status, Some(200));
    assert_eq!(get(&client, mock.url("/")).await.unwrap().status, 200);
    assert_eq!(daemon.driver("network").await.restarts, 0);
}

#[tokio::test]
async fn a_stream_has_its_head_first_and_then_a_body_of_any_size() {
    let (mock, (_daemon, client)) = (Mock::start().await, start(LOOPBACK).await);
    let url = mock.url(&format!("/bytes?{}", 20 * MIB));
    let (mut call, mut body) = (client.open(streamed(url.clone())).await.unwrap(), Vec::new());
    let head = next(&mut call).await;
    assert_eq!((head.status, head.url, head.data), (Some(200), Some(url), None));
    while let Some(part) = call.next().await.unwrap() {
        body.extend_from_slice(&part.data.unwrap());
    }
    assert!(body == pattern(20 * MIB));
}

#[tokio::test]
async fn a_connection_that_goes_stale_costs_no_get_and_repeats_no_post() {
    let (mock, (_daemon, client)) = (Mock::start().await, start(LOOPBACK).await);
    for _ in 0..2 {
        get(&client, mock.url("/only-first")).await.unwrap();
    }
    assert_eq!(mock.seen().len(), 3);
    fails(client.call(by("POST", mock.url("/only-first"))).await, Code::Io);
    assert_eq!(mock.seen().len(), 4);
}

#[tokio::test]
async fn a_get_is_sent_once_if_it_is_streamed_or_its_connection_was_not_stale() {
    let (mock, (_daemon, client)) = (Mock::start().await, start(LOOPBACK).await);
    for (is_reused, request) in [
        (false, to(mock.url("/hang-up"))),
        (true, to(mock.url("/half-a-head"))),
        (true, to(mock.url("/not-http"))),
        (true, streamed(mock.url("/hang-up"))),
    ] {
        if is_reused {
            get(&client, mock.url("/")).await.unwrap();
        }
        let (before, url) = (mock.seen().len(), request.url.clone());
        fails(client.call(request).await, Code::Io);
        assert_eq!(mock.seen().len(), before + 1, "{url}");
    }
}

#[tokio::test]
async fn a_crash_repeats_a_get_and_interrupts_a_post() {
    let (mock, (daemon, client)) = (Mock::start().await, start(LOOPBACK).await);
    let repeated = Request { method: Some("get".into()), ..to(mock.url("/held")) };
    let repeated = client.open(repeated).await.unwrap();
    let once = client.open(by("POST", mock.url("/held"))).await.unwrap();
    mock.until_seen(2).await;
    daemon.kill_driver("network").await;
    mentions(fails(once.finish().await, Code::Interrupted), &["POST", "may have taken effect"]);
    mock.release();
    assert_eq!(&*repeated.finish().await.unwrap().body, b"at last");
    assert_eq!(mock.seen().iter().filter(|seen| seen.method == "POST").count(), 1);
}

#[tokio::test]
async fn a_replace_fails_no_request_and_sends_no_post_twice() {
    let (mock, (daemon, client)) = (Mock::start().await, start(LOOPBACK).await);
    let moving = client.open(to(mock.url("/held"))).await.unwrap();
    let staying = client.open(by("POST", mock.url("/held"))).await.unwrap();
    let mut download = client.open(streamed(mock.url("/halves"))).await.unwrap();
    next(&mut download).await;
    assert_eq!(next(&mut download).await.data, Some("one".into()));
    mock.until_seen(3).await;

    let old = daemon.pid_of("network").await;
    daemon.replace("network", "").await.unwrap();
    mock.release();
    assert_eq!(next(&mut download).await.data, Some("two".into()));
    for call in [moving, staying, download] {
        assert_eq!(call.finish().await.unwrap().status, 200);
    }
    assert_eq!(mock.seen().iter().filter(|seen| seen.method == "POST").count(), 1);
    process::until_gone(old).await;
}

#[tokio::test]
async fn an_agent_with_too_many_requests_open_holds_up_only_itself() {
    let ((_silent, address), (daemon, client)) = (bind().await, start(LOOPBACK).await);
    let mut open = Vec::new();
    for _ in 0..512 {
        open.push(client.open(streamed(format!("http://{address}"))).await.unwrap());
    }
    let mock = Mock::start().await;
    mentions(fails(get(&client, mock.url("/")).await, Code::Busy), &["512"]);
    get(&daemon.client_as("other").await, mock.url("/")).await.unwrap();
    open.clear();
    agentsd_tests::until("room", async || get(&client, mock.url("/")).await.is_ok()).await;
}
