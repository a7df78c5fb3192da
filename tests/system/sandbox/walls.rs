//! Namespaces and privileges, and machines that lack something.

use std::net::TcpListener;

use agentsd_runtime::Code;
use agentsd_tests::{Site, fails, mentions};

use crate::proc::rig::*;

/// An agent whose daemon starts in user and mount namespaces of its own, after `setup`.
async fn after(setup: &str, site: &Site) -> Agent {
    let setup = format!("{setup} && exec \"$@\"");
    Agent::start_in(site, &["unshare", "-Urm", "sh", "-c", &setup, "sh"]).await
}

#[tokio::test]
async fn a_command_has_no_privilege_and_sees_only_its_own_processes() {
    let agent = Agent::start("hide: [.env]").await;
    agent.write("work/.env", "hush");
    agent.spawn(program("sleep", &["300"])).await;
    let status = agent.ok("cat /proc/self/status").await;
    let none = "0000000000000000";
    let (permitted, effective) = (format!("CapPrm:\t{none}"), format!("CapEff:\t{none}"));
    mentions(status, &[&permitted, &effective, "NoNewPrivs:\t1", "Seccomp:\t2"]);
    assert_eq!(agent.ok("cd /proc; echo [0-9]*").await, "1 2\n");
    assert_eq!(agent.ok("id -u").await.trim(), rustix::process::getuid().as_raw().to_string());
    agent
        .cannot(&[
            "umount .env",
            "unshare -Urm true",
            "mknod null c 1 3",
            "prlimit --pid 1 --nofile=3",
            "cat /proc/1/environ",
            "ls /proc/1/root/",
            "test -w /proc/sys/kernel/hostname",
        ])
        .await;
}

#[tokio::test]
async fn the_loopback_is_the_commands_own() {
    let agent = Agent::start("").await;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let code = format!(
        "import socket
print([name for _, name in socket.if_nameindex() if name.startswith(('lo', 'e', 'w'))])
print(socket.socket().connect_ex(('127.0.0.1', {port})))
server = socket.create_server(('127.0.0.1', {port}))
socket.create_connection(('localhost', {port})).send(b'mine')
print(server.accept()[0].recv(4))"
    );
    let ran = agent.call(python(&code)).await.unwrap();
    assert_eq!(ran.stdout, "['lo']\n111\nb'mine'\n", "{ran:?}");
}

#[tokio::test]
async fn where_user_namespaces_are_denied_nothing_runs_unless_the_sandbox_is_off() {
    let site = Site::new(&config(""));
    let agent = after("echo 0 >/proc/sys/user/max_user_namespaces", &site).await;
    let refusal = fails(agent.call(script(": >ran")).await, Code::Unavailable);
    mentions(refusal, &["user namespace", "agentsd doctor"]);
    fails(agent.call(shell(": >ran")).await, Code::Unavailable);
    assert!(!agent.path("work/ran").exists());
    agent.regrant("sandbox: off").await;
    assert_eq!(agent.ok("echo ran").await, "ran\n");
}

#[tokio::test]
async fn what_etc_keeps_from_other_users_is_kept_from_commands() {
    let site = Site::new(&config(""));
    ["etc/public", "etc/private", "etc/shut/key"].iter().for_each(|file| site.write(file, "x"));
    let setup = "chmod -R a+rX etc && chmod go= etc/private etc/shut && mount --bind etc /etc";
    let agent = after(setup, &site).await;
    assert_eq!(agent.ok("cat /etc/public").await, "x");
    agent.cannot(&["cat /etc/private", "cat /etc/shut/key"]).await;
    agent.regrant("read: [/etc/private]").await;
    assert_eq!(agent.ok("cat /etc/private").await, "x");
}

#[tokio::test]
async fn a_mount_inside_a_root_is_shown_with_that_roots_rights() {
    let site = Site::new(&config("read: [$T/lib], hide: [disk/key]"));
    let setup =
        "for d in lib/disk work/disk; do mkdir -p $d && mount -t tmpfs -o noexec,noatime t $d &&
                 echo a | tee $d/a >$d/key; done";
    let agent = after(setup, &site).await;
    assert_eq!(agent.ok("echo b >>disk/a; cat disk/a $T/lib/disk/a").await, "a\nb\na\n");
    agent.cannot(&["echo b >>$T/lib/disk/a", "cat disk/key", "cat $T/lib/disk/key"]).await;
}

#[tokio::test]
async fn another_agents_workspace_is_hidden_in_a_system_folder_too() {
    let site = Site::new(
        "agents:\n  default: {allow: [proc.*], workspace: /usr/include/mine}\n  \
         other: {workspace: /usr/include/theirs}",
    );
    let setup = "mount -t tmpfs t /usr/include && cd /usr/include && mkdir mine theirs && \
                 echo mine >mine/f && echo theirs >theirs/f && echo tool >tool";
    let agent = after(setup, &site).await;
    assert_eq!(agent.sh("cat f ../theirs/f ../tool").await.stdout, "mine\ntool\n");
}

#[tokio::test]
async fn there_is_a_temporary_folder_even_where_the_hosts_is_granted() {
    Agent::start("read: [/tmp]").await.ok("mktemp").await;
}

#[tokio::test]
async fn empty_files_count_against_the_memory_limit() {
    let agent = Agent::start("limits: {memory: 20MiB}").await;
    let ran = agent.sh("cd /tmp; seq 25000 | xargs touch 2>&1 | head -1").await;
    mentions(ran.stdout, &["No space left"]);
}
