//! How an entry of `hosts` is written, and what it matches.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use super::host::{Host, is_within};

const FORMS: &str = "write it like `api.example.com`, `\"*.example.org\"`, `\"127.0.0.1:5432\"`, \
                     `\"[::1]:80\"` or `10.0.0.0/8`";

/// One entry of `hosts`. With no port, it covers every port.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    place: Place,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Place {
    Anywhere,
    Exactly(Host),
    /// The names that end so, dot included.
    Beneath(String),
    Network(IpAddr, u32),
}

impl Pattern {
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    /// Whether it is one host, or the names beneath one.
    pub fn has_one_owner(&self) -> bool {
        matches!(self.place, Place::Exactly(_) | Place::Beneath(_))
    }

    pub fn matches(&self, host: &Host, port: u16) -> bool {
        self.covers(port)
            && match (&self.place, host) {
                (Place::Anywhere, _) => true,
                (Place::Exactly(named), _) => named == host,
                (Place::Beneath(end), Host::Name(name)) => name.ends_with(end),
                (&Place::Network(base, bits), &Host::Address(address)) => {
                    is_within(address, base, bits)
                }
                _ => false,
            }
    }

    pub(super) fn covers(&self, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
    }

    /// Whether it names the address itself, as a name or a wildcard does not.
    pub(super) fn names(&self, address: IpAddr) -> bool {
        match &self.place {
            &Place::Exactly(Host::Address(named)) => named == address,
            Place::Exactly(host) => host.is_localhost() && address.is_loopback(),
            &Place::Network(base, bits) => is_within(address, base, bits),
            Place::Anywhere | Place::Beneath(_) => false,
        }
    }

    pub(super) fn names_localhost(&self) -> bool {
        self.names(Ipv4Addr::LOCALHOST.into()) || self.names(Ipv6Addr::LOCALHOST.into())
    }
}

/// The error gives the cure, and none of the text, which may be a URL with a password in it.
impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains("://") || text.contains(['@', '?']) {
            return Err(format!("expected a host, found a URL; {FORMS}"));
        }
        if !text.is_ascii() {
            return Err("write an international name in its `xn--` form".to_owned());
        }
        // The colons of an IPv6 address lie before its `]` or `/`, or else there is no port.
        let tail = text.rsplit([']', '/']).next().unwrap_or(text);
        let (place, port) = match text.rsplit_once(':') {
            Some((place, port)) if tail.matches(':').count() == 1 => {
                let port = port.parse().ok().filter(|&port| port > 0);
                (place, Some(port.ok_or("expected a port from 1 to 65535 after the colon")?))
            }
            _ => (text, None),
        };
        let place = Place::parse(place).ok_or_else(|| format!("this is not a host; {FORMS}"))?;
        Ok(Self { place, port })
    }
}

impl Place {
    fn parse(text: &str) -> Option<Self> {
        let address = |text: &str| match text.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']')?.parse().ok().map(IpAddr::V6),
            None => text.parse().ok(),
        };
        if let Some((base, bits)) = text.split_once('/') {
            let (base, bits) = (address(base)?, bits.parse().ok()?);
            return (bits <= if base.is_ipv4() { 32 } else { 128 })
                .then_some(Self::Network(base, bits));
        }
        if let Some(address) = address(text) {
            return Some(Self::Exactly(Host::address(address)));
        }
        match text.strip_prefix("*.") {
            Some(name) => is_name(name).then(|| Self::Beneath(format!(".{}", Host::name(name)))),
            None if text == "*" => Some(Self::Anywhere),
            None => is_name(text).then(|| Self::Exactly(Host::name(text))),
        }
    }
}

/// A name that ends in a number is a mistyped address.
fn is_name(text: &str) -> bool {
    let name = text.strip_suffix('.').unwrap_or(text);
    let is_label = |label: &str| {
        (1..64).contains(&label.len())
            && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let is_number = |label: &str| label.bytes().all(|byte| byte.is_ascii_digit());
    name.len() < 254
        && name.split('.').all(is_label)
        && !name.rsplit('.').next().is_some_and(is_number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_pattern_is_refused_and_not_repeated() {
        let bad = "https://me:secret@a.test me:secret@a.test a.test/secret a.test:secret a.test:0 \
            a.test:65536 a.test: *a.test a.*.test *. a..test 10.0.0 10.0.0.256 10.0.0.0/33 [::1 \
            [10.0.0.1] :80 bücher.test";
        for text in bad.split_whitespace().chain(["", "a b"]) {
            let cause = text.parse::<Pattern>().expect_err(text);
            assert!(!cause.contains("secret"), "{cause}");
        }
    }
}
