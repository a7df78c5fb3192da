//! An authority of the test's own.

use std::sync::Arc;

use agentsd_tests::Site;
use agentsd_tests::certificates::{SIGNED, issue};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

pub const TRUST: (&str, &str) = ("SSL_CERT_FILE", "$T/authority.pem");

pub struct Certificate(ServerConfig);

impl Certificate {
    /// For `localhost` and `127.0.0.1`, under the authority that [`TRUST`] names.
    pub fn issue(site: &Site) -> Option<Self> {
        let names = "subjectAltName=DNS:localhost,IP:127.0.0.1";
        issue(site, "authority", "-subj /CN=authority")?;
        issue(site, "server", &format!("-subj /CN=mock -addext {names} {SIGNED}"))?;
        let chain = vec![CertificateDer::from_pem_file(site.path("server.pem")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(site.path("server.key")).unwrap();
        #[expect(deprecated, reason = "the other way needs the provider, which is deprecated too")]
        let config = ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key);
        Some(Self(config.unwrap()))
    }

    /// For a server that speaks `protocol`, if the client offers any.
    pub fn acceptor(&self, protocol: &str) -> TlsAcceptor {
        let mut config = self.0.clone();
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }
}
