//! The order of effects, and of answers.

use agentsd_runtime::syscalls::fs;
use agentsd_runtime::wire::Frame;
use agentsd_runtime::wire::limits::MIB;

use crate::rig::{Rig, appending, renaming, uploading, writing};

/// The ids of the next `count` answers, as they come, each with whether it is `ok`.
async fn answers(rig: &mut Rig, count: usize) -> Vec<(u64, bool)> {
    let mut answers = Vec::new();
    while answers.len() < count {
        if let Frame::Answer { id, result } = rig.probe.next().await.unwrap() {
            answers.push((id, result.is_ok()));
        }
    }
    answers
}

#[tokio::test]
async fn appends_land_in_the_order_sent_by_whatever_name() {
    let mut rig = Rig::new().await;
    rig.put("work/log", "");
    rig.link("work/link", "log");
    std::fs::hard_link(rig.at("work/log"), rig.at("work/twin")).unwrap();
    let names = ["log".into(), "link".into(), "twin".into(), rig.at("work/log"), "log".into()];
    let lines: Vec<_> = (0..1000).map(|n| format!("{n}\n")).collect();
    for (line, name) in lines.iter().zip(names.iter().cycle()) {
        rig.begin(appending(name, &**line));
    }
    assert!(answers(&mut rig, lines.len()).await.is_sorted());
    assert_eq!(rig.text("work/log"), lines.concat());
}

#[tokio::test]
async fn an_uploaded_append_keeps_its_turn_and_holds_up_no_other_file() {
    let mut rig = Rig::new().await;
    rig.begin(writing("log", "1"));
    let upload = rig.begin(fs::Write { append: Some(true), ..uploading("log") });
    let last = rig.begin(appending("log", "4"));
    rig.upload(upload, "2").await;
    rig.call(appending("other", "a")).await.unwrap();
    rig.upload(upload, "3").await;
    rig.end_upload(upload).await.unwrap();
    rig.probe.answer(last).await.unwrap();
    assert_eq!(rig.text("work/log"), "1234");
}

/// Whatever order the answers come in, doing the same in that order must give what is on disk.
#[tokio::test]
async fn answers_come_in_the_order_of_effects() {
    let mut rig = Rig::new().await;
    rig.link("work/link", "d/a");
    for round in 0..40 {
        rig.put("work/d/a", "old");
        let slow = "s".repeat(MIB * (round % 2) + 1);
        let write = |path, text: &str| fs::Write { parents: Some(true), ..writing(path, text) };
        let writes =
            [(rig.begin(write("link", &slow)), &*slow), (rig.begin(write("d/a", "q")), "q")];
        if round % 4 < 2 {
            rig.begin(fs::Delete { path: "d".into(), recursive: Some(true) });
        } else {
            rig.begin(renaming("d", format!("moved{round}")));
        }
        let answers = answers(&mut rig, 3).await;
        assert!(answers.iter().all(|&(_, is_ok)| is_ok));
        let expected = writes.iter().find(|(id, _)| *id == answers[2].0).map(|&(_, text)| text);
        assert!(std::fs::read_to_string(rig.at("work/d/a")).ok().as_deref() == expected);
    }
}

#[tokio::test]
async fn a_cancelled_write_never_lands_after_a_later_one() {
    let mut rig = Rig::new().await;
    for round in 0..10 {
        let id = rig.begin(writing("a", vec![b'x'; 8 * MIB]));
        // Each round trip lets the write get a little further.
        for _ in 0..round {
            rig.stat(".").await.unwrap();
        }
        rig.probe.send(Frame::Cancel { id });
        let _ = rig.probe.answer(id).await;
        rig.write("./a", "later").await.unwrap();
        rig.probe.control("driver.drain").await.unwrap();
        assert_eq!(rig.metadata("work/a").len(), 5);
        rig.restart().await;
    }
}
