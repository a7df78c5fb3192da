//! `grep`.

use std::os::unix::fs::FileExt;

use agentsd_runtime::Code;
use agentsd_runtime::syscalls::fs;

use crate::rig::{Rig, refused, searching, utf16};

/// As grep prints them: a colon for a match, and a dash for context.
async fn grep(rig: &mut Rig, args: fs::Grep) -> Vec<String> {
    let (lines, _) = rig.stream(args).await.unwrap();
    let spell = |fs::Line { path, line, text, context }| {
        format!("{}:{line}{}{text}", rig.short(&path), if context { '-' } else { ':' })
    };
    lines.into_iter().map(spell).collect()
}

async fn files(rig: &mut Rig, args: fs::Grep) -> String {
    let (lines, _) = rig.stream(args).await.unwrap();
    lines.iter().map(|line| rig.short(&line.path)).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn a_file_gives_the_same_lines_however_it_was_saved() {
    let mut rig = Rig::new().await;
    let text = "Émile\n\nsecond line\nlast";
    let windows = text.replace('\n', "\r\n");
    for bytes in [text.into(), format!("\u{feff}{windows}").into_bytes(), utf16(&windows)] {
        rig.put("work/a", bytes);
        for (pattern, expected) in [
            ("^É.ile$", &["a:1:Émile"][..]),
            ("^$", &["a:2:"]),
            (r"\w\s", &["a:3:second line"]),
            ("(line|last)$", &["a:3:second line", "a:4:last"]),
            ("émile", &[]),
        ] {
            assert_eq!(grep(&mut rig, searching(".", pattern)).await, expected, "{pattern}");
        }
        let folding = fs::Grep { ignore_case: Some(true), ..searching("a", "éMILE") };
        assert_eq!(grep(&mut rig, folding).await, ["a:1:Émile"]);
    }
}

#[tokio::test]
async fn only_text_files_are_searched() {
    let mut rig = Rig::new().await;
    rig.put("work/binary", "word\n\0");
    rig.put("work/latin", b"word \xfc\n");
    rig.put("work/.dot", "word");
    rig.put("outside", "word");
    rig.link("work/link", "../outside");
    rig.fifo("work/fifo");
    rig.fifo("work/.gitignore");
    let log = std::fs::File::create(rig.at("work/log")).unwrap();
    log.write_all_at(format!("word\n{}", "filler\n".repeat(20_000)).as_bytes(), 0).unwrap();
    log.write_all_at(b"\nword", 3 << 30).unwrap();
    let expected = [".dot:1:word", "latin:1:word \u{fffd}", "log:1:word"];
    assert_eq!(grep(&mut rig, searching(".", "word")).await, expected);
}

#[tokio::test]
async fn what_git_ignores_is_skipped() {
    let mut rig = Rig::new().await;
    for path in [
        ".git/config",
        "a.log",
        "a.rs",
        "excluded",
        "nested/.git/HEAD",
        "nested/a.log",
        "src/a.log",
        "src/gen/a.rs",
        "src/keep.log",
        "src/target/a.rs",
        "target/a.rs",
    ] {
        rig.put(format!("work/{path}"), "word");
    }
    rig.put(".gitignore", "*.rs");
    rig.put("work/.gitignore", "\u{feff}*.log\r\n\r\n# note\r\n/target/\r\n[\r\nsrc/gen\r\n");
    rig.put("work/.git/info/exclude", "excluded");
    rig.put("work/src/.gitignore", "!keep.log");
    let seen = "a.rs nested/a.log src/keep.log src/target/a.rs";
    assert_eq!(files(&mut rig, searching(".", "word")).await, seen);
    assert_eq!(files(&mut rig, searching("src", "word")).await, "src/keep.log src/target/a.rs");
    assert_eq!(files(&mut rig, searching("target", "word")).await, "target/a.rs");
    assert_eq!(files(&mut rig, searching("a.log", "word")).await, "a.log");
    for (glob, expected) in [
        ("*.rs", "a.rs src/target/a.rs"),
        ("./src/**", "src/keep.log src/target/a.rs"),
        ("!*.{rs,md}", "nested/a.log src/keep.log"),
        ("", seen),
    ] {
        let args = fs::Grep { glob: Some(glob.into()), ..searching(".", "word") };
        assert_eq!(files(&mut rig, args).await, expected, "{glob}");
    }
}

#[tokio::test]
async fn rules_that_the_agent_may_not_read_have_no_effect() {
    let mut rig = Rig::new().await;
    for folder in ["hidden", "hidden/inner", "linked", "plain"] {
        rig.put(format!("work/{folder}/a"), "word");
    }
    rig.put(".gitignore", "a");
    rig.put("work/hidden/.gitignore", "a");
    rig.link("work/linked/.gitignore", "../../.gitignore");
    rig.grant().hide.push("hidden/.gitignore".into());
    let all = "hidden/a hidden/inner/a linked/a plain/a";
    assert_eq!(files(&mut rig, searching(".", "word")).await, all);
    assert_eq!(files(&mut rig, searching("hidden/inner", "word")).await, "hidden/inner/a");
}

#[tokio::test]
async fn context_and_limit_hold_across_repeats() {
    let mut rig = Rig::new().await;
    rig.put("work/a", "1\nx\n3\nx\n5\n6\n7\nx\n");
    rig.put("work/b/c", "x\n2\n3");
    let all = ["a:1-1", "a:2:x", "a:3-3", "a:4:x", "a:5-5", "a:7-7", "a:8:x", "b/c:1:x", "b/c:2-2"];
    for (limit, count) in [(None, 9), (Some(1), 3), (Some(2), 5), (Some(3), 7), (Some(5), 9)] {
        let args = fs::Grep { context: Some(1), limit, ..searching(".", "x") };
        assert_eq!(grep(&mut rig, args.clone()).await, all[..count]);
        let whole = rig.stream(args.clone()).await.unwrap();
        let matches = limit.unwrap_or(4).min(4);
        assert_eq!((whole.1.matches, whole.1.truncated), (matches, matches < 4));
        assert_eq!(rig.stream_in_repeats(args).await, whole);
    }
    let whole = rig.stream(searching("a", "x")).await.unwrap();
    assert_eq!(rig.stream_in_repeats(searching("a", "x")).await, whole);
}

#[tokio::test]
async fn large_files_and_many_give_what_a_plain_search_gives() {
    const CONTEXT: usize = 3;
    let mut rig = Rig::new().await;
    let (mut expected, mut random) = (Vec::new(), 1_u64);
    for file in 0..700 {
        let lines = (0..if file % 300 == 1 { 6000 } else { 2 }).map(|_| {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let word = if (random >> 40) % 11 == 0 { "needle" } else { "hay" };
            format!("{word}{}", "界".repeat((random >> 57) as usize))
        });
        let (lines, name) = (lines.collect::<Vec<_>>(), format!("{:02}/{file:03}", file / 50));
        let text = lines.join("\n");
        rig.put(format!("work/{name}"), if file == 301 { utf16(&text) } else { text.into() });
        for (index, line) in lines.iter().enumerate() {
            let near = &lines[index.saturating_sub(CONTEXT)..lines.len().min(index + CONTEXT + 1)];
            if near.iter().any(|line| line.starts_with("needle")) {
                let sign = if line.starts_with("needle") { ':' } else { '-' };
                expected.push(format!("{name}:{}{sign}{line}", index + 1));
            }
        }
    }
    let args = fs::Grep { context: Some(CONTEXT as u64), ..searching(".", "needle") };
    assert!(grep(&mut rig, args).await == expected);
}

#[tokio::test]
async fn a_long_line_is_cut_around_its_match() {
    let mut rig = Rig::new().await;
    let (wide, huge) = ("界".repeat(5000), "x".repeat(3_000_000));
    rig.put("work/a", format!("{wide}needle{wide}\na{huge}needle{huge}z\r\nneedle"));
    let (lines, _) = rig.stream(searching(".", "needle")).await.unwrap();
    assert!(lines.iter().map(|line| line.line).eq([1, 2, 3]));
    for (line, around) in lines.iter().zip(["界needle界", "xneedlex"]) {
        let text = &line.text;
        assert!(text.contains(around) && text.len() < 2100 && !text.contains('\u{fffd}'), "{text}");
        assert!(text.starts_with("[… ") && text.ends_with(" bytes cut …]"), "{text}");
    }
    for (pattern, matches) in [("^x", 0), ("x$", 0), ("^ax", 1), ("xz$", 1)] {
        assert_eq!(rig.call(searching(".", pattern)).await.unwrap().matches, matches, "{pattern}");
    }
}

#[tokio::test]
async fn bad_arguments_are_named() {
    let mut rig = Rig::new().await;
    for (args, phrase) in [
        (searching(".", "call("), "unclosed group"),
        (searching(".", "a\nb"), "one line"),
        (searching(".", "(a{1000}){1000}"), "limit"),
        (searching(".", &"a".repeat(40_000)), "`pattern` has 40000 bytes"),
        (fs::Grep { glob: Some("{a".into()), ..searching(".", "a") }, "`glob`"),
        (fs::Grep { limit: Some(0), ..searching(".", "a") }, "`limit`"),
        (fs::Grep { context: Some(u64::MAX), ..searching(".", "a") }, "`context`"),
    ] {
        refused(rig.call(args).await, Code::Invalid, &[phrase]);
    }
}
