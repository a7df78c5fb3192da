//! `hide` and `protect`.

use std::fs;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::fs::Write;
use agentsd_tests::{fails, mentions, until};

use super::link;
use crate::proc::rig::*;

#[tokio::test]
async fn what_is_hidden_stays_so_by_every_name() {
    let agent = Agent::start(r#"hide: [.env, keys, "**/*.pem"], read: [$T/lib]"#).await;
    let hidden = ["work/.env", "work/keys/a", "work/a/b/c.pem", "work/a/界 \n.pem", "lib/.env"];
    hidden.iter().for_each(|file| agent.write(file, "hush"));
    agent.write("work/a/b/plain", "plain");
    agent
        .cannot(&[
            "cat .env",
            "cat $T/lib/.env",
            "ls keys",
            "cat a/b/c.pem",
            "echo x >.env",
            "chmod 644 .env",
            "rm -f .env",
            "mv .env x",
            "mv keys x",
            "mv a/b a/x",
            "mv a x",
            "ln .env x",
            "ln -s .env soft; cat soft",
            "grep -rs hush . $T/lib",
        ])
        .await;
    assert_eq!(agent.sh("grep -rsh '' . $T/lib").await.stdout, "plain\n");
    assert_eq!(hidden.map(|file| agent.read(file)), ["hush"; 5]);
    // The folders on the way keep their names, and are otherwise like any.
    agent
        .ok("ln a/b/plain linked; python3 -c 'import os; os.rename(\"a/b/plain\", \"a/p\")'")
        .await;
}

#[tokio::test]
async fn a_pattern_that_leads_through_a_link_covers_the_far_end_and_pins_the_link() {
    let agent = Agent::start("hide: [.env, conf/key]").await;
    ["work/real/env", "work/real/key"].iter().for_each(|file| agent.write(file, "hush"));
    link(&agent, "real/env", "work/.env");
    link(&agent, "real", "work/conf");
    let trials = ["cat .env", "cat real/env", "cat real/key", "rm .env", "rm conf", "mv real x"];
    agent.cannot(&trials).await;
    agent.ok("echo x >conf/other").await;
}

#[tokio::test]
async fn a_folder_that_is_shut_when_a_command_starts_hides_its_matches_too() {
    let agent = Agent::start(r#"hide: ["**/*.pem"]"#).await;
    agent.write("work/a/key.pem", "hush");
    agent.ok("chmod 0 a").await;
    agent.cannot(&["chmod 700 a; cat a/key.pem"]).await;
    agent.regrant("").await;
    agent.ok("chmod 700 a").await;
}

#[tokio::test]
async fn by_default_git_works_and_its_hooks_and_settings_cannot_be_changed() {
    let agent = Agent::start("").await;
    agent.ok("git init -q; mkdir -p .git/hooks").await;
    let settings = agent.read("work/.git/config");
    for grant in ["", "write: [$T]", "write: [/]"] {
        agent.regrant(grant).await;
        agent
            .cannot(&[
                "echo x >.git/hooks/pre-commit",
                "git config core.pager x",
                "chmod 777 .git/hooks",
                "mv .git/hooks .git/x",
                "mv .git x",
                "ln .git/config x",
                "mv $T/work $T/x",
            ])
            .await;
        agent.ok("cat .git/config >>a; git add a; git commit -qm more").await;
    }
    assert_eq!(agent.read("work/.git/config"), settings);
    // Git would take its hooks and settings from the folder that this names.
    let (path, data) = (".git/commondir".into(), Some("../mine".into()));
    let redirected = agent.call(Write { path, data, ..Write::default() }).await;
    mentions(fails(redirected, Code::Denied), &["`protect: [.git/commondir]`"]);
    agent.regrant("protect: []").await;
    agent.ok("echo x >.git/hooks/pre-commit").await;
}

#[tokio::test]
async fn masks_nest() {
    let agent =
        Agent::start("protect: [docs, keys/public], hide: [docs/draft, keys, keys/a]").await;
    let files = ["work/docs/page", "work/docs/draft", "work/keys/public", "work/keys/a"];
    files.iter().for_each(|file| agent.write(file, "text"));
    assert_eq!(agent.ok("cat docs/page").await, "text");
    agent.cannot(&["cat docs/draft", "echo x >docs/page", "cat keys/public"]).await;
}

#[tokio::test]
async fn git_never_commits_a_mask() {
    let agent = Agent::start("").await;
    agent.ok("git init -q; echo hush >.env; echo 1 >a; git add .; git commit -qm first").await;
    agent.regrant("hide: [.env]").await;
    agent.ok("echo 2 >a; git commit -qm second a").await;
    let _ =
        agent.sh("echo 3 >a; git commit -qam third || git add -A && git commit -qm third").await;
    assert_eq!(agent.ok("git log --format=%s -- .env").await, "first\n");
}

#[tokio::test]
async fn a_file_that_is_replaced_from_outside_is_covered_again() {
    let agent = Agent::start("hide: [.env], protect: [rules]").await;
    ["work/.env", "work/rules"].iter().for_each(|file| agent.write(file, "old"));
    let code = "while read n; do test -r .env || test -w rules || echo covered; echo $n; done";
    let pid = agent.spawn(shell(code)).await;
    for file in ["work/.env", "work/rules"] {
        agent.write("work/saved", "new");
        fs::rename(agent.path("work/saved"), agent.path(file)).unwrap();
    }
    let mut turn = 0;
    until("the covers to be back", async || {
        turn += 1;
        agent.feed(pid, &format!("<{turn}>\n"), false).await.unwrap();
        agent.until_printed(pid, &format!("<{turn}>")).await.contains("covered")
    })
    .await;
}

#[tokio::test]
async fn thousands_of_matches_are_hidden_and_too_many_are_refused() {
    let agent = Agent::start(r#"hide: ["**/*.pem"]"#).await;
    agent.write("seed", "hush");
    let plant = |numbers: std::ops::Range<u32>| {
        for number in numbers {
            let folder = agent.path(format!("work/{}", number / 100));
            if number % 100 == 0 {
                fs::create_dir(&folder).unwrap();
            }
            fs::hard_link(agent.path("seed"), folder.join(format!("{number}.pem"))).unwrap();
        }
    };
    plant(0..2000);
    assert_eq!(agent.ok("find . -type f | wc -l; find . -type f -readable").await, "2000\n");
    plant(2000..30_001);
    mentions(fails(agent.call(script("")).await, Code::TooLarge), &["30000", "`hide`"]);
}
