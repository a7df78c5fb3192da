//! Commands that are short, long, loud or cancelled.

use agentsd_tests::{Daemon, mentions, process, until, until_some};
use serde_json::{Value, json};

use super::host::{BOTH_ERAS, Era, Host, config, text_of, told, without_note};

const GATED: &str = "echo early; until [ -e go ]; do sleep 0.02; done; rm go; echo late";

fn sh(code: &str, wait: u32) -> Value {
    json!({"code": code, "language": "sh", "wait": wait})
}

/// Calls again, with what `again` makes of the last text, until one holds `phrase`.
async fn until_said(host: &mut Host, first: String, phrase: &str, tool: &str, again: &Value) {
    let mut text = first;
    while !text.contains(phrase) {
        mentions(&text, &["Still"]);
        text = host.ok(tool, again.clone()).await;
    }
}

#[tokio::test]
async fn a_long_command_gives_its_output_so_far_and_a_way_to_go_on() {
    let daemon = Daemon::start(&config("allow: [proc.*]")).await;
    let mut host = Host::start(&daemon, Era::Handshake).await;
    let unhurried = json!({"code": "echo begun; sleep 90", "language": "sh"});
    let unhurried = host.begin_tool("proc_run", unhurried).await;
    let coloured = r"printf '\033[31mout\033[0m\n'; echo err >&2; exit 3";
    assert_eq!(host.ok("proc_run", sh(coloured, 50)).await, "out\n[stderr]\nerr\n[Exit code 3]");
    let drawn = r"printf '1%%\r2%%\r\033[K3%%\r\na\033]0;never closed\nb\n'";
    assert_eq!(host.ok("proc_run", sh(drawn, 50)).await, "3%\r\na\nb\n[Exit code 0]");
    for code in ["cargo test", "ls -l"] {
        mentions(host.ok("proc_run", json!({"code": code})).await, &["language=\"bash\""]);
    }
    let slow = json!({"code": "sleep 90", "language": "sh", "timeout": 0.05});
    assert_eq!(host.ok("proc_run", slow).await, "[Killed at its `timeout`]");

    let spawn = json!({"cmd": "sh", "args": ["-c", GATED]});
    for (tool, arguments) in [("proc_run", sh(GATED, 0)), ("proc_spawn", spawn)] {
        let text = host.ok(tool, arguments).await;
        let (pid, text) = match serde_json::from_str::<Value>(&text) {
            Ok(spawned) => (spawned["pid"].to_string(), "Still".to_owned()),
            Err(_) => (told(&text, "pid"), text),
        };
        until_said(&mut host, text, "early", "proc_wait", &json!({"pid": pid, "wait": 0})).await;
        assert_eq!(
            host.ok("proc_stdout", json!({"pid": pid})).await,
            "early\n[Go on with offset=6]"
        );
        daemon.write("work/go", "");
        assert_eq!(host.ok("proc_wait", json!({"pid": pid})).await, "late\n[Exit code 0]");
        assert_eq!(host.ok("proc_wait", json!({"pid": pid})).await, "[Exit code 0]");
    }
    let pid = told(&host.ok("proc_run", sh("sleep 90", 0)).await, "pid");
    assert_eq!(host.ok("proc_kill", json!({"pid": pid})).await, "ok");
    assert_eq!(host.ok("proc_wait", json!({"pid": pid})).await, "[Killed by signal 9]");

    let text = host.ok("proc_run", sh(r"printf '\351'; seq 30000; echo sorry >&2", 50)).await;
    assert!(
        text.starts_with("?1\n2\n") && text.ends_with("\n30000\n[stderr]\nsorry\n[Exit code 0]")
    );
    let middle = json!({"pid": told(&text, "pid"), "offset": told(&text, "offset")});
    let joined = text[1..text.find('[').unwrap()].to_owned()
        + without_note(&host.ok("proc_stdout", middle).await);
    let numbers: String = (1..=30_000).map(|number| format!("{number}\n")).collect();
    assert!(joined.len() > 32_000 && numbers.starts_with(joined.trim_end()));
    let wide = host.ok("proc_run", sh("printf a; yes 界 | tr -d '\\n' | head -c 300000", 50)).await;
    assert!(wide.contains("left out") && !wide.contains('?'));
    // Bytes that are not UTF-8 take no more room than others, so the end is still shown.
    let latin = r"head -c 30000 /dev/zero | tr '\0' '\351'; echo end";
    let spawned = host.ok("proc_spawn", json!({"cmd": "sh", "args": ["-c", latin]})).await;
    let pid = json!({"pid": serde_json::from_str::<Value>(&spawned).unwrap()["pid"]});
    for (tool, note) in [("proc_wait", "[Exit code 0]"), ("proc_stdout", "[End of the output]")] {
        assert!(host.ok(tool, pid.clone()).await == "?".repeat(30_000) + "end\n" + note, "{tool}");
    }

    mentions(text_of(&host.result(unhurried).await, false), &["begun\n[Still running, with pid="]);

    // With no `proc.wait` to hand over to, the tool itself goes on.
    daemon.reload(&config("allow: [proc.run]")).await.unwrap();
    assert_eq!(host.names().await, ["proc_run"]);
    let text = host.ok("proc_run", sh(GATED, 0)).await;
    let handle = told(&text, "handle");
    until_said(&mut host, text, "early", "proc_run", &json!({"handle": handle, "wait": 0})).await;
    daemon.write("work/go", "");
    assert_eq!(host.ok("proc_run", json!({"handle": handle})).await, "late\n[Exit code 0]");
}

#[tokio::test]
async fn progress_comes_when_asked_for_and_a_cancel_kills_the_tree() {
    let daemon = Daemon::start(&config("allow: [proc.*]")).await;
    let sleepers = async |count| {
        let sleeps = |pid: &u32| process::command_line(*pid).starts_with("sleep");
        let found =
            || Vec::from_iter(process::descendants(daemon.pid()).into_iter().filter(sleeps));
        until_some("the sleepers", async || Some(found()).filter(|found| found.len() == count))
            .await
    };
    for era in BOTH_ERAS {
        let mut host = Host::start(&daemon, era).await;
        let arguments = sh("echo step 1; setsid sleep 90 & sleep 90", 50);
        let params =
            json!({"name": "proc_run", "arguments": arguments, "_meta": {"progressToken": "p"}});
        let id = host.begin("tools/call", params).await;
        let report =
            host.next("progress", |message| message["params"]["message"] == "step 1").await;
        assert_eq!(
            (&report["method"], &report["params"]["progressToken"]),
            (&json!("notifications/progress"), &json!("p"))
        );
        let tree = sleepers(2).await;
        host.notify("notifications/cancelled", json!({"requestId": id})).await;
        until("the tree to die", async || !tree.iter().any(|&pid| process::is_alive(pid))).await;

        host.ok("proc_run", sh("sleep 90", 0)).await;
        sleepers(1).await;
        assert_eq!(host.leave().await, Some(0));
        sleepers(0).await;
    }
}
