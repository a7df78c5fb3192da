//! The text of the units.
//!
//! The files in `supervisor/systemd` are whole units for a program at [`PACKAGED`], and the package
//! ships the system's. Here they get the program's real path, and the installer's environment.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentsd_runtime::home::Home;

use super::Scope;

pub const SERVICE: &str = "agentsd.service";
pub const SOCKET: &str = "agentsd.socket";

/// The first line, by which a unit is known to be ours to overwrite or remove.
pub const MARK: &str = "# Written by `agentsd service install`.";

const PACKAGED: &str = "/usr/bin/agentsd";

pub fn socket(scope: Scope) -> String {
    marked(match scope {
        Scope::System => include_str!("../../../../systemd/system/agentsd.socket"),
        Scope::User => include_str!("../../../../systemd/user/agentsd.socket"),
    })
}

pub fn service(scope: Scope, program: &Path, home: &Home) -> String {
    let search = search_path(&std::env::var_os("PATH").unwrap_or_default());
    let mut variables = vec![("PATH", search.as_ref())];
    if scope == Scope::User {
        // The user's manager has not read the shell's profile, which may move the XDG folders.
        let folders = [("CONFIGURATION_DIRECTORY", &home.config), ("STATE_DIRECTORY", &home.state)];
        variables.extend(folders.map(|(name, place)| (name, place.parent().unwrap_or(place))));
    }
    render(scope, program, &variables)
}

fn render(scope: Scope, program: &Path, variables: &[(&str, &Path)]) -> String {
    let template = match scope {
        Scope::System => include_str!("../../../../systemd/system/agentsd.service"),
        Scope::User => include_str!("../../../../systemd/user/agentsd.service"),
    };
    let mut unit = String::new();
    for line in template.lines() {
        if line.starts_with("EnvironmentFile=") {
            for (name, value) in variables.iter().filter(|(_, value)| !value.as_os_str().is_empty())
            {
                let assignment = [name.as_bytes(), b"=", value.as_os_str().as_bytes()].concat();
                unit += &format!("Environment={}\n", word(&assignment));
            }
        }
        unit += &line.replacen(PACKAGED, &executable(program.as_os_str().as_bytes()), 1);
        unit.push('\n');
    }
    marked(&unit)
}

fn marked(unit: &str) -> String {
    format!("{MARK}\n# It overwrites this file, so make changes with `systemctl edit`.\n\n{unit}")
}

/// Less what means nothing to a service: relative folders, and those that systemd cannot name.
fn search_path(search: &OsStr) -> String {
    let folders = search.as_bytes().split(|&byte| byte == b':');
    let folders = folders.filter_map(|folder| str::from_utf8(folder).ok());
    folders.filter(|folder| folder.starts_with('/')).collect::<Vec<_>>().join(":")
}

/// The start of an `Exec` line. A leading `:` turns the expansion of variables off.
fn executable(path: &[u8]) -> String {
    let is_refused = |byte: &u8| byte.is_ascii_control() || b"\"'\\".contains(byte);
    if path.iter().any(is_refused) {
        // However they are escaped, systemd takes these only in an argument.
        return format!(r#":/bin/sh -c 'exec "$0" "$@"' {}"#, word(path));
    }
    format!("{}{}", if path.contains(&b'$') { ":" } else { "" }, word(path))
}

/// `text` as one word of a unit, in which nothing is a specifier, a separator or an escape.
fn word(text: &[u8]) -> String {
    let escaped = text.iter().map(|&byte| match byte {
        b'%' => "%%".to_owned(),
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\x{byte:02x}"),
    });
    let escaped: String = escaped.collect();
    let is_plain = text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-:=".contains(byte));
    if is_plain { escaped } else { format!("\"{escaped}\"") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_stays_one_word() {
        for (path, expected) in [
            ("/usr/bin/agentsd", "/usr/bin/agentsd"),
            ("/my apps/100%h", r#""/my apps/100%%h""#),
            ("/${HOME}/a", r#":"/${HOME}/a""#),
            ("/é", r#""/\xc3\xa9""#),
            ("/a\"\\\nUser=root", r#":/bin/sh -c 'exec "$0" "$@"' "/a\"\\\x0aUser=root""#),
        ] {
            assert_eq!(executable(path.as_bytes()), expected);
        }
    }

    #[test]
    fn a_value_adds_one_line_whatever_it_holds() {
        let lines = |variables: &[(&str, &Path)]| {
            render(Scope::System, "/a".as_ref(), variables).lines().count()
        };
        let value = Path::new("/usr/bin/agentsd\nUser=root\\");
        assert_eq!(lines(&[("PATH", value)]), lines(&[]) + 1);
        assert_eq!(lines(&[("PATH", "".as_ref())]), lines(&[]));
    }

    #[test]
    fn only_absolute_folders_are_searched() {
        assert_eq!(search_path(OsStr::from_bytes(b":/a:.:bin:/\xff:/b c:")), "/a:/b c");
    }
}
