//! Files beneath the roots of an agent's grant. A relative path starts at its workspace.

use super::Empty;
use crate::{Data, FilePath};

syscalls! {
    family "fs";

    /// Read a file, whole or in part.
    read(Read) -> Contents, items Chunk
        [repeatable, long_if(&["stream"], &[]), large, read_only, subject("path")];
    /// Write a file, durably and in one step, or append to it.
    write(Write) -> Written, uploads Chunk
        [repeatable_if(&["data"], &["append"]), long_if(&[], &["data"]), small, destructive, subject("path")];
    /// Delete a file, a link or a folder.
    delete(Delete) -> Empty [small, destructive, subject("path")];
    /// Move a file or a folder, across file systems too.
    rename(Rename) -> Empty [small, destructive, subject("from")];
    /// Describe a file.
    stat(Stat) -> Metadata [repeatable, small, read_only, subject("path")];
    /// List a folder, sorted by name.
    list(List) -> Listing [repeatable, large, read_only, subject("dir")];
    /// Make a folder.
    mkdir(Mkdir) -> Empty [repeatable_if(&["exist_ok"], &[]), small, subject("path")];
    /// Report changes to a file or in a folder, until cancelled.
    watch(Watch) -> Empty, items Change [repeatable, long, read_only, subject("path")];
    /// Find the paths that match a pattern, depth first and sorted by name.
    glob(Glob) -> Walked, items Found
        [repeatable, long, small_items, read_only, subject("path")];
    /// Find the lines that match a regular expression, skipping binary and git-ignored files.
    grep(Grep) -> Searched, items Line
        [repeatable, long, small_items, read_only, subject("path")];
    /// Show some lines of a text file, from a line number or around a keyword.
    view(View) -> Excerpt [repeatable, read_only, subject("path")];
    /// Replace text that occurs exactly once in a file, and keep every other byte.
    patch(Patch) -> Patched [small, destructive, subject("path")];
    /// Replace each `{{file:PATH:FIRST:LAST}}` in a text by those lines.
    expand(Expand) -> Expanded [repeatable, large, read_only, subject("base")];
    /// Read a file and delete it. Of several callers, exactly one gets it.
    consume(Consume) -> Consumed [large, destructive, subject("path")];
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

    pub struct Watch {
        pub path: FilePath,
        /// Watch the folders beneath it too.
        pub recursive: Option<bool>,
    }

    pub struct Glob {
        /// The folder to look in.
        pub path: FilePath,
        /// Relative to `path`, such as `src/**/*.rs`. `*` stays within a name; `**` recurses.
        pub pattern: String,
        /// Default: true.
        pub case_sensitive: Option<bool>,
    }

    pub struct Grep {
        /// The folder or the file to search.
        pub path: FilePath,
        /// A regular expression in ripgrep's syntax, matched within one line.
        pub pattern: String,
        /// Search only such files, as in `*.rs` or `src/**`; with a leading `!`, all others.
        pub glob: Option<String>,
        pub ignore_case: Option<bool>,
        /// How many lines to add before and after each match, up to 100. Default: 0.
        pub context: Option<u64>,
        /// Stop after this many matches. Default: no limit.
        pub limit: Option<u64>,
    }

    pub struct View {
        pub path: FilePath,
        /// The first line to show or search, counted from 1. Default: 1.
        pub start: Option<u64>,
        /// The most lines to show. Default: 200.
        pub count: Option<u64>,
        /// Show the lines around the first that holds this text, in any case.
        pub keyword: Option<String>,
        /// Begin each line with its number and a tab. Default: true.
        pub line_numbers: Option<bool>,
        /// Such as `gbk` or `latin1`. Default: UTF-8, or what a byte-order mark says.
        pub encoding: Option<String>,
    }

    pub struct Patch {
        pub path: FilePath,
        /// The text to replace. It must occur exactly once.
        pub old: String,
        /// What takes its place.
        pub new: String,
        /// Such as `gbk` or `latin1`. Default: UTF-8, or what a byte-order mark says.
        pub encoding: Option<String>,
    }

    pub struct Expand {
        /// Lines are counted from 1, and LAST is included.
        pub text: String,
        /// The folder at which a relative PATH starts. Default: the workspace.
        pub base: Option<FilePath>,
    }

    pub struct Consume {
        pub path: FilePath,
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

    pub struct Change {
        /// Absolute.
        pub path: FilePath,
        pub kind: ChangeKind,
        /// Where what was `renamed` used to be.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub from: Option<FilePath>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "lowercase")]
    pub enum ChangeKind {
        Ready,
        Created,
        Modified,
        Removed,
        Renamed,
        #[default]
        #[serde(other)]
        Rescan,
    }

    pub struct Found {
        /// Absolute.
        pub path: FilePath,
        pub kind: Kind,
    }

    pub struct Walked {
        /// How many folders could not be read.
        pub skipped: u64,
        /// One of those, and why.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub notice: Option<String>,
    }

    pub struct Line {
        /// Absolute.
        pub path: FilePath,
        /// Counted from 1.
        pub line: u64,
        /// Without its line end.
        pub text: String,
        /// True for a line that is only near a match.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub context: bool,
    }

    pub struct Searched {
        pub matches: u64,
        /// The search stopped at `limit`, so there may be more.
        pub truncated: bool,
        /// How many files and folders could not be read.
        pub skipped: u64,
        /// One of those, and why.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub notice: Option<String>,
    }

    pub struct Excerpt {
        pub text: String,
        /// The first line shown.
        pub start: u64,
        /// The last line shown, or `start` less 1 if there is none.
        pub end: u64,
        /// Whether lines follow `end`.
        pub more: bool,
        /// Why the text may not be what was expected.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub notice: Option<String>,
    }

    pub struct Patched {
        /// The line on which `old` began.
        pub line: u64,
    }

    pub struct Expanded {
        pub text: String,
    }

    pub struct Consumed {
        pub data: Data,
    }
}
