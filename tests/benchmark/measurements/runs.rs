//! What `agentsd run` adds to a program, beside the `srt` of `@anthropic-ai/sandbox-runtime`.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::daemon::Daemon;
use crate::programs::{self, find, succeed};
use crate::report::Bound::AtLeast;
use crate::report::{Row, Unit};
use crate::rounds::{self, alternate, median_time};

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
    find("bwrap", "bubblewrap").and(find("socat", "socat")).and(find("rg", "ripgrep"))?;
    let mut srt = Command::new(find("srt", "npm, and run tests/bench")?);
    let (daemon, folder) = (Daemon::start()?, TempDir::new()?);
    fs::write(folder.path().join("kgent.yaml"), PROFILE)?;
    fs::write(folder.path().join("srt.json"), SETTINGS)?;
    srt.args(["--settings", "srt.json", "/bin/true"]).current_dir(&folder);

    let program = programs::named_by("AGENTSD_BIN")?;
    let agentsd = |home: &Path, words: &[&str]| {
        let mut command = Command::new(&program);
        succeed(command.arg("--home").arg(home).args(words).current_dir(&folder)).map(drop)
    };
    let run = |home: &Path| agentsd(home, &["run", "--prompt", "Nothing", "--", "/bin/true"]);
    let mut ours = || median_time(|| run(daemon.folder()));
    let times = alternate([&mut ours, &mut || median_time(|| succeed(&mut srt).map(drop))])?;
    let cold = rounds::repeat(&mut || {
        let home = TempDir::new()?;
        let took = rounds::time(|| run(home.path()));
        agentsd(home.path(), &["stop"]).and(took)
    })?;
    Ok(vec![
        Row::beside("srt", "`agentsd run` around `/bin/true`", times, Unit::Seconds)
            .speedup_must_be(AtLeast(10.0)),
        Row::new("The same when it must start the daemon", cold, Unit::Seconds),
    ])
}
