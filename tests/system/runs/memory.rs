//! A run's memory, and its review.

use agentsd_runtime::Code;
use agentsd_tests::{ByName, Daemon, Site, fails, mentions, skip};
use serde_json::json;

use super::{Run, start};
use crate::postgres::server::Server;

const ON: &str = "--set memory.enabled=true --set memory.scopes=[team]";
const WRITES: &str = "
try own call memory.write key=plan value=$AGENTSD_AGENT
try seen call memory.read key=plan
try team call memory.write key=news value=x scope=team
try other call memory.list scope=other
try accept call memory.accept candidate=${AGENTSD_AGENT#run-}
";

#[tokio::test]
async fn a_runs_writes_wait_for_a_review() {
    let daemon = Daemon::start("agents: {analyst: {allow: [memory.*], scopes: [team]}}").await;
    let analyst = daemon.client_as("analyst").await;
    let read =
        async |args| analyst.by_name("memory.read", args).await.map(|it| it["value"].clone());
    let review = async |how: &str, run: &Run| {
        daemon.run(&format!("runs {how} {}", run.text("run_id"))).await
    };
    let (first, second) =
        (Run::of(&daemon, ON, WRITES, 0).await, Run::of(&daemon, ON, WRITES, 0).await);
    assert_eq!(first.printed, "own seen team");
    mentions(second.file("effective-system-prompt.md"), &["Your own scope is empty"]);
    fails(read(json!({"key": "plan"})).await, Code::NotFound);
    mentions(
        review("show", &first).await.ok(),
        &["Memory, waiting", "write plan", "write news in team"],
    );

    mentions(review("accept", &first).await.ok(), &["accepted", "keys: 2"]);
    let accepted = json!(format!("run-{}", first.text("run_id")));
    assert_eq!(read(json!({"key": "plan"})).await.unwrap(), accepted);
    assert_eq!(read(json!({"key": "news", "scope": "team"})).await.unwrap(), "x");
    mentions(review("reject", &first).await.exits(1), &["accepted already"]);
    mentions(review("accept", &second).await.exits(1), &["plan", "news", "--overwrite"]);
    mentions(review("reject", &second).await.ok(), &["rejected"]);
    assert_eq!(read(json!({"key": "plan"})).await.unwrap(), accepted);
    mentions(daemon.run("runs list").await.ok(), &["accepted", "rejected"]);

    let reader =
        Run::of(&daemon, &format!("{ON} --set memory.write_mode=disabled"), WRITES, 0).await;
    assert_eq!(reader.printed, "seen");
    let prompt = reader.file("effective-system-prompt.md");
    mentions(&prompt, &["own scope has the keys \"plan\"", "\"team\" has the keys \"news\""]);
    let again = format!("--config {}/config.yaml --dry-run", reader.text("run_dir"));
    let again = Run::ended(start(&daemon, &again).finish().await, 0);
    assert_eq!(again.file("effective-system-prompt.md"), prompt);
    mentions(review("accept", &reader).await.exits(1), &["no change"]);

    let refused = Run::of(&daemon, &format!("{ON} --set memory.provider=postgres"), "", 2).await;
    assert_eq!(refused.line["error"]["field"], "memory.provider");
}

#[tokio::test]
async fn external_writes_go_straight_to_postgresql() {
    let Some(server) = Server::create() else {
        return skip("a run's memory on PostgreSQL", "install the package postgresql");
    };
    server.control("start");
    let site = Site::new("drivers: {memory: {settings: {postgres_url_env: MEMORY_URL}}}");
    let mut serve = site.command("serve");
    serve.env("MEMORY_URL", server.url("postgres"));
    let daemon = Daemon::start_by(&site, serve).await;
    let external = format!("{ON} --set memory.provider=postgres --set memory.write_mode=external");
    let writer = Run::of(&daemon, &external, WRITES, 0).await;
    assert_eq!((&*writer.printed, &writer.result()["staged"]), ("own seen team", &json!([])));
    let reader = Run::of(&daemon, &external, "try seen call memory.read key=plan", 0).await;
    assert_eq!(reader.printed, "seen");
}
