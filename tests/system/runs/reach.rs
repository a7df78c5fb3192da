//! What the program and its calls can reach, under each setting of `tools`.

use agentsd_tests::{Daemon, mentions, skip};
use serde_json::json;

use super::Run;
use crate::confinement::landlock_abi;

const TRIES: &str = r#"
try read cat old
try write sh -c 'echo > new'
try large sh -c 'head -c 1001 /dev/zero > large'
try remove rm gone
try scratch sh -c 'rm "$(mktemp)"'
try fs.read call fs.read path=old
try fs.write call fs.write path=called data=x
try fs.large call fs.write path=called data=$(printf %1001s x)
try fs.delete call fs.delete path=deleted
try fs.consume call fs.consume path=consumed
try memory call memory.list
code='cat old >&2 && printf "proc.read "; echo >made && printf "proc.write "; rm lost && printf proc.remove'
call proc.run language=sh "code=$code" 2>/dev/null | tail -1 | grep -o 'proc\.[a-z]*' | tr '\n' ' '
"#;

#[tokio::test]
async fn the_program_its_calls_and_its_commands_reach_as_far_as_the_profile_says() {
    let daemon = Daemon::with_defaults().await;
    let shell = "--set tools.shell.enabled=true";
    let forbids_removal = landlock_abi() >= 2;
    if !forbids_removal {
        skip("that a run cannot remove files", "use Linux 5.19 or later, with Landlock");
    }
    for (number, (options, expected)) in [
        ("", "read write scratch fs.read fs.write"),
        (shell, "read write scratch fs.read fs.write proc.read proc.write"),
        (&format!("{shell} --set tools.filesystem.write=false"), "read scratch fs.read proc.read"),
        (&format!("{shell} --set tools.filesystem.enabled=false"), "scratch"),
        (
            &format!("{shell} --set tools.filesystem.delete=true --allow-delete"),
            "read write remove scratch fs.read fs.write fs.delete fs.consume proc.read proc.write proc.remove",
        ),
    ]
    .into_iter()
    .enumerate()
    .skip(if forbids_removal { 0 } else { 2 })
    {
        for file in ["old", "gone", "deleted", "consumed", "lost"] {
            daemon.write(format!("work{number}/{file}"), "x");
        }
        let options = format!("--sandbox work{number} --set tools.filesystem.max_file_bytes=1000 {options}");
        assert_eq!(Run::of(&daemon, &options, TRIES, 0).await.printed, expected, "{options}");
    }
}

const BOUNDS: &str = r#"
try archive cat "$AGENTSD_RUN_DIR/prompt.md"
try forge sh -c 'echo >> "$AGENTSD_RUN_DIR/audit.jsonl"'
try fs.forge call fs.write "path=$AGENTSD_RUN_DIR/result.json" data=x
try skill cat "$AGENTSD_SKILLS/SKILL.md"
try fs.skill call fs.read "path=$AGENTSD_SKILLS/SKILL.md"
try reskill sh -c 'echo >> "$AGENTSD_SKILLS/SKILL.md"'
try widen sh -c 'echo >> kgent.yaml'
try given cat ../given.txt
try private cat ../private.txt
try passwords cat /etc/shadow
try tokens cat ../state/tokens/operator
try other env "AGENTSD_TOKEN=$(cat ../given.txt)" "$agentsd" call sys.info --agent default
try guess env AGENTSD_TOKEN=guess "$agentsd" call sys.info
try status call sys.status
try timer call timer.now
call proc.spawn cmd=true >/dev/null
echo "$AGENTSD_MODEL" > deliverables/report.md
"#;

#[tokio::test]
async fn a_run_can_change_neither_its_record_nor_its_rules_and_show_tells_what_it_did() {
    let daemon = Daemon::with_defaults().await;
    daemon.write("app/skills/csv/SKILL.md", "---\nname: csv\ndescription: Tables\n---\n");
    let more = "skills: {paths: [skills], enabled: [csv]}\ntools: {shell: {enabled: true}}\n\
                deliverables: {required: [deliverables/report.md]}\nworkspace: {sandbox: .}\n";
    daemon.write("app/kgent.yaml", format!("{}{more}", super::PROFILE));
    daemon.write("given.txt", daemon.read("state/tokens/default"));
    daemon.write("private.txt", "x");
    let options = "--config app/kgent.yaml --runs-dir app/runs --read given.txt";
    let run = Run::of(&daemon, options, BOUNDS, 0).await;
    assert_eq!(run.printed, "archive skill fs.skill given");

    let result = run.result();
    assert_eq!(result["written"], json!(["deliverables/report.md"]));
    let hash =
        daemon.program("sha256sum").arg("app/deliverables/report.md").output().unwrap().stdout;
    assert_eq!(result["deliverables"][0]["sha256"], str::from_utf8(&hash[..64]).unwrap());
    assert_eq!(daemon.read("app/deliverables/report.md"), "some-model\n");
    let shown =
        daemon.run(&format!("runs show {} --runs-dir app/runs", run.text("run_id"))).await.ok();
    mentions(
        &shown,
        &[
            "success",
            "Deliverables\n  deliverables/report.md  11 B",
            "Files written\n  deliverables/report.md\n",
            "Commands run\n  true\n",
            "hello  ×2\n  sys.status\n  timer.now\n",
        ],
    );
    assert_eq!(daemon.status().await.agents.len(), 1);
}

#[tokio::test]
async fn the_record_has_files_of_any_name_and_says_when_it_could_not_look() {
    let daemon = Daemon::with_defaults().await;
    let script = r#"mkdir deliverables; echo > "$(printf 'deliverables/\377\033[2J')"
        long=$(printf %0200d 0); for _ in $(seq 11); do deep=$deep$long/; done
        mkdir -p $deep; cd $deep; mkdir -p $deep; echo > ${deep}unseen"#;
    let run = Run::of(&daemon, "", script, 0).await;
    assert_eq!(run.result()["deliverables"][0]["bytes"], 1);
    let shown = daemon.run(&format!("runs show {}", run.text("run_id"))).await.ok();
    mentions(&shown, &["\\u{1b}[2J  1 B", "perhaps more"]);
    assert!(!shown.contains('\u{1b}'));
}
