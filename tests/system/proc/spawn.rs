//! Starting, signalling and killing a command, and who may.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::proc::{self, Exit, Sig, Spawn, Status};
use agentsd_tests::{ByName, Site, fails, mentions, process};
use serde_json::json;

use super::rig::*;

/// Three sleepers: one that is deaf to SIGTERM, one in a session of its own, and an orphan.
pub const TREE: &str =
    "echo hi; (trap '' TERM; exec sleep 300) & setsid sleep 300 & (setsid sleep 300 &); wait";

#[tokio::test]
async fn a_program_gets_its_arguments_as_they_are_and_its_end_is_kept() {
    let agent = Agent::start("").await;
    let pid = agent.spawn(program("printf", &["[%s]", "a b", "$HOME;*", "", "界\n"])).await;
    assert_eq!(agent.wait(pid).await, exited(0));
    assert_eq!(agent.stdout(pid).await, "[a b][$HOME;*][][界\n]");

    let pid = agent.spawn(shell("echo out; echo err >&2; exit 3")).await;
    for _ in 0..2 {
        assert_eq!(agent.wait(pid).await, exited(3));
        assert_eq!(agent.stdout(pid).await, "out\n");
        assert_eq!(text_of(agent.open(proc::Stderr { pid, offset: None }).await).await, "err\n");
    }
    assert_eq!(agent.wait(agent.spawn(shell("kill -SEGV $$")).await).await, signalled(11));
}

#[tokio::test]
async fn a_command_inherits_nothing_of_the_daemons() {
    for mode in BOTH_MODES {
        let as_a_careless_script = "trap '' HUP INT; exec 9<agentsd.yaml; exec \"$@\"";
        let wrapper = ["SECRET=hush", "sh", "-c", as_a_careless_script, "sh"];
        let agent = Agent::start_in(&Site::new(&config(mode)), &wrapper).await;
        let env = Some([("MINE".into(), "a=b".into())].into());
        let with_base = Spawn { env, ..program("env", &[]) };
        let base = agent.stdout(agent.spawn(with_base.clone()).await).await;
        mentions(&base, &["MINE=a=b\n", &format!("PATH={PATH}\n"), "HOME=", "LANG="]);
        assert!(!base.contains("SECRET") && !base.contains("AGENTSD_"), "{base}");
        let bare = agent.spawn(Spawn { clear_env: Some(true), ..with_base }).await;
        assert_eq!(agent.stdout(bare).await, "MINE=a=b\n");

        // The fourth is that of `ls` itself.
        assert_eq!(agent.ok("ls /proc/self/fd").await, "0\n1\n2\n3\n");
        assert_eq!(agent.wait(agent.spawn(shell("kill -HUP $$")).await).await, signalled(1));
        assert_eq!(agent.sh("yes | head -1").await.stderr, "");
    }
}

#[tokio::test]
async fn it_starts_in_the_workspace_or_in_a_granted_folder() {
    let agent = Agent::start("hide: [secret]").await;
    ["work/a/file", "work/secret/file", "outside/file"].iter().for_each(|it| agent.write(it, ""));
    let within = |cwd: &str| Spawn { cwd: Some(agent.expand(cwd).into()), ..program("pwd", &[]) };
    assert_eq!(agent.ok("pwd").await, agent.expand("$T/work\n"));
    for cwd in ["a", "$T/work/a", "a/../a/"] {
        assert_eq!(agent.stdout(agent.spawn(within(cwd)).await).await, agent.expand("$T/work/a\n"));
    }
    for cwd in ["secret", "../outside", "$T/absent", "$T/state"] {
        mentions(fails(agent.call(within(cwd)).await, Code::Denied), &["agents.default"]);
    }
    mentions(fails(agent.call(within("absent")).await, Code::NotFound), &["absent"]);
    mentions(fails(agent.call(within("a/file")).await, Code::Io), &["Not a directory"]);
}

#[tokio::test]
async fn a_program_that_cannot_run_says_why_and_leaves_nothing() {
    let site = Site::new(&config(""));
    site.write("tools/mine", "#!/bin/sh\necho mine");
    site.write("work/dos", "#!/bin/sh\r\necho\r\n");
    site.write("work/plain", "");
    assert!(
        site.program("chmod").args(["+x", "tools/mine", "work/dos"]).status().unwrap().success()
    );
    let path = site.expand(&format!("$T/tools:{PATH}"));
    let agent = Agent::start_in(&site, &[&format!("PATH={path}")]).await;
    let refusal = async |cmd, code| fails(agent.call(program(cmd, &[])).await, code);

    mentions(refusal("no-such-tool", Code::NotFound).await, &["no-such-tool", &path]);
    mentions(refusal("echo hi", Code::NotFound).await, &["echo hi"]);
    mentions(refusal("mine", Code::NotFound).await, &["tools/mine is outside the grant"]);
    mentions(refusal("./dos", Code::NotFound).await, &["Windows line end"]);
    mentions(refusal("./plain", Code::Io).await, &["Permission denied"]);
    let long = program("true", &[&"x".repeat(200_000)]);
    mentions(fails(agent.call(long).await, Code::TooLarge), &["128 KiB"]);
    assert_eq!(agent.list().await, []);
    agent.until_processes("agentsd-keeper", 0).await;

    agent.regrant("read: [$T/tools]").await;
    assert_eq!(agent.stdout(agent.spawn(program("mine", &[])).await).await, "mine\n");
}

#[tokio::test]
async fn bad_arguments_are_named() {
    let agent = Agent::start("").await;
    let pid = agent.spawn(program("cat", &[])).await;
    for (call, args, phrase) in [
        ("proc.spawn", json!({"cmd": ""}), "`cmd`"),
        ("proc.spawn", json!({"cmd": "a\0"}), "`cmd`"),
        ("proc.spawn", json!({"cmd": "true", "args": ["\0"]}), "`args`"),
        ("proc.spawn", json!({"cmd": "true", "env": {"A=B": ""}}), "`env`"),
        ("proc.spawn", json!({"cmd": "true", "env": {"A": "\0"}}), "`env`"),
        ("proc.spawn", json!({"cmd": "true", "cwd": "\0"}), "`cwd`"),
        ("proc.spawn", json!({"cmd": "true", "timeout": 0}), "`timeout`"),
        ("proc.spawn", json!({"cmd": "true", "timout": 1}), "timeout"),
        ("proc.run", json!({"code": "", "timeout": -1}), "`timeout`"),
        ("proc.run", json!({"code": "", "language": "cobol"}), "python, bash, sh, powershell"),
        ("proc.signal", json!({"pid": pid, "sig": "TERN"}), "TERM"),
        ("proc.signal", json!({"pid": pid, "sig": 0}), "`sig`"),
        ("proc.signal", json!({"pid": pid, "sig": 265}), "`sig`"),
        ("proc.resize", json!({"pid": pid, "rows": 0, "cols": 1}), "`rows`"),
        ("proc.resize", json!({"pid": pid, "rows": 1, "cols": 1}), "pty: true"),
        ("proc.stdout", json!({"pid": pid, "offset": -1}), "offset"),
        ("proc.wait", json!({"pid": "one"}), "pid"),
    ] {
        mentions(fails(agent.client.by_name(call, args).await, Code::Invalid), &[phrase]);
    }
    fails(agent.call(Spawn { timeout: Some(f64::NAN), ..shell("") }).await, Code::Invalid);
    for timeout in [1e300, f64::INFINITY] {
        let pid = agent.spawn(Spawn { timeout: Some(timeout), ..shell("") }).await;
        assert_eq!(agent.wait(pid).await, exited(0));
    }
}

#[tokio::test]
async fn a_signal_goes_by_name_or_number_to_the_first_process_alone() {
    let agent = Agent::start("").await;
    let name = |name: &str| Sig::Name(name.into());
    let (term, real_time) = (Sig::Number(15), Sig::Number(40));
    for (sig, number) in [(name("INT"), 2), (name("SIGKILL"), 9), (term, 15), (real_time, 40)] {
        let pid = agent.spawn(program("sleep", &["300"])).await;
        agent.call(proc::Signal { pid, sig: sig.clone() }).await.unwrap();
        assert_eq!(agent.wait(pid).await, signalled(number));
        agent.call(proc::Signal { pid, sig }).await.unwrap();
    }

    let code = "trap 'echo caught' USR1; cat /dev/fd/3 & echo ready; wait; wait $!";
    let pid = agent.spawn(shell(&format!("exec 3<&0; {code}"))).await;
    agent.until_printed(pid, "ready").await;
    for sig in ["STOP", "usr1", "CONT"] {
        agent.call(proc::Signal { pid, sig: name(sig) }).await.unwrap();
    }
    agent.until_printed(pid, "caught").await;
    agent.feed(pid, "the child lives", false).await.unwrap();
    agent.until_printed(pid, "the child lives").await;
}

#[tokio::test]
async fn a_kill_answers_once_the_whole_tree_is_gone() {
    for mode in BOTH_MODES {
        let agent = Agent::start(mode).await;
        let pid = agent.spawn(shell(TREE)).await;
        let sleepers = agent.until_processes("sleep", 3).await;
        for _ in 0..2 {
            agent.call(proc::Kill { pid }).await.unwrap();
            assert!(!sleepers.iter().copied().any(process::is_alive));
        }
        assert_eq!(agent.wait(pid).await, signalled(9));
        assert_eq!(agent.stdout(pid).await, "hi\n");
    }
}

#[tokio::test]
async fn a_timeout_kills_the_tree_and_a_cancelled_wait_does_not() {
    let agent = Agent::start("").await;
    let pid = agent.spawn(Spawn { timeout: Some(0.2), ..shell(TREE) }).await;
    assert_eq!(agent.wait(pid).await, Exit { timed_out: true, ..signalled(9) });
    assert_eq!(agent.processes("sleep"), [0; 0]);

    let pid = agent.spawn(shell(&format!("{GATE}; exit 4"))).await;
    let waiting = agent.open(proc::Wait { pid }).await;
    waiting.cancel();
    fails(waiting.finish().await, Code::Cancelled);
    agent.go();
    assert_eq!(agent.wait(pid).await, exited(4));
}

#[tokio::test]
async fn a_handle_is_its_agents_alone_on_any_connection_and_never_comes_again() {
    let agent = Agent::start("").await;
    let pid = agent.client().await.call(program("cat", &[])).await.unwrap().pid;
    agent.feed(pid, "mine", false).await.unwrap();
    let other = agent.client_as("other").await;
    for (call, mut args) in [
        ("proc.wait", json!({})),
        ("proc.kill", json!({})),
        ("proc.signal", json!({"sig": 9})),
        ("proc.stdin", json!({"close": true})),
        ("proc.stdout", json!({})),
        ("proc.stderr", json!({})),
        ("proc.resize", json!({"rows": 1, "cols": 1})),
    ] {
        args["pid"] = pid.into();
        mentions(fails(other.by_name(call, args).await, Code::NotFound), &["proc.list"]);
    }
    assert_eq!(other.call(proc::List {}).await.unwrap().processes, []);
    let listed = |status| [proc::Process { pid, cmd: "cat".into(), status }];
    assert_eq!(agent.list().await, listed(Status::Running));
    agent.feed(pid, "", true).await.unwrap();
    assert_eq!(agent.wait(pid).await, exited(0));
    assert_eq!(agent.list().await, listed(Status::Exited));

    let agent = Agent::start_in(&agent.daemon.stop().await, &[]).await;
    assert!(agent.spawn(program("cat", &[])).await > pid);
    fails(agent.call(proc::Wait { pid }).await, Code::NotFound);
}
