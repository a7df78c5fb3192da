//! The first request on a connection to the proxy.

use std::net::IpAddr;

use agentsd_runtime::hosts::Host;
use agentsd_runtime::text::quote;
use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Error, Result};
use tokio::io::{AsyncRead, AsyncReadExt};

const HEAD_BYTES: usize = 64 * KIB;
const HEADERS: usize = 256;
/// What is for the proxy, and what it writes itself.
const NOT_PASSED_ON: [&str; 5] =
    ["connection", "host", "keep-alive", "proxy-authorization", "proxy-connection"];

#[derive(Debug, PartialEq)]
pub struct Request {
    pub host: Host,
    pub port: u16,
    /// What the host is to get first.
    pub onward: Vec<u8>,
    is_connect: bool,
}

impl Request {
    pub async fn read(socket: &mut (impl AsyncRead + Unpin)) -> Result<Self> {
        let mut bytes = Vec::with_capacity(4 * KIB);
        while bytes.len() < HEAD_BYTES {
            if !socket.read_buf(&mut bytes).await.is_ok_and(|count| count > 0) {
                return Err(Error::invalid("the request was cut off"));
            }
            if let Some(request) = Self::parse(&bytes)? {
                return Ok(request);
            }
        }
        Err(Error::too_large(format!("a request's head may have {} KiB", HEAD_BYTES / KIB)))
    }

    /// What the command is told once the host is reached.
    pub fn acceptance(&self) -> &'static [u8] {
        if self.is_connect { b"HTTP/1.1 200 Connection established\r\n\r\n" } else { b"" }
    }

    /// `None` if the head is not all there.
    fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        let mut headers = [httparse::EMPTY_HEADER; HEADERS];
        let mut head = httparse::Request::new(&mut headers);
        let parsed = head.parse(bytes).map_err(|cause| {
            Error::invalid(format!("this is an HTTP proxy, and got no HTTP: {cause}"))
        })?;
        let (httparse::Status::Complete(length), Some(method), Some(target), Some(version)) =
            (parsed, head.method, head.path, head.version)
        else {
            return Ok(None);
        };
        if method == "CONNECT" {
            let (host, port) = place(target, None)?;
            return Ok(Some(Self { host, port, onward: bytes[length..].into(), is_connect: true }));
        }

        let url =
            target.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("http"));
        let (_, url) = url.ok_or_else(|| {
            Error::invalid("this is a proxy: send it a whole http:// URL, or CONNECT for https")
        })?;
        let (authority, path) = url.split_at(url.find(['/', '?']).unwrap_or(url.len()));
        let authority = authority.rsplit('@').next().unwrap_or(authority);
        let (host, port) = place(authority, Some(80))?;

        // All that follows goes to this host unread, so a next request must come on a new connection.
        let is_upgrade =
            head.headers.iter().any(|header| header.name.eq_ignore_ascii_case("upgrade"));
        let connection = if is_upgrade { "close, upgrade" } else { "close" };
        let slash = if path.starts_with('/') { "" } else { "/" };
        let mut onward = format!("{method} {slash}{path} HTTP/1.{version}\r\nHost: {authority}\r\nConnection: {connection}\r\n").into_bytes();
        for header in head.headers.iter() {
            if !NOT_PASSED_ON.iter().any(|name| header.name.eq_ignore_ascii_case(name)) {
                onward.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        onward.extend([b"\r\n", &bytes[length..]].concat());
        Ok(Some(Self { host, port, onward, is_connect: false }))
    }
}

fn place(authority: &str, usual_port: Option<u16>) -> Result<(Host, u16)> {
    let (name, port) = match authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')) {
        Some((name, port)) => (name, port.parse().ok()),
        None => (authority, usual_port),
    };
    let bad = || Error::invalid(format!("{} is not HOST:PORT", quote(authority)));
    let address = name.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
    Ok((address.map_or_else(|_| Host::name(name), Host::address), port.ok_or_else(bad)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> (String, String) {
        let request = Request::parse(text.as_bytes()).unwrap().unwrap();
        (format!("{}:{}", request.host, request.port), String::from_utf8(request.onward).unwrap())
    }

    #[test]
    fn a_plain_request_goes_to_its_urls_host_whatever_its_headers_say() {
        let sent = "PUT http://me:pw@Example.org?q HTTP/1.1\r\nHost: other\r\nProxy-Connection: x\r\nA: b\r\n\r\nbody";
        let onward =
            "PUT /?q HTTP/1.1\r\nHost: Example.org\r\nConnection: close\r\nA: b\r\n\r\nbody";
        assert_eq!(parse(sent), ("example.org:80".into(), onward.into()));
        assert_eq!(parse("GET http://[::1]/ HTTP/1.0\r\n\r\n").0, "[::1]:80");
    }

    #[test]
    fn what_follows_a_connect_is_not_lost() {
        assert_eq!(
            parse("CONNECT [::1]:443 HTTP/1.1\r\n\r\nearly"),
            ("[::1]:443".into(), "early".into())
        );
    }

    #[test]
    fn anything_else_waits_or_is_refused() {
        assert_eq!(Request::parse(b"GET http://a/ HTTP/1.1\r\n"), Ok(None));
        for line in ["GET /", "GET https://a/", "CONNECT a", "CONNECT a:65536", "\u{16}\u{3}"] {
            assert!(
                Request::parse(format!("{line} HTTP/1.1\r\n\r\n").as_bytes()).is_err(),
                "{line}"
            );
        }
    }
}
