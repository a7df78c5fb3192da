//! `patch`.

use agentsd_runtime::syscalls::fs;
use agentsd_runtime::{Code, Result};

use crate::rig::{Rig, patching, refused, utf16};

/// The file's bytes afterwards. A patch that fails must have left them alone.
async fn patch(
    rig: &mut Rig,
    bytes: &[u8],
    old: &str,
    new: &str,
    encoding: &str,
) -> Result<Vec<u8>> {
    rig.put("work/a", bytes);
    let result =
        rig.call(fs::Patch { encoding: Some(encoding.into()), ..patching("a", old, new) }).await;
    let after = std::fs::read(rig.at("work/a")).unwrap();
    assert!(result.is_ok() || after == bytes);
    result.map(|_| after)
}

#[tokio::test]
async fn only_the_match_changes_and_line_ends_follow_the_file() {
    let mut rig = Rig::new().await;
    for (before, old, new, after) in [
        ("1 x 2", "x", r"a$$b $& $1 ${n} \1", r"1 a$$b $& $1 ${n} \1 2"),
        ("a.c abc", "a.c", "", " abc"),
        ("\u{feff}a\r\nb\r\n", "a\nb", "a\nc\nb", "\u{feff}a\r\nc\r\nb\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\r\nc", "\nb\n", "", "ac"),
        ("0\na\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nC\nd", "0\nA\r\nb\nC\r\nd\n"),
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nnew\nb\nc\nd", "a\r\nnew\r\nb\nc\r\nd\n"),
        ("a\r\nb\nc\r\nd\n", "a\nb\nc\n", "b\nc\n", "b\nc\r\nd\n"),
        ("a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"),
        ("a\nb\n", "a\r\nb", "a\r\nc", "a\nc\n"),
        ("a\nb\n", "a", "a\r\nc", "a\r\nc\nb\n"),
        ("\u{feff}a a", "\u{feff}a", "\u{feff}b", "\u{feff}b a"),
        ("\u{feff}a", "a", "\u{feff}b", "\u{feff}b"),
        ("\u{feff}a", "\u{feff}a", "b", "b"),
        ("same", "same", "same", "same"),
    ] {
        let patched = patch(&mut rig, before.as_bytes(), old, new, "").await.unwrap();
        assert_eq!(String::from_utf8(patched).unwrap(), after, "{old:?} in {before:?}");
    }
    rig.put("work/a", "a\r\nb\r\nc\r\n");
    assert_eq!(rig.call(patching("a", "b\nc", "")).await.unwrap().line, 2);
}

#[tokio::test]
async fn bytes_in_any_encoding_stay_as_they_were() {
    // 中 is d6 d0, and 乶 is 81 6e, whose second byte is an `n`.
    type Case<'a> = (&'a [u8], &'a str, &'a str, &'a str, &'a [u8]);
    let mut rig = Rig::new().await;
    let cases: [Case<'_>; 11] = [
        (b"n=1\n# \xfc\n", "n=1", "n=2", "", b"n=2\n# \xfc\n"),
        (b"n=1\n# \xd6\xd0\n", "n=1", "n=2", "", b"n=2\n# \xd6\xd0\n"),
        (b"\xd6\xd0n=1", "n=1", "n=2", "", b"\xd6\xd0n=2"),
        (b"\x81n=1 n=1 \xff", "n=1", "n=2", "gbk", b"\x81n=1 n=2 \xff"),
        (b"\xff # \xd6\xd0\r\n", "中\n", "文\n中\n", "gbk", b"\xff # \xce\xc4\r\n\xd6\xd0\r\n"),
        (b"a\xff b", "a\u{fffd} b", "a\u{fffd} c", "gbk", b"a\xff c"),
        (b"\x81 \xfcber", "über", "Öl", "latin-1", b"\x81 \xd6l"),
        (b"a\0=\x001\0", "1", "22", "utf-16le", b"a\0=\x002\x002\0"),
        (&utf16("a a"), "\u{feff}a", "\u{feff}b", "", &utf16("b a")),
        (&utf16("a"), "a", "\u{feff}b", "", &utf16("b")),
        (&utf16("a\r\n🙂\r\n"), "a\n🙂", "b\n🙃", "", &utf16("b\r\n🙃\r\n")),
    ];
    for (before, old, new, encoding, after) in cases {
        assert_eq!(patch(&mut rig, before, old, new, encoding).await.unwrap(), after, "{old:?}");
    }
    let long = |tail: &[u8]| [&b"\xd6\xd0a".repeat(9000), tail].concat();
    assert!(patch(&mut rig, &long(b"!"), "a!", "a文", "gbk").await.unwrap() == long(b"\xce\xc4"));

    for (before, old, new, encoding, code, phrase) in [
        (&b"\x81n=1"[..], "n=1", "m=1", "", Code::Invalid, "middle of a character"),
        (b"n=1 \xd6\xd0", "n=1", "n=中", "", Code::Invalid, "`encoding`"),
        (b"n=1 \xd6\xd0", "中", "文", "", Code::NotFound, "`encoding`"),
        (b"# \xfc", "# \u{fffd}", "#", "", Code::NotFound, "`encoding`"),
        (b"a\0=\x001\0", "1", "22", "", Code::Invalid, "`encoding`"),
        (b"\0\xfc\x001", "1", "22", "", Code::Invalid, "NUL"),
        (b"n=1", "1", "中", "latin1", Code::Invalid, "cannot be written in windows-1252"),
    ] {
        refused(patch(&mut rig, before, old, new, encoding).await, code, &[phrase]);
    }
}

#[tokio::test]
async fn a_miss_says_where_the_nearest_text_is() {
    let mut rig = Rig::new().await;
    let makefile = b"all: a\r\n\r\nbuild: main.c\r\n\tcc -o main main.c\r\n\tstrip main\r\n";
    for (old, phrases) in [
        ("    cc -o main main.c", &["only whitespace differs", "line 4 has `\\tcc -o"][..]),
        ("build: main.c\n  cc -o", &["only whitespace differs from the text at line 3", "line 4"]),
        ("build: main.c\n\tgcc -O2\n\tstrip main", &["nearest text is at line 3", "line 4 has"]),
        ("strip mian", &["nearest text is at line 5", "`old` has `strip mian`"]),
        ("§§§", &["nothing in it comes near"]),
    ] {
        refused(patch(&mut rig, makefile, old, "new", "").await, Code::NotFound, phrases);
    }
    let again = patch(&mut rig, makefile, "all: b", "all: a", "").await;
    refused(again, Code::NotFound, &["`new` is at line 1 already"]);

    for (before, old, lines) in [
        ("x\ny\nx\n", "x", "at lines 1, 3;"),
        ("a\r\nb\na\nb\n", "a\nb", "at lines 1, 3;"),
        ("aaa", "aa", "at lines 1, 1;"),
        (&"x\n".repeat(1000), "x", "19, 20 and more;"),
    ] {
        refused(patch(&mut rig, before.as_bytes(), old, "z", "").await, Code::Conflict, &[lines]);
    }
    refused(patch(&mut rig, b"", "", "z", "").await, Code::Invalid, &["`old` is empty"]);
}

#[tokio::test]
async fn twenty_patches_at_once_are_all_in_the_file() {
    let mut rig = Rig::new().await;
    let text = |word: &str| (0..20).map(|n| format!("{word} {n}.\n")).collect::<String>();
    rig.put("work/a", text("old"));
    rig.link("work/link", "a");
    let args =
        |n: usize| patching(["a", "link"][n % 2], &format!("old {n}."), &format!("new {n}."));
    let ids: Vec<_> = (0..20).map(|n| rig.begin(args(n))).collect();
    for id in ids {
        rig.probe.answer(id).await.unwrap();
    }
    assert_eq!(rig.text("work/a"), text("new"));
}
