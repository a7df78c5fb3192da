//! The KAOS back end beside `LocalKaos`, in one Python process.

use std::cell::RefCell;
use std::env;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use agentsd_runtime::wire::limits::KIB;
use anyhow::{Context, Result};

use crate::daemon::{AGENT, Daemon};
use crate::rounds::{self, ROUND};
use crate::table::{Row, Target, Unit};

const SCRIPT: &str = include_str!("kaos.py");
const PACKAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../runtime/python/src");
const CURE: &str = "tests/run installs a Python with pykaos, and AGENTSD_PYTHON names another";

pub fn readtext() -> Result<Vec<Row>> {
    let daemon = Daemon::start()?;
    let file = daemon.home.workspaces.join(AGENT).join(&*daemon.file_to_read(AGENT, KIB)?.path);
    let home = daemon.home.state.parent().context("the daemon has no home")?;

    let python = python()?;
    let mut command = Command::new(&python);
    command.args(["-P", "-c", SCRIPT, AGENT]).args([home, &file]).env("PYTHONPATH", PACKAGE);
    let child = command.env_remove("AGENTSD_TOKEN").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child =
        child.spawn().with_context(|| format!("cannot run {}; {CURE}", python.display()))?;
    let (input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
    let script = RefCell::new((input, BufReader::new(output).lines()));
    let round = |back_end: &str| -> Result<f64> {
        let (input, output) = &mut *script.borrow_mut();
        writeln!(input, "{back_end} {}", ROUND.as_secs_f64())?;
        Ok(output.next().with_context(|| format!("the script has failed; {CURE}"))??.parse()?)
    };
    let figures = rounds::alternate([&mut || round("agentsd"), &mut || round("local")]);
    drop(script);
    child.wait()?;

    let [ours, local] = figures?;
    Ok(vec![
        Row::new("readtext of 1 KiB on AgentsdKaos, median", ours, Unit::Seconds),
        Row::new("the same on LocalKaos", local, Unit::Seconds),
        Row::new("times faster", local / ours, Unit::Times).with_target(Target::AtLeast(2.0)),
    ])
}

/// By default, the one that `tests/run` has left in cargo's target folder.
fn python() -> Result<PathBuf> {
    if let Some(named) = env::var_os("AGENTSD_PYTHON") {
        return Ok(named.into());
    }
    let own = env::current_exe()?;
    let target = own.parent().and_then(Path::parent).context("no target folder")?;
    Ok(target.join("venv-kaos/bin/python"))
}
