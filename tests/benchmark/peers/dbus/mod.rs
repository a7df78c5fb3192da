//! dbus-broker, with a policy that allows everything, between a client and a service.
//!
//! Both frame their own messages, as our client does: a D-Bus library would add its own time to the
//! broker's.

mod message;

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use message::{
    DESTINATION, Header, METHOD_CALL, METHOD_RETURN, REPLY_SERIAL, SENDER, SIGNAL, find_field,
    method_call, string,
};
use tempfile::TempDir;

use super::ANSWER;
use crate::caller::Caller;
use crate::link::Link;
use crate::programs::{Dialogue, Server, find};

pub const NAME: &str = "dbus-broker";
pub(super) const SERVICE: &str = "dbus-service";

const POLICY: &str = r#"<busconfig><policy context="default">
  <allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
</policy></busconfig>"#;
/// The launcher takes its socket as systemd would pass it.
const LAUNCH: &str = "LISTEN_PID=$$ LISTEN_FDS=1 \
    exec /usr/bin/dbus-broker-launch --scope user --config-file bus.conf 3<&0";

const BROKER: &str = "org.freedesktop.DBus";
const CLOCK: &str = "org.example.Clock";

pub struct Bus {
    client: Peer,
    call: Vec<u8>,
    _service: Dialogue,
    _broker: Server,
    _journal: UnixDatagram,
}

impl Bus {
    pub fn start() -> Result<Self> {
        let folder = TempDir::new()?;
        let [bus, journal] = ["bus", "journal"].map(|name| folder.path().join(name));
        fs::write(folder.path().join("bus.conf"), POLICY)?;

        // The launcher wants a journal, and the broker in /usr/bin. A mount namespace gives it both.
        let mut command = Command::new(find("bwrap", "bubblewrap")?);
        command.args(["--dev-bind", "/", "/", "--tmpfs", "/run", "--tmpfs", "/usr/bin"]);
        command.arg("--bind").arg(&journal).arg("/run/systemd/journal/socket");
        for (program, package) in [(NAME, NAME), ("dbus-broker-launch", NAME), ("sh", "dash")] {
            command
                .arg("--ro-bind")
                .arg(find(program, package)?)
                .arg(format!("/usr/bin/{program}"));
        }
        command.args(["/usr/bin/sh", "-c", LAUNCH]).env_clear();
        command.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", bus.display()));
        command.stdin(OwnedFd::from(UnixListener::bind(&bus)?));
        let journal = UnixDatagram::bind(journal)?;
        let mut broker = Server::start(folder, &mut command)?;
        // With its copy of the socket, or a client would wait for ever on a launcher that failed.
        drop(command);

        let client = broker.until_ready(|| Peer::connect(&bus))?;
        let (service, call) = (super::start_service(SERVICE, &bus)?, method_call(CLOCK, "Now"));
        let call = call.with_body("", &[]);
        Ok(Self { client, call, _service: service, _broker: broker, _journal: journal })
    }
}

impl Caller for Bus {
    fn send(&mut self) {
        self.client.send(&self.call);
    }

    fn receive(&mut self) -> Result<()> {
        self.client.receive_return()
    }
}

pub(super) fn serve(bus: &str) -> Result<()> {
    let mut service = Peer::connect(bus.as_ref())?;
    let mut name_and_flags = string(CLOCK);
    name_and_flags.resize(name_and_flags.len().next_multiple_of(4) + 4, 0);
    service.send(&method_call(BROKER, "RequestName").with_body("su", &name_and_flags));
    service.receive_return()?;
    super::say_ready()?;

    let answer = string(ANSWER);
    while let Ok((kind, serial)) = service.receive() {
        if kind == METHOD_CALL {
            let reply = Header::new(METHOD_RETURN)
                .field(REPLY_SERIAL, b'u', &serial.to_le_bytes())
                .field(DESTINATION, b's', find_field(service.link.received(), SENDER)?);
            service.send(&reply.with_body("s", &answer));
        }
    }
    Ok(())
}

struct Peer {
    link: Link,
    serial: u32,
}

impl Peer {
    fn connect(bus: &Path) -> Result<Self> {
        let mut link = Link::over(UnixStream::connect(bus)?);
        link.queue(&[b"\0AUTH EXTERNAL\r\nDATA\r\nBEGIN\r\n"]);
        ensure!(link.line()? == "DATA" && link.line()?.starts_with("OK"), "the bus refused us");
        let mut peer = Self { link, serial: 0 };
        peer.send(&method_call(BROKER, "Hello").with_body("", &[]));
        peer.receive_return().map(|()| peer)
    }

    fn send(&mut self, message: &[u8]) {
        self.serial += 1;
        self.link.queue(&[&message[..8], &self.serial.to_le_bytes(), &message[12..]]);
    }

    /// The kind and the serial of the next message.
    fn receive(&mut self) -> Result<(u8, u32)> {
        let [_, kind, _, _] = self.link.array()?;
        let mut number = || self.link.array().map(u32::from_le_bytes);
        let (body, serial, fields) = (number()?, number()?, number()?);
        self.link.bytes((fields.next_multiple_of(8) + body).try_into()?)?;
        Ok((kind, serial))
    }

    fn receive_return(&mut self) -> Result<()> {
        loop {
            match self.receive()?.0 {
                METHOD_RETURN => return Ok(()),
                SIGNAL => {}
                _ => bail!("the bus said {:?}", String::from_utf8_lossy(self.link.received())),
            }
        }
    }
}
