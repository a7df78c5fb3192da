//! `agentsd init`

use std::fs::{self, File};
use std::io::{ErrorKind, Write};

use crate::cli::context::Context;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::output;
use crate::config::STARTER;

pub fn run(context: &Context) -> Outcome {
    let path = context.daemon_home()?.config;
    let shown = path.display();
    let cannot = |cause| Failure::io(format!("cannot write {shown}"), &cause);
    path.parent().map_or(Ok(()), fs::create_dir_all).map_err(cannot)?;
    let mut file = File::create_new(&path).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => {
            Failure::failed(format!("{shown} exists already; edit it, or move it away first"))
        }
        _ => cannot(cause),
    })?;
    if let Err(cause) = file.write_all(STARTER.as_bytes()) {
        // Half a file may still load, and without its `deny`.
        let _ = fs::remove_file(&path);
        return Err(cannot(cause));
    }
    output::print(&format!("wrote {shown}"))
}
