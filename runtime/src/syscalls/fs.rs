//! Files beneath the roots of an agent's grant. A relative path starts at its workspace.

use super::Empty;
use crate::{Data, FilePath};

syscalls! {
    family "fs";

    /// Read a file, whole or in part.
    read(Read) -> Contents, items Chunk
        [repeatable, long_if(&["stream"], &[]), large, subject("path")];
    /// Write a file, durably and in one step, or append to it.
    write(Write) -> Written, uploads Chunk
        [repeatable_if(&["data"], &["append"]), long_if(&[], &["data"]), small, subject("path")];
    /// Delete a file, a link or a folder.
    delete(Delete) -> Empty [small, subject("path")];
    /// Move a file or a folder, across file systems too.
    rename(Rename) -> Empty [small, subject("from")];
    /// Describe a file.
    stat(Stat) -> Metadata [repeatable, small, subject("path")];
    /// List a folder, sorted by name.
    list(List) -> Listing [repeatable, large, subject("dir")];
    /// Make a folder.
    mkdir(Mkdir) -> Empty [repeatable_if(&["exist_ok"], &[]), small, subject("path")];
}

arguments! {
    pub struct Read {
        pub path: FilePath,
        /// The first byte to read. Default: 0.
        pub offset: Option<u64>,
        /// The most bytes to read. Default: to the end.
        pub length: Option<u64>,
        /// Send the bytes as items, of any total size.
        pub stream: Option<bool>,
    }

    pub struct Write {
        pub path: FilePath,
        /// The bytes to write. Without it, the caller uploads them as items.
        pub data: Option<Data>,
        /// Add to the end of the file.
        pub append: Option<bool>,
        /// Make the folders on the way.
        pub parents: Option<bool>,
    }

    pub struct Delete {
        pub path: FilePath,
        /// Delete a folder with all that is in it.
        pub recursive: Option<bool>,
    }

    pub struct Rename {
        pub from: FilePath,
        pub to: FilePath,
        /// Replace what is at `to`.
        pub overwrite: Option<bool>,
    }

    pub struct Stat {
        pub path: FilePath,
        /// Describe what a link points to, not the link. Default: true.
        pub follow_symlinks: Option<bool>,
    }

    pub struct List {
        pub dir: FilePath,
        /// The most entries to return. Default: 10000.
        pub limit: Option<u64>,
        /// The `next` of the page before.
        pub after: Option<FilePath>,
    }

    pub struct Mkdir {
        pub path: FilePath,
        /// Make the folders on the way.
        pub parents: Option<bool>,
        /// Succeed if the folder is there already.
        pub exist_ok: Option<bool>,
    }
}

results! {
    pub struct Contents {
        /// Left out after a stream.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub data: Option<Data>,
        /// The size of the whole file.
        pub size: u64,
    }

    pub struct Chunk {
        pub data: Data,
    }

    pub struct Written {
        pub written: u64,
    }

    pub struct Metadata {
        pub kind: Kind,
        pub size: u64,
        /// The whole `st_mode`.
        pub mode: u32,
        pub ino: u64,
        pub dev: u64,
        pub nlink: u64,
        pub uid: u32,
        pub gid: u32,
        pub atime: f64,
        pub mtime: f64,
        pub ctime: f64,
    }

    pub struct Listing {
        pub entries: Vec<DirEntry>,
        /// There is more: pass this as `after`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub next: Option<FilePath>,
    }

    pub struct DirEntry {
        pub name: FilePath,
        pub kind: Kind,
        pub size: u64,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "lowercase")]
    pub enum Kind {
        File,
        Dir,
        Symlink,
        #[default]
        #[serde(other)]
        Other,
    }
}
