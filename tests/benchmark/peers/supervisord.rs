//! supervisord, over as many programs as agentsd has drivers.

use std::fs;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::programs::{Server, find, succeed};

pub const NAME: &str = "supervisord";

const CONFIGURATION: &str = "\
[supervisord]
nodaemon = true
childlogdir = %(here)s
[unix_http_server]
file = %(here)s/supervisor.sock
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl = unix://%(here)s/supervisor.sock
[program:idle]
command = cat
numprocs = 9
process_name = %(process_num)s
startsecs = 0
";

pub struct Supervisord {
    server: Server,
    status: Command,
}

impl Supervisord {
    pub fn start() -> Result<Self> {
        let folder = TempDir::new()?;
        let file = folder.path().join("supervisord.conf");
        fs::write(&file, CONFIGURATION)?;
        let mut serve = Command::new(find(NAME, "supervisor")?);
        let mut status = Command::new(find("supervisorctl", "supervisor")?);
        status.arg("-c").arg(&file).arg("status");
        let mut server = Server::start(folder, serve.arg("-c").arg(&file))?;
        server.until_ready(|| succeed(&mut status))?;
        Ok(Self { server, status })
    }

    pub fn pid(&self) -> u32 {
        self.server.process.id()
    }

    pub fn status(&mut self) -> Result<()> {
        succeed(&mut self.status).map(drop)
    }
}
