//! The proxy that the daemon's environment names.

use std::sync::LazyLock;

use agentsd_runtime::driver::Workers;
use agentsd_runtime::{Error, Result};
use bytes::Bytes;
use http_body_util::Empty;
use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, StatusCode, Uri};
use hyper_util::client::proxy::matcher::Matcher;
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
        static ENVIRONMENT: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);
        let uri = format!("{scheme}://{target}").parse::<Uri>().ok();
        let Some(chosen) = uri.and_then(|uri| ENVIRONMENT.intercept(&uri)) else { return Ok(None) };
        let (place, kind) = (Target::of(chosen.uri()), chosen.uri().scheme_str());
        let place = place.filter(|_| matches!(kind, Some("http" | "https")));
        // To a proxy on another machine, loopback would mean that machine.
        if target.host.is_loopback() && !place.as_ref().is_some_and(|it| it.host.is_loopback()) {
            return Ok(None);
        }
        let place = place.ok_or_else(|| {
            Error::unavailable(format!(
                "the daemon's proxy for {target} is not an HTTP proxy; set {}_PROXY to \
                 `http://HOST:PORT`, or add the host to NO_PROXY",
                scheme.to_uppercase()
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
