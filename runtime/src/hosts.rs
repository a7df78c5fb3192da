//! The `hosts` of a grant: which names may be looked up, and which addresses may be dialled.
//!
//! A host must pass twice. It must match a pattern as it is written, before any look-up, since a
//! look-up itself carries data out. Then each address that it leads to must be public, or be named.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

const FORMS: &str = "write it like `api.example.com`, `\"*.example.org\"`, `\"127.0.0.1:5432\"`, \
                     `\"[::1]:80\"` or `10.0.0.0/8`";

/// The IPv4 networks that lead to this machine, to its neighbours, or to many at once.
const PRIVATE: [(Ipv4Addr, u32); 10] = [
    (Ipv4Addr::new(0, 0, 0, 0), 8),
    (Ipv4Addr::new(10, 0, 0, 0), 8),
    (Ipv4Addr::new(100, 64, 0, 0), 10),
    (Ipv4Addr::new(127, 0, 0, 0), 8),
    (Ipv4Addr::new(169, 254, 0, 0), 16),
    (Ipv4Addr::new(172, 16, 0, 0), 12),
    (Ipv4Addr::new(192, 0, 0, 0), 24),
    (Ipv4Addr::new(192, 168, 0, 0), 16),
    (Ipv4Addr::new(198, 18, 0, 0), 15),
    (Ipv4Addr::new(224, 0, 0, 0), 3),
];

/// A host as a caller names it, in the one spelling that patterns are compared with.
#[derive(Clone, Debug, PartialEq)]
pub enum Host {
    Name(String),
    Address(IpAddr),
}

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

/// All the entries of a grant.
#[derive(Clone, Debug, PartialEq)]
pub struct Hosts {
    patterns: Vec<Pattern>,
    loopback_needs_port: bool,
}

impl Host {
    /// `name` is ASCII, as a URL parser leaves it.
    pub fn name(name: &str) -> Self {
        Self::Name(name.strip_suffix('.').unwrap_or(name).to_ascii_lowercase())
    }

    pub fn address(address: impl Into<IpAddr>) -> Self {
        Self::Address(address.into().to_canonical())
    }

    /// Whether it means this machine, with no need to ask a resolver (RFC 6761).
    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost" || name.ends_with(".localhost"),
            Self::Address(address) => is_loopback(*address),
        }
    }

    fn is_localhost(&self) -> bool {
        matches!(self, Self::Name(name) if name == "localhost")
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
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

    fn covers(&self, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
    }

    /// Whether it names the address itself, as a name or a wildcard does not.
    fn names(&self, address: IpAddr) -> bool {
        match &self.place {
            &Place::Exactly(Host::Address(named)) => named == address,
            Place::Exactly(host) => host.is_localhost() && address.is_loopback(),
            &Place::Network(base, bits) => is_within(address, base, bits),
            Place::Anywhere | Place::Beneath(_) => false,
        }
    }

    fn names_localhost(&self) -> bool {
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

impl Hosts {
    /// An entry that cannot be parsed grants nothing.
    pub fn new(entries: &[String]) -> Self {
        let patterns = entries.iter().filter_map(|entry| entry.parse().ok()).collect();
        Self { patterns, loopback_needs_port: false }
    }

    /// As they hold for a command, which has a loopback of its own: it reaches the machine's only
    /// on a port that is named.
    #[must_use]
    pub fn for_commands(self) -> Self {
        Self { loopback_needs_port: true, ..self }
    }

    /// The ports that are named for `localhost`, `127.0.0.1` or `::1`, in order.
    pub fn loopback_ports(&self) -> Vec<u16> {
        let named = self.patterns.iter().filter(|pattern| pattern.names_localhost());
        let mut ports: Vec<u16> = named.filter_map(Pattern::port).collect();
        ports.sort_unstable();
        ports.dedup();
        ports
    }

    /// The first test. A name that passes may be looked up.
    pub fn allows_host(&self, host: &Host, port: u16) -> bool {
        self.patterns.iter().filter(|pattern| pattern.covers(port)).any(|pattern| {
            pattern.matches(host, port)
                || matches!(*host, Host::Address(address) if pattern.names(address))
                || host.is_localhost() && pattern.names_localhost()
        })
    }

    /// The second test, for each address of a host that has passed the first.
    pub fn allows_address(&self, address: SocketAddr) -> bool {
        let (address, port) = (address.ip().to_canonical(), address.port());
        let needs_port = self.loopback_needs_port && is_loopback(address);
        let names = |pattern: &Pattern| {
            pattern.names(address) && pattern.port.map_or(!needs_port, |own| own == port)
        };
        is_public(address) || self.patterns.iter().any(names)
    }
}

/// Linux takes the unspecified address for loopback too.
fn is_loopback(address: IpAddr) -> bool {
    address.is_loopback() || address.is_unspecified()
}

fn is_public(address: IpAddr) -> bool {
    let IpAddr::V6(address) = address else {
        return !PRIVATE.iter().any(|&(base, bits)| is_within(address, base.into(), bits));
    };
    let carried = |high: u16, low: u16| Ipv4Addr::from(u32::from(high) << 16 | u32::from(low));
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they carry. Teredo hides its own.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public(carried(high, low).into())
        }
        [0x2001, 0, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

fn is_within(address: IpAddr, base: IpAddr, bits: u32) -> bool {
    match (address, base) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= bits,
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= bits,
        _ => false,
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

    fn hosts(entries: &str) -> Hosts {
        let entries: Vec<String> = entries.split_whitespace().map(Into::into).collect();
        let hosts = Hosts::new(&entries);
        assert_eq!(hosts.patterns.len(), entries.len(), "{entries:?}");
        hosts
    }

    fn at(address: &str, port: u16) -> SocketAddr {
        SocketAddr::new(address.parse().unwrap(), port)
    }

    #[test]
    fn a_host_must_match_by_whole_labels_and_by_port() {
        for (entries, host, port, expected) in [
            ("*.example.org", "a.example.org", 443, true),
            ("*.example.org", "a.b.EXAMPLE.org.", 1, true),
            ("*.example.org", "badexample.org", 443, false),
            ("*.example.org", "example.org", 443, false),
            ("*.example.org", "a.example.org.evil.test", 443, false),
            ("Example.org.", "example.org", 443, true),
            ("example.org", "a.example.org", 443, false),
            ("example.org:443", "example.org", 80, false),
            ("*:443", "anything.test", 443, true),
            ("*:443", "anything.test", 22, false),
            ("localhost", "127.0.0.1", 80, true),
            ("localhost:80", "::1", 80, true),
            ("localhost", "a.localhost", 80, false),
            ("127.0.0.1:80", "localhost", 80, true),
            ("127.0.0.1:80", "::ffff:127.0.0.1", 80, true),
            ("127.0.0.1", "127.0.0.2", 80, false),
            ("10.0.0.0/8:22", "10.255.0.1", 22, true),
            ("10.0.0.0/8", "11.0.0.1", 22, false),
            ("10.0.0.0/8", "intranet.test", 22, false),
            ("fd00::/8:22", "fd12::1", 22, true),
            ("[fd00::1]:22", "fd00::1", 23, false),
            ("fd00::1", "fd00::1", 23, true),
            ("", "example.org", 443, false),
        ] {
            let host = host.parse::<IpAddr>().map_or_else(|_| Host::name(host), Host::address);
            assert_eq!(hosts(entries).allows_host(&host, port), expected, "{entries}: {host}");
        }
    }

    #[test]
    fn a_name_or_a_wildcard_reaches_only_public_addresses() {
        let wide = hosts("* *.example.org example.org *.localhost");
        let private = "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.127.255.255 127.0.0.1 127.9.9.9 \
            169.254.0.1 172.16.0.1 172.31.255.255 192.0.0.1 192.168.1.1 198.19.0.1 224.0.0.1 \
            255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 \
            2002:7f00:1::1 2001::1 fc00::1 fd00::1 fe80::1 fec0::1 ff02::1";
        for address in private.split_whitespace() {
            assert!(!wide.allows_address(at(address, 80)), "{address}");
            assert!(hosts(address).allows_address(at(address, 80)), "{address}, once named");
        }
        let public = "9.255.255.255 100.128.0.0 172.15.255.255 172.32.0.0 203.0.113.1 \
            ::ffff:203.0.113.1 64:ff9b::203.0.113.1 2002:cb00:7101::1 2001:db8::1";
        for address in public.split_whitespace() {
            assert!(wide.allows_address(at(address, 80)), "{address}");
        }
        assert!(!hosts("* 10.0.0.1:80").allows_address(at("10.0.0.1", 81)));
        assert!(!hosts("* localhost").allows_address(at("10.0.0.1", 80)));
    }

    #[test]
    fn a_command_reaches_loopback_only_on_a_named_port() {
        let hosts = hosts("localhost 0.0.0.0/0 127.0.0.1:9 [::1]:7 localhost:9 *:5 a.test:6");
        let hosts = hosts.for_commands();
        assert_eq!(hosts.loopback_ports(), [7, 9]);
        assert!(hosts.allows_address(at("127.0.0.1", 9)));
        assert!(hosts.allows_address(at("10.0.0.1", 5)));
        for address in ["127.0.0.1", "::1", "::ffff:127.0.0.1", "0.0.0.0"] {
            assert!(!hosts.allows_address(at(address, 5)), "{address}");
        }
    }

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
