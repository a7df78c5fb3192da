//! The list of tools, bad messages, and a daemon that comes and goes.

use agentsd_runtime::syscalls::sys;
use agentsd_tests::{Daemon, Site, mentions, until};
use serde_json::{Value, json};

use super::host::{BOTH_ERAS, Era, Host, config};

const CHANGED: &str = "notifications/tools/list_changed";

/// A schema of the kind that a plugin's library makes.
const PLUGIN: &str = r##"
import socket, struct, sys
def pack(v):
    if isinstance(v, str): return b"\xdb" + struct.pack(">I", len(v)) + v.encode()
    if isinstance(v, int): return b"\xcf" + struct.pack(">Q", v)
    if isinstance(v, list): return b"\xdd" + struct.pack(">I", len(v)) + b"".join(map(pack, v))
    return b"\xdf" + struct.pack(">I", len(v)) + b"".join(pack(k) + pack(x) for k, x in v.items())
tree = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/tree"}}}}
schema = {"type": "object", "$defs": {"tree": tree}, "properties": {
    "tree": {"anyOf": [{"$ref": "#/$defs/tree"}, {"type": "null"}]},
    "unit": {"oneOf": [{"const": "C"}, {"const": "F"}]}}}
names = ["odd.a_b", "odd.a.b", "odd." + "long" * 14]
daemon = socket.socket(fileno=3)
def send(body): daemon.sendall(struct.pack(">I", len(body)) + body)
send(pack(["hello", 0, {"protocol": 1, "name": "odd", "calls": [{"name": n, "schema": schema} for n in names]}]))
frames = daemon.makefile("rb")
while length := frames.read(4):
    frame = frames.read(struct.unpack(">I", length)[0])
    if frame[1:6] == b"\xa4call":
        id = frame[6:7 + {0xcc: 1, 0xcd: 2, 0xce: 4, 0xcf: 8}.get(frame[6], 0)]
        send(b"\x93" + pack("ok") + id + pack({"degrees": 21}))
"##;

fn assert_plain(schema: &Value) {
    for keyword in ["$ref", "$defs", "const", "anyOf", "oneOf", "allOf"] {
        assert!(schema.get(keyword).is_none(), "{schema}");
    }
    assert!(!schema["type"].is_array(), "{schema}");
    let parts = schema["properties"].as_object().into_iter().flat_map(|parts| parts.values());
    parts
        .chain(schema.get("items"))
        .chain(schema.get("additionalProperties"))
        .for_each(assert_plain);
}

#[tokio::test]
async fn the_tools_are_the_granted_calls_of_working_drivers_and_follow_them() {
    let site = Site::new(&config(
        "allow: [fs.*, memory.*, timer.*, proc.*, network.*, hid.*], deny: [fs.delete]",
    ));
    site.write("odd.py", PLUGIN);
    let daemon = Daemon::start_in(&site).await;
    let granted = daemon.client().await.call(sys::Info::default()).await.unwrap().calls.len();
    let mut hosts = Vec::new();
    for era in BOTH_ERAS {
        let mut host = Host::start(&site, era).await;
        let list = host.request("tools/list", json!({})).await["result"].take();
        for key in ["resultType", "ttlMs", "cacheScope"] {
            assert_eq!(list.get(key).is_some(), era == Era::Stateless, "{key}");
        }
        let names = host.names().await;
        assert!(names.len() < granted && names.contains(&"fs_read".into()), "{names:?}");
        for unwanted in ["fs_delete", "sys_info", "hid_capture", "network_tunnel"] {
            assert!(!names.contains(&unwanted.into()), "{unwanted}");
        }
        mentions(host.fails("fs_delete", json!({"path": "a"})).await, &["denied", "deny"]);
        for (name, cure) in [("fs_raed", "`fs_read`"), ("sys_info", "")] {
            let error = host.request("tools/call", json!({"name": name})).await["error"].take();
            assert_eq!(error["code"], -32602);
            mentions(error["message"].as_str().unwrap(), &[name, cure]);
        }
        hosts.push(host);
    }
    let tools = hosts[0].tools().await;
    let hints =
        |name: &str| tools.iter().find(|tool| tool["name"] == name).unwrap()["annotations"].clone();
    assert_eq!(
        hints("fs_read"),
        json!({"readOnlyHint": true, "destructiveHint": false, "openWorldHint": false})
    );
    assert_eq!(
        hints("proc_run"),
        json!({"readOnlyHint": false, "destructiveHint": true, "openWorldHint": true})
    );

    daemon.operator().await.call(sys::Stop { driver: "timer".into() }).await.unwrap();
    for host in &mut hosts {
        host.hear(CHANGED).await;
        assert!(!host.names().await.contains(&"timer_now".into()));
        mentions(host.fails("timer_now", json!({})).await, &["unavailable", "stopped"]);
    }

    let plugin = "drivers: {odd: {command: [/usr/bin/python3, $T/odd.py]}}\n";
    daemon.reload(&(config("allow: [fs.delete, odd.*]") + plugin)).await.unwrap();
    for mut host in hosts {
        host.hear(CHANGED).await;
        until("the plugin's tools", async || host.names().await.len() == 4).await;
        let own = host.tools().await;
        for tool in tools.iter().chain(&own) {
            let name = tool["name"].as_str().unwrap();
            assert!(
                name.len() <= 48 && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_'),
                "{name}"
            );
            assert!((1..600).contains(&tool["description"].as_str().unwrap().len()), "{name}");
            assert_eq!(tool["inputSchema"]["type"], "object");
            assert_plain(&tool["inputSchema"]);
        }
        for tool in &own[1..] {
            assert_eq!(
                tool["inputSchema"]["properties"]["unit"],
                json!({"type": "string", "enum": ["C", "F"]})
            );
            assert_eq!(tool["annotations"], json!({"readOnlyHint": false}));
            assert_eq!(
                host.ok(tool["name"].as_str().unwrap(), json!({})).await,
                r#"{"degrees":21}"#
            );
        }
        assert_eq!(host.leave().await, Some(0));
    }
}

#[tokio::test]
async fn every_message_is_answered_and_the_daemon_may_come_and_go() {
    let site = Site::new(&config("allow: [fs.*]"));
    site.write("work/a", "hello");
    let mut command = site.command("mcp");
    command.env("RUST_LOG", "debug").env("AGENTSD_LOG", "debug");
    let mut host = Host::spawn(&site, command, Era::Stateless);
    let found = host.request("server/discover", json!({})).await["result"].take();
    mentions(found["supportedVersions"].to_string(), &["2024-11-05", "2026-07-28"]);
    host.era = Era::Handshake;
    for is_open in [false, true] {
        for (line, id, code) in [
            ("not JSON", Value::Null, -32700),
            ("[]", Value::Null, -32600),
            (
                "\u{feff}{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":\"no/such\"}\r\n",
                json!("a"),
                -32601,
            ),
            (r#"{"jsonrpc":"2.0","id":"b","method":"tools/call","params":{}}"#, json!("b"), -32602),
            (
                r#"{"jsonrpc":"2.0","id":"c","method":"tools/call","params":{"name":"\ud83d"}}"#,
                json!("c"),
                -32700,
            ),
        ] {
            host.say(r#"{"jsonrpc":"2.0","id":99,"result":{}}"#).await;
            host.say(line).await;
            let answer = host.next(line, |message| message["error"].is_object()).await;
            assert_eq!((&answer["id"], &answer["error"]["code"]), (&id, &json!(code)), "{line}");
        }
        if !is_open {
            host = host.open(json!({})).await;
        }
    }

    let read = json!({"path": "a"});
    assert_eq!(host.tools().await, Vec::<Value>::new());
    mentions(host.fails("fs_read", read.clone()).await, &["no daemon listens", "agentsd serve"]);
    let daemon = Daemon::start_in(&site).await;
    host.hear(CHANGED).await;
    assert_eq!(host.ok("fs_read", read.clone()).await, "hello");
    let bare = host.request("tools/call", json!({"name": "fs_list", "arguments": null})).await;
    assert_eq!(bare["result"]["content"][0]["text"], "a\t5");

    daemon.operator().await.call(sys::RotateToken { agent: "default".into() }).await.unwrap();
    until("the new token to be read", async || {
        host.call("fs_read", read.clone()).await["isError"] != true
    })
    .await;
    let watch = host.begin_tool("fs_watch", json!({"path": "."})).await;
    daemon.until_driver("fs", "have the watch", |driver| driver.in_flight == 1).await;
    let names = host.names().await;
    daemon.crash();
    mentions(host.result(watch).await.to_string(), &["interrupted", "lost the daemon"]);
    mentions(host.fails("fs_read", read.clone()).await, &["cannot reach the agentsd daemon"]);
    assert_eq!(host.names().await, names);
    let daemon = Daemon::start_in(&site).await;
    assert_eq!(host.ok("fs_read", read).await, "hello");
    daemon.stop().await;
    assert_eq!(host.leave().await, Some(0));
    mentions(site.run("mcp --agent operator").await.exits(2), &["must not act as the operator"]);
}

#[tokio::test]
async fn a_workspace_gets_a_grant_of_its_own_and_again_from_the_next_daemon() {
    let site = Site::empty();
    site.write("project/a", "hello");
    mentions(site.run("mcp --workspace /").await.exits(2), &["cannot be the workspace"]);
    let mut command = site.command("mcp --workspace project --allow fs.delete");
    // Whatever becomes of the test, a daemon that the server starts does not stay.
    command.env("AGENTSD_STOP_WHEN_IDLE", "5s");
    let mut host = Host::spawn(&site, command, Era::Stateless).open(json!({})).await;
    let names = host.names().await;
    let has = |name: &str| names.contains(&name.into());
    assert!(has("fs_delete") && has("memory_read") && !has("proc_run"), "{names:?}");
    mentions(host.fails("proc_run", json!({"code": ""})).await, &["denied", "`--allow proc.run`"]);
    site.write("beside", "");
    let refusal = host.fails("fs_read", json!({"path": "../beside"})).await;
    mentions(refusal, &["under `agents.NAME`", "`agentsd mcp --agent NAME`"]);
    host.ok("memory_write", json!({"key": "k", "value": 7})).await;
    mentions(site.read("mcp.log"), &["started a daemon"]);

    site.run("stop").await.ok();
    assert_eq!(host.ok("fs_read", json!({"path": "a"})).await, "hello");
    assert_eq!(host.ok("memory_read", json!({"key": "k"})).await, r#"{"value":7,"version":1}"#);
    assert_eq!(host.leave().await, Some(0));
    site.run("stop").await.ok();
}
