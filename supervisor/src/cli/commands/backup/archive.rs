//! A backup's file: a tar archive with a label first, and the checksums of its files last.

use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use agentsd_runtime::syscalls::sys::BackupEntry;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};

pub const FORMAT: u32 = 1;
pub const LABEL: &str = "agentsd-backup.json";
/// As `sha256sum` writes it, so an unpacked backup can be checked without agentsd.
pub const MANIFEST: &str = "SHA256SUMS";

#[derive(Serialize, Deserialize)]
pub struct Label {
    pub format: u32,
    /// The Unix time at which the backup began.
    #[serde(default)]
    pub time: u64,
}

pub struct Writer<W: Write> {
    builder: Builder<W>,
    manifest: Vec<u8>,
    time: u64,
}

/// Hashes and counts what is read through it.
pub struct Hashing<R> {
    source: R,
    hasher: Sha256,
    pub length: u64,
}

impl<W: Write> Writer<W> {
    pub fn begin(out: W, time: u64) -> io::Result<Self> {
        let mut writer = Self { builder: Builder::new(out), manifest: Vec::new(), time };
        let label = serde_json::to_string(&Label { format: FORMAT, time })? + "\n";
        writer.append(&file(LABEL, label.len()), label.as_bytes())?;
        Ok(writer)
    }

    pub fn append(&mut self, entry: &BackupEntry, data: impl Read) -> io::Result<()> {
        let (mut header, size) = (Header::new_gnu(), entry.size.unwrap_or(0));
        header.set_entry_type(entry.size.map_or(EntryType::Directory, |_| EntryType::Regular));
        header.set_mode(mode_of(entry));
        header.set_size(size);
        header.set_mtime(self.time);
        header.set_uid(0);
        header.set_gid(0);
        let mut data = Hashing::new(data.take(size));
        self.builder.append_data(&mut header, &*entry.path, &mut data)?;
        if data.length < size {
            return Err(io::Error::other(format!("{} came cut short", entry.path.display())));
        }
        if entry.size.is_some() {
            self.manifest.extend(data.manifest_line(&entry.path));
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        let manifest = std::mem::take(&mut self.manifest);
        self.append(&file(MANIFEST, manifest.len()), &manifest[..])?;
        self.builder.into_inner()?.flush()
    }
}

impl<R> Hashing<R> {
    pub fn new(source: R) -> Self {
        Self { source, hasher: Sha256::new(), length: 0 }
    }

    pub fn manifest_line(self, path: &Path) -> Vec<u8> {
        let path = path.as_os_str().as_bytes();
        let escaped = path.iter().flat_map(|byte| match byte {
            b'\\' => b"\\\\",
            b'\n' => b"\\n",
            b'\r' => b"\\r",
            _ => std::slice::from_ref(byte),
        });
        let name: Vec<u8> = escaped.copied().collect();
        let mark = if name == path { "" } else { "\\" };
        let start = format!("{mark}{}  ", hex::encode(self.hasher.finalize()));
        [start.as_bytes(), &name, b"\n"].concat()
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        self.length += count as u64;
        Ok(count)
    }
}

/// The state holds tokens, so all of it is private.
pub fn mode_of(entry: &BackupEntry) -> u32 {
    if entry.size.is_none() || entry.executable { 0o700 } else { 0o600 }
}

pub fn file(path: &str, size: usize) -> BackupEntry {
    BackupEntry { path: path.into(), size: Some(size as u64), executable: false }
}
