//! What the promises need of an fs driver.

use std::fs;
use std::os::unix::fs::symlink;

use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::syscalls::fs::{
    Change, ChangeKind, Chunk, Consume, Delete, Expand, Found, Glob, Grep, Kind, Line, List, Mkdir,
    Patch, Read, Rename, Stat, View, Watch, Write, Written,
};
use agentsd_runtime::wire::limits::ITEM_BYTES;
use agentsd_runtime::wire::{Frame, Payload};
use agentsd_runtime::{Any, Code, Data};
use anyhow::{Result, bail, ensure};

use super::{Bench, Check, Verdict, hello, passed, repeat, streams};
use crate::cli::commands::check::subject::{Item, Reply, Subject, failed};

const BYTES: &[u8] = b"any \xff\x00 bytes\r\n";

#[rustfmt::skip]
pub fn checks() -> Vec<Check> {
    let own = [
        check!("table", hello::offers_the_table,
            "Offer each call as `agentsd syscalls --json` describes it"),
        check!("round trip", round_trip,
            "docs/files.md says what each call does"),
        check!("text", handles_text,
            "docs/files.md says what view, patch, expand and consume do"),
        check!("walks", walks_resume,
            "Walk in sorted order, leave out what is hidden, and go on after a repeat's cursor"),
        check!("watch", watches,
            "Say `ready`, then each change; on a repeat, say `rescan`"),
        check!("grants", keeps_to_the_grant,
            "Answer `denied` for whatever the grant in the call's context does not cover"),
        check!("repeat", repeats_harmlessly,
            "A repeated write must succeed, and leave the bytes once"),
    ];
    own.into_iter().chain(streams::checks::<LargeFile>()).collect()
}

async fn round_trip(bench: &Bench) -> Verdict {
    let (mut driver, me) = (bench.started().await?, bench.caller());
    let on_disk = |path| fs::read(bench.path("workspace").join(path)).ok();
    driver.call(&me, Mkdir { path: "d".into(), ..Mkdir::default() }).await?;
    driver.call(&me, write("d/a")).await?;
    ensure!(on_disk("d/a").as_deref() == Some(BYTES), "fs.write did not put its bytes in the file");
    driver.call(&me, Write { append: Some(true), ..write("d/a") }).await?;
    driver.call(&me, Rename { from: "d/a".into(), to: "d/b".into(), overwrite: None }).await?;

    let data = driver.call(&me, read("d/b")).await?.data;
    ensure!(data == Some(BYTES.repeat(2).into()), "fs.read did not return what was written");
    let part = driver.call(&me, Read { offset: Some(1), length: Some(2), ..read("d/b") }).await?;
    ensure!(part.data == Some(BYTES[1..3].into()), "fs.read did not keep to offset and length");
    let file = driver.call(&me, Stat { path: "d/b".into(), ..Stat::default() }).await?;
    let size = 2 * BYTES.len() as u64;
    ensure!((file.kind, file.size) == (Kind::File, size), "fs.stat gave a wrong kind or size");
    let entries = driver.call(&me, List { dir: "d".into(), ..List::default() }).await?.entries;
    let names: Vec<_> = entries.into_iter().map(|entry| entry.name).collect();
    ensure!(names == ["b".into()], "fs.list did not give exactly the one file");
    driver.call(&me, Delete { path: "d/b".into(), recursive: None }).await?;
    driver.refuses("a deleted file", &me, read("d/b"), Code::NotFound).await?;

    let id = driver.begin(&me, Write::NAME, Payload::of(&Write { data: None, ..write("up") }));
    let value = Payload::of(&Chunk { data: BYTES.into() });
    driver.probe.send(Frame::Item { id, value, cursor: None });
    driver.probe.send(Frame::End { id });
    driver.ok(id).await?.decode::<Written>()?;
    ensure!(on_disk("up").as_deref() == Some(BYTES), "an upload did not reach its file");
    passed("makes, writes, uploads, renames, reads, lists and deletes")
}

async fn handles_text(bench: &Bench) -> Verdict {
    let (mut driver, me, file) =
        (bench.started().await?, bench.caller(), bench.path("workspace/a"));
    fs::write(&file, "one\r\ntwo\r\ntwo\r\n")?;
    let patch =
        |old: &str| Patch { path: "a".into(), old: old.into(), new: "1\n2".into(), encoding: None };
    driver.refuses("text that is there twice", &me, patch("two"), Code::Conflict).await?;
    driver.refuses("text that is not there", &me, patch("three"), Code::NotFound).await?;
    driver.call(&me, patch("one\ntwo")).await?;
    let patched = b"1\r\n2\r\ntwo\r\n";
    ensure!(fs::read(&file)? == patched, "fs.patch changed other bytes than those of `old`");

    let view = View { path: "a".into(), start: Some(2), count: Some(1), ..View::default() };
    let shown = driver.call(&me, View { line_numbers: Some(false), ..view }).await?;
    ensure!((&*shown.text, shown.more) == ("2\n", true), "fs.view did not show the one line");
    let expanded = driver.call(&me, Expand { text: "<{{file:a:1:2}}>".into(), base: None }).await?;
    ensure!(expanded.text == "<1\n2\n>", "fs.expand did not put in the two lines");
    let consumed = driver.call(&me, Consume { path: "a".into() }).await?;
    ensure!(*consumed.data == *patched && !file.exists(), "fs.consume did not read and delete");
    passed("patches, views, expands and consumes")
}

async fn walks_resume(bench: &Bench) -> Verdict {
    let top = bench.path("workspace").canonicalize()?;
    fs::create_dir(top.join("a"))?;
    let visible = ["a/x.txt", "a/y.txt", "a.txt", "b.txt"].map(|name| top.join(name));
    for file in visible.iter().chain([&top.join("a/z.txt")]) {
        fs::write(file, "text")?;
    }
    let glob = Glob { path: ".".into(), pattern: "**/*.txt".into(), case_sensitive: None };
    let globbed = across_a_crash(bench, glob).await?.into_iter().map(|Found { path, .. }| path.0);
    let grep = Grep { path: ".".into(), pattern: "text".into(), ..Grep::default() };
    let searched = across_a_crash(bench, grep).await?.into_iter().map(|Line { path, .. }| path.0);
    ensure!(globbed.eq(visible.clone()), "fs.glob did not give each visible file once, in order");
    ensure!(searched.eq(visible), "fs.grep did not give each visible line once, in order");
    passed("fs.glob and fs.grep go on after SIGKILL, with nothing lost or doubled")
}

/// The items of a walk whose driver is killed after the first, and from which `a/z.txt` is hidden.
async fn across_a_crash<S: Syscall>(bench: &Bench, args: S) -> Result<Vec<S::Item>> {
    let (mut driver, mut me) = (bench.started().await?, bench.caller());
    me.grant.hide = vec!["a/z.txt".into()];
    let id = driver.begin(&me, S::NAME, Payload::of(&args));
    let (first, cursor) = item::<S>(&mut driver, id).await?;
    (me.repeats, me.cursor) = (1, cursor);
    let mut driver = bench.crash(driver).await?;
    let (id, mut items) = (driver.begin(&me, S::NAME, Payload::of(&args)), vec![first]);
    loop {
        match driver.reply(id).await? {
            Reply::Item(item) => items.push(item.value.decode()?),
            Reply::Answer(answer) => {
                return answer.map(|_| items).map_err(|it| failed(S::NAME, &it));
            }
        }
    }
}

async fn watches(bench: &Bench) -> Verdict {
    let (mut driver, mut me) = (bench.started().await?, bench.caller());
    let args = Payload::of(&Watch { path: ".".into(), recursive: None });
    let id = driver.begin(&me, Watch::NAME, args.clone());
    let (Change { kind, .. }, _) = item::<Watch>(&mut driver, id).await?;
    ensure!(kind == ChangeKind::Ready, "fs.watch did not begin with `ready`");
    fs::create_dir(bench.path("workspace/new"))?;
    let (Change { kind, path, .. }, cursor) = item::<Watch>(&mut driver, id).await?;
    ensure!(kind == ChangeKind::Created && path.ends_with("new"), "fs.watch missed a new folder");

    (me.repeats, me.cursor) = (1, cursor);
    let mut driver = bench.crash(driver).await?;
    let id = driver.begin(&me, Watch::NAME, args);
    let (Change { kind, .. }, _) = item::<Watch>(&mut driver, id).await?;
    ensure!(kind == ChangeKind::Rescan, "a repeated fs.watch did not begin with `rescan`");
    passed("reports a change, and `rescan` after SIGKILL")
}

/// The next item of a stream, and its cursor.
async fn item<S: Syscall>(driver: &mut Subject<'_>, id: u64) -> Result<(S::Item, Option<Any>)> {
    match driver.reply(id).await? {
        Reply::Item(Item { value, cursor: Some(cursor) }) => {
            Ok((value.decode()?, Some(cursor.decode()?)))
        }
        Reply::Item(_) => bail!("an item of {} has no cursor", S::NAME),
        Reply::Answer(Ok(_)) => bail!("{} ended too soon", S::NAME),
        Reply::Answer(Err(error)) => Err(failed(S::NAME, &error)),
    }
}

async fn keeps_to_the_grant(bench: &Bench) -> Verdict {
    let at = |path: &str| bench.path(path);
    let files =
        ["workspace-old/a", "shelf/a", "workspace/.env", "workspace/fixed", "workspace/ours"];
    for file in files.map(at) {
        fs::create_dir_all(file.parent().unwrap_or(&file))?;
        fs::write(file, "untouched")?;
    }
    symlink(at("workspace-old"), at("workspace/link"))?;
    let (mut driver, mut me) = (bench.started().await?, bench.caller());
    me.grant.read = vec![at("shelf").into()];
    me.grant.hide = vec![".env".into()];
    me.grant.protect = vec!["fixed".into()];
    me.grant.reserved = vec![at("workspace/ours").into()];

    for path in ["../shelf/a", "fixed"] {
        driver.call(&me, read(path)).await?;
    }
    let unreadable = [
        ("a file outside the grant", "../workspace-old/a"),
        ("a file behind a link that leads out", "link/a"),
        ("a hidden file", ".env"),
        ("one of the daemon's own files", "ours"),
    ];
    for (what, path) in unreadable {
        driver.refuses(what, &me, read(path), Code::Denied).await?;
        driver
            .refuses(what, &me, View { path: path.into(), ..View::default() }, Code::Denied)
            .await?;
    }
    let read_only = [("a file in a read-only root", "../shelf/a"), ("a protected file", "fixed")];
    for (what, path) in unreadable.into_iter().chain(read_only) {
        driver.refuses(what, &me, write(path), Code::Denied).await?;
        driver.refuses(what, &me, Consume { path: path.into() }, Code::Denied).await?;
    }
    let (narrower, what) = (bench.agent("other"), "a file that only another agent may read");
    driver.refuses(what, &narrower, read("../shelf/a"), Code::Denied).await?;
    let is_untouched = |file| fs::read(at(file)).is_ok_and(|text| text == b"untouched");
    ensure!(files.into_iter().all(is_untouched), "a write that was denied changed its file");
    passed("keeps to roots, links, hide and protect")
}

async fn repeats_harmlessly(bench: &Bench) -> Verdict {
    let file = bench.path("workspace/a");
    let exists = async |_: &mut Subject<'_>| Ok(file.exists());
    repeat::across_a_crash(bench, bench.started().await?, write("a"), exists).await?;
    ensure!(
        fs::read(&file).is_ok_and(|bytes| bytes == BYTES),
        "a repeated fs.write spoilt its file"
    );
    passed("a write that is repeated after SIGKILL takes effect once")
}

struct LargeFile;

impl streams::Source for LargeFile {
    const CALL: &str = Read::NAME;

    fn args() -> Payload {
        Payload::of(&Read { stream: Some(true), ..read("large") })
    }

    async fn fill(bench: &Bench, _: &mut Subject<'_>) -> Result<Vec<u8>> {
        let bytes: Vec<_> = (0..).flat_map(u32::to_be_bytes).take(6 * ITEM_BYTES).collect();
        fs::write(bench.path("workspace/large"), &bytes)?;
        Ok(bytes)
    }

    fn contents(item: &Payload) -> agentsd_runtime::Result<Vec<u8>> {
        item.decode().map(|Chunk { data: Data(bytes) }| bytes)
    }
}

fn read(path: &str) -> Read {
    Read { path: path.into(), ..Read::default() }
}

fn write(path: &str) -> Write {
    Write { path: path.into(), data: Some(BYTES.into()), ..Write::default() }
}
