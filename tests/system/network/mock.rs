//! An HTTP/1.1 server, and proxy, that notes what it is asked and answers by the path.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agentsd_tests::until;
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use super::pattern;

/// It serves until the test ends.
#[derive(Clone)]
pub struct Mock {
    pub address: SocketAddr,
    tls: Option<TlsAcceptor>,
    /// How many connections it has had, and their requests.
    log: Arc<Mutex<(usize, Vec<Seen>)>>,
    is_released: watch::Sender<bool>,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub target: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

trait Io: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Io for T {}

impl Mock {
    pub async fn start() -> Self {
        Self::on("127.0.0.1:0", None).await.unwrap()
    }

    pub async fn on(address: &str, tls: Option<TlsAcceptor>) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let (address, log, is_released) =
            (listener.local_addr()?, Arc::default(), watch::Sender::default());
        let mock = Self { address, tls, log, is_released };
        tokio::spawn(mock.clone().accept(listener));
        Ok(mock)
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    pub fn connections(&self) -> usize {
        self.log.lock().unwrap().0
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.log.lock().unwrap().1.clone()
    }

    pub fn last(&self) -> Seen {
        self.seen().pop().expect("a request")
    }

    pub async fn until_seen(&self, count: usize) {
        until("the mock's requests", async || self.seen().len() >= count).await;
    }

    /// Lets `/held` and `/halves` end.
    pub fn release(&self) {
        self.is_released.send_replace(true);
    }

    async fn accept(self, listener: TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            self.log.lock().unwrap().0 += 1;
            let mock = self.clone();
            tokio::spawn(async move {
                match &mock.tls {
                    Some(tls) => mock.serve(tls.accept(stream).await?).await,
                    None => mock.serve(stream).await,
                }
            });
        }
    }

    async fn serve(&self, stream: impl Io) -> io::Result<()> {
        let (mut stream, mut is_first) = (BufReader::new(stream), true);
        loop {
            let seen = read_request(&mut stream).await?;
            self.log.lock().unwrap().1.push(seen.clone());
            if seen.method == "CONNECT" {
                return tunnel(&seen.target, stream).await;
            }
            self.answer(&seen, is_first, &mut stream).await?;
            stream.flush().await?;
            is_first = false;
        }
    }

    /// An error hangs up.
    async fn answer(&self, seen: &Seen, is_first: bool, out: &mut impl Io) -> io::Result<()> {
        let hang_up = || Err(io::ErrorKind::ConnectionAborted.into());
        let released = async || drop(self.is_released.subscribe().wait_for(|&is| is).await);
        let whole = |status: &str, headers: &str, body: &[u8]| {
            let head =
                format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
            [head.as_bytes(), if seen.method == "HEAD" { b"" } else { body }].concat()
        };
        let (path, query) = seen.target.split_once('?').unwrap_or((&seen.target, ""));
        let packed = "Content-Encoding: gzip\r\n";
        let response = match path {
            "/301" | "/302" | "/303" | "/307" | "/308" => {
                whole(&format!("{} Moved", &path[1..]), &format!("Location: {query}\r\n"), b"")
            }
            "/loop" => whole("302 Found", "Location: loop\r\n", b""),
            "/missing" => {
                let headers = "Set-Cookie: a=1\r\nSet-Cookie: b=2\r\nVary: A\r\nVary: B\r\n";
                whole("404 Not Found", headers, b"\xff\x00")
            }
            "/bytes" => whole("200 OK", "", &pattern(query.parse().unwrap())),
            "/gzip" => whole("200 OK", packed, &gzip(&pattern(300_000))),
            "/damaged" => whole("200 OK", packed, &gzip(&pattern(1000))[..100]),
            "/bomb" => whole("200 OK", packed, &gzip(&[0; 1 << 20]).repeat(4096)),
            "/held" => {
                released().await;
                whole("200 OK", "", b"at last")
            }
            "/halves" => {
                out.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\none").await?;
                released().await;
                b"two".into()
            }
            "/cut" | "/unframed" => {
                let length = if path == "/cut" { "Content-Length: 9\r\n" } else { "" };
                out.write_all(format!("HTTP/1.1 200 OK\r\n{length}\r\nhello").as_bytes()).await?;
                return out.flush().await.and(hang_up());
            }
            "/endless" | "/drip" => {
                out.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                loop {
                    if path == "/drip" {
                        tokio::time::sleep(Duration::from_millis(50)).await;
                    }
                    out.write_all(if path == "/drip" { b"." } else { &[b'.'; 1 << 16] }).await?;
                }
            }
            "/hang-up" => return hang_up(),
            "/half-a-head" | "/not-http" => {
                let start = if path == "/not-http" { "hello\r\n" } else { "HTTP/1.1 200 OK\r\n" };
                out.write_all(start.as_bytes()).await?;
                return out.flush().await.and(hang_up());
            }
            "/only-first" if !is_first => return hang_up(),
            _ => whole("200 OK", "", b"hello"),
        };
        out.write_all(&response).await
    }
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

async fn read_request(stream: &mut BufReader<impl Io>) -> io::Result<Seen> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&head).map_err(io::Error::other)?;
    let mut headers = BTreeMap::<String, String>::new();
    for header in request.headers {
        let values = headers.entry(header.name.to_lowercase()).or_default();
        values.push_str(&String::from_utf8_lossy(header.value));
    }
    let mut body = vec![0; headers.get("content-length").map_or(0, |count| count.parse().unwrap())];
    stream.read_exact(&mut body).await?;
    Ok(Seen {
        method: request.method.unwrap().into(),
        target: request.path.unwrap().into(),
        headers,
        body,
    })
}

async fn tunnel(target: &str, mut client: impl Io) -> io::Result<()> {
    let port: u16 = target.rsplit(':').next().unwrap().parse().unwrap();
    let Ok(mut server) = TcpStream::connect(("127.0.0.1", port)).await else {
        return client.write_all(b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\n\r\n").await;
    };
    client.write_all(b"HTTP/1.1 200 Connected\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

fn gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}
