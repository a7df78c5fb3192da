//! The secrets of a grant. They are read for one hop and never enter the [`Hop`], so no redirect
//! can carry them on.

use std::os::unix::ffi::OsStrExt;

use agentsd_runtime::grant::Credential;
use agentsd_runtime::hosts::Pattern;
use agentsd_runtime::{Error, Result};
use hyper::HeaderMap;
use hyper::header::{HeaderName, HeaderValue};

use super::hop::Hop;
use crate::dial::Target;

/// `first` is where the agent sent the request.
pub fn headers(credentials: &[Credential], hop: &Hop, first: &Target) -> Result<HeaderMap> {
    let is_due = |credential: &&Credential| {
        let host = credential.host.parse::<Pattern>();
        host.is_ok_and(|host| is_due(&host, &hop.target, hop.is_secure(), first))
    };
    let mut headers = HeaderMap::new();
    for credential in credentials.iter().filter(is_due) {
        let (name, value) = header(credential)?;
        headers.entry(name).or_insert(value);
    }
    Ok(headers)
}

/// Unless the operator named the port, a secret crosses no network in the clear, and follows no
/// redirect to another service of the same machine.
fn is_due(host: &Pattern, target: &Target, is_secure: bool, first: &Target) -> bool {
    let is_private = is_secure || target.host.is_loopback();
    let is_meant = target == first || target.port == 443;
    host.has_one_owner()
        && host.matches(&target.host, target.port)
        && (host.port().is_some_and(|port| is_secure || port != 443) || is_private && is_meant)
}

fn header(credential: &Credential) -> Result<(HeaderName, HeaderValue)> {
    let Credential { host, header, prefix, env } = credential;
    let unusable = |cause: &str| {
        Error::unavailable(format!(
            "the credential for {host} {cause}; set {env} in the daemon's environment, and \
             restart the daemon"
        ))
    };
    let secret = std::env::var_os(env).unwrap_or_default();
    // An environment file often leaves a line end behind.
    let secret = secret.as_bytes().trim_ascii();
    if secret.is_empty() {
        return Err(unusable("is missing"));
    }
    let value = HeaderValue::from_bytes(&[prefix.as_bytes(), secret].concat());
    let mut value = value.map_err(|_| unusable("holds a line break"))?;
    value.set_sensitive(true);
    Ok((header.parse().map_err(|_| unusable("names no valid header"))?, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_goes_only_where_it_was_meant_to() {
        for (host, first, target, is_secure, expected) in [
            ("a.test", "a.test:443", "a.test:443", true, true),
            ("a.test", "a.test:8443", "a.test:8443", true, true),
            ("a.test", "a.test:80", "a.test:443", true, true),
            ("*.a.test", "b.test:443", "x.a.test:443", true, true),
            ("a.test:80", "a.test:80", "a.test:80", false, true),
            ("localhost", "localhost:81", "localhost:81", false, true),
            ("a.test", "a.test:80", "a.test:80", false, false),
            ("a.test", "a.test:443", "a.test:443", false, false),
            ("a.test:443", "a.test:443", "a.test:443", false, false),
            ("a.test", "a.test:443", "a.test:8443", true, false),
            ("a.test", "a.test:443", "x.a.test:443", true, false),
            ("*.a.test", "bada.test:443", "bada.test:443", true, false),
            ("localhost", "localhost:81", "localhost:82", false, false),
            ("*", "a.test:443", "a.test:443", true, false),
        ] {
            let [first, target] = [first, target].map(|text| Target::parse("", text).unwrap());
            let due = is_due(&host.parse().unwrap(), &target, is_secure, &first);
            assert_eq!(due, expected, "{host}: from {first} to {target}, secure: {is_secure}");
        }
    }
}
