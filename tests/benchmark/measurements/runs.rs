//! What `agentsd run` adds to a program, beside the `srt` of `@anthropic-ai/sandbox-runtime`.

use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::daemon::Daemon;
use crate::rounds::{self, median_time};
use crate::table::{Row, Target, Unit};

const PROFILE: &str = "\
kgent: {schema_version: 1}
model: {provider: local, name: none, base_url: 'http://127.0.0.1:1'}
profile: {id: benchmark, role: Does nothing}
";
/// As near to that as it goes: one folder to write, and no network.
const SETTINGS: &str = r#"{
  "network": {"allowedDomains": [], "deniedDomains": []},
  "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []}
}"#;

pub fn start() -> Result<Vec<Row>> {
    let (daemon, folder) = (Daemon::start()?, TempDir::new()?);
    fs::write(folder.path().join("kgent.yaml"), PROFILE)?;
    fs::write(folder.path().join("srt.json"), SETTINGS)?;
    let agentsd = env::var_os("AGENTSD_BIN").context("AGENTSD_BIN is not set; run tests/bench")?;
    let srt = env::var_os("SRT_BIN").unwrap_or_else(|| "srt".into());

    let succeed = |command: &mut Command, cure: &str| {
        let ended = command.current_dir(&folder).stdin(Stdio::null()).output();
        let ended = ended.with_context(|| format!("cannot run {command:?}; {cure}"))?;
        ensure!(ended.status.success(), "{command:?}: {}", String::from_utf8_lossy(&ended.stderr));
        Ok(())
    };
    let ours = |home: &std::path::Path| {
        let mut command = Command::new(&agentsd);
        command.arg("--home").arg(home).args(["run", "--prompt", "Nothing", "--", "/bin/true"]);
        succeed(&mut command, "run tests/bench")
    };
    let theirs = || {
        let cure = "install socat and ripgrep, and `npm install -g @anthropic-ai/sandbox-runtime`";
        succeed(Command::new(&srt).args(["--settings", "srt.json", "/bin/true"]), cure)
    };
    let home = daemon.home.state.parent().context("the daemon has no home")?;
    let [warm, theirs] =
        rounds::alternate([&mut || median_time(|| ours(home)), &mut || median_time(theirs)])?;
    let cold = rounds::repeat(&mut || {
        let (home, began) = (TempDir::new()?, std::time::Instant::now());
        let took = ours(home.path()).map(|()| began.elapsed().as_secs_f64());
        succeed(Command::new(&agentsd).arg("--home").arg(home.path()).arg("stop"), "").and(took)
    })?;
    Ok(vec![
        Row::new("agentsd run around /bin/true, median", warm, Unit::Seconds),
        Row::new("srt", theirs, Unit::Seconds),
        Row::new("times faster", theirs / warm, Unit::Times).with_target(Target::AtLeast(10.0)),
        Row::new("a run that must start the daemon, in a new home", cold, Unit::Seconds),
    ])
}
