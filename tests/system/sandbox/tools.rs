//! What must still work inside.

use std::process::Command;

use agentsd_tests::skip;

use crate::proc::rig::*;

/// Runs a script that needs `probe` to succeed outside the sandbox, which `package` brings about.
async fn check(probe: &str, package: &str, code: &str, expected: &str) {
    let probed = Command::new("sh").args(["-c", probe]).env("PATH", PATH).output();
    if probed.is_ok_and(|ran| ran.status.success()) {
        assert_eq!(Agent::start("").await.ok(code).await, expected);
    } else {
        skip(&format!("{package} in the sandbox"), &format!("install {package}"));
    }
}

#[tokio::test]
async fn the_shell_has_its_devices_and_its_temporary_files() {
    let agent = Agent::start("").await;
    let code = "echo x >/dev/null; head -c 4 /dev/urandom | wc -c; echo a >$(mktemp)
                echo out >/dev/stdout; echo in | cat /dev/stdin; bash -c 'cat <(echo sub)'
                mkdir d; echo a >a; ln a d/b; ln -s a soft; mkfifo fifo; cp /bin/true /tmp; /tmp/true";
    assert_eq!(agent.ok(code).await, "4\nout\nin\nsub\n");
    let here = format!("wc -l <<END\n{}END\n", numbers(50_000));
    let bash =
        agentsd_runtime::syscalls::proc::Run { language: Some("bash".into()), ..script(&here) };
    assert_eq!(agent.call(bash).await.unwrap().stdout, "50000\n");
}

#[tokio::test]
async fn python_has_renames_pools_loops_threads_and_terminals() {
    let code = "import asyncio, multiprocessing, os
os.makedirs('a/b'); os.mkdir('c'); os.rename('a/b', 'c/b')
os.ttyname(os.openpty()[1])
with multiprocessing.Pool(2) as pool: print(pool.map(abs, [-1, -2]))
print(asyncio.run(asyncio.to_thread(str, 'async')))";
    let ran = Agent::start("").await.call(python(code)).await.unwrap();
    assert_eq!(ran.stdout, "[1, 2]\nasync\n", "{ran:?}");
}

#[tokio::test]
async fn git_commits_and_a_linked_worktree_needs_its_repository_granted() {
    let agent = Agent::start("").await;
    agent.write("repository/a", "a");
    agent.regrant("write: [$T/repository]").await;
    let code = "cd $T/repository; git init -q; git add a; git commit -qm first
                git worktree add -q $T/work/linked; git clone -q . $T/work/clone --no-hardlinks";
    agent.ok(code).await;
    agent.regrant("").await;
    agent.ok("git -C clone commit -q --allow-empty -m second").await;
    assert_ne!(agent.sh("git -C linked status").await.exit_code, Some(0));
    agent.regrant("write: [$T/repository/.git]").await;
    agent.ok("git -C linked commit -q --allow-empty -m second").await;
}

#[tokio::test]
async fn cc_builds_a_program() {
    let code = "echo 'int puts(const char *); int main() { puts(\"c\"); }' >a.c; cc a.c; ./a.out";
    check("cc --version", "gcc", code, "c\n").await;
}

#[tokio::test]
async fn python_makes_a_virtual_environment() {
    // To install pip in it takes seconds, and needs nothing more of the sandbox.
    let code =
        "python3 -m venv --without-pip v; v/bin/python -c 'import sys; print(sys.prefix[-7:])'";
    check("python3 -c 'import venv'", "python3-venv", code, "/work/v\n").await;
}

#[tokio::test]
async fn npm_installs_a_local_package() {
    let code = r#"mkdir package; echo '{"name": "local", "version": "1.0.0"}' >package/package.json
                  echo 'console.log("js")' >package/index.js; tar czf local.tgz package
                  npm install --offline --no-audit --silent ./local.tgz; node node_modules/local"#;
    check("command -v npm", "npm", code, "js\n").await;
}

/// The Rust installation that the `PATH` leads to.
pub fn toolchain() -> Option<String> {
    let ran = Command::new("rustc").args(["--print", "sysroot"]).output().ok()?;
    ran.status.success().then(|| String::from_utf8_lossy(&ran.stdout).trim().to_owned())
}

#[tokio::test]
async fn cargo_builds_offline() {
    let Some(rust) = toolchain() else {
        return skip("cargo in the sandbox", "put a Rust toolchain on the PATH");
    };
    let agent = Agent::start(&format!("read: ['{rust}']")).await;
    let code = format!("PATH='{rust}/bin':$PATH; cargo new -q app; cd app; cargo run -q --offline");
    assert_eq!(agent.ok(&code).await, "Hello, world!\n");
}
