//! One request: the agent's own, checked, or what a redirect has made of it.

use std::collections::BTreeMap;

use agentsd_runtime::syscalls::network::{DRIVERS_OWN_HEADERS, Request};
use agentsd_runtime::text::quote;
use agentsd_runtime::wire::limits::KIB;
use agentsd_runtime::{Error, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::decoder::ENCODINGS;
use crate::dial::Target;

const LONGEST_URL: usize = 32 * KIB;
const MOST_HEADERS: usize = 256;
const USER_AGENT: &str = concat!("agentsd/", env!("CARGO_PKG_VERSION"));

pub struct Hop {
    /// With no user or password.
    pub url: Url,
    /// Read from `uri`, so that what is checked is what is dialled.
    pub target: Target,
    uri: Uri,
    method: Method,
    headers: HeaderMap,
    body: Option<Bytes>,
    is_streamed: bool,
}

impl Hop {
    pub fn first(args: Request) -> Result<Self> {
        let bad = |cause| Error::invalid(format!("`url` {cause}"));
        let mut url = parse(None, &args.url).map_err(bad)?;
        let login = take_login(&mut url);
        let (uri, target) = locate(&url).map_err(bad)?;
        let (method, body) = (method(args.method)?, args.body.map(|body| Bytes::from(body.0)));
        let mut headers = headers(args.headers.unwrap_or_default(), &url)?;

        // A part of a compressed body cannot be unpacked.
        let encodings = if headers.contains_key(header::RANGE) { "identity" } else { ENCODINGS };
        for (name, value) in [
            (header::ACCEPT, Some(HeaderValue::from_static("*/*"))),
            (header::ACCEPT_ENCODING, Some(HeaderValue::from_static(encodings))),
            (header::AUTHORIZATION, login),
            (header::USER_AGENT, Some(HeaderValue::from_static(USER_AGENT))),
        ] {
            if let Some(value) = value {
                headers.entry(name).or_insert(value);
            }
        }
        Ok(Self { url, target, uri, method, headers, body, is_streamed: args.stream == Some(true) })
    }

    pub fn method(&self) -> &Method {
        &self.method
    }

    pub fn is_repeatable(&self) -> bool {
        matches!(self.method, Method::GET | Method::HEAD)
    }

    /// Whether it may go out again when the server may have had it already.
    pub fn may_be_resent(&self) -> bool {
        self.is_repeatable() && !self.is_streamed
    }

    pub fn is_secure(&self) -> bool {
        self.url.scheme() == "https"
    }

    /// Each of `secrets` takes the place of the agent's header of that name.
    pub fn to_request(&self, secrets: HeaderMap) -> hyper::Request<Full<Bytes>> {
        let body = self.body.clone().unwrap_or_default();
        let mut headers = self.headers.clone();
        headers.extend(secrets);
        // Many servers refuse these without a length, even when they are empty.
        if !body.is_empty() || matches!(self.method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(header::CONTENT_LENGTH, body.len().into());
        }
        let mut request = hyper::Request::new(Full::new(body));
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.uri.clone();
        *request.headers_mut() = headers;
        request
    }

    /// Becomes the next request, if the response is a redirect. The rules are those of Fetch.
    pub fn redirect(&mut self, status: StatusCode, headers: &HeaderMap) -> Result<bool> {
        let becomes_get = match status.as_u16() {
            301 | 302 => self.method == Method::POST,
            303 => self.method != Method::HEAD,
            307 | 308 => false,
            _ => return Ok(false),
        };
        let Some(location) = headers.get(header::LOCATION) else { return Ok(false) };
        let bad = |cause| Error::io(format!("{} redirects to a URL that {cause}", self.target));
        let location = String::from_utf8_lossy(location.as_bytes());
        let mut url = parse(Some(&self.url), &location).map_err(bad)?;
        let login = take_login(&mut url);
        (self.uri, self.target) = locate(&url).map_err(bad)?;

        if url.origin() != self.url.origin() {
            self.headers.remove(header::AUTHORIZATION);
            self.headers.remove(header::COOKIE);
        }
        self.headers.extend(login.map(|login| (header::AUTHORIZATION, login)));
        if becomes_get {
            (self.method, self.body) = (Method::GET, None);
            for name in ["encoding", "language", "location", "type"] {
                self.headers.remove(format!("content-{name}"));
            }
        }
        self.url = url;
        Ok(true)
    }
}

/// An error completes a sentence about the URL, and repeats none of it.
fn parse(base: Option<&Url>, text: &str) -> Result<Url, String> {
    if text.len() > LONGEST_URL {
        return Err(format!("is longer than {} KiB", LONGEST_URL / KIB));
    }
    // The parser would drop these in silence.
    if text.trim().contains(|c: char| c.is_ascii_control()) {
        return Err("holds a line break or other control character".to_owned());
    }
    match Url::options().base_url(base).parse(text) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
            Err("does not begin with `http://` or `https://`".to_owned())
        }
        Err(cause) => Err(format!("cannot be read: {cause}")),
    }
}

fn locate(url: &Url) -> Result<(Uri, Target), String> {
    let uri = url[..Position::AfterQuery].parse::<Uri>();
    let uri = uri.map_err(|cause| format!("cannot be sent: {cause}"))?;
    let target = Target::of(&uri).ok_or("has no valid host and port")?;
    Ok((uri, target))
}

/// Moves a URL's user and password into the value of an `Authorization` header.
fn take_login(url: &mut Url) -> Option<HeaderValue> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let login = BASE64_STANDARD.encode(percent_decode_str(&login).collect::<Vec<u8>>());
    url.set_username("").and(url.set_password(None)).ok()?;
    format!("Basic {login}").try_into().ok()
}

fn method(name: Option<String>) -> Result<Method> {
    let Some(name) = name else { return Ok(Method::GET) };
    match name.to_ascii_uppercase().parse::<Method>() {
        Err(_) => Err(Error::invalid(format!("`method` cannot be {}; try GET", quote(&name)))),
        Ok(Method::CONNECT) => Err(Error::invalid("for CONNECT, use network.open_conn")),
        Ok(method) if matches!(method.as_str(), "TRACE" | "TRACK") => Err(Error::invalid(format!(
            "`method` cannot be {method}, whose answer would show the request's credentials"
        ))),
        Ok(method) => Ok(method),
    }
}

fn headers(given: BTreeMap<String, String>, url: &Url) -> Result<HeaderMap> {
    if given.len() > MOST_HEADERS {
        return Err(Error::too_large(format!("a request may have {MOST_HEADERS} headers")));
    }
    let mut headers = HeaderMap::new();
    for (name, value) in given {
        let Ok(name) = HeaderName::try_from(&name) else {
            // What follows the first word may be a value.
            let word = quote(name.split([':', ' ']).next().unwrap_or_default());
            return Err(Error::invalid(format!(
                "`headers`: the name that begins {word} may hold only letters, digits and `-`"
            )));
        };
        let Ok(parsed) = HeaderValue::try_from(value.trim_matches([' ', '\t'])) else {
            return Err(Error::invalid(format!(
                "`headers`: the value of {} holds a line break or other control character",
                quote(name.as_str())
            )));
        };
        // A server that many share goes by `Host`, so another would lead past the grant.
        let host = &url[Position::BeforeHost..Position::AfterPort];
        if name == header::HOST && !parsed.as_bytes().eq_ignore_ascii_case(host.as_bytes()) {
            return Err(Error::invalid("`headers`: `host` differs from the URL's; leave it out"));
        }
        if !DRIVERS_OWN_HEADERS.contains(&name.as_str()) {
            headers.append(name, parsed);
        }
    }
    Ok(headers)
}
