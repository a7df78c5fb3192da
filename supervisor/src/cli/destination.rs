//! Where a long output goes: to standard output, or to a file that appears only once it is whole.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::failure::{Exit, Failure, Outcome};
use super::interrupt::Interrupt;
use crate::disk::{blocking, draft_in, publish};

/// What a command writes to. The command flushes it.
pub struct Sink {
    out: BufWriter<File>,
    name: String,
}

/// `None` for `-`, which stands for a standard stream.
pub fn named_file(path: &Path) -> Option<&Path> {
    (path != Path::new("-")).then_some(path)
}

/// Lets `work` write to standard output, or to `file`. That is replaced in one step, durably and
/// with mode 0600, and stays as it was after a failure or Ctrl-C.
pub async fn write_to<T>(
    file: Option<&Path>,
    work: impl AsyncFnOnce(Sink) -> Outcome<T>,
) -> Outcome<T> {
    let Some(file) = file else {
        let stdout = io::stdout().as_fd().try_clone_to_owned().map(File::from);
        return work(Sink::new(stdout, "the output")?).await;
    };
    let (name, mut interrupt) = (file.display().to_string(), Interrupt::catch()?);
    let written = async {
        let (draft, target) =
            draft_beside(file).map_err(|cause| Failure::unwritable(&name, &cause))?;
        let result = work(Sink::new(draft.as_file().try_clone(), &name)?).await?;
        blocking(move || publish(draft, &target))
            .await?
            .map_err(|cause| Failure::unwritable(&name, &cause))?;
        Ok(result)
    };
    let outcome = tokio::select! {
        outcome = written => outcome,
        () = interrupt.pressed() => Err(Failure::silent(Exit::Failed)),
    };
    interrupt.conclude(Ok(()))?;
    outcome
}

impl Sink {
    fn new(file: io::Result<File>, name: &str) -> Outcome<Self> {
        let file = file.map_err(|cause| Failure::unwritable(name, &cause))?;
        Ok(Self { out: BufWriter::new(file), name: name.to_owned() })
    }

    pub fn failure(&self, cause: &io::Error) -> Failure {
        Failure::unwritable(&self.name, cause)
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// The draft, and the place that it is to take.
fn draft_beside(file: &Path) -> io::Result<(NamedTempFile, PathBuf)> {
    // A rename would put a plain file in the place of a device or a link.
    if fs::metadata(file).is_ok_and(|existing| !existing.is_file()) {
        let words = "it is not a plain file; name one, or `-` for standard output";
        return Err(io::Error::other(words));
    }
    let target = fs::canonicalize(file).or_else(|_| std::path::absolute(file))?;
    Ok((draft_in(&fs::canonicalize(target.parent().unwrap_or(&target))?)?, target))
}
