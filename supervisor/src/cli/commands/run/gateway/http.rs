//! The gateway's side of HTTP/1.1: one request to a connection, and its answer in chunks.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use agentsd_runtime::syscalls::network::DRIVERS_OWN_HEADERS;
use agentsd_runtime::wire::limits::{KIB, MIB};
use agentsd_runtime::{Code, Error, Result};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

const HEAD_BYTES: usize = 64 * KIB;
const HEADERS: usize = 128;
/// With its head, it must fit a frame.
const BODY_BYTES: usize = 15 * MIB;
const READING: Duration = Duration::from_secs(30);
const LINGER: Duration = Duration::from_secs(1);

pub struct Request {
    pub method: String,
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Connection {
    socket: BufReader<TcpStream>,
    has_begun: bool,
}

impl Request {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }
}

impl Connection {
    pub fn new(socket: TcpStream) -> Self {
        let _ = socket.set_nodelay(true);
        Self { socket: BufReader::new(socket), has_begun: false }
    }

    /// `None` if the program leaves, or takes too long.
    pub async fn read(&mut self) -> Result<Option<Request>> {
        match timeout(READING, self.read_request()).await {
            Ok(Err(Error { code: Code::Cancelled, .. })) | Err(_) => Ok(None),
            Ok(request) => request.map(Some),
        }
    }

    pub async fn begin(&mut self, status: u16, headers: Vec<(String, String)>) -> Result<()> {
        let mut head =
            format!("HTTP/1.1 {status} \r\nconnection: close\r\ntransfer-encoding: chunked\r\n");
        for (name, values) in
            headers.iter().filter(|(name, _)| !DRIVERS_OWN_HEADERS.contains(&&**name))
        {
            head.extend(values.lines().map(|value| format!("{name}: {value}\r\n")));
        }
        self.has_begun = true;
        self.socket.write_all((head + "\r\n").as_bytes()).await.map_err(gone)
    }

    pub async fn send(&mut self, piece: &[u8]) -> Result<()> {
        if piece.is_empty() {
            return Ok(());
        }
        let chunk = [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat();
        self.socket.write_all(&chunk).await.map_err(gone)
    }

    pub async fn finish(mut self) {
        let _ = self.socket.write_all(b"0\r\n\r\n").await;
        let _ = self.socket.shutdown().await;
        // To close with a body unread would reset the connection, and the answer might be lost.
        let _ = timeout(LINGER, tokio::io::copy(&mut self.socket, &mut tokio::io::sink())).await;
    }

    /// In a form that both SDKs read. An answer that has begun is cut off, which they notice too.
    pub async fn refuse(mut self, error: &Error) {
        let (status, kind) = match error.code {
            _ if self.has_begun => return,
            // Not 429, which they would try again.
            Code::Denied => (403, "permission_error"),
            Code::Invalid => (400, "invalid_request_error"),
            Code::TooLarge => (413, "request_too_large"),
            Code::Busy | Code::Unavailable => (503, "api_error"),
            Code::Timeout => (504, "timeout_error"),
            _ => (502, "api_error"),
        };
        let message = format!("agentsd: {}", error.message);
        let error = json!({"type": kind, "code": error.code.as_str(), "message": message});
        let _ = self.begin(status, vec![("content-type".into(), "application/json".into())]).await;
        let _ = self.send(json!({"type": "error", "error": error}).to_string().as_bytes()).await;
        self.finish().await;
    }

    async fn read_request(&mut self) -> Result<Request> {
        let mut head = Vec::new();
        while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
            head.extend(self.line(HEAD_BYTES - head.len()).await?);
        }
        let mut headers = [httparse::EMPTY_HEADER; HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        parsed
            .parse(&head)
            .map_err(|cause| Error::invalid(format!("this is not HTTP: {cause}")))?;
        let mut headers = BTreeMap::<String, String>::new();
        for header in parsed.headers.iter() {
            let value = String::from_utf8_lossy(header.value);
            let entry = headers.entry(header.name.to_ascii_lowercase());
            entry.and_modify(|all| *all += &format!(", {value}")).or_insert_with(|| value.into());
        }
        if headers.contains_key("expect") {
            self.socket.write_all(b"HTTP/1.1 100 Continue\r\n\r\n").await.map_err(gone)?;
        }
        let body = self.read_body(&headers).await?;
        headers.retain(|name, _| !DRIVERS_OWN_HEADERS.contains(&&**name));
        let [method, target] = [parsed.method, parsed.path].map(|it| it.unwrap_or_default().into());
        Ok(Request { method, target, headers, body })
    }

    async fn read_body(&mut self, headers: &BTreeMap<String, String>) -> Result<Vec<u8>> {
        let (mut body, bad) = (Vec::new(), || Error::invalid("the body's length is no number"));
        if !headers.contains_key("transfer-encoding") {
            let length = headers.get("content-length").map_or(Ok(0), |length| length.parse());
            return self.append(length.map_err(|_| bad())?, &mut body).await.map(|()| body);
        }
        loop {
            match httparse::parse_chunk_size(&self.line(KIB).await?) {
                Ok(httparse::Status::Complete((_, 0))) => return Ok(body),
                Ok(httparse::Status::Complete((_, size))) => self.append(size, &mut body).await?,
                _ => return Err(bad()),
            }
            self.line(2).await?;
        }
    }

    async fn append(&mut self, count: u64, body: &mut Vec<u8>) -> Result<()> {
        if count > (BODY_BYTES - body.len()) as u64 {
            return Err(Error::too_large(format!(
                "a request has at most {} MiB",
                BODY_BYTES / MIB
            )));
        }
        let read = (&mut self.socket).take(count).read_to_end(body).await.map_err(gone)?;
        if read as u64 == count { Ok(()) } else { Err(gone(io::ErrorKind::UnexpectedEof.into())) }
    }

    /// With its end.
    async fn line(&mut self, most: usize) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        (&mut self.socket).take(most as u64).read_until(b'\n', &mut line).await.map_err(gone)?;
        match line.last() {
            Some(b'\n') => Ok(line),
            _ if line.len() == most => Err(Error::too_large("the request's head is too long")),
            _ => Err(gone(io::ErrorKind::UnexpectedEof.into())),
        }
    }
}

fn gone(cause: io::Error) -> Error {
    Error::cancelled(format!("the program has left: {cause}"))
}
