//! The proxy that the daemon's environment names.

use std::env;

use agentsd_runtime::driver::Workers;
use agentsd_runtime::{Error, Result};
use bytes::Bytes;
use http_body_util::Empty;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, StatusCode, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;

use super::{Offer, Stream, Target, tls, unchecked};

pub struct Proxy {
    place: Target,
    is_secure: bool,
    pub authorization: Option<HeaderValue>,
}

impl Proxy {
    pub fn for_plain_http(target: &Target) -> Result<Option<Self>> {
        Self::choose("http", target)
    }

    pub fn for_tunnel(target: &Target) -> Result<Option<Self>> {
        Self::choose("https", target)
    }

    fn choose(scheme: &str, target: &Target) -> Result<Option<Self>> {
        let named = variable(&format!("{scheme}_proxy")).or_else(|| variable("all_proxy"));
        let Some((name, url)) = named.filter(|_| !is_exempt(target)) else { return Ok(None) };
        // The URL is not repeated, since it may hold a password.
        let chosen = parse(url).ok_or_else(|| {
            Error::unavailable(format!(
                "the daemon's {name} is not the URL of a proxy; write it as \
                 `http://[USER:PASSWORD@]HOST:PORT`, with the password percent-encoded, or unset it"
            ))
        })?;
        let (place, kind) = (Target::of(chosen.uri()), chosen.uri().scheme_str());
        let place = place.filter(|_| matches!(kind, Some("http" | "https")));
        // To a proxy on another machine, loopback would mean that machine.
        if target.host.is_loopback() && !place.as_ref().is_some_and(|it| it.host.is_loopback()) {
            return Ok(None);
        }
        let place = place.ok_or_else(|| {
            Error::unavailable(format!(
                "the daemon's proxy for {target} is not an HTTP proxy; set {name} to \
                 `http://HOST:PORT`, or add the host to NO_PROXY"
            ))
        })?;
        let authorization = chosen.basic_auth().cloned();
        Ok(Some(Self { place, is_secure: kind == Some("https"), authorization }))
    }

    pub async fn connect(&self, lookups: &Workers) -> Result<Stream> {
        let connect = async {
            let stream = unchecked(&self.place, lookups).await?;
            if !self.is_secure {
                return Ok(stream);
            }
            Ok(tls::secure(stream, &self.place, Offer::Nothing).await?.0)
        };
        connect.await.map_err(|error: Error| Error {
            message: format!("the daemon's proxy is out of reach: {}", error.message),
            ..error
        })
    }

    pub async fn tunnel(&self, target: &Target, lookups: &Workers) -> Result<Stream> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::io(format!("the proxy {} did not connect to {target}: {cause}", self.place))
        };
        let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
        if let Some(authorization) = &self.authorization {
            request = request.header(PROXY_AUTHORIZATION, authorization);
        }
        let request = request.body(Empty::<Bytes>::new()).map_err(|cause| failed(&cause))?;

        let stream = TokioIo::new(self.connect(lookups).await?);
        let shaken = hyper::client::conn::http1::handshake(stream).await;
        let (mut sender, connection) = shaken.map_err(|cause| failed(&cause))?;
        tokio::spawn(connection.with_upgrades());
        let response = sender.send_request(request).await.map_err(|cause| failed(&cause))?;
        match response.status() {
            status if status.is_success() => {
                let upgraded = hyper::upgrade::on(response).await;
                Ok(Box::new(TokioIo::new(upgraded.map_err(|cause| failed(&cause))?)))
            }
            status @ StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                Err(failed(&format!("{status}; check the user and password in HTTPS_PROXY")))
            }
            status => Err(failed(&status)),
        }
    }
}

/// The name and the value, in upper case or else in lower. An empty variable counts as unset.
fn variable(name: &str) -> Option<(String, String)> {
    [name.to_uppercase(), name.to_owned()].into_iter().find_map(|name| {
        let value = env::var_os(&name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then_some((name, value))
    })
}

/// A matcher takes a URL that it cannot read for no proxy at all, so it is asked about one variable
/// at a time.
fn parse(url: String) -> Option<Intercept> {
    let proxy = Matcher::builder().all(url).build().intercept(&Uri::from_static("http://any"))?;
    let place = proxy.uri().authority()?;
    let has_bad_port = place.port().is_none() && place.as_str() != place.host();
    (!has_bad_port).then_some(proxy)
}

fn is_exempt(target: &Target) -> bool {
    let Some((_, exempt)) = variable("no_proxy") else { return false };
    let matcher = Matcher::builder().all("http://any").no(exempt).build();
    format!("http://{target}").parse().is_ok_and(|uri| matcher.intercept(&uri).is_none())
}
