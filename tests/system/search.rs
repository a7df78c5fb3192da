//! `memory.search` through the daemon. The driver's own tests hold its scores to the formula.

use std::fs;

use agentsd_runtime::client::Client;
use agentsd_runtime::syscalls::memory::{Hit, Search};
use agentsd_tests::{Daemon, mentions, skip};

use crate::shorthand::remember;

async fn search(client: &Client, query: &str) -> Vec<Hit> {
    let search = Search { query: query.into(), limit: Some(1000), ..Default::default() };
    client.call(search).await.unwrap().results
}

#[tokio::test]
async fn the_command_line_takes_a_query_as_words() {
    let daemon = Daemon::with_defaults().await;
    let client = daemon.client().await;
    let notes =
        ["明天重启nginx服务器", "web-02 is down", "it's late", "C++ rules", "a:b", "do NOT", "404"];
    for (key, note) in notes.into_iter().enumerate() {
        client.call(remember(&format!("k{key}"), note)).await.unwrap();
    }
    let chinese = ["重启", "服务器", "器", "nginx"].map(|query| (query, notes[0]));
    let others =
        ["web-02", "it's", "C++", "a:b", "NOT", "404"].into_iter().zip(notes[1..].iter().copied());
    let run = async |query: &str| {
        let argument = shlex::try_quote(&format!("query={query}")).unwrap().into_owned();
        daemon.run(&format!("call memory.search {argument}")).await.json()["results"].take()
    };
    for (query, note) in chinese.into_iter().chain(others) {
        let results = run(query).await;
        assert_eq!(
            (results.as_array().unwrap().len(), results[0]["snippet"].as_str()),
            (1, Some(note))
        );
    }
    assert_eq!(run("\"").await, serde_json::json!([]));
}

#[tokio::test]
async fn each_acknowledged_write_is_found_while_the_driver_is_replaced_and_killed() {
    let daemon = Daemon::with_defaults().await;
    let writer = async |name: &str| {
        let client = daemon.client().await;
        for number in 0..100 {
            let (key, word) = (format!("{name}/{}", number / 2), format!("{name}{number}"));
            client.call(remember(&key, &*format!("shared {word}"))).await.unwrap();
            // The word that this write replaced, if any, and its own.
            let query = format!("{name}{} {word}", number / 2 * 2);
            let call = client.open(Search { query, ..Default::default() }).await.unwrap();
            match (name, number) {
                ("x", 25) => drop(daemon.replace("memory", "").await.unwrap()),
                ("y", 75) => drop(daemon.kill_driver("memory").await),
                _ => {}
            }
            let hits = call.finish().await.unwrap().results;
            assert!(
                matches!(&*hits, [hit] if hit.key == key && hit.snippet.ends_with(&word)),
                "{hits:?}"
            );
        }
    };
    tokio::join!(writer("x"), writer("y"));

    let before = search(&daemon.client().await, "shared x98 y99").await;
    assert_eq!((before.len(), &*before[0].key), (100, "y/49"));
    let next = Daemon::start_in(&daemon.crash()).await;
    assert_eq!(search(&next.client().await, "shared x98 y99").await, before);
}

#[tokio::test]
async fn real_text_is_ranked_and_an_import_of_it_is_ranked_the_same() {
    let Ok(licence) = fs::read_to_string("/usr/share/common-licenses/GPL-3") else {
        return skip("a search of /usr/share/common-licenses", "run the tests on Debian");
    };
    let daemon =
        Daemon::start("agents: {ada: {allow: [memory.*]}, bob: {allow: [memory.*]}}").await;
    let (ada, bob) = (daemon.client_as("ada").await, daemon.client_as("bob").await);
    let paragraphs = Vec::from_iter(licence.split("\n\n"));
    for (number, paragraph) in paragraphs.iter().enumerate() {
        ada.call(remember(&format!("gpl/{number}"), *paragraph)).await.unwrap();
    }
    let question = "Who assumes the costs of repairing a defective program?";
    let hits = search(&ada, question).await;
    mentions(&hits[0].snippet, &["PROVE DEFECTIVE, YOU ASSUME THE COST OF ALL NECESSARY"]);
    for (number, paragraph) in paragraphs.iter().enumerate().filter(|(_, it)| it.len() > 700) {
        assert_eq!(search(&ada, paragraph).await[0].key, format!("gpl/{number}"));
    }

    daemon.run("memory export notes.jsonl --agent ada").await.ok();
    // The second time, every key is rewritten.
    for _ in 0..2 {
        daemon.run("memory import notes.jsonl --agent bob").await.ok();
        assert_eq!(search(&bob, question).await, hits);
    }
}
