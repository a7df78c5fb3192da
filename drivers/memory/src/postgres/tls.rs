//! libpq's `sslmode`, `sslrootcert`, `sslcert` and `sslkey`, on rustls.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agentsd_runtime::{Error, Result, text};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

/// The `sslrootcert` that stands for the machine's own authorities.
const SYSTEM: &str = "system";

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Default)]
pub struct Tls {
    pub mode: Option<Mode>,
    pub roots: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl Mode {
    pub fn named(name: &str) -> Result<Self, String> {
        let modes = [
            ("disable", Self::Disable),
            ("allow", Self::Allow),
            ("prefer", Self::Prefer),
            ("require", Self::Require),
            ("verify-ca", Self::VerifyCa),
            ("verify-full", Self::VerifyFull),
        ];
        modes.iter().find_map(|&(known, mode)| (known == name).then_some(mode)).ok_or_else(|| {
            format!("its `sslmode` is unknown; {}", text::suggest(name, modes.map(|it| it.0)))
        })
    }
}

impl Tls {
    pub fn files(&self) -> Vec<PathBuf> {
        let roots = self.root_file().map(Path::to_owned);
        [roots, self.certificate.clone(), self.key.clone()].into_iter().flatten().collect()
    }

    /// How to connect, and how to try again if that fails.
    pub fn attempts(&self) -> (SslMode, Option<SslMode>) {
        match self.mode() {
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Require)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        }
    }

    /// Blocks.
    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        #[expect(
            deprecated,
            reason = "only aws-lc has post-quantum keys, and it is a long C build"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier = Verifier {
            trust: self.trust()?,
            checks_name: self.mode() == Mode::VerifyFull,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|cause| Error::internal(format!("cannot set up TLS: {cause}")))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let secret = PrivateKeyDer::from_pem_file(key).map_err(unusable("sslkey", key))?;
                let chain = certificates("sslcert", certificate)?;
                builder.with_client_auth_cert(chain, secret).map_err(unusable("sslkey", key))?
            }
            _ => {
                return Err(Error::invalid(
                    "the URL needs both `sslcert` and `sslkey`, or neither",
                ));
            }
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn mode(&self) -> Mode {
        self.mode.unwrap_or(if self.names_system() { Mode::VerifyFull } else { Mode::Prefer })
    }

    fn names_system(&self) -> bool {
        self.roots.as_deref() == Some(SYSTEM.as_ref())
    }

    fn root_file(&self) -> Option<&Path> {
        self.roots.as_deref().filter(|_| !self.names_system())
    }

    fn trust(&self) -> Result<Option<Trust>> {
        let certificates = match (self.mode(), self.root_file()) {
            (Mode::Disable, _) => return Ok(None),
            (_, Some(file)) => certificates("sslrootcert", file)?,
            (Mode::VerifyFull, None) => rustls_native_certs::load_native_certs().certs,
            // Anyone can have a certificate from a public authority.
            (mode, None) if mode == Mode::VerifyCa || self.names_system() => {
                return Err(Error::invalid(
                    "the machine's authorities vouch only for names; in the URL, give \
                     `sslmode=verify-full`, or the server's authority as `sslrootcert=FILE`",
                ));
            }
            (_, None) => return Ok(None),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Ok(Some(Trust { roots, certificates }))
    }
}

fn certificates(option: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    let found = found.map_err(unusable(option, file))?;
    if found.is_empty() {
        Err(unusable(option, file)("it holds no PEM certificate"))
    } else {
        Ok(found)
    }
}

fn unusable<Cause: Display>(option: &str, file: &Path) -> impl FnOnce(Cause) -> Error {
    move |cause| {
        Error::invalid(format!("cannot use {}, the URL's `{option}`: {cause}", file.display()))
    }
}

#[derive(Debug)]
struct Trust {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

#[derive(Debug)]
struct Verifier {
    trust: Option<Trust>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(Trust { roots, certificates }) = &self.trust {
            let (parsed, algorithms) = (ParsedCertificate::try_from(shown)?, self.algorithms.all);
            // A self-signed server is its own authority, which a chain may not end in.
            if !certificates.contains(shown) {
                verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms)?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
