//! A driver's filter. A driver has no namespaces around it, so this stands in for them too.

use std::io;

use libc::c_long;

use super::program::Test::{HasAnyOf, Is, Masked};
use super::program::Verdict::{Allow, Missing, Refuse};
use super::program::{Program, narrow};
use super::{Filter, NEW_NAMESPACES, TYPING, allow_families, common};

/// Stands for the driver's pid until there is one. No other operand has this value.
const OWN_PID: u32 = 0x7fff_0fff;

// The same on every architecture, and not named by libc on each.
const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const F_SETOWN_EX: u32 = 15;
const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;
const SOCKET_TYPE_BITS: u32 = 0xf;

/// Ways into other processes that go through no file.
const NEIGHBOURS: [c_long; 17] = [
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
];

/// Changes to a file that Landlock does not see.
const METADATA: [c_long; 14] = [
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    SYS_FCHMODAT2,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_utimensat,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    SYS_SETXATTRAT,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    SYS_REMOVEXATTRAT,
];

/// Older forms of calls, which newer architectures go without.
#[cfg(target_arch = "x86_64")]
mod old {
    use libc::*;

    pub const FORK: &[c_long] = &[SYS_fork, SYS_vfork];
    pub const OPEN: &[c_long] = &[SYS_open];
    pub const METADATA: &[c_long] =
        &[SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat];
}

#[cfg(not(target_arch = "x86_64"))]
mod old {
    pub const FORK: &[libc::c_long] = &[];
    pub const OPEN: &[libc::c_long] = &[];
    pub const METADATA: &[libc::c_long] = &[];
}

/// What a driver's filter lets through.
#[derive(Default)]
pub struct Liberties {
    /// IP sockets.
    pub network: bool,
    /// Unix sockets.
    pub local_sockets: bool,
    /// Child processes, and so signals to others than itself.
    pub programs: bool,
    /// Changes of mode, owner, times and attributes.
    pub metadata: bool,
    /// Emptying a file without opening it for writing.
    pub truncation: bool,
}

impl Filter {
    /// To be installed by [`apply_to_driver`](Self::apply_to_driver).
    pub fn for_driver(may: &Liberties) -> Self {
        let mut program = common();
        program.always(&NEIGHBOURS, Refuse);
        program.depending(libc::SYS_prlimit64, &[(Is(0, 0), Allow)], Refuse);

        let internet = [libc::AF_INET, libc::AF_INET6].into_iter().filter(|_| may.network);
        let families: Vec<_> = internet.chain(may.local_sockets.then_some(libc::AF_UNIX)).collect();
        if families.is_empty() {
            program.always(&[libc::SYS_socket], Refuse);
        } else {
            allow_families(&mut program, &families);
        }
        // A pair of datagram sockets could still send to any address.
        let of_type = |kind| (Masked(1, SOCKET_TYPE_BITS, narrow(kind)), Allow);
        let pairs = [
            (HasAnyOf(0, !narrow::<u32>(libc::AF_UNIX)), Refuse),
            of_type(libc::SOCK_STREAM),
            of_type(libc::SOCK_SEQPACKET),
        ];
        program.depending(libc::SYS_socketpair, &pairs, Refuse);

        let mut ioctls = TYPING.map(narrow).to_vec();
        let namespaces = (HasAnyOf(0, NEW_NAMESPACES), Refuse);
        if may.programs {
            program.depending(libc::SYS_clone, &[namespaces], Allow);
        } else {
            let threads = (HasAnyOf(0, narrow(libc::CLONE_THREAD)), Allow);
            program.depending(libc::SYS_clone, &[namespaces, threads], Refuse);
            program.always(old::FORK, Refuse);
            signal_only_itself(&mut program);
            ioctls.extend([FIOSETOWN, SIOCSPGRP]);
        }
        let ioctls: Vec<_> = ioctls.into_iter().map(|code| (Is(1, code), Refuse)).collect();
        program.depending(libc::SYS_ioctl, &ioctls, Allow);

        if !may.metadata {
            program.always(&METADATA, Refuse);
            program.always(old::METADATA, Refuse);
        }
        if !may.truncation {
            truncate_only_when_writing(&mut program);
        }
        Self(program.assemble())
    }

    /// Like [`apply`](Self::apply), in the process that is to be the driver.
    pub fn apply_to_driver(&mut self) -> io::Result<()> {
        let pid = std::process::id();
        self.0.iter_mut().filter(|step| step.k == OWN_PID).for_each(|step| step.k = pid);
        self.apply()
    }
}

/// Landlock sees to this only from Linux 6.12.
fn signal_only_itself(program: &mut Program) {
    for call in [libc::SYS_kill, libc::SYS_tgkill] {
        program.depending(call, &[(Is(0, OWN_PID), Allow)], Refuse);
    }
    let others = [
        libc::SYS_tkill,
        libc::SYS_rt_sigqueueinfo,
        libc::SYS_rt_tgsigqueueinfo,
        libc::SYS_pidfd_send_signal,
    ];
    program.always(&others, Refuse);
    // A descriptor signals its owner.
    let owning = [narrow(libc::F_SETOWN), F_SETOWN_EX].map(|command| (Is(1, command), Refuse));
    program.depending(libc::SYS_fcntl, &owning, Allow);
}

/// Landlock sees to this only from Linux 6.2.
fn truncate_only_when_writing(program: &mut Program) {
    program.always(&[libc::SYS_truncate], Refuse);
    program.always(&[libc::SYS_openat2], Missing);
    let opens = old::OPEN.iter().map(|&call| (call, 1)).chain([(libc::SYS_openat, 2)]);
    for (call, flags) in opens {
        let mask = narrow(libc::O_TRUNC | libc::O_WRONLY | libc::O_RDWR);
        let not_writing = [libc::O_RDONLY, libc::O_WRONLY | libc::O_RDWR];
        let cases = not_writing.map(|it| (Masked(flags, mask, narrow(libc::O_TRUNC | it)), Refuse));
        program.depending(call, &cases, Allow);
    }
}
