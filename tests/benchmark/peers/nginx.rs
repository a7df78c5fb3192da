//! nginx with one worker and a fixed answer, and its upgrade to a new binary.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use agentsd_tests::process::{Signal, descendants, is_alive};
use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::ANSWER;
use crate::caller::Caller;
use crate::link::Link;
use crate::programs::{self, Server, find};

pub const NAME: &str = "nginx";
const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";

pub struct Nginx(Server);

impl Nginx {
    /// With a client.
    pub fn start() -> Result<(Self, Client)> {
        let folder = TempDir::new()?;
        let socket = folder.path().join("nginx.sock");
        fs::write(folder.path().join("nginx.conf"), configuration(&socket))?;
        // It refuses to upgrade while the process that started it lives, so that is a shell.
        let mut shell = Command::new("sh");
        shell
            .args(["-c", r#""$0" -e stderr -p "$PWD" -c nginx.conf & wait"#])
            .arg(find(NAME, NAME)?);
        let mut server = Server::start(folder, &mut shell)?;
        let link = server.until_ready(|| Ok(Link::over(UnixStream::connect(&socket)?)))?;
        let mut client = Client { link, socket };
        client.round_trip()?;
        server.process.kill()?;
        server.process.wait()?;
        Ok((Self(server), client))
    }

    /// As its manual says: start a new master, and let the old one finish once that has a worker.
    pub fn upgrade(&self) -> Result<()> {
        let old = self.master()?;
        programs::signal(old, Signal::USR2)?;
        patiently(|| self.master().is_ok_and(|new| new != old && !descendants(new).is_empty()))?;
        programs::signal(old, Signal::QUIT)?;
        patiently(|| !is_alive(old))
    }

    fn master(&self) -> Result<u32> {
        Ok(fs::read_to_string(self.0.folder().join("nginx.pid"))?.trim().parse()?)
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        self.master().into_iter().for_each(programs::kill_with_descendants);
    }
}

/// It keeps its connection. When the old worker closes that, it asks again on a new one.
pub struct Client {
    link: Link,
    socket: PathBuf,
}

impl Client {
    fn read_response(&mut self) -> Result<()> {
        let status = self.link.line()?;
        ensure!(status == "HTTP/1.1 200 OK", "nginx said {status:?}");
        while !self.link.line()?.is_empty() {}
        Ok(self.link.bytes(ANSWER.len()).map(drop)?)
    }
}

impl Caller for Client {
    fn send(&mut self) {
        self.link.queue(&[REQUEST]);
    }

    fn receive(&mut self) -> Result<()> {
        let mut outcome = self.read_response();
        // The old worker may take the new connection too.
        for _ in 0..3 {
            if outcome.is_err() {
                self.link = Link::over(UnixStream::connect(&self.socket)?);
                self.send();
                outcome = self.read_response();
            }
        }
        outcome
    }
}

/// It looks seldom, to leave the cores to nginx and its client.
fn patiently(is_so: impl Fn() -> bool) -> Result<()> {
    programs::until(|| {
        thread::sleep(Duration::from_millis(2));
        ensure!(is_so(), "nginx did not finish its upgrade");
        Ok(())
    })
}

fn configuration(socket: &Path) -> String {
    let buffers = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"];
    let buffers = buffers.map(|kind| format!("{kind}_temp_path buffers;")).concat();
    format!(
        "daemon off; pid nginx.pid; error_log stderr; events {{}}
         http {{
             access_log off; keepalive_requests 1000000000; {buffers}
             server {{ listen \"unix:{}\"; return 200 {ANSWER}; }}
         }}",
        socket.display()
    )
}
