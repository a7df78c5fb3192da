//! What is refused before anything runs, and a dry run.

use agentsd_tests::{Site, mentions};
use serde_json::json;

use super::{KEY, PROFILE, Run, start};

#[tokio::test]
async fn a_refusal_names_its_field_and_makes_nothing() {
    let site = Site::empty();
    site.write("typo.yaml", format!("{PROFILE}runtime:\n  max_step: 3\n"));
    site.write("huge.yaml", format!("{PROFILE}#{}", " ".repeat(1 << 20)));
    site.write(
        "local.yaml",
        PROFILE.replace("openai", "ollama").replace("'http://127.0.0.1:1'", "null"),
    );
    site.write("keyless.yaml", PROFILE.replace("MODEL_KEY", "NO_SUCH_KEY"));
    site.write("app/.env", format!("MODEL_KEY={KEY}\n"));
    site.write("old/audit.jsonl", "");
    site.write("old/effective-system-prompt.md", "");
    for (words, field, line, phrase) in [
        ("--config typo.yaml -- true", json!("runtime.max_step"), json!(5), "`max_steps`"),
        ("--config huge.yaml -- true", json!(null), json!(null), "at most 1 MiB"),
        ("--config none.yaml --dry-run", json!(null), json!(null), "cannot read the profile"),
        ("--config local.yaml -- true", json!("model.base_url"), json!(2), "give this provider's"),
        (
            "--config keyless.yaml -- true",
            json!("model.api_key_env"),
            json!(2),
            "NO_SUCH_KEY is not set",
        ),
        ("--sandbox / -- true", json!("workspace.sandbox"), json!(null), "whole machine"),
        ("--sandbox . -- true", json!("workspace.sandbox"), json!(null), "whole home"),
        ("--sandbox runs -- true", json!("workspace.sandbox"), json!(null), "the archives go here"),
        ("--sandbox old -- true", json!("workspace.sandbox"), json!(null), "a run's archive"),
        (
            "--sandbox app -- true",
            json!("workspace.sandbox"),
            json!(null),
            ".env, which holds the key",
        ),
        ("--read app -- true", json!("--read"), json!(null), ".env, which holds the key"),
        ("-- cat app/.env", json!("COMMAND"), json!(null), ".env, which holds the key"),
        ("--read nothing -- true", json!("--read"), json!(null), "nothing"),
        ("-- no-such-program", json!("COMMAND"), json!(null), "there is no program"),
        (&format!("-- echo {KEY}"), json!("COMMAND"), json!(null), "holds the key"),
    ] {
        let ran = start(&site, words).finish().await;
        mentions(&ran.stderr, &["config: ", phrase]);
        assert!(!ran.stderr.contains(KEY) && !ran.stdout.contains(KEY));
        let error = &Run::ended(ran, 2).line["error"];
        assert_eq!(
            [&error["category"], &error["field"], &error["line"]],
            [&json!("config"), &field, &line]
        );
        assert!(!site.path("runs").exists() && !site.path("state").exists(), "{words}");
    }
}

#[tokio::test]
async fn a_dry_run_starts_nothing_and_its_archive_repeats_it() {
    let site = Site::empty();
    site.write(
        "team/skills/csv/SKILL.md",
        "---\nname: csv\ndescription: Reads tables\n---\nBody\n",
    );
    site.write("team/p.yaml", format!("{PROFILE}skills: {{paths: [skills], enabled: [csv]}}\n"));
    let words =
        "--config team/p.yaml --set runtime.max_steps=3 --set memory.enabled=true --dry-run";
    let first = Run::ended(start(&site, words).finish().await, 0);
    assert_eq!((first.text("status"), &first.line["steps"]), ("dry_run", &json!(0)));
    assert_eq!([first.file("prompt.md"), first.file("audit.jsonl")], ["Do it", ""]);
    assert_eq!(first.result()["overrides"]["set"][0], "runtime.max_steps=3");
    let prompt = first.file("effective-system-prompt.md");
    mentions(&prompt, &["Financial analyst", "csv: Reads tables", "at most 3 steps"]);
    assert!(!prompt.contains("Do it") && !prompt.contains("Body"));

    let words = format!("--config {}/config.yaml --sandbox other --dry-run", first.text("run_dir"));
    let again = Run::ended(start(&site, &words).finish().await, 0);
    assert_eq!(again.text("fingerprint"), first.text("fingerprint"));
    assert_eq!(again.file("effective-system-prompt.md"), prompt);
    assert!(!site.path("state").exists() && !site.path("other").exists());

    assert_eq!(site.run("runs list --json").await.json_lines().len(), 2);
    mentions(site.run("runs show 2").await.exits(1), &["2 runs match"]);
    site.write(format!("{}/result.json", again.text("run_dir")), r#"{"format": 2}"#);
    let listed = site.run("runs list").await;
    mentions(&listed.stdout, &[first.text("run_id"), "dry_run"]);
    mentions(listed.exits(1), &["format 2", "upgrade"]);
}
