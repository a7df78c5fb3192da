//! Certificates of a test's own, made by `openssl`.

use crate::{Site, skip};

/// The options for one that the certificate named `authority` signs.
pub const SIGNED: &str = "-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE";

/// Writes `NAME.pem` and `NAME.key` to the site. With nothing, the test should return: it has been
/// reported as skipped.
pub fn issue(site: &Site, name: &str, options: &str) -> Option<()> {
    let line = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
         -keyout {name}.key -out {name}.pem {options}"
    );
    let Ok(ran) = site.program("openssl").args(line.split_whitespace()).output() else {
        skip("TLS", "install the package openssl");
        return None;
    };
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    Some(())
}
