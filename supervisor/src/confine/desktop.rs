//! The desktop's servers, and the ways to them that the daemon's environment names.

use std::path::PathBuf;

use agentsd_runtime::desktop::{self, XAddress, XDisplay, under, variable};

#[derive(Clone, Copy)]
pub enum Server {
    X11,
    Wayland,
    SessionBus,
    /// PulseAudio, or PipeWire in its place.
    Sound,
}

/// Any of the paths may not exist yet.
#[derive(Debug, Default, PartialEq)]
pub struct Ways {
    pub sockets: Vec<PathBuf>,
    pub cookies: Vec<PathBuf>,
    /// Landlock can allow these only all together.
    pub abstract_sockets: bool,
    pub tcp_ports: Vec<u16>,
}

impl Ways {
    pub fn to(servers: &[Server]) -> Self {
        let mut ways = Self::default();
        for server in servers {
            match server {
                Server::X11 => ways.add_x11(),
                Server::Wayland => ways.sockets.extend(desktop::wayland_socket()),
                Server::SessionBus => match variable("DBUS_SESSION_BUS_ADDRESS") {
                    Some(addresses) => addresses.split(';').for_each(|it| ways.add_bus(it)),
                    None => ways.sockets.extend(under("XDG_RUNTIME_DIR", "bus")),
                },
                Server::Sound => ways.add_sound(),
            }
        }
        ways
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.sockets.iter().chain(&self.cookies)
    }

    fn add_x11(&mut self) {
        let Ok(Some(display)) = XDisplay::from_env() else { return };
        match display.address {
            XAddress::Socket(socket) => self.sockets.push(socket),
            XAddress::Port(port) => self.tcp_ports.push(port),
        }
        self.cookies.extend(desktop::x_cookie_file());
    }

    /// As in `unix:path=/run/user/1000/bus,guid=…`.
    fn add_bus(&mut self, address: &str) {
        let Some((transport, options)) = address.split_once(':') else { return };
        for (key, value) in options.split(',').filter_map(|option| option.split_once('=')) {
            let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
            match (transport, key) {
                ("unix", "path") => self.sockets.push((*value).into()),
                ("unix", "abstract") => self.abstract_sockets = true,
                ("tcp", "port") => self.tcp_ports.extend(value.parse::<u16>()),
                _ => {}
            }
        }
    }

    fn add_sound(&mut self) {
        self.sockets.extend(desktop::sound_socket());
        self.cookies.extend(desktop::sound_cookie_files());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_form_of_an_address() {
        let mut ways = Ways::default();
        for bus in ["unix:path=/a%20b/bus,guid=1", "unix:abstract=/c", "tcp:host=d,port=7", "x"] {
            ways.add_bus(bus);
        }
        let sockets = vec!["/a b/bus".into()];
        let tcp_ports = vec![7];
        assert_eq!(ways, Ways { sockets, cookies: vec![], abstract_sockets: true, tcp_ports });
    }
}
