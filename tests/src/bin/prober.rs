//! A driver that tries what it is told to, and says how that went. It serves the family that its
//! file is named after, so that it can stand in for a built-in driver with no arguments.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::fd::FromRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixStream};
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Pid, Resource, getrlimit};
use serde_json::{Value, json};

fn main() -> io::Result<()> {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    #[expect(unsafe_code)]
    // SAFETY: a driver is given this descriptor, and nothing else here owns it.
    let daemon = unsafe { File::from_raw_fd(3) };
    let send = |frame: Value| {
        let body = rmp_serde::to_vec(&frame).map_err(io::Error::other)?;
        let length = u32::try_from(body.len()).map_err(io::Error::other)?;
        (&daemon).write_all(&[&length.to_be_bytes(), &body[..]].concat())
    };
    let calls = json!([{"name": format!("{name}.attempt")}]);
    send(json!(["hello", 0, {"protocol": 1, "name": name, "version": "1", "calls": calls}]))?;

    let mut length = [0; 4];
    while (&daemon).read_exact(&mut length).is_ok() {
        let mut body = vec![0; u32::from_be_bytes(length) as usize];
        (&daemon).read_exact(&mut body)?;
        let frame: Value = rmp_serde::from_slice(&body).map_err(io::Error::other)?;
        let result = match frame[3]["act"].as_str() {
            Some(act) => match attempt(act, frame[3]["on"].as_str().unwrap_or_default()) {
                Ok(seen) => json!({"seen": seen}),
                Err(cause) => json!({"error": cause.to_string()}),
            },
            None => json!({}),
        };
        if frame[0] == "call" {
            send(json!(["ok", frame[1], result]))?;
        }
    }
    Ok(())
}

fn attempt(act: &str, on: &str) -> io::Result<String> {
    let number = || on.parse::<u32>().map_err(io::Error::other);
    let pid = || Pid::from_raw(number()?.cast_signed()).ok_or(io::Error::other("no pid"));
    match act {
        "read" => return Ok(String::from_utf8_lossy(&fs::read(on)?).into()),
        "variable" => return std::env::var(on).map_err(io::Error::other),
        "write" => fs::write(on, "written")?,
        "move" => fs::rename(on, PathBuf::from(on).with_file_name("../moved"))?,
        "truncate" => drop(File::options().read(true).custom_flags(libc::O_TRUNC).open(on)?),
        "chmod" => fs::set_permissions(on, Permissions::from_mode(0o600))?,
        "dial" => drop(TcpStream::connect(on)?),
        "dial-unix" => drop(UnixStream::connect(on)?),
        "dial-abstract" => drop(UnixStream::connect_addr(&SocketAddr::from_abstract_name(on)?)?),
        "send-unix" => drop(UnixDatagram::pair()?.0.send_to(b"a", on)?),
        "run" => drop(Command::new(on).status()?),
        "signal" => rustix::process::test_kill_process(pid()?)?,
        "limit" => {
            rustix::process::prlimit(Some(pid()?), Resource::Core, getrlimit(Resource::Core))?;
        }
        "take-mebibytes" => drop(std::hint::black_box(vec![1u8; (number()? as usize) << 20])),
        _ => panic!("there is no act {act}"),
    }
    Ok(String::new())
}
