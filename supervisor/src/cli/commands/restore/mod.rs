//! `agentsd restore`. It needs no daemon, and reads the backup twice: to check it, then to unpack it.

mod gauge;
mod owner;
mod reading;
mod target;

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use agentsd_runtime::clock;
use agentsd_runtime::home::Home;
use reading::{Contents, Fault};
use target::Target;

use crate::cli::context::Context;
use crate::cli::destination::named_file;
use crate::cli::failure::{Failure, Outcome};
use crate::cli::{human, output, progress};
use crate::disk::blocking;

#[derive(clap::Args)]
pub struct Args {
    /// What `agentsd backup` wrote
    file: PathBuf,
    /// Only check that the backup is whole
    #[arg(long)]
    check: bool,
    /// Restore the system service: to /var/lib/agentsd and /etc/agentsd
    #[arg(long)]
    system: bool,
}

pub async fn run(args: Args, context: &Context) -> Outcome {
    if args.system && context.names_a_home() {
        return Err(Failure::usage("--system has its own home; drop --home and AGENTSD_HOME"));
    }
    let source = Source::open(&args.file)?;
    if args.check {
        let contents = source.check().await?;
        return output::done("ok:", &describe(&contents));
    }
    let home = if args.system { Home::system() } else { context.daemon_home()? };
    let target = Target::vacant(&home)?;
    let contents = source.check().await?;
    let took_config = source.pass("restoring", move |bytes| unpack(bytes, &target)).await?;

    if !took_config {
        let command = ["tar", "-xOf", &args.file.to_string_lossy(), "agentsd.yaml"];
        let (config, command) = (home.config.display(), human::command(&command.map(Into::into)));
        let why = format!("kept {config}; the backup has another, which `{command}` prints");
        output::warn(&why);
    }
    let what = format!("{} to {}", describe(&contents), home.state.display());
    output::done("restored", &what)
}

/// Says whether the configuration is the backup's, if that has one. The state comes last, because
/// until it is there a restore can be run again.
fn unpack(bytes: impl Read + Send, target: &Target) -> Result<bool, Fault> {
    let unpacked = target.owner.does(|| {
        let draft = target.draft().map_err(Fault::Unwritable)?;
        let contents = reading::read(bytes, |entry, data| draft.add(entry, data))?;
        Ok((draft, contents))
    });
    let (draft, contents) = unpacked.map_err(Fault::Unwritable)??;
    let finish = || {
        let took_config = contents.config.map_or(Ok(true), |text| target.offer_config(&text))?;
        target.owner.does(move || target.adopt(&draft))?.map(|()| took_config)
    };
    finish().map_err(Fault::Unwritable)
}

fn describe(contents: &Contents) -> String {
    let age = human::age(clock::now() - contents.time as f64);
    format!("{} files from {age} ago", contents.files)
}

struct Source {
    file: Arc<File>,
    name: String,
    length: u64,
}

/// The file's bytes, counted for the line of progress.
struct Counted(Arc<File>, Arc<AtomicU64>);

impl Source {
    fn open(path: &Path) -> Outcome<Self> {
        let name = path.display().to_string();
        let unreadable = |cause| Failure::io(format!("cannot read {name}"), &cause);
        if named_file(path).is_none() || !path.metadata().map_err(unreadable)?.is_file() {
            let why = "a backup is read twice, so save it as one first";
            return Err(Failure::failed(format!("{name} is not a plain file; {why}")));
        }
        let file = Arc::new(File::open(path).map_err(unreadable)?);
        let length = file.metadata().map_err(unreadable)?.len();
        Ok(Self { file, name, length })
    }

    async fn check(&self) -> Outcome<Contents> {
        self.pass("checking", |bytes| reading::read(bytes, reading::discard)).await
    }

    /// Gives `work` the file from its start.
    async fn pass<T: Send + 'static>(
        &self,
        doing: &str,
        work: impl FnOnce(BufReader<Counted>) -> Result<T, Fault> + Send + 'static,
    ) -> Outcome<T> {
        let (mut file, done) = (self.file.clone(), Arc::new(AtomicU64::new(0)));
        let bytes = BufReader::with_capacity(1 << 16, Counted(file.clone(), done.clone()));
        let work =
            blocking(move || file.rewind().map_err(Fault::Unreadable).and_then(|()| work(bytes)));
        let length = human::size(self.length);
        let label = || format!("{doing}: {} of {length}", human::size(done.load(Relaxed)));
        let outcome = progress::during_changing(label, work).await?;
        outcome.map_err(|fault| Failure::failed(format!("{} {fault}", self.name)))
    }
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.fetch_add(count as u64, Relaxed);
        Ok(count)
    }
}
