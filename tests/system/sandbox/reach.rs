//! The workspace, `read` and `write`, and the daemon's own files.

use std::fs;
use std::os::unix::net::UnixListener;

use agentsd_runtime::Code;
use agentsd_tests::{Site, fails, mentions};

use super::link;
use crate::proc::rig::*;

pub fn connect(socket: &str) -> String {
    format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{socket}\")'")
}

#[tokio::test]
async fn nothing_outside_the_grant_is_there_unless_the_sandbox_is_off() {
    let agent = Agent::start("").await;
    ["outside/a", "work-old/a", "workspaces/other/a"].iter().for_each(|it| agent.write(it, "a"));
    link(&agent, "$T/outside/a", "work/link");
    link(&agent, "$T/outside/new", "work/dangling");
    let _listener = UnixListener::bind(agent.path("outside/socket")).unwrap();
    let trials = [
        "cat $T/outside/a",
        "cat link",
        "cat ../work-old/a",
        "cat $T/workspaces/other/a",
        "stat $T/outside/a",
        "chmod 600 $T/outside/a",
        "ln $T/outside/a hard",
        "echo x >dangling",
        "echo x >$T/beside",
        &connect("$T/outside/socket"),
        &format!("cat /proc/{}/root$T/outside/a", agent.pid()),
        &format!("kill -0 {}", agent.pid()),
    ];
    agent.cannot(&trials).await;
    assert!(!agent.path("outside/new").exists());

    agent.regrant("sandbox: off").await;
    agent.ok(&trials.join("\n")).await;
}

#[tokio::test]
async fn a_read_root_cannot_be_changed_and_a_write_root_can_wherever_it_lies() {
    let agent = Agent::start("").await;
    let files = ["lib/a", "lib/out/a", "out/a", "single", "log", "beside"];
    files.iter().for_each(|it| agent.write(it, "a"));
    agent
        .regrant("read: [$T/lib, $T/single, $T/absent], write: [$T/out, $T/lib/out, $T/log]")
        .await;
    assert_eq!(agent.ok("cat $T/lib/a $T/single").await, "aa");
    agent.ok("echo b | tee $T/out/b $T/lib/out/b $T/log; mv $T/out/a moved").await;
    assert_eq!(["out/b", "lib/out/b", "log"].map(|it| agent.read(it)), ["b\n"; 3]);
    agent
        .cannot(&[
            "echo x >>$T/lib/a",
            "echo x >$T/single",
            "mkdir $T/lib/new",
            "mkdir $T/absent",
            "rm $T/lib/a",
            "truncate -s 0 $T/lib/a",
            "chmod 777 $T/lib/a",
            "touch $T/lib/a",
            "ln $T/lib/a hard",
            "cat $T/beside",
            "test -w /usr || test -w /etc || test -w /",
        ])
        .await;
}

#[tokio::test]
async fn a_root_that_is_a_link_goes_by_both_names_unless_the_agent_could_have_made_it() {
    let site = Site::new(&config("workspace: $T/alias, read: [$T/alias/vendor]"));
    site.write("work/a", "a");
    site.write("outside/a", "secret");
    link(&site, "work", "alias");
    link(&site, "$T/alias/a", "work/absolute");
    let agent = Agent::start_in(&site, &[]).await;
    assert_eq!(agent.ok("cat $T/alias/a $T/work/a a absolute").await, "aaaa");
    agent.ok("ln -s $T/outside vendor").await;
    agent.cannot(&["cat vendor/a", "cat $T/outside/a"]).await;
}

#[tokio::test]
async fn a_workspace_that_is_removed_is_named_and_a_new_one_is_used() {
    for mode in BOTH_MODES {
        let agent = Agent::start(mode).await;
        agent.ok("").await;
        fs::remove_dir(agent.path("work")).unwrap();
        mentions(fails(agent.call(script("")).await, Code::NotFound), &[&agent.expand("$T/work")]);
        agent.write("work/a", "new");
        assert_eq!(agent.ok("cat a").await, "new");
    }
}

#[tokio::test]
async fn no_wide_grant_covers_the_daemons_own_files() {
    // The site may be in /tmp, of which a command has its own even under a grant of `/`.
    let wide = ["write: [$T]", "read: [/, $T]", "write: [/, $T]", "write: [$T/..]"];
    let agent = Agent::start("").await;
    agent.write("beside", "seen");
    for grant in wide {
        agent.regrant(grant).await;
        assert_eq!(agent.ok("cat $T/beside; : >/dev/null; mktemp >/dev/null").await, "seen");
        agent
            .cannot(&[
                "cat $T/state/tokens/default",
                "chmod 700 $T/state",
                "mv $T/state $T/moved",
                "cat $T/agentsd.yaml",
                "echo x >>$T/agentsd.yaml",
                "echo x >new; mv new $T/agentsd.yaml",
                "rm -f $T/agentsd.sock",
                "mv $T $T-moved",
                &connect("$T/agentsd.sock"),
                &format!("kill -0 {}", agent.pid()),
            ])
            .await;
    }
}

#[tokio::test]
async fn a_configuration_that_is_missing_or_behind_a_link_cannot_be_put_there() {
    let site = Site::empty();
    site.write("dotfiles/real.yaml", site.expand(&config("write: [$T]")));
    link(&site, "dotfiles/real.yaml", "agentsd.yaml");
    let agent = Agent::start_in(&site, &[]).await;
    let through_the_link = [
        "echo x >$T/dotfiles/real.yaml",
        "mv $T/dotfiles $T/moved",
        "ln -sfn elsewhere $T/agentsd.yaml",
    ];
    agent.cannot(&through_the_link).await;

    fs::remove_file(agent.path("agentsd.yaml")).unwrap();
    agent.cannot(&["echo x >$T/agentsd.yaml", "ln -sf elsewhere $T/agentsd.yaml"]).await;
    assert_eq!(agent.read("agentsd.yaml"), "");
    agent.run("config check").await.ok();
}

#[tokio::test]
async fn the_home_and_the_temporary_folders_are_each_commands_own() {
    let agent = Agent::start("").await;
    let name = agent.root().file_name().unwrap().display().to_string() + "-private";
    let files = format!("/tmp/{name} /var/tmp/{name} /dev/shm/{name} ~/{name}");
    let pid = agent.spawn(shell(&format!("touch {files} && echo made; sleep 300"))).await;
    agent.until_printed(pid, "made").await;
    assert_eq!(agent.sh(&format!("ls {files}")).await.stdout, "");
    agent.regrant("sandbox: off").await;
    assert_eq!(agent.sh(&format!("ls {files}")).await.stdout, "");
}

#[tokio::test]
async fn what_is_granted_of_the_users_home_shows_in_the_commands_and_stays_as_it_was() {
    const IDENTITY: &str = "[user]\n\tname = Ada\n";
    let agent = Agent::start("").await;
    assert_eq!(agent.ok("git config user.name").await, "default\n");
    for (file, root) in [(".gitconfig", "~/.gitconfig"), (".config/git/config", "~/.config/git")] {
        agent.write(file, IDENTITY);
        agent.regrant(&format!("read: [{root}]")).await;
        assert_eq!(agent.ok("git config user.name; mkdir -p ~/.config/new").await, "Ada\n");
        assert_eq!(agent.read(file), IDENTITY);
    }
}

#[tokio::test]
async fn a_grant_of_a_folder_that_the_sandbox_makes_is_refused() {
    let agent = Agent::start("").await;
    for root in ["/run", "/dev"] {
        agent.regrant(&format!("read: [{root}]")).await;
        mentions(fails(agent.call(script("")).await, Code::Unavailable), &["its own", root]);
    }
}
