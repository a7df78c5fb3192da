//! The AppArmor profile. The package ships the file in `supervisor/apparmor` as it is.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const PROFILE: &str = include_str!("../../../../apparmor/agentsd");
/// Where a package and the system service keep the program, as the profile lists them.
const USUAL_PLACES: &str = "usr/bin/agentsd,usr/local/bin/agentsd";

/// For `program` as well as for the usual places.
pub fn profile(program: &Path) -> String {
    let place = program.strip_prefix("/").unwrap_or(program).as_os_str().as_bytes();
    let literal = place.iter().map(|&byte| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) => char::from(byte).into(),
        _ => format!("\\x{byte:02x}"),
    });
    let place: String = literal.collect();
    if USUAL_PLACES.split(',').any(|usual| usual == place) {
        return PROFILE.to_owned();
    }
    PROFILE.replace(USUAL_PLACES, &format!("{USUAL_PLACES},{place}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_added_once_and_is_no_pattern() {
        assert_eq!(profile("/usr/bin/agentsd".as_ref()), PROFILE);
        let odd = profile("/a b/*,\"}\n".as_ref());
        assert!(odd.contains(r#"local/bin/agentsd,a\x20b/\x2a\x2c\x22\x7d\x0a}" flags"#), "{odd}");
    }
}
