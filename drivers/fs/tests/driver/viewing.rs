//! `view` and `expand`.

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::fs;

use crate::rig::{Rig, expanding, refused, searching, utf16, viewing};

fn numbered(count: u64) -> String {
    (1..=count).map(|number| format!("line {number}\n")).collect()
}

fn around(keyword: &str) -> fs::View {
    fs::View { keyword: Some(keyword.into()), ..viewing("a") }
}

#[tokio::test]
async fn a_window_says_where_it_is_and_whether_more_follows() {
    let mut rig = Rig::new().await;
    rig.put("work/a", numbered(120_000));
    for (start, count, keyword, expected) in [
        (None, None, "", (1, 200, true)),
        (Some(70_000), Some(2), "", (70_000, 70_001, true)),
        (Some(119_999), Some(2), "", (119_999, 120_000, false)),
        (Some(120_001), None, "", (120_001, 120_000, false)),
        (Some(u64::MAX), Some(u64::MAX), "", (u64::MAX, u64::MAX - 1, false)),
        (None, Some(9), "LINE 5000", (4997, 5005, true)),
        (Some(5001), Some(9), "LINE 5000", (49_997, 50_005, true)),
        (Some(4999), Some(9), "line 5000", (4999, 5007, true)),
        (None, Some(1), "line 7", (7, 7, true)),
    ] {
        let shown = rig.call(fs::View { start, count, ..around(keyword) }).await.unwrap();
        assert_eq!((shown.start, shown.end, shown.more), expected);
        let lines = (shown.start..=shown.end).map(|number| format!("{number}\tline {number}\n"));
        assert_eq!(shown.text, lines.collect::<String>());
        assert_eq!(
            shown.notice.is_some_and(|it| it.contains("120000 lines")),
            shown.text.is_empty()
        );
    }
    let most = rig.call(fs::View { count: Some(u64::MAX), ..viewing("a") }).await.unwrap();
    assert!(
        most.more && most.text.len() <= 256 << 10 && most.text.lines().count() as u64 == most.end
    );

    let missing = fs::View { start: Some(119_000), ..around("line.1") };
    refused(rig.call(missing).await, Code::NotFound, &["`line.1`", "120000 lines"]);
    refused(
        rig.call(fs::View { start: Some(0), ..viewing("a") }).await,
        Code::Invalid,
        &["`start`"],
    );
    refused(
        rig.call(fs::View { count: Some(0), ..viewing("a") }).await,
        Code::Invalid,
        &["`count`"],
    );
    refused(rig.call(around("a\nb")).await, Code::Invalid, &["`keyword`"]);
    rig.put("work/a", "");
    let empty = rig.call(viewing("a")).await.unwrap();
    assert_eq!((&*empty.text, empty.start, empty.end, empty.more), ("", 1, 0, false));
}

#[tokio::test]
async fn a_file_reads_the_same_however_it_was_saved() {
    let mut rig = Rig::new().await;
    let gbk = b"\xd6\xd0\xce\xc4\r\n\r\nb";
    for (bytes, encoding) in [
        ("中文\n\nb".into(), None),
        ("\u{feff}中文\r\n\r\nb".into(), None),
        (utf16("中文\r\n\r\nb"), None),
        (utf16("中文\n\nb")[2..].into(), Some("utf_16_le")),
        (gbk.to_vec(), Some("GBK")),
    ] {
        rig.put("work/a", bytes);
        let args = fs::View {
            encoding: encoding.map(Into::into),
            line_numbers: Some(false),
            ..around("文")
        };
        let shown = rig.call(args).await.unwrap();
        assert_eq!((&*shown.text, shown.notice), ("中文\n\nb\n", None));
        if encoding.is_none() {
            assert_eq!(rig.call(expanding("{{file:a:1:3}}")).await.unwrap().text, "中文\n\nb");
        }
    }
    assert!(rig.call(viewing("a")).await.unwrap().notice.unwrap().contains("`encoding`"));
    refused(rig.call(expanding("{{file:a:1:1}}")).await, Code::Invalid, &["not UTF-8"]);
    let unknown = fs::View { encoding: Some("klingon".into()), ..viewing("a") };
    refused(rig.call(unknown).await, Code::Invalid, &["`klingon`", "gbk"]);
}

#[tokio::test]
async fn a_line_of_fifty_megabytes_is_cut_in_bounded_memory() {
    let mut rig = Rig::new().await;
    rig.put("work/a", format!("first\n{}Needle\nlast", "界".repeat(17_000_000)));
    let shown = rig.call(viewing("a")).await.unwrap();
    let expected = format!("1\tfirst\n2\t{}[… 50998008 bytes cut …]\n3\tlast\n", "界".repeat(666));
    assert_eq!((shown.text, shown.more), (expected, false));
    let (lines, _) = rig.stream(searching(".", "Needle")).await.unwrap();
    assert!(lines.len() == 1 && lines[0].line == 2 && lines[0].text.ends_with("界Needle"));
    refused(rig.call(expanding("{{file:a:1:2}}")).await, Code::TooLarge, &["line 2"]);
    assert!(rig.peak_memory() < 40);

    rig.put("work/a", format!("{}Needle", "x".repeat(2_000_000)));
    assert!(rig.call(around("needle")).await.unwrap().text.ends_with("xNeedle\n"));
}

#[tokio::test]
async fn references_are_replaced_once_and_all_else_stays() {
    let mut rig = Rig::new().await;
    rig.put("work/a", numbered(5));
    rig.put("work/d/b:c", "{{file:a:1:1}} $1");
    let plain = "{{file:PATH:FIRST:LAST}} {{file:a:1}} {{name}} {{file:a:1:1";
    for (text, expected) in [
        ("<{{file:a:2:3}}>{{file:a:5:5}}", "<line 2\nline 3\n>line 5\n"),
        ("{{{file:d/b:c:1:1}}}", "{{{file:a:1:1}} $1}"),
        (plain, plain),
    ] {
        assert_eq!(rig.call(expanding(text)).await.unwrap().text, expected);
    }
    let based = fs::Expand { base: Some("d".into()), ..expanding("{{file:../a:1:1}}") };
    assert_eq!(rig.call(based).await.unwrap().text, "line 1\n");

    refused(rig.call(expanding("{{file:a:4:6}}")).await, Code::Invalid, &["has 5 lines"]);
    refused(rig.call(expanding("{{file:a:0:1}}")).await, Code::Invalid, &["from 1"]);
    refused(rig.call(expanding("{{file:a:2:1}}")).await, Code::Invalid, &["from 1"]);
    refused(rig.call(expanding("{{file:a:1:1}}".repeat(1001))).await, Code::TooLarge, &["1000"]);
    rig.put("work/wide", "x".repeat(1_000_000));
    refused(rig.call(expanding("{{file:wide:1:1}}".repeat(17))).await, Code::TooLarge, &["less"]);
}
