//! What hid and audio need in order to run: an X server and a sound server.

use std::os::unix::net::UnixStream;
use std::process::Command;

use agentsd_tests::Site;
use agentsd_tests::desktop::Screen;
use anyhow::Result;
use tempfile::TempDir;

use crate::programs::{Server, find};

pub fn screen() -> Result<Screen> {
    find("Xvfb", "xvfb")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(runtime.block_on(Screen::start(&Site::empty())))
}

/// With what `PULSE_SERVER` is set to.
pub fn sound_server() -> Result<(Server, String)> {
    let folder = TempDir::new()?;
    let socket = folder.path().join("sound");
    let listen =
        format!("module-native-protocol-unix auth-anonymous=1 socket={}", socket.display());
    let mut command = Command::new(find("pulseaudio", "pulseaudio")?);
    command.args(["-n", "--exit-idle-time=-1", "--use-pid-file=no", "--realtime=no"]);
    command.args(["--high-priority=no", "-L", "module-null-sink", "-L", &listen]);
    command.env_clear().envs(["HOME", "XDG_RUNTIME_DIR"].map(|name| (name, folder.path())));
    let mut server = Server::start(folder, &mut command)?;
    server.until_ready(|| Ok(UnixStream::connect(&socket)?))?;
    Ok((server, format!("unix:{}", socket.display())))
}
