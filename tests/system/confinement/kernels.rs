//! Kernels that offer less, and what `status` and `doctor` say of them.

use std::os::unix::process::CommandExt;
use std::process::Command;

use agentsd_runtime::syscalls::sys::State;
use agentsd_tests::{Daemon, Running, Site, mentions, skip};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::plugins::{has_namespaces, under};
use super::{Prober, site_with_probers};

/// `agentsd`, on a kernel that seems to lack this call.
#[expect(unsafe_code)]
fn without(call: libc::c_long, site: &Site, line: &str) -> Command {
    let (rules, missing) = ([(call, vec![])].into(), SeccompAction::Errno(libc::ENOSYS as u32));
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, missing, architecture);
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    let apply = move || seccompiler::apply_filter(&filter).map_err(std::io::Error::other);
    let mut command = site.command(line);
    // SAFETY: it makes two system calls, and allocates only if they fail.
    unsafe { command.pre_exec(apply) };
    command
}

fn without_namespaces(site: &Site, line: &str) -> Command {
    let script = "echo 0 >/proc/sys/user/max_user_namespaces && exec \"$@\"";
    let mut command = site.program("unshare");
    command.args(["-Ur", "sh", "-c", script, "sh"]).args(site.words(&format!("$AGENTSD {line}")));
    command
}

#[tokio::test]
async fn drivers_take_what_the_kernel_offers_and_the_rest_is_warned_of() {
    let config = "drivers: {timer: {command: [bin/timer]}}\nagents: {default: {allow: ['*']}}";
    let site = site_with_probers(config, &["timer"]);
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let dial = format!("dial {}", server.local_addr().unwrap());
    for (call, lack, cure, open) in [
        (libc::SYS_landlock_create_ruleset, "no Landlock", "lsm=", "read $T/outside"),
        (libc::SYS_seccomp, "no seccomp", "CONFIG_SECCOMP_FILTER", dial.as_str()),
    ] {
        let daemon = Daemon::start_by(&site, without(call, &site, "serve")).await;
        let prober = Prober::of(&daemon, "timer").await;
        prober.can(&[open]).await;
        prober.cannot(&["run /bin/true"]).await;
        daemon.run("call memory.write key=a value=b").await.ok();
        mentions(daemon.run("status").await.ok(), &[lack]);
        mentions(Running::spawn(without(call, &site, "doctor")).finish().await.stdout, &[cure]);
        daemon.stop().await;
    }
}

#[tokio::test]
async fn a_plugin_does_not_run_where_its_grant_cannot_be_enforced() {
    if !has_namespaces() {
        return;
    }
    let site = site_with_probers(&under(""), &["probe"]);
    site.write("workspaces/helper/.env", "hush");
    let daemon = Daemon::start_by(&site, without_namespaces(&site, "serve")).await;
    Prober::of(&daemon, "probe").await.can(&["read workspaces/helper/.env"]).await;

    let refused = daemon.reload(&under("hide: [.env]")).await.unwrap_err();
    mentions(refused.message, &["cannot be enforced", "agentsd doctor"]);
    let status = daemon.driver("probe").await;
    assert_ne!(status.state, State::Running);
    mentions(status.last_exit.unwrap(), &["cannot be enforced", "drivers.probe.sandbox"]);

    daemon.reload(&under("")).await.unwrap();
    daemon.until_state("probe", State::Running).await;
}

#[tokio::test]
async fn the_doctor_finds_why_there_are_no_namespaces_which_is_a_fault_only_for_commands() {
    if !has_namespaces() {
        return;
    }
    let site = Site::empty();
    mentions(site.run("doctor").await.ok(), &["sandbox can be built", "ABI", "filtered"]);
    let doctor = async || Running::spawn(without_namespaces(&site, "doctor")).finish().await;
    mentions(doctor().await.ok(), &["sysctl user.max_user_namespaces=", "runs as root"]);
    site.configure("agents: {default: {allow: ['*']}}");
    doctor().await.check(1);
    site.configure("agents: {default: {allow: ['*'], sandbox: off}}");
    mentions(doctor().await.ok(), &["remove `agents.default.sandbox`"]);
}

#[tokio::test]
async fn the_doctor_warns_of_a_hidden_file_that_git_tracks_and_runs_nothing_of_the_repositorys() {
    let site = Site::new("agents: {default: {workspace: work, hide: ['*.env']}}");
    ["work/a.env", "work/b.env", "work/c"].iter().for_each(|file| site.write(file, "text"));
    let script = "cd work; git init -q; git add a.env c; git config core.fsmonitor 'touch ../ran'";
    if !site.program("sh").args(["-ec", script]).status().unwrap().success() {
        return skip("the doctor's look at a repository", "install git");
    }
    mentions(site.run("doctor").await.ok(), &["work/a.env is hidden from default, but git tracks"]);
    assert!(!site.path("ran").exists());
    site.configure("agents: {default: {workspace: work, hide: ['*.env', .git]}}");
    assert_eq!(site.run("doctor").await.ok().find("git tracks"), None);
}

#[tokio::test]
async fn the_apparmor_profile_names_this_program() {
    let site = Site::empty();
    agentsd_tests::programs::install(agentsd_tests::programs::agentsd(), site.path("my agentsd"));
    let mut print = site.program(site.path("my agentsd"));
    print.args(["service", "apparmor"]);
    mentions(Running::spawn(print).finish().await.ok(), &["/my\\x20agentsd}", "\n  userns,\n"]);
}
