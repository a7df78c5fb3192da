//! The system calls that a confined process may not make.

mod driver;
mod program;

use std::io;

pub use driver::Liberties;
use libc::c_long;
use program::Test::{HasAnyOf, Is};
use program::Verdict::{Allow, Missing, Refuse};
use program::{Program, narrow};
use seccompiler::BpfProgram;

/// The same on every architecture, and too new for libc to name.
const SYS_OPEN_TREE_ATTR: c_long = 467;
/// libc lacks it for aarch64 with musl.
const SYS_KEXEC_FILE_LOAD: c_long = if cfg!(target_arch = "x86_64") { 320 } else { 294 };

/// Ways out of a sandbox, and parts of the kernel that are much attacked and little needed.
const NEVER: [c_long; 28] = [
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    SYS_OPEN_TREE_ATTR,
    libc::SYS_move_mount,
    libc::SYS_fsopen,
    libc::SYS_fsconfig,
    libc::SYS_fsmount,
    libc::SYS_fspick,
    libc::SYS_mount_setattr,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_keyctl,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_init_module,
    libc::SYS_finit_module,
    libc::SYS_delete_module,
    libc::SYS_kexec_load,
    SYS_KEXEC_FILE_LOAD,
    libc::SYS_open_by_handle_at,
    libc::SYS_syslog,
];

const NEW_NAMESPACES: u32 = (libc::CLONE_NEWNS
    | libc::CLONE_NEWCGROUP
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUSER
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET) as u32;
/// Only for `unshare`: to `clone`, this bit is part of the exit signal.
const NEW_TIME_NAMESPACE: u32 = 0x80;

/// The ioctls that put input into a terminal.
const TYPING: [libc::Ioctl; 2] = [libc::TIOCSTI, libc::TIOCLINUX];

pub struct Filter(BpfProgram);

impl Filter {
    /// For an agent's command, whose namespaces already bound its sockets and its signals.
    pub fn for_commands() -> Self {
        let mut program = common();
        program.depending(libc::SYS_clone, &[(HasAnyOf(0, NEW_NAMESPACES), Refuse)], Allow);
        // With no descriptors to spare, init could neither count processes nor mend covers.
        program.depending(libc::SYS_prlimit64, &[(Is(0, 1), Refuse)], Allow);
        let typing = TYPING.map(|code| (Is(1, narrow(code)), Refuse));
        program.depending(libc::SYS_ioctl, &typing, Allow);
        allow_families(&mut program, &[libc::AF_UNIX, libc::AF_INET, libc::AF_INET6]);
        program.depending(libc::SYS_socketpair, &[(Is(0, narrow(libc::AF_UNIX)), Allow)], Refuse);
        Self(program.assemble())
    }

    /// Binds the calling thread and all that it starts, and sets `no_new_privs`. It allocates
    /// nothing, so it is safe after a fork.
    pub fn apply(&self) -> io::Result<()> {
        seccompiler::apply_filter(&self.0).map_err(|error| match error {
            seccompiler::Error::Prctl(cause) | seccompiler::Error::Seccomp(cause) => cause,
            _ => io::ErrorKind::InvalidInput.into(),
        })
    }
}

fn common() -> Program {
    let mut program = Program::new();
    program.always(&NEVER, Refuse);
    // Its flags are in memory, where a filter cannot see them.
    program.always(&[libc::SYS_clone3], Missing);
    let namespaces = HasAnyOf(0, NEW_NAMESPACES | NEW_TIME_NAMESPACE);
    program.depending(libc::SYS_unshare, &[(namespaces, Refuse)], Allow);
    program
}

/// And route netlink, by which libc lists the interfaces.
fn allow_families(program: &mut Program, families: &[i32]) {
    let mut cases: Vec<_> = families.iter().map(|&family| (Is(0, narrow(family)), Allow)).collect();
    cases.extend([
        (HasAnyOf(2, !narrow::<u32>(libc::NETLINK_ROUTE)), Refuse),
        (Is(0, narrow(libc::AF_NETLINK)), Allow),
    ]);
    program.depending(libc::SYS_socket, &cases, Refuse);
}

#[cfg(test)]
mod tests;
