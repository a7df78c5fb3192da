//! Each filter is installed for real, on a thread of its own.

use libc::{ENOSYS, EPERM, c_int, c_long};

use super::Filter;

/// The error that a call gives under `filter`, or 0.
#[expect(unsafe_code)]
fn errno(filter: &Filter, call: c_long, arguments: [c_long; 3]) -> c_int {
    let attempt = || {
        filter.apply().expect("the kernel takes the filter");
        // SAFETY: no test passes a pointer other than null, or a descriptor that is open.
        let result = unsafe { libc::syscall(call, arguments[0], arguments[1], arguments[2], 0) };
        if result < 0 { std::io::Error::last_os_error().raw_os_error().unwrap_or(-1) } else { 0 }
    };
    std::thread::scope(|scope| scope.spawn(attempt).join().expect("the thread ends"))
}

fn socket(filter: &Filter, family: c_int, kind: c_int, protocol: c_int) -> c_int {
    errno(filter, libc::SYS_socket, [family, kind, protocol].map(c_long::from))
}

#[test]
fn a_command_is_refused_the_ways_out() {
    let filter = Filter::for_commands();
    for call in super::NEVER {
        assert_eq!(errno(&filter, call, [-1, 0, 0]), EPERM, "call {call}");
    }
    // The kernel itself would find these flags invalid.
    let new_user = c_long::from(libc::CLONE_NEWUSER | libc::CLONE_FS);
    assert_eq!(errno(&filter, libc::SYS_clone, [new_user, 0, 0]), EPERM);
    assert_eq!(errno(&filter, libc::SYS_unshare, [new_user, 0, 0]), EPERM);
    assert_eq!(errno(&filter, libc::SYS_unshare, [libc::CLONE_FS.into(), 0, 0]), 0);
    assert_eq!(errno(&filter, libc::SYS_clone3, [0; 3]), ENOSYS);
    assert_eq!(errno(&filter, 0x4000_0000 | libc::SYS_getpid, [0; 3]), ENOSYS);
    assert_eq!(errno(&filter, libc::SYS_getpid, [0; 3]), 0);
}

#[test]
fn high_bits_do_not_disguise_an_ioctl() {
    let (filter, typing) = (Filter::for_commands(), super::narrow::<c_long>(libc::TIOCSTI));
    assert_eq!(errno(&filter, libc::SYS_ioctl, [-1, typing, 0]), EPERM);
    assert_eq!(errno(&filter, libc::SYS_ioctl, [-1, typing | 1 << 32, 0]), EPERM);
    assert_eq!(errno(&filter, libc::SYS_ioctl, [-1, typing + 1, 0]), libc::EBADF);
}

#[test]
fn a_command_has_only_the_common_sockets() {
    let filter = Filter::for_commands();
    assert_eq!(socket(&filter, libc::AF_UNIX, libc::SOCK_STREAM, 0), 0);
    assert_eq!(socket(&filter, libc::AF_INET, libc::SOCK_STREAM, libc::IPPROTO_TCP), 0);
    assert_eq!(socket(&filter, libc::AF_NETLINK, libc::SOCK_RAW, libc::NETLINK_ROUTE), 0);
    assert_eq!(socket(&filter, libc::AF_NETLINK, libc::SOCK_RAW, libc::NETLINK_AUDIT), EPERM);
    assert_eq!(socket(&filter, libc::AF_VSOCK, libc::SOCK_STREAM, 0), EPERM);
    assert_eq!(socket(&filter, libc::AF_PACKET, libc::SOCK_RAW, 0), EPERM);
}
