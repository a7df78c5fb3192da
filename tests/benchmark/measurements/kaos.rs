//! The KAOS back end beside `LocalKaos`, in one Python process.

use std::cell::RefCell;
use std::process::Command;

use agentsd_runtime::wire::limits::KIB;
use anyhow::{Result, ensure};

use crate::daemon::{AGENT, Daemon};
use crate::programs::{self, Dialogue};
use crate::report::Bound::AtLeast;
use crate::report::{Row, Unit};
use crate::rounds::{ROUND, alternate};

const SCRIPT: &str = include_str!("kaos.py");
const PACKAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../runtime/python/src");

pub fn readtext() -> Result<Vec<Row>> {
    let python = programs::named_by("AGENTSD_PYTHON")?;
    ensure!(python.exists(), "pykaos needs Python 3.12; install that, or let tests/run fetch it");
    let daemon = Daemon::start()?;
    let file = daemon.home.workspaces.join(AGENT).join(&*daemon.file_to_read(AGENT, KIB)?.path);

    let mut command = Command::new(python);
    command.args(["-P", "-c", SCRIPT, AGENT]).args([daemon.folder(), &file]);
    command.env("PYTHONPATH", PACKAGE).env_remove("AGENTSD_TOKEN");
    let script = RefCell::new(Dialogue::start(&mut command)?);
    let round = |back_end: &str| {
        script.borrow_mut().ask_for_figure(format!("{back_end} {}", ROUND.as_secs_f64()))
    };
    let times = alternate([&mut || round("agentsd"), &mut || round("local")])?;
    let row = Row::beside("LocalKaos", "KAOS `readtext` of 1 KiB", times, Unit::Seconds);
    Ok(vec![row.speedup_must_be(AtLeast(2.0))])
}
