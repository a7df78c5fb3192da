//! A host and a port. It is all that a message ever says of a URL, whose other parts may be secret.

use std::fmt;

use agentsd_runtime::hosts::Host;
use agentsd_runtime::{Error, Result};
use hyper::Uri;

const LONGEST_NAME: usize = 253;

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub host: Host,
    pub port: u16,
}

impl Target {
    /// `HOST:PORT`, from the argument of that name.
    pub fn parse(argument: &str, text: &str) -> Result<Self> {
        let parts = text.rsplit_once(':');
        parts.and_then(|(host, port)| Self::new(host, port.parse().ok()?)).ok_or_else(|| {
            Error::invalid(format!(
                "`{argument}` must be HOST:PORT, such as `example.org:443` or `[::1]:8080`"
            ))
        })
    }

    pub fn of(uri: &Uri) -> Option<Self> {
        let usual = if uri.scheme_str() == Some("https") { 443 } else { 80 };
        Self::new(uri.host()?, uri.port_u16().unwrap_or(usual))
    }

    /// Reads the host as a browser does, so `0x7f.1` is an address, and never passes for a name.
    fn new(host: &str, port: u16) -> Option<Self> {
        // Converting an international name takes the square of its length.
        let host = Some(host).filter(|host| host.len() <= 4 * LONGEST_NAME)?;
        let host = match url::Host::parse(host).ok()? {
            url::Host::Domain(name) => Host::name(&name),
            url::Host::Ipv4(address) => Host::address(address),
            url::Host::Ipv6(address) => Host::address(address),
        };
        let is_label = |label: &str| {
            !label.is_empty()
                && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
        };
        let is_sound = match &host {
            Host::Name(name) => name.len() <= LONGEST_NAME && name.split('.').all(is_label),
            Host::Address(_) => true,
        };
        (is_sound && port > 0).then_some(Self { host, port })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_has_one_spelling() {
        for (text, expected) in [
            ("Example.ORG.:443", Some("example.org:443")),
            ("bücher.test:1", Some("xn--bcher-kva.test:1")),
            ("2130706433:1", Some("127.0.0.1:1")),
            ("0x7f.1:1", Some("127.0.0.1:1")),
            ("[::ffff:7f00:1]:1", Some("127.0.0.1:1")),
            ("[0::1]:1", Some("[::1]:1")),
            ("127.0.0.1..:1", None),
            ("a.test\0.example.org:1", None),
            ("a.test/.example.org:1", None),
            ("a@example.org:1", None),
            ("::1:1", None),
            ("example.org", None),
            ("example.org:0", None),
        ] {
            let target = Target::parse("addr", text).ok().map(|target| target.to_string());
            assert_eq!(target.as_deref(), expected, "{text}");
        }
    }
}
