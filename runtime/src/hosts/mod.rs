//! The `hosts` of a grant: which names may be looked up, and which addresses may be dialled.
//!
//! A host must pass twice. It must match a pattern as it is written, before any look-up, since a
//! look-up itself carries data out. Then each address that it leads to must be public, or be named.

mod host;
mod pattern;

use std::net::SocketAddr;

pub use host::Host;
use host::{is_loopback, is_public};
pub use pattern::Pattern;

/// All the entries of a grant.
#[derive(Clone, Debug, PartialEq)]
pub struct Hosts {
    patterns: Vec<Pattern>,
    loopback_needs_port: bool,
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
            pattern.names(address) && pattern.port().map_or(!needs_port, |own| own == port)
        };
        is_public(address) || self.patterns.iter().any(names)
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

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
}
