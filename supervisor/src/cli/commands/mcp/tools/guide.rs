//! What a model gains by being told of a built-in call, beyond the syscall table. A call that is
//! not named here is a tool all the same.

use agentsd_runtime::syscalls::family_of;

use crate::builtin;

/// How a call is followed, and its result shown.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Manner {
    /// To its end, by the shape of what comes.
    #[default]
    Plain,
    /// As `Plain`, but it may never end, so news is told at once.
    Feed,
    Capture,
    Read,
    View,
    List,
    Glob,
    Grep,
    Run,
    Wait,
    Output,
    Request,
}

#[derive(Clone, Copy, Default)]
pub struct Guide {
    pub is_built_in: bool,
    pub manner: Manner,
    /// In place of the call's summary.
    pub words: Option<&'static str>,
    /// Arguments that are of no use to a model.
    pub hidden: &'static [&'static str],
    /// Arguments with another default here, as JSON.
    pub defaults: &'static [(&'static str, &'static str)],
}

const IN_THE_WORKSPACE: &str = "\".\"";

impl Guide {
    /// `None` for a call that a model cannot use.
    pub fn of(call: &str) -> Option<Self> {
        let usual =
            Self { is_built_in: builtin::find(family_of(call)).is_some(), ..Self::default() };
        let told = |manner, words| Self { manner, words: Some(words), ..usual };
        Some(match call {
            "audio.record_stream" => return None,
            "fs.read" => Self {
                hidden: &["stream"],
                ..told(
                    Manner::Read,
                    "Read a file: text exactly as it is, up to 32 KiB at a time, or a picture as an \
                     image. For numbered lines, or a part of a long text, use fs_view.",
                )
            },
            "fs.view" => told(
                Manner::View,
                "Show numbered lines of a text file, from a line on or around a keyword. The number \
                 and the tab that begin each line are not in the file.",
            ),
            "fs.write" => Self {
                defaults: &[("parents", "true")],
                ..told(
                    Manner::Plain,
                    "Create a file or replace all of it, in one step; or append to it. `data` is the \
                     text as it is. To change a part of a file, use fs_patch.",
                )
            },
            "fs.patch" => told(
                Manner::Plain,
                "Edit a file: replace `old` by `new`, and keep every other byte. `old` is literal, \
                 must match to the whitespace, and must occur once, so give enough of its \
                 surroundings. Returns the line on which it began.",
            ),
            "fs.list" => Self {
                defaults: &[("dir", IN_THE_WORKSPACE), ("limit", "1000")],
                ..told(
                    Manner::List,
                    "List a folder: `name/` is a folder, `name@` a link, and a file has its size in \
                     bytes.",
                )
            },
            "fs.glob" => Self {
                defaults: &[("path", IN_THE_WORKSPACE)],
                ..told(
                    Manner::Glob,
                    "Find files and folders by name, one path to a line. Hidden and git-ignored ones \
                     match too, but what is in `.git` only if you name that.",
                )
            },
            "fs.grep" => Self {
                defaults: &[("path", IN_THE_WORKSPACE), ("limit", "200")],
                ..told(
                    Manner::Grep,
                    "Search the text of files for a regular expression. Gives `path:line:text`, and \
                     skips binary and git-ignored files.",
                )
            },
            "fs.watch" => told(
                Manner::Feed,
                "Wait for changes to a file or in a folder. The watch stays open under a handle, and \
                 misses nothing between calls.",
            ),
            "proc.run" => Self {
                hidden: &["keep"],
                defaults: &[("timeout", "3600")],
                ..told(
                    Manner::Run,
                    "Run a script, and get its output and exit code. For a shell command, pass \
                     language=\"bash\"; the default is Python. Each call is a fresh process, and what \
                     it leaves running is killed when it ends: start a server with proc_spawn. One \
                     that takes longer than `wait` goes on, and the result says how to follow it.",
                )
            },
            "proc.spawn" => told(
                Manner::Plain,
                "Start a program in the background, with no shell, and get its `pid`: for a server, \
                 or a program to talk to with proc_stdin. proc_wait gives its output; pass a short \
                 `wait` unless it is about to end.",
            ),
            "proc.wait" => told(
                Manner::Wait,
                "Wait for a command to end. Gives its output since the last wait, and then its exit \
                 code, or that it still runs.",
            ),
            "proc.stdout" => told(Manner::Output, "Read a command's output from a byte offset on."),
            "proc.stderr" => {
                told(Manner::Output, "Read a command's error output from a byte offset on.")
            }
            "network.request" => Self {
                hidden: &["stream"],
                ..told(
                    Manner::Request,
                    "Make an HTTP request to a granted host. Gives the status, the headers, and the \
                     body as text or as an image.",
                )
            },
            "network.open_conn" | "network.listen" | "timer.events" | "input.events" => {
                Self { manner: Manner::Feed, ..usual }
            }
            // A model's provider shrinks a wider picture, and the model then points beside things.
            "hid.capture" => Self {
                defaults: &[("max_width", "1456")],
                ..told(
                    Manner::Capture,
                    "Take a picture of the screen, or of a region of it. To point at something in \
                     it, pass its `scale` to hid_mouse.",
                )
            },
            _ => usual,
        })
    }
}
