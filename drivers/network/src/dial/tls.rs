//! TLS, under the machine's certificate authorities. They are read at the first handshake.

use std::io;
use std::sync::Arc;

use agentsd_runtime::hosts::Host;
use agentsd_runtime::{Error, Result};
use rustls::pki_types::ServerName;
use rustls::{CertificateError, ClientConfig, RootCertStore};
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;

use super::{Stream, Target};

const HTTP_2: &[u8] = b"h2";

/// The protocols that the peer may choose from.
#[derive(Clone, Copy)]
pub enum Offer {
    Nothing,
    Http,
}

/// Also says whether the peer chose HTTP/2.
pub async fn secure(stream: Stream, target: &Target, offer: Offer) -> Result<(Stream, bool)> {
    static CONFIG: OnceCell<ClientConfig> = OnceCell::const_new();
    let load = async || {
        let loaded = tokio::task::spawn_blocking(configure).await;
        loaded.map_err(|_| Error::internal("the driver panicked; see its log"))?
    };
    let mut config = CONFIG.get_or_try_init(load).await?.clone();
    if let Offer::Http = offer {
        config.alpn_protocols = vec![HTTP_2.into(), b"http/1.1".into()];
    }
    let name = match &target.host {
        &Host::Address(address) => ServerName::from(address),
        Host::Name(name) => ServerName::try_from(name.clone())
            .map_err(|_| Error::invalid(format!("no certificate can name {name}")))?,
    };
    let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
    let stream = stream.map_err(|cause| explain(target, cause))?;
    let is_http_2 = stream.get_ref().1.alpn_protocol() == Some(HTTP_2);
    Ok((Box::new(stream), is_http_2))
}

fn configure() -> Result<ClientConfig> {
    let (found, mut roots) = (rustls_native_certs::load_native_certs(), RootCertStore::empty());
    roots.add_parsable_certificates(found.certs);
    if roots.is_empty() {
        let cause = found.errors.first().map(|cause| format!(" ({cause})")).unwrap_or_default();
        return Err(Error::io(format!(
            "found no certificate authority{cause}; install the package ca-certificates, or set \
             the daemon's SSL_CERT_FILE to a PEM file"
        )));
    }
    #[expect(deprecated, reason = "only aws-lc has post-quantum keys, and it is a long C build")]
    let ring = rustls::crypto::ring::default_provider();
    let builder =
        ClientConfig::builder_with_provider(ring.into()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|cause| Error::internal(cause.to_string()))?;
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

fn explain(target: &Target, cause: io::Error) -> Error {
    match cause.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
            Error::io(format!(
                "the certificate of {target} is from an unknown authority; to trust it, add that \
                 authority to the machine's, or name it in the daemon's SSL_CERT_FILE"
            ))
        }
        Some(rustls::Error::InvalidMessage(_)) => {
            Error::io(format!("{target} does not speak TLS; try `http`, or `tcp`"))
        }
        _ => Error::from_io(format_args!("cannot begin TLS with {target}"), cause),
    }
}
