//! Where the environment says that the server and its cookie are.

use std::env;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use agentsd_runtime::text::quote;
use agentsd_runtime::{Error, Result};

const COOKIE_BYTES: usize = 256;

pub fn socket() -> Result<PathBuf> {
    if let Some(servers) = path_in("PULSE_SERVER") {
        let servers = servers.to_string_lossy();
        return first_socket(&servers).ok_or_else(|| {
            Error::unavailable(format!(
                "PULSE_SERVER is {}, and only a local sound server is supported; write unix:PATH",
                quote(&servers)
            ))
        });
    }
    let folder = path_in("PULSE_RUNTIME_PATH");
    let folder = folder.or_else(|| Some(path_in("XDG_RUNTIME_DIR")?.join("pulse")));
    folder.map(|folder| folder.join("native")).ok_or_else(|| {
        Error::unavailable(
            "no sound server: the daemon has neither XDG_RUNTIME_DIR nor PULSE_SERVER; run it in a \
             desktop session with PipeWire or PulseAudio, or set PULSE_SERVER=unix:PATH",
        )
    })
}

/// Blocks. With no cookie it gives zeros: PipeWire wants none, nor does PulseAudio of its own user.
pub fn cookie() -> Vec<u8> {
    let places = [
        path_in("PULSE_COOKIE"),
        path_in("XDG_CONFIG_HOME").map(|folder| folder.join("pulse/cookie")),
        path_in("HOME").map(|home| home.join(".config/pulse/cookie")),
        path_in("HOME").map(|home| home.join(".pulse-cookie")),
    ];
    let read = |path| {
        let mut cookie = [0; COOKIE_BYTES];
        File::open(path).ok()?.read_exact(&mut cookie).ok().map(|()| cookie)
    };
    places.into_iter().flatten().find_map(read).unwrap_or([0; COOKIE_BYTES]).into()
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Each address in the list may begin with a machine's id in braces.
fn first_socket(servers: &str) -> Option<PathBuf> {
    servers.split_whitespace().find_map(|server| {
        let after_id = server.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let server = after_id.map_or(server, |(_, rest)| rest);
        server.strip_prefix("unix:").or(server.starts_with('/').then_some(server)).map(Into::into)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_socket_in_each_spelling() {
        for servers in ["unix:/a/b", "/a/b", "{0f}unix:/a/b tcp:host", "tcp:host:4713 /a/b\n"] {
            assert_eq!(first_socket(servers), Some("/a/b".into()), "{servers}");
        }
        assert_eq!(first_socket("tcp:host"), None);
    }
}
