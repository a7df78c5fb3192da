//! Arguments as models send them, and results as they read them.

use std::fs;
use std::io::Write;

use agentsd_tests::{Daemon, mentions};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde_json::json;

use super::host::{Era, Host, PNG, PNG_BASE64, config, text_of, told, without_note};
use crate::shorthand::png_of;

/// One pixel high.
fn png(width: u32, padding: usize) -> Vec<u8> {
    let mut row = ZlibEncoder::new(Vec::new(), Compression::none());
    row.write_all(&(0..=width).map(|x| (x % 5) as u8).collect::<Vec<_>>()).unwrap();
    let header = [&width.to_be_bytes()[..], &[0, 0, 0, 1, 8, 0, 0, 0, 0]].concat();
    png_of([("IHDR", header), ("paDd", vec![0; padding]), ("IDAT", row.finish().unwrap())])
}

#[tokio::test]
async fn arguments_are_taken_as_models_send_them_and_a_wrong_one_says_how_to_mend_it() {
    let daemon = Daemon::start(&config("allow: [fs.*, memory.*, timer.*]")).await;
    daemon.write("work/a", "one\ntwo\nthree\n");
    let mut host = Host::start(&daemon, Era::Handshake).await;
    for (tool, arguments, expected) in [
        ("fs_view", json!({"path": "a", "keyword": null}), "1\tone\n2\ttwo\n3\tthree\n"),
        (
            "fs_view",
            json!({"path": "a", "start": "2", "count": 1.0, "line_numbers": "false"}),
            "two\n[More follows; go on with start=3]",
        ),
        ("memory_write", json!({"key": "k", "value": null, "ttl": null}), r#"{"version":1}"#),
        ("memory_read", json!({"key": "k"}), r#"{"value":null,"version":1}"#),
        ("memory_write", json!({"key": "k", "value": "007\nx"}), r#"{"version":2}"#),
        ("memory_read", json!({"key": "k"}), "{\"version\":2}\nvalue:\n007\nx"),
        ("fs_write", json!({"path": "b", "data": "AP8=\n", "base64": true}), r#"{"written":2}"#),
        ("fs_read", json!({"path": "b", "base64": true}), "AP8="),
        (
            "fs_read",
            json!({"path": "b"}),
            "[Binary data; the file has 2 bytes. base64=true gives them]",
        ),
        ("fs_consume", json!({"path": "b"}), "2 bytes that are not UTF-8 text, as base64:\nAP8=\n"),
        ("fs_write", json!({"path": "b", "data": ""}), r#"{"written":0}"#),
        ("fs_read", json!({"path": "b", "stream": true}), "[Nothing here; the file has 0 bytes]"),
        ("fs_mkdir", json!({"path": "d"}), "ok"),
        ("fs_list", json!({}), "a\t14\nb\t0\nd/"),
        ("fs_list", json!({"limit": 1}), "a\t14\n[More follow; go on with after=\"a\"]"),
        ("fs_glob", json!({"pattern": "*"}), "a\nb\nd/"),
        ("fs_grep", json!({"pattern": "ne", "context": 1}), "a:1:one\na-2-two"),
        ("fs_grep", json!({"pattern": "four"}), "[No matches]"),
        ("fs_write", json!({"path": "e/.git/objects/f", "data": ""}), r#"{"written":0}"#),
        ("fs_glob", json!({"path": "e", "pattern": "**/*"}), "e/.git/"),
        ("fs_glob", json!({"pattern": "e/.git/*/*"}), "e/.git/objects/f"),
    ] {
        assert_eq!(host.ok(tool, arguments.clone()).await, expected, "{tool} {arguments}");
    }
    for (tool, arguments, phrases) in [
        ("fs_read", json!({"file_path": "a"}), &["`file_path`", "did you mean `path`?"][..]),
        (
            "fs_read",
            json!({}),
            &["`path` is missing", "fs_read takes path (path), offset? (integer)"],
        ),
        ("fs_read", json!({"path": "a", "offset": "x"}), &["`offset`", "expected integer"]),
        ("fs_read", json!({"path": "a", "offset": -1}), &["`offset`", "fs_read takes"]),
        ("fs_read", json!({"path": 7}), &["`path`", "fs_read takes"]),
        ("fs_read", json!({"path": "../agentsd.yaml"}), &["denied", "ask the person"]),
        ("fs_write", json!({"path": "a"}), &["`data` is missing"]),
        ("fs_write", json!({"path": "a", "data": null}), &["`data` is missing"]),
        ("fs_write", json!({"path": "a", "data": "é", "base64": true}), &["not base64"]),
        ("fs_write", json!({"path": "a", "data": {"b": 1}}), &["`data`", "in quotes"]),
        ("fs_watch", json!({"path": ".", "wait": "soon"}), &["`wait` must be"]),
        ("fs_watch", json!({"handle": "h0"}), &["nothing is open", "begin anew"]),
        ("fs_patch", json!({"path": "a", "old": "o", "new": ""}), &["conflict"]),
    ] {
        mentions(host.fails(tool, arguments).await, phrases);
    }
    assert_eq!(daemon.read("work/a"), "one\ntwo\nthree\n");

    // A stream is a bounded wait, and loses nothing between two of them.
    let mut text = host.ok("fs_watch", json!({"path": "d", "wait": 0})).await;
    let handle = told(&text, "handle");
    while !text.contains("ready") {
        text = host.ok("fs_watch", json!({"handle": handle, "wait": 0})).await;
    }
    daemon.write("work/d/new", "");
    mentions(
        host.ok("fs_watch", json!({"path": "d", "handle": handle})).await,
        &["d/new", "created", &handle],
    );
    assert_eq!(host.ok("fs_watch", json!({"handle": handle, "cancel": true})).await, "cancelled");
    assert_eq!(daemon.driver("fs").await.in_flight, 0);
    host.ok("timer_once", json!({"delay": 0, "callback": "wake", "payload": [1]})).await;
    mentions(host.ok("timer_events", json!({})).await, &[r#""callback":"wake","payload":[1]"#]);
}

#[tokio::test]
async fn a_long_result_comes_in_pages_and_a_picture_as_an_image() {
    let daemon = Daemon::start(&config("allow: [fs.*]")).await;
    let mut host = Host::start(&daemon, Era::Stateless).await;
    let lines: String = (0..3000).map(|number| format!("line {number} 界界界界界界\n")).collect();
    daemon.write("work/lines", &lines);
    for (tool, next, mut arguments) in [
        ("fs_read", "offset", json!({"path": "lines"})),
        ("fs_view", "start", json!({"path": "lines", "count": 9999, "line_numbers": false})),
        ("fs_consume", "handle", json!({"path": "lines"})),
    ] {
        let (mut whole, mut text) = (String::new(), host.ok(tool, arguments.clone()).await);
        while text.ends_with(']') {
            whole += without_note(&text);
            arguments[next] = told(&text, next).into();
            text = host.ok(tool, arguments.clone()).await;
        }
        assert!(!whole.is_empty() && whole + &text == lines, "{tool}");
    }

    daemon.write("work/line", "界".repeat(20_000));
    let text = host.ok("fs_read", json!({"path": "line"})).await;
    assert_eq!(
        (without_note(&text).trim_end(), &*told(&text, "offset")),
        (&*"界".repeat(10_922), "32766")
    );
    fs::File::create(daemon.path("work/huge")).unwrap().set_len(3 << 30).unwrap();
    mentions(host.ok("fs_read", json!({"path": "huge"})).await, &["3221225472 bytes"]);
    daemon.write("work/latin", b"caf\xe9 au lait");
    mentions(host.ok("fs_read", json!({"path": "latin"})).await, &["caf\u{fffd} au", "`encoding`"]);
    daemon.write("work/many", &lines);
    mentions(host.ok("fs_grep", json!({"pattern": "line"})).await, &["many:200:", "raise it"]);
    mentions(
        host.ok("fs_grep", json!({"pattern": "line", "limit": 9999})).await,
        &["There are more"],
    );

    let mut show = async |bytes: &[u8]| {
        daemon.write("work/picture", bytes);
        host.call("fs_read", json!({"path": "picture"})).await
    };
    assert_eq!(
        show(PNG).await["content"],
        json!([{"type": "image", "data": PNG_BASE64, "mimeType": "image/png"}])
    );
    let large = png(10, 99_999);
    assert_eq!(
        show(&large).await["content"][0]["data"].as_str().unwrap().len(),
        large.len().div_ceil(3) * 4
    );
    let wide = show(&png(9000, 0)).await;
    assert_eq!(wide["content"][0]["type"], "image");
    assert_eq!(text_of(&wide, false), "[9000×1, shown at 2000×1]");
    let broken = show(&PNG[..45]).await;
    assert_eq!(broken["content"].as_array().unwrap().len(), 1);
    mentions(text_of(&broken, false), &["cannot be shown"]);
    assert_eq!(text_of(&show(b"GIF89a is a format").await, false), "GIF89a is a format");
}
