//! An authority of the test's own, made by `openssl`.

use std::sync::Arc;

use agentsd_tests::{Site, skip};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

pub const TRUST: (&str, &str) = ("SSL_CERT_FILE", "$T/authority.pem");

pub struct Certificate(ServerConfig);

impl Certificate {
    /// For `localhost` and `127.0.0.1`, under the authority that [`TRUST`] names.
    pub fn issue(site: &Site) -> Option<Self> {
        let server = "-subj /CN=mock -CA authority.pem -CAkey authority.key \
                      -addext subjectAltName=DNS:localhost,IP:127.0.0.1 \
                      -addext basicConstraints=CA:FALSE";
        for (name, rest) in [("authority", "-subj /CN=authority"), ("server", server)] {
            let line = format!(
                "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
                 -keyout {name}.key -out {name}.pem {rest}"
            );
            let Ok(ran) = site.program("openssl").args(line.split_whitespace()).output() else {
                skip("TLS", "install the package openssl");
                return None;
            };
            assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        }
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
