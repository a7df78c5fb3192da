//! `agentsd backup`

pub mod archive;

use std::io::{self, Cursor, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::Arc;

use agentsd_runtime::client::{Client, OpenCall};
use agentsd_runtime::syscalls::memory;
use agentsd_runtime::syscalls::sys::{BackedUp, Backup, BackupEntry, BackupPiece, State};
use agentsd_runtime::{Error, clock};
use archive::Writer;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::cli::context::{Context, ask_status};
use crate::cli::destination::{self, Sink};
use crate::cli::failure::{Failure, Outcome};
use crate::cli::{human, output, progress};
use crate::disk::blocking;

#[derive(clap::Args)]
pub struct Args {
    /// The tar archive to write, or `-` for standard output. It holds the tokens
    file: PathBuf,
    /// Go ahead though a driver is failing, and so its files may be damaged
    #[arg(long)]
    force: bool,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    files: u64,
    bytes: u64,
    bytes_left: u64,
}

pub async fn run(args: Args, context: &Context) -> Outcome {
    let file = destination::named_file(&args.file);
    if file.is_none() && io::stdout().is_terminal() {
        return Err(Failure::usage("a backup is not for a terminal; name a file, or use a pipe"));
    }
    let (client, tally) = (context.operator().await?, Arc::new(watch::Sender::default()));
    check_drivers(&client, args.force).await?;
    let database = database_of_memory(&client).await;
    let doing = || match *tally.borrow() {
        Tally { files: 0, .. } => "the daemon is copying its state".to_owned(),
        Tally { bytes, bytes_left, .. } => {
            format!("saved {} of {}", human::size(bytes), human::size(bytes + bytes_left))
        }
    };
    let saved = destination::write_to(file, async |sink| {
        let call = client.open(Backup {}).await?;
        let (runtime, tally) = (Handle::current(), tally.clone());
        let incoming = Incoming { call, runtime, tally, data: Cursor::default() };
        progress::during_changing(doing, blocking(move || incoming.save(sink))).await?
    });

    for path in saved.await?.left_out {
        output::warn(&format!("left out {path}, which is neither a plain file nor a folder"));
    }
    if let Some(database) = database {
        output::warn(&format!(
            "left out memory, which is in PostgreSQL; back up {database} with pg_dump"
        ));
    }
    let Some(file) = file else { return Ok(()) };
    let Tally { files, bytes, .. } = *tally.borrow();
    let what = format!("{files} files ({}) to {}", human::size(bytes), file.display());
    output::done("backed up", &what)
}

/// A failing driver's store may be damaged, and its copy must not displace a good backup unnoticed.
async fn check_drivers(client: &Client, force: bool) -> Outcome {
    let report = ask_status(client).await?;
    let mut lines = Vec::new();
    for driver in report.drivers.into_iter().filter(|driver| driver.state == State::Failing) {
        let reason = driver.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        lines.push(format!("{} is failing, so its files may be damaged{reason}", driver.name));
    }
    if force || lines.is_empty() {
        lines.iter().for_each(|line| output::warn(line));
        return Ok(());
    }
    Err(Failure::failed(format!(
        "{}\nnothing was written; mend what `agentsd status` shows, or give --force and a new \
         file to save the state as it is",
        lines.join("\n")
    )))
}

/// Nothing, too, if memory is not running, and so cannot say.
async fn database_of_memory(client: &Client) -> Option<String> {
    let report = ask_status(client).await.ok()?;
    report.drivers.iter().find(|it| it.name == memory::FAMILY && it.state == State::Running)?;
    client.call(memory::Provider::default()).await.ok()?.database
}

/// The daemon's stream, as the blocking reader that an archive is written from.
struct Incoming {
    call: OpenCall<Backup>,
    runtime: Handle,
    tally: Arc<watch::Sender<Tally>>,
    data: Cursor<Vec<u8>>,
}

impl Incoming {
    fn save(mut self, mut sink: Sink) -> Outcome<BackedUp> {
        self.write(&mut sink).map_err(|cause| match cause.downcast::<Error>() {
            Ok(from_daemon) => from_daemon.into(),
            // Unlike the first lines of a log, the first part of a backup is of no use.
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {
                Failure::failed("the backup is incomplete: its reader has left")
            }
            Err(cause) => sink.failure(&cause),
        })?;
        Ok(self.runtime.block_on(self.call.finish())?)
    }

    fn write(&mut self, sink: &mut Sink) -> io::Result<()> {
        let began = clock::since_epoch().as_secs();
        // A refusal comes first, and should leave nothing in a pipe.
        let mut next = self.next_entry()?;
        let mut writer = Writer::begin(sink, began)?;
        while let Some(entry) = next {
            writer.append(&entry, &mut *self)?;
            next = self.next_entry()?;
        }
        writer.finish()
    }

    fn next_entry(&mut self) -> io::Result<Option<BackupEntry>> {
        let astray = || io::Error::other("the daemon sent more of a file than its size");
        self.next_piece()?.map(|piece| piece.entry.ok_or_else(astray)).transpose()
    }

    fn next_piece(&mut self) -> io::Result<Option<BackupPiece>> {
        let piece = self.runtime.block_on(self.call.next()).map_err(io::Error::other)?;
        Ok(piece.inspect(|BackupPiece { entry, data, bytes_left }| {
            self.tally.send_modify(|tally| {
                tally.files += u64::from(entry.as_ref().is_some_and(|entry| entry.size.is_some()));
                tally.bytes += data.len() as u64;
                tally.bytes_left = *bytes_left;
            });
        }))
    }
}

impl Read for Incoming {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.data.position() == self.data.get_ref().len() as u64 {
            self.data = Cursor::new(self.next_piece()?.unwrap_or_default().data.0);
        }
        self.data.read(buffer)
    }
}
