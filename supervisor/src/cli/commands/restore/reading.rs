//! Reads a backup from its first byte to its last, and trusts none of them.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use agentsd_runtime::syscalls::sys::BackupEntry;
use agentsd_runtime::text::quote;
use agentsd_runtime::wire::limits::{KIB, MIB};
use tar::{Archive, Entry, EntryType};

use super::gauge::Gauge;
use crate::cli::commands::backup::archive::{FORMAT, Hashing, LABEL, Label, MANIFEST};
use crate::daemon::STATE_FORMAT;

const CONFIG: &str = "agentsd.yaml";
const BLOCK_BYTES: u64 = 512;
/// A header with the longest path. The tar reader would take a name of any length into memory.
const HEADER_BYTES: u64 = 16 * KIB as u64;
/// What is kept in memory of the label, the format or the configuration.
const SMALL_FILE_BYTES: u64 = 2 * MIB as u64;
const NAMES_BYTES: usize = 64 * MIB;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("is not a backup of agentsd; name a file that `agentsd backup` wrote, not compressed")]
    NotABackup,
    #[error("is cut off; copy it again, or use another backup")]
    CutOff,
    #[error("is damaged: {0}; copy it again, or use another backup")]
    Damaged(String),
    #[error("holds {}, {why}; agentsd did not write it so: use another backup", shown(path))]
    Foreign { path: PathBuf, why: &'static str },
    #[error("has {what} format {found}, and this agentsd reads only {known}; upgrade agentsd")]
    Newer { what: &'static str, found: u32, known: u32 },
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("cannot be unpacked: {0}")]
    Unwritable(io::Error),
}

#[derive(Default)]
pub struct Contents {
    /// The Unix time at which the backup began.
    pub time: u64,
    pub files: u64,
    pub config: Option<Vec<u8>>,
}

/// Hands `take` each entry of `state`, named from there on. Only an `Ok` at the end vouches for them.
pub fn read(
    source: impl Read,
    take: impl FnMut(&BackupEntry, &mut dyn Read) -> io::Result<()>,
) -> Result<Contents, Fault> {
    let gauge = Gauge { allowance: HEADER_BYTES.into(), ..Gauge::default() };
    let mut archive = Archive::new(gauge.watch(source));
    let contents = read_entries(&mut archive, &gauge, take);
    let mut rest = archive.into_inner();
    let contents = contents.and_then(|contents| read_end(&mut rest).map(|()| contents));
    // What the bytes did says more than what the tar reader made of it.
    contents.map_err(|fault| match (fault, gauge.error.take()) {
        (_, Some(cause)) => Fault::Unreadable(cause),
        _ if gauge.is_other_kind.get() => Fault::NotABackup,
        (Fault::Damaged(_), _) if gauge.has_ended.get() => Fault::CutOff,
        (fault, _) => fault,
    })
}

fn read_entries(
    archive: &mut Archive<impl Read>,
    gauge: &Gauge,
    mut take: impl FnMut(&BackupEntry, &mut dyn Read) -> io::Result<()>,
) -> Result<Contents, Fault> {
    let (mut contents, mut names, mut manifest) = (Contents::default(), Names::default(), vec![]);
    let mut entries = archive.entries().map_err(damaged)?;
    let mut state_format = None;
    let mut stated = loop {
        gauge.allowance.set(HEADER_BYTES);
        let raw = entries.next().ok_or_else(|| damaged("it has no checksums"))?;
        let mut raw = raw.map_err(|_| damaged("a header cannot be read"))?;
        gauge.allowance.set(u64::MAX);
        let entry = names.admit(&raw)?;
        if *entry.path == *MANIFEST {
            break raw;
        }
        let (mut data, mut small) = (Hashing::new(&mut raw), Vec::new());
        if [LABEL, CONFIG, "state/format"].iter().any(|name| *entry.path == **name) {
            data.by_ref().take(SMALL_FILE_BYTES).read_to_end(&mut small).map_err(damaged)?;
        }
        if let Ok(path) = entry.path.strip_prefix("state") {
            let entry = BackupEntry { path: path.into(), ..entry.clone() };
            take(&entry, &mut small.as_slice().chain(&mut data)).map_err(Fault::Unwritable)?;
        }
        if data.length != entry.size.unwrap_or(0) {
            return Err(damaged(format!("{} has the wrong length", shown(&entry.path))));
        }
        match entry.path.to_str() {
            Some(LABEL) => contents.time = read_label(&small)?.time,
            Some(CONFIG) => contents.config = Some(small),
            Some("state/format") => state_format = serde_json::from_slice(&small).ok(),
            _ => {}
        }
        if entry.size.is_some() {
            contents.files += u64::from(*entry.path != *LABEL);
            manifest.extend(data.manifest_line(&entry.path));
        }
    };
    compare(&manifest, &mut stated)?;
    gauge.allowance.set(HEADER_BYTES);
    if entries.next().is_some() {
        return Err(damaged("something follows its checksums"));
    }
    match state_format {
        Some(found) if found > STATE_FORMAT => {
            Err(Fault::Newer { what: "state", found, known: STATE_FORMAT })
        }
        Some(1..) => Ok(contents),
        _ => Err(damaged("it does not say what format its state has")),
    }
}

fn read_label(text: &[u8]) -> Result<Label, Fault> {
    let label: Label = serde_json::from_slice(text).map_err(|_| damaged("its label is garbled"))?;
    if label.format > FORMAT {
        return Err(Fault::Newer { what: "backup", found: label.format, known: FORMAT });
    }
    Ok(label)
}

fn compare(computed: &[u8], stated: impl Read) -> Result<(), Fault> {
    let mut text = Vec::new();
    stated.take(computed.len() as u64 + 1).read_to_end(&mut text).map_err(damaged)?;
    let mut stated = text.split_inclusive(|&byte| byte == b'\n');
    for line in computed.split_inclusive(|&byte| byte == b'\n') {
        if stated.next() != Some(line) {
            let line = String::from_utf8_lossy(line);
            let name = line.trim_end().split_once("  ").unwrap_or_default().1;
            return Err(damaged(format!("{} does not match its checksum", quote(name))));
        }
    }
    stated.next().map_or(Ok(()), |_| Err(damaged("a file is missing from it")))
}

/// An archive ends in two empty blocks. The tar reader takes the first, and is content with none.
fn read_end(rest: &mut impl Read) -> Result<(), Fault> {
    let mut block = Vec::new();
    rest.take(BLOCK_BYTES).read_to_end(&mut block).map_err(damaged)?;
    if block.len() as u64 == BLOCK_BYTES { Ok(()) } else { Err(Fault::CutOff) }
}

/// The paths so far, and whether each is a folder.
#[derive(Default)]
struct Names {
    seen: HashMap<PathBuf, bool>,
    bytes: usize,
}

impl Names {
    /// Describes an entry, if it is a plain file or folder in a place where a backup has one.
    fn admit(&mut self, raw: &Entry<'_, impl Read>) -> Result<BackupEntry, Fault> {
        let path = raw.path().map_err(damaged)?;
        let foreign = |why| Err(Fault::Foreign { path: path.to_path_buf(), why });
        let is_folder = match raw.header().entry_type() {
            EntryType::Regular => false,
            EntryType::Directory => true,
            _ => return foreign("which is a link or a device"),
        };
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return foreign("which leads out of the home");
        }
        let has_place = match path.to_str() {
            Some(LABEL | CONFIG | MANIFEST) => !is_folder,
            Some("state" | "state/") => is_folder,
            _ => path.parent().is_some_and(|parent| self.seen.get(parent) == Some(&true)),
        };
        if !has_place || self.seen.insert(path.to_path_buf(), is_folder).is_some() {
            return foreign("which is out of place");
        }
        // With its line in the manifest.
        self.bytes += 2 * path.as_os_str().len() + 128;
        if self.bytes > NAMES_BYTES {
            return foreign("which is one file too many");
        }
        Ok(BackupEntry {
            path: path.into_owned().into(),
            size: (!is_folder).then(|| raw.size()),
            executable: raw.header().mode().is_ok_and(|mode| mode & 0o100 != 0),
        })
    }
}

/// For a reading that only checks.
pub fn discard(_: &BackupEntry, data: &mut dyn Read) -> io::Result<()> {
    io::copy(data, &mut io::sink()).map(drop)
}

fn damaged(cause: impl ToString) -> Fault {
    Fault::Damaged(cause.to_string())
}

fn shown(path: &Path) -> String {
    quote(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use tar::{Builder, Header};

    use super::*;
    use crate::cli::commands::backup::archive::{Writer, file};

    fn backup(state_format: &str) -> Vec<u8> {
        let (mut bytes, long) = (Vec::new(), format!("state/a\\b\n{}", "n".repeat(200)));
        let mut writer = Writer::begin(&mut bytes, 7).unwrap();
        writer
            .append(&BackupEntry { path: "state".into(), ..Default::default() }, &[][..])
            .unwrap();
        for (path, text) in [(CONFIG, "{}"), ("state/format", state_format), (&long, "secret")] {
            writer.append(&file(path, text.len()), text.as_bytes()).unwrap();
        }
        writer.finish().unwrap();
        bytes
    }

    fn refusal(bytes: &[u8]) -> String {
        read(bytes, discard).err().map_or("none".into(), |fault| fault.to_string())
    }

    /// What would be restored.
    fn unpacked(bytes: &[u8]) -> Option<(Vec<(BackupEntry, String)>, Contents)> {
        let mut entries = Vec::new();
        let contents = read(bytes, |entry, data| {
            entries.push((entry.clone(), io::read_to_string(data)?));
            Ok(())
        });
        Some((entries, contents.ok()?))
    }

    #[test]
    fn a_cut_at_any_byte_is_refused() {
        let whole = backup("1\n");
        assert_eq!(refusal(&whole), "none");
        for length in 0..whole.len() {
            assert!(refusal(&whole[..length]).starts_with("is cut off"), "at {length}");
        }
    }

    #[test]
    fn a_changed_byte_is_refused_unless_it_is_padding() {
        let whole = backup("1\n");
        let (entries, contents) = unpacked(&whole).unwrap();
        assert_eq!((entries.len(), contents.files, contents.time), (3, 3, 7));
        for index in 0..whole.len() {
            let mut changed = whole.clone();
            changed[index] ^= 1;
            if let Some((same, others)) = unpacked(&changed) {
                assert_eq!((&same, &others.config), (&entries, &contents.config), "at {index}");
            }
        }
    }

    #[test]
    fn says_what_else_is_wrong() {
        let with = |label: &str, path: &str, kind| {
            let mut builder = Builder::new(Vec::new());
            for (path, kind, text) in [(LABEL, EntryType::Regular, label), (path, kind, "")] {
                let mut header = Header::new_gnu();
                header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
                header.set_entry_type(kind);
                header.set_size(text.len() as u64);
                header.set_cksum();
                builder.append(&header, text.as_bytes()).unwrap();
            }
            builder.into_inner().unwrap()
        };
        let (ours, plain) = (r#"{"format": 1}"#, EntryType::Regular);
        for (bytes, expected) in [
            (b"hello".to_vec(), "is not a backup"),
            (vec![0; 4096], "is not a backup"),
            (backup("2\n"), "has state format 2"),
            (with(r#"{"format": 9}"#, "x", plain), "has backup format 9"),
            (with(ours, "state/../../x", plain), "leads out of the home"),
            (with(ours, "/x", plain), "leads out of the home"),
            (with(ours, "workspaces", plain), "out of place"),
            (with(ours, LABEL, plain), "out of place"),
            (with(ours, "state", EntryType::Symlink), "is a link"),
            (with(ours, CONFIG, EntryType::Link), "is a link"),
        ] {
            assert!(refusal(&bytes).contains(expected), "{expected}: {}", refusal(&bytes));
        }
    }
}
