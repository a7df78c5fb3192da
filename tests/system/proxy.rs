//! Commands reach their granted hosts, and no others, through the proxy in their sandbox.

use std::path::PathBuf;

use agentsd_runtime::syscalls::proc::{self, Ran};
use agentsd_tests::{Daemon, Running, Site, mentions, until};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// Serves each connection on loopback with `serve`, for as long as the test runs. Gives the port.
async fn server<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> u16
where
    F: Future<Output = std::io::Result<()>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket));
        }
    });
    port
}

async fn file_server(root: PathBuf) -> u16 {
    server(move |socket| {
        let root = root.clone();
        async move {
            let (mut socket, mut head) = (BufReader::new(socket), String::new());
            while socket.read_line(&mut head).await? > 2 {}
            let path = head.split([' ', '?']).nth(1).unwrap_or("/");
            let file = root.join(&path[1..]);
            let (file, kind) =
                if file.is_dir() { (file.join("index.html"), "html") } else { (file, "plain") };
            let (status, body) = std::fs::read(file).map_or((404, Vec::new()), |body| (200, body));
            let length = body.len();
            let head = format!(
                "HTTP/1.0 {status} X\r\nContent-Type: text/{kind}\r\nContent-Length: {length}\r\n\r\n"
            );
            socket.write_all(&[head.as_bytes(), &body].concat()).await
        }
    })
    .await
}

async fn echo_server() -> u16 {
    server(async |mut socket| {
        let (mut reading, mut writing) = socket.split();
        tokio::io::copy(&mut reading, &mut writing).await.map(drop)
    })
    .await
}

/// No `network` call is allowed: `hosts` alone opens the proxy.
async fn daemon_for(site: &Site, hosts: &str) -> Daemon {
    site.configure(&format!("agents: {{default: {{allow: [proc.*], hosts: [{hosts}]}}}}"));
    Daemon::start_in(site).await
}

async fn run(daemon: &Daemon, language: &str, code: String) -> Ran {
    let args = proc::Run {
        code,
        language: Some(language.into()),
        timeout: Some(240.0),
        ..Default::default()
    };
    daemon.client().await.call(args).await.unwrap()
}

async fn prints(daemon: &Daemon, language: &str, code: String) -> String {
    let ran = run(daemon, language, code).await;
    assert_eq!(ran.exit_code, Some(0), "{ran:?}");
    ran.stdout
}

async fn until_audited(daemon: &Daemon, subject: &str, outcome: &str) {
    until("the audit line", async || {
        let lines = daemon.run("audit --json").await.json_lines();
        lines.iter().any(|line| line["subject"] == subject && line["outcome"] == outcome)
    })
    .await;
}

#[tokio::test]
async fn curl_git_and_pip_reach_a_granted_host() {
    let site = Site::empty();
    site.write("www/a.txt", "hello\n");
    site.write("www/simple/tiny/index.html", "<a href='tiny-1-py3-none-any.whl'>tiny</a>");
    site.write("wheel/tiny.py", "print('from the wheel')");
    site.write(
        "wheel/tiny-1.dist-info/METADATA",
        "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
    );
    site.write("wheel/tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n");
    site.write("wheel/tiny-1.dist-info/RECORD", "");
    let mut prepare = site.program("sh");
    prepare.arg("-ec").arg(
        "(cd wheel; /usr/bin/python3 -m zipfile -c ../www/simple/tiny/tiny-1-py3-none-any.whl *)
         git init -q r; echo cloned > r/f; git -C r add f
         git -C r -c user.name=t -c user.email=t@t.invalid commit -qm first
         git clone -q --bare r www/r.git; git -C www/r.git update-server-info",
    );
    Running::spawn(prepare).finish().await.ok();

    let port = file_server(site.path("www")).await;
    let daemon = daemon_for(&site, &format!("'localhost:{port}'")).await;
    let script = format!(
        "set -e; at=http://localhost:{port}
         curl -fsS $at/a.txt $at/a.txt
         curl -fsS --proxytunnel $at/a.txt
         curl -fsS --noproxy '*' http://127.0.0.1:{port}/a.txt
         git clone -q $at/r.git; cat r/f
         python3 -m venv v; v/bin/pip --isolated -q install --disable-pip-version-check -i $at/simple tiny
         v/bin/python -m tiny"
    );
    let expected = "hello\n".repeat(4) + "cloned\nfrom the wheel\n";
    assert_eq!(prints(&daemon, "bash", script).await, expected);
    until_audited(&daemon, &format!("localhost:{port}"), "ok").await;
}

#[tokio::test]
async fn any_other_host_is_refused_and_named_in_the_audit_log() {
    let site = Site::empty();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let other = listener.local_addr().unwrap().port();
    // With no port, loopback is the command's own.
    let daemon = daemon_for(&site, "localhost, '*.granted.invalid'").await;
    let script = format!(
        "curl -sS http://badgranted.invalid/ http://127.0.0.1:{other}/ http://localhost:{other}/
         curl -sS https://elsewhere.invalid/ 2>&1
         curl -s --noproxy '*' http://127.0.0.1:{other}/; echo direct $?"
    );
    let printed = prints(&daemon, "bash", script).await;
    mentions(&printed, &["badgranted.invalid", "hosts", "403", "direct 7"]);
    assert_eq!(printed.matches("agentsd: ").count(), 3, "{printed}");
    for subject in ["badgranted.invalid:80", "elsewhere.invalid:443", &format!("localhost:{other}")]
    {
        until_audited(&daemon, subject, "denied").await;
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

#[tokio::test]
async fn a_commands_own_server_answers_through_the_proxy_and_without_hosts_there_is_none() {
    let daemon = daemon_for(&Site::empty(), "granted.invalid").await;
    let script = "
import http.server, os, threading, urllib.request
server = http.server.HTTPServer(('127.0.0.1', 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print('http_proxy' in os.environ, urllib.request.urlopen(f'http://localhost:{server.server_port}/').status)";
    assert_eq!(prints(&daemon, "python", script.into()).await, "True 200\n");
    daemon.reload("agents: {default: {allow: [proc.*]}}").await.unwrap();
    assert_eq!(prints(&daemon, "python", script.into()).await, "False 200\n");
}

#[tokio::test]
async fn a_peer_that_does_not_read_holds_up_no_other_connection() {
    let deaf = server(async |_kept_open| std::future::pending().await).await;
    let echo = echo_server().await;
    let daemon =
        daemon_for(&Site::empty(), &format!("'127.0.0.1:{deaf}', '127.0.0.1:{echo}'")).await;
    let script = format!(
        "
import os, socket, threading
stuck = socket.create_connection(('127.0.0.1', {deaf}), timeout=1)
try:
    for _ in range(256): stuck.sendall(bytes(1 << 20))
except TimeoutError:
    print('stalled')
data, live = os.urandom(4 << 20), socket.create_connection(('127.0.0.1', {echo}))
threading.Thread(target=lambda: (live.sendall(data), live.shutdown(socket.SHUT_WR))).start()
print(live.makefile('rb').read() == data)"
    );
    assert_eq!(prints(&daemon, "python", script).await, "stalled\nTrue\n");
}

#[tokio::test]
async fn a_connection_outlasts_a_replace_and_is_reset_by_a_crash() {
    let echo = echo_server().await;
    let daemon = daemon_for(&Site::empty(), &format!("'127.0.0.1:{echo}'")).await;
    let script = format!(
        "
import socket, sys
connect = lambda: socket.create_connection(('127.0.0.1', {echo}))
def say(peer):
    peer.sendall(b'x'); print(peer.recv(1)); sys.stdin.readline()
old = connect(); say(old); say(old)
new = connect(); say(new)
try: new.recv(1)
except ConnectionResetError: say(connect())"
    );
    let client = daemon.client().await;
    let args = Some(vec!["-uc".into(), script.into()]);
    let pid = client
        .call(proc::Spawn { cmd: "python3".into(), args, ..Default::default() })
        .await
        .unwrap()
        .pid;
    let mut output = client.open(proc::Stdout { pid, offset: None }).await.unwrap();
    for step in 0..4 {
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            line.extend(output.next().await.unwrap().expect("another echo").data.0);
        }
        assert_eq!(line, b"b'x'\n");
        match step {
            0 => drop(daemon.replace("network", "").await.unwrap()),
            1 => drop(daemon.kill_driver("proc").await),
            2 => drop(daemon.kill_driver("network").await),
            _ => {}
        }
        client.call(proc::Stdin { pid, data: Some("\n".into()), close: None }).await.unwrap();
    }
    assert_eq!(client.call(proc::Wait { pid }).await.unwrap().exit_code, Some(0));
}
