//! What the proc driver asks of a command's keeper, and no agent can.
//!
//! The keeper is the daemon's program and the driver may be a later one, so these calls only grow.
//! Their socket carries `call`, `cancel` and the answers, with no `hello`.

use std::collections::BTreeMap;

use super::Empty;
use super::proc::{Exit, Stream};
use crate::wire::limits::KIB;
use crate::{Data, FilePath};

/// The most bytes in one [`Piece`]. As text, each may become three, and must still fit an item.
pub const PIECE_BYTES: usize = 64 * KIB;

syscalls! {
    family "keeper";

    /// Start the command. A repeat starts nothing, and gets the same answer.
    launch(Launch) -> Empty [repeatable];
    /// Wait until the command and all that it started are gone.
    wait(Wait) -> Exit [repeatable, long];
    /// Kill them, and wait likewise.
    kill(Kill) -> Empty [repeatable];
    /// Send a signal to the command's first process.
    signal(Signal) -> Empty [small];
    /// Write to its input, after the writes that came before.
    write(Write) -> Empty [long];
    /// Wait for output, or for its end. This also says that what lies before each offset is read.
    read(Read) -> Pieces [repeatable, long];
    /// Give the start and the end of each output.
    digest(Digest) -> Digests [repeatable];
    /// Change the size of its terminal.
    resize(Resize) -> Empty [repeatable];
    /// Say that another driver takes over. All that was sent before has arrived once this is answered.
    leave(Leave) -> Empty [repeatable];
}

results! {
    #[serde(default)]
    pub struct Launch {
        pub program: String,
        pub args: Vec<Data>,
        /// A file that lasts as long as the command. Its path is the last argument.
        pub script: Option<Script>,
        pub env: BTreeMap<String, String>,
        pub clear_env: bool,
        pub cwd: Option<FilePath>,
        /// The whole input. Without it, the input stays open for `keeper.write`.
        pub input: Option<Data>,
        pub pty: bool,
        pub lossless: bool,
        pub timeout: Option<f64>,
    }

    pub struct Script {
        pub name: String,
        pub code: Data,
    }

    pub struct Wait {}

    pub struct Kill {}

    pub struct Signal {
        pub number: u8,
    }

    pub struct Write {
        pub data: Data,
        pub close: bool,
    }

    pub struct Read {
        /// The outputs to read, each with the first byte that is wanted.
        pub from: Vec<(Stream, u64)>,
    }

    pub struct Pieces {
        /// Empty once all of those outputs are read to their ends.
        pub pieces: Vec<Piece>,
    }

    pub struct Piece {
        pub stream: Stream,
        /// Past the offset that was asked for, if what lay there is no longer kept.
        pub offset: u64,
        pub data: Data,
    }

    pub struct Digest {}

    pub struct Digests {
        pub stdout: Ends,
        pub stderr: Ends,
    }

    /// An output is its `head`, then `left_out` bytes, then its `tail`.
    pub struct Ends {
        pub head: Data,
        pub left_out: u64,
        pub tail: Data,
    }

    pub struct Resize {
        pub rows: u16,
        pub cols: u16,
    }

    pub struct Leave {}
}
