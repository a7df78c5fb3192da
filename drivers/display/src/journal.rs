//! Postings in a file that exists only in memory. The supervisor holds it open, so it outlives this
//! process, and nothing that an agent displays is written to a disk.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use agentsd_runtime::syscalls::display::Posting;
use agentsd_runtime::wire::Payload;
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

/// A record is the sizes of its label and of its posting, as two `u32`, and then these two.
const SIZES: usize = 8;

pub struct Journal {
    file: File,
    end: u64,
}

/// All that a starting driver reads of a posting.
#[derive(Serialize, Deserialize)]
pub struct Label {
    pub serial: u64,
    pub agent: String,
    pub number: u64,
}

/// Where a record is.
#[derive(Clone, Copy)]
pub struct Place {
    start: u64,
    pub size: usize,
}

impl Journal {
    pub fn create() -> io::Result<Self> {
        Ok(Self { file: memfd_create("postings", MemfdFlags::CLOEXEC)?.into(), end: 0 })
    }

    /// With its records. One that a crash has cut short is left out, and taken off the file.
    pub fn open(descriptor: OwnedFd) -> io::Result<(Self, Vec<(Label, Place)>)> {
        let mut journal = Self { file: descriptor.into(), end: 0 };
        let length = journal.file.metadata()?.len();
        let mut records = Vec::new();
        while journal.end + SIZES as u64 <= length {
            let start = journal.end;
            let [label, posting] = sizes(&journal.bytes(start, SIZES)?);
            let size = SIZES + label + posting;
            if start + size as u64 > length {
                break;
            }
            let label = decode(&journal.bytes(start + SIZES as u64, label)?)?;
            records.push((label, Place { start, size }));
            journal.end += size as u64;
        }
        journal.file.set_len(journal.end)?;
        Ok((journal, records))
    }

    pub fn size(&self) -> u64 {
        self.end
    }

    pub fn descriptor(&self) -> io::Result<OwnedFd> {
        Ok(self.file.try_clone()?.into())
    }

    pub fn append(&mut self, label: &Label, posting: &Posting) -> io::Result<Place> {
        let parts = [Payload::of(label), Payload::of(posting)];
        let mut record = Vec::new();
        for part in &parts {
            record.extend(u32::try_from(part.size()).map_err(io::Error::other)?.to_le_bytes());
        }
        parts.iter().for_each(|part| record.extend_from_slice(part.as_bytes()));
        self.write(&record)
    }

    pub fn copy_from(&mut self, other: &Self, place: Place) -> io::Result<Place> {
        self.write(&other.bytes(place.start, place.size)?)
    }

    pub fn read(&self, place: Place) -> io::Result<Posting> {
        let record = self.bytes(place.start, place.size)?;
        let [label, _] = sizes(&record);
        decode(&record[SIZES + label..])
    }

    fn write(&mut self, record: &[u8]) -> io::Result<Place> {
        let start = self.end;
        self.file.write_all_at(record, start).inspect_err(|_| drop(self.file.set_len(start)))?;
        self.end += record.len() as u64;
        Ok(Place { start, size: record.len() })
    }

    fn bytes(&self, start: u64, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.file.read_exact_at(&mut bytes, start).map(|()| bytes)
    }
}

fn sizes(record: &[u8]) -> [usize; 2] {
    let (words, _) = record.as_chunks();
    [0, 1].map(|index| u32::from_le_bytes(words[index]) as usize)
}

fn decode<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    rmp_serde::from_slice(bytes).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_is_cut_anywhere_costs_only_itself() {
        let label = |serial| Label { serial, agent: "a".into(), number: serial };
        let posting = Posting { text: "kept".into(), ..Posting::default() };
        for cut in 1.. {
            let mut journal = Journal::create().unwrap();
            journal.append(&label(1), &posting).unwrap();
            let last = journal.append(&label(2), &posting).unwrap();
            if cut > last.size as u64 {
                break;
            }
            journal.file.set_len(journal.size() - cut).unwrap();
            let (mut journal, _) = Journal::open(journal.descriptor().unwrap()).unwrap();
            journal.append(&label(3), &posting).unwrap();
            let (journal, records) = Journal::open(journal.descriptor().unwrap()).unwrap();
            assert_eq!(records.iter().map(|(label, _)| label.serial).collect::<Vec<_>>(), [1, 3]);
            assert!(records.iter().all(|(_, place)| journal.read(*place).unwrap() == posting));
        }
    }
}
