//! What this kernel offers to confine a process with.

use std::sync::LazyLock;
use std::{io, ptr};

/// The newest Landlock ABI that has been tried. An older kernel enforces the part that it knows.
pub const LANDLOCK: landlock::ABI = landlock::ABI::V9;
/// The one from which a file can move between folders.
pub const LANDLOCK_MOVES: u32 = 2;
/// The one from which it guards against truncation.
pub const LANDLOCK_TRUNCATES: u32 = 3;
/// The one from which it keeps signals in.
pub const LANDLOCK_SIGNALS: u32 = 6;

/// How the words for a gap begin.
pub const GAP: &str = "this kernel has";

const ASK_FOR_VERSION: libc::c_uint = 1;

pub struct Offer {
    /// The ABI, or 0 without Landlock.
    pub landlock: u32,
    pub seccomp: bool,
}

pub static OFFER: LazyLock<Offer> = LazyLock::new(ask);

#[expect(unsafe_code)]
fn ask() -> Offer {
    let none = ptr::null::<u8>();
    // SAFETY: with this flag the call reads no memory, and makes no descriptor.
    let landlock =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, none, 0usize, ASK_FOR_VERSION) };
    // SAFETY: a null program installs nothing. A kernel that has filters fails on the address.
    let failed =
        unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, none) };
    let seccomp = failed < 0 && io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT);
    Offer { landlock: landlock.try_into().unwrap_or(0), seccomp }
}

impl Offer {
    /// What the drivers can do here that they should not, in words.
    pub fn gaps(&self, any_starts_programs: bool) -> Vec<String> {
        let gaps = [
            (self.landlock == 0, "no Landlock, so every driver can reach the files of its user"),
            (!self.seccomp, "no seccomp, so every driver can open sockets and start programs"),
            (
                any_starts_programs && self.landlock < LANDLOCK_SIGNALS,
                "no way to keep a plugin or a wrapped driver from signalling other processes",
            ),
        ];
        let open = gaps.into_iter().filter(|&(is_open, _)| is_open);
        open.map(|(_, gap)| format!("{GAP} {gap}")).collect()
    }
}
