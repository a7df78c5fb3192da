//! Where the environment says that the desktop is. The drivers that connect to it and the supervisor
//! that confines them must agree on that.

use std::env;
use std::path::PathBuf;

use crate::{Error, Result, text};

const FIRST_X_PORT: u16 = 6000;

/// The X server that `DISPLAY` names.
#[derive(Debug, PartialEq)]
pub struct XDisplay {
    /// As it was given.
    pub name: String,
    pub address: XAddress,
    /// The name with its transport spelt out, so that a library tries no other.
    pub exact_name: String,
}

#[derive(Debug, PartialEq)]
pub enum XAddress {
    Socket(PathBuf),
    /// As under `ssh -X`.
    Port(u16),
}

impl XDisplay {
    /// `None` where `DISPLAY` is not set.
    pub fn from_env() -> Result<Option<Self>> {
        let Some(name) = variable("DISPLAY") else { return Ok(None) };
        Self::parse(name.trim()).map(Some).ok_or_else(|| {
            let name = text::quote(&name);
            Error::unavailable(format!("DISPLAY is {name}, and should be like `:0`"))
        })
    }

    fn parse(name: &str) -> Option<Self> {
        let (host, place) = name.rsplit_once(':')?;
        let (number, screen) = place.split_once('.').unwrap_or((place, "0"));
        let (number, screen): (u16, u16) = (number.parse().ok()?, screen.parse().ok()?);
        let (address, host) = if matches!(host, "" | "unix") || host.starts_with("unix/") {
            (XAddress::Socket(format!("/tmp/.X11-unix/X{number}").into()), "unix/")
        } else {
            (XAddress::Port(FIRST_X_PORT.checked_add(number)?), host)
        };
        Some(Self { name: name.into(), address, exact_name: format!("{host}:{number}.{screen}") })
    }

    /// Why a connection failed, and what to do about it.
    pub fn unreachable(&self, cause: impl std::fmt::Display) -> Error {
        let (name, cause) = (text::quote(&self.name), cause.to_string());
        let is_refusal = cause.to_lowercase().contains("auth") || cause.contains("COOKIE");
        Error::unavailable(match x_cookie_file().filter(|_| is_refusal) {
            Some(file) => format!(
                "the X server at {name} does not accept what is in {}; set XAUTHORITY to its \
                 cookie file in the daemon's environment",
                file.display()
            ),
            None => format!("no X server answers at {name}: {}", text::printable(cause.trim())),
        })
    }
}

pub fn x_cookie_file() -> Option<PathBuf> {
    env::var_os("XAUTHORITY").map(PathBuf::from).or_else(|| under("HOME", ".Xauthority"))
}

/// The socket of the compositor that `WAYLAND_DISPLAY` names.
pub fn wayland_socket() -> Option<PathBuf> {
    let folder = PathBuf::from(env::var_os("XDG_RUNTIME_DIR").unwrap_or_default());
    Some(folder.join(variable("WAYLAND_DISPLAY")?))
}

/// The socket of PulseAudio, or of PipeWire in its place.
pub fn sound_socket() -> Result<PathBuf> {
    if let Some(servers) = variable("PULSE_SERVER") {
        return first_sound_socket(&servers).ok_or_else(|| {
            Error::unavailable(format!(
                "PULSE_SERVER is {}, and only a local sound server is supported; write unix:PATH",
                text::quote(&servers)
            ))
        });
    }
    let socket = under("PULSE_RUNTIME_PATH", "native");
    socket.or_else(|| under("XDG_RUNTIME_DIR", "pulse/native")).ok_or_else(|| {
        Error::unavailable(
            "no sound server: the daemon has neither XDG_RUNTIME_DIR nor PULSE_SERVER; run it in a \
             desktop session with PipeWire or PulseAudio, or set PULSE_SERVER=unix:PATH",
        )
    })
}

/// Each address in the list may begin with a machine's id in braces.
fn first_sound_socket(servers: &str) -> Option<PathBuf> {
    servers.split_whitespace().find_map(|server| {
        let after_id = server.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let server = after_id.map_or(server, |(_, rest)| rest);
        server.strip_prefix("unix:").or(server.starts_with('/').then_some(server)).map(Into::into)
    })
}

/// In the order that they are tried.
pub fn sound_cookie_files() -> impl Iterator<Item = PathBuf> {
    let places = [
        path_in("PULSE_COOKIE"),
        under("XDG_CONFIG_HOME", "pulse/cookie"),
        under("HOME", ".config/pulse/cookie"),
        under("HOME", ".pulse-cookie"),
    ];
    places.into_iter().flatten()
}

/// A path in the folder that a variable names.
pub fn under(folder: &str, path: &str) -> Option<PathBuf> {
    Some(path_in(folder)?.join(path))
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// One that is empty counts as not set.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_sound_socket_in_each_spelling() {
        for servers in ["unix:/a/b", "/a/b", "{0f}unix:/a/b tcp:host", "tcp:host:4713 /a/b\n"] {
            assert_eq!(first_sound_socket(servers), Some("/a/b".into()), "{servers}");
        }
        assert_eq!(first_sound_socket("tcp:host"), None);
    }

    #[test]
    fn reads_each_form_of_a_display() {
        let socket = |number| XAddress::Socket(format!("/tmp/.X11-unix/X{number}").into());
        for (name, expected) in [
            (":0", Some((socket(0), "unix/:0.0"))),
            ("unix:12.1", Some((socket(12), "unix/:12.1"))),
            ("localhost:10.0", Some((XAddress::Port(6010), "localhost:10.0"))),
            ("localhost:60000", None),
            ("0", None),
            (":zero", None),
        ] {
            let parsed = XDisplay::parse(name).map(|it| (it.address, it.exact_name));
            assert_eq!(parsed, expected.map(|(address, exact)| (address, exact.to_owned())));
        }
    }
}
