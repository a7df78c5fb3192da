//! Each agent's volume and stop button, shared by all of the driver's processes.
//!
//! They are rows in a memory file that the supervisor keeps, so they outlive a crash, and a process
//! that has been replaced sees what its successors write. Only the serving process writes. After a
//! stop it rings an eventfd that nobody empties: each write wakes every process that watches it.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use agentsd_runtime::driver::{Kept, Supervisor};
use agentsd_runtime::{Error, Result};
use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};
use tokio::net::unix::pipe;
use tokio::sync::watch;

use crate::kept;

const NAME: &str = "controls";

// A row is three little-endian words, and then the agent's name, padded to a whole word.
const WORD: u64 = 8;
const LEVEL: u64 = 0;
const STOPS: u64 = WORD;
const NAME_BYTES: u64 = 2 * WORD;
const AGENT: u64 = 3 * WORD;

pub struct Controls {
    file: File,
    bell: OwnedFd,
    rung: watch::Receiver<()>,
    /// Where each agent's row begins.
    rows: Mutex<HashMap<String, u64>>,
}

/// One agent's row.
#[derive(Clone, Copy)]
pub struct Panel<'a> {
    controls: &'a Controls,
    row: u64,
}

impl Controls {
    pub fn open(kept: &mut BTreeMap<String, Kept>, supervisor: &Supervisor) -> Result<Self> {
        let [file, bell] = match kept.remove(NAME) {
            Some(Kept { value, descriptors }) => {
                kept::read::<()>(NAME, &value)?;
                descriptors.try_into().map_err(|_| failed(io::ErrorKind::NotFound))?
            }
            None => {
                let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
                let both = [kept::memory_file(NAME)?.into(), bell.map_err(failed)?];
                let copies = both.iter().map(OwnedFd::try_clone).collect::<io::Result<_>>();
                // No answer can come before the driver has started.
                drop(kept::keep(supervisor, NAME, &(), copies.map_err(failed)?)?);
                both
            }
        };
        let file = File::from(file);
        let rows = Mutex::new(find_rows(&file).map_err(failed)?);
        Ok(Self { rung: listen(&bell).map_err(failed)?, file, bell, rows })
    }

    /// For a call that has just come, since it may write.
    pub fn of(&self, agent: &str) -> Result<Panel<'_>> {
        let mut rows = self.rows.lock();
        if let Some(&row) = rows.get(agent) {
            return Ok(Panel { controls: self, row });
        }
        let row = self.file.metadata().map_err(failed)?.len().next_multiple_of(WORD);
        let mut bytes = [1_f64.to_bits(), 0, agent.len() as u64].map(u64::to_le_bytes).concat();
        bytes.extend(agent.bytes());
        self.file.write_all_at(&bytes, row).map_err(failed)?;
        rows.insert(agent.to_owned(), row);
        Ok(Panel { controls: self, row })
    }
}

impl Panel<'_> {
    pub fn level(self) -> Result<f64> {
        self.read(LEVEL).map(f64::from_bits)
    }

    pub fn set_level(self, level: f64) -> Result<()> {
        self.write(LEVEL, level.to_bits())
    }

    pub fn stop(self) -> Result<()> {
        self.write(STOPS, self.read(STOPS)?.wrapping_add(1))?;
        rustix::io::write(&self.controls.bell, &1_u64.to_ne_bytes()).map(drop).map_err(failed)
    }

    /// Waits for the first stop that comes after this call.
    pub fn next_stop(self) -> Result<impl Future<Output = Result<()>>> {
        let (before, mut rung) = (self.read(STOPS)?, self.controls.rung.clone());
        Ok(async move {
            while self.read(STOPS)? == before {
                rung.changed().await.map_err(|_| failed(io::ErrorKind::BrokenPipe))?;
            }
            Ok(())
        })
    }

    fn read(self, field: u64) -> Result<u64> {
        word_at(&self.controls.file, self.row + field).map_err(failed)
    }

    fn write(self, field: u64, word: u64) -> Result<()> {
        self.controls.file.write_all_at(&word.to_le_bytes(), self.row + field).map_err(failed)
    }
}

fn find_rows(file: &File) -> io::Result<HashMap<String, u64>> {
    let (mut rows, mut row, end) = (HashMap::new(), 0, file.metadata()?.len());
    while row < end {
        let length = word_at(file, row + NAME_BYTES)?;
        let mut agent = vec![0; u16::try_from(length).map_err(io::Error::other)?.into()];
        file.read_exact_at(&mut agent, row + AGENT)?;
        rows.insert(String::from_utf8_lossy(&agent).into_owned(), row);
        row += AGENT + length.next_multiple_of(WORD);
    }
    Ok(rows)
}

fn listen(bell: &OwnedFd) -> io::Result<watch::Receiver<()>> {
    // tokio's general wrapper would need `unsafe`.
    let bell = pipe::Receiver::from_owned_fd_unchecked(bell.try_clone()?)?;
    let (ring, rung) = watch::channel(());
    tokio::spawn(async move {
        while bell.readable().await.is_ok() {
            // Forgets this ring without reading, which would take it from the other processes.
            let _ = bell.try_io::<()>(|| Err(io::ErrorKind::WouldBlock.into()));
            ring.send_replace(());
        }
    });
    Ok(rung)
}

fn word_at(file: &File, offset: u64) -> io::Result<u64> {
    let mut word = [0; size_of::<u64>()];
    file.read_exact_at(&mut word, offset).map(|()| u64::from_le_bytes(word))
}

fn failed(cause: impl Into<io::Error>) -> Error {
    Error::internal(format!("cannot use the volume and stop controls: {}", cause.into()))
}
