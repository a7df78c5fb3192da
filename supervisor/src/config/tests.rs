//! Files, and what becomes of them.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use agentsd_runtime::FilePath;

use super::*;

const FILE: &str = "/etc/a/agentsd.yaml";

pub fn read(text: &str) -> Result<Config, ConfigError> {
    parse(text, &Home::under("/home"), Some(FILE.as_ref()))
}

fn paths(paths: &[&str]) -> Vec<FilePath> {
    paths.iter().map(FilePath::from).collect()
}

#[test]
fn no_keys_mean_the_defaults() {
    let defaults = read("").unwrap();
    assert_eq!(
        defaults.drivers.keys().collect::<Vec<_>>(),
        ["audio", "display", "fs", "hid", "input", "memory", "network", "proc", "timer"]
    );
    let agent = &defaults.agents["default"];
    assert_eq!(agent.whitelist.decide("timer.now"), Decision::Allowed);
    assert_ne!(agent.whitelist.decide("fs.delete"), Decision::Allowed);
    assert_eq!(agent.grant.workspace, "/home/workspaces/default".into());
    let reserved =
        [FILE, "/home/agentsd.yaml", "/home/environment", "/home/state", "/home/agentsd.sock"];
    assert_eq!(agent.grant.reserved, paths(&reserved));
    for text in ["\u{feff}", "# nothing\r\n", "---\n", "---\n{}\n---\n", "drivers:\n", STARTER] {
        assert_eq!(read(text).as_ref(), Ok(&defaults), "{text:?}");
    }
}

#[test]
fn the_starter_loads_with_every_example_switched_on() {
    let config = read(&STARTER.replace("\n    # ", "\n    ").replace("\n  # ", "\n  ")).unwrap();
    assert!(config.drivers.contains_key("weather"));
    assert_eq!(config.supervision, Supervision::default());
}

#[test]
fn empty_means_none() {
    assert!(read("agents: {}").unwrap().agents.is_empty());
    let config = read("agents: {a: {protect: []}}").unwrap();
    assert!(config.agents["a"].grant.protect.is_empty());
    assert_eq!(config.agents["a"].whitelist.decide("timer.now"), Decision::NotListed);
}

#[test]
fn resolves_paths_commands_and_users() {
    let config = read(
        "supervision: {on_event: \"./tell 'a b' ~/log\"}
drivers:
  weather: {command: [python3, w.py, 1.50], agent: no}
agents:
  no: &base
    workspace: ./src/
    read: [\"~\", ~root/x]
    allow: [weather.today, '*.list']
    hide: [./secrets/]
    users: [root, 4242]
  other: {<<: *base, workspace: /w}",
    )
    .unwrap();
    let home = std::env::home_dir().unwrap();
    let log = home.join("log").display().to_string();
    assert_eq!(config.on_event.unwrap(), ["/etc/a/tell", "a b", &log]);
    assert_eq!(config.drivers["weather"].command.as_ref().unwrap(), &["python3", "w.py", "1.50"]);
    let AgentConfig { grant, users, whitelist } = &config.agents["no"];
    assert_eq!(grant.workspace, "/etc/a/src".into());
    assert_eq!(grant.read, [home.into(), "/root/x".into()]);
    assert_eq!(grant.hide, ["secrets"]);
    assert_eq!(users, &[0, 4242]);
    assert_eq!(&config.agents["other"].whitelist, whitelist);
    assert_eq!(config.agents["other"].grant.workspace, "/w".into());
}

#[test]
fn reads_durations_as_people_type_them() {
    for (millis, spellings) in [
        (500, &["500ms", "500 ms", "0.5", ".5s", "500 milliseconds"][..]),
        (1500, &["1.5 s", "1.5", "1s500ms", "1.5 Seconds"]),
        (90_000, &["1m30s", "1m 30s", "90", "1 minute, 30 seconds", "1.5min", "00:01:30"]),
        (86_400_000, &["1d", "24 hours", "PT24H"]),
    ] {
        for spelling in spellings {
            assert_eq!(parse_duration(spelling), Ok(Duration::from_millis(millis)), "{spelling}");
        }
    }
    for nonsense in ["", "soon", "-1s", "-1", "nan", "1e99", "1,500ms", "1 month", "1m30"] {
        assert!(parse_duration(nonsense).is_err(), "{nonsense}");
    }
}

#[test]
fn a_problem_has_its_place_its_key_and_its_cure() {
    let text = "agents:\r\n  é: {}\r\n  a:\r\n    alow: []\r\n    deny: [fs.read, fs.delte]\r\n";
    let lines = [
        format!("{FILE}:2:3: agents.é: {}", agentsd_runtime::home::NAME_RULE),
        format!("{FILE}:4:5: agents.a.alow: unknown key; did you mean `allow`?"),
        format!(
            "{FILE}:5:21: agents.a.deny: `fs.delte` matches no call; did you mean `fs.delete`?"
        ),
    ];
    assert_eq!(read(text).unwrap_err().to_string(), lines.join("\n"));
}

#[test]
fn refuses_what_it_would_not_enforce() {
    for (text, expected) in [
        ("schema_version: 2\nnovelty: 1", "upgrade agentsd"),
        ("[a]", "expected a map"),
        ("agents:", "write `agents: {}`"),
        ("agents: {}\nagents: {}", "duplicate of the key on line 1"),
        ("agents: {}\n---\ndrivers: {}", "second document"),
        ("agents: {}\n\0drivers: 1", "NUL"),
        ("agents:\n\ta: {}", "indent with spaces"),
        ("schema_version:\u{a0}1\nagents: {}", "line 1 has a no-break space"),
        ("```yaml\nagents: {}\n```", "Markdown fence"),
        ("agents: {operator: {}}", "reserved"),
        ("agents: {../a: {}}", "ASCII letters"),
        ("agents: {a: {allow: fs.*}}", "expected a list"),
        ("agents: {a: {allow: [*]}}", "in quotes"),
        ("agents: {a: {allow: [fs]}}", "did you mean `fs.*`?"),
        ("agents: {a: {allow: [sys.status]}}", "only the operator"),
        ("agents: {a: {allow: [input.answer]}}", "only the operator"),
        ("agents: {a: {workspace: ~}}", "in quotes"),
        ("agents: {a: {workspace: $HOME/x}}", "not expanded"),
        ("agents: {a: {write: [/home/state/x]}}", "the daemon's state"),
        ("agents: {a: {hide: ['a[']}}", "not a glob"),
        ("agents: {a: {hide: [~/.ssh]}}", "would match nothing"),
        ("agents: {a: {hide: [!x ]}}", "tags are not supported"),
        ("agents: {a: {users: [no-such-user]}}", "no user `no-such-user`"),
        ("drivers: {memroy: {enabled: false}}", "did you mean `memory`?"),
        ("drivers: {sys: {command: [x]}}", "reserved"),
        ("drivers: {fs: {enabled: maybe}}", "true or false"),
        ("drivers: {fs: {command: []}}", "needs a program"),
        ("drivers: {fs: {settings: [1]}}", "expected a map"),
        ("drivers: {fs: {agent: defualt}}", "did you mean `default`?"),
        ("drivers: {w: {command: x}}\nagents: {a: {allow: [ww.now]}}", "did you mean `w.now`?"),
        ("supervision: {ping_interval: 0}", "out of range"),
        ("supervision: {on_event: cat >> log}", "needs a shell"),
    ] {
        let message = read(text).expect_err(text).to_string();
        assert!(message.contains(expected) && !message.contains('\n'), "{text}\n{message}");
    }
}

#[test]
fn a_built_in_driver_takes_settings_only_with_a_command() {
    let message = read("drivers: {timer:  {settings: {x: 1}}}").unwrap_err().to_string();
    let cause = "the built-in `timer` driver takes no settings; remove this";
    assert_eq!(message, format!("{FILE}:1:31: drivers.timer.settings.x: {cause}"));
    read("drivers: {memory: {settings: {}}}").unwrap();
    read("drivers: {memory: {command: [patched], settings: {x: 1}}}").unwrap();
}

#[test]
fn a_url_in_place_of_its_variable_is_refused_and_not_repeated() {
    read("drivers: {memory: {settings: {postgres_url_env: DATABASE_URL}}}").unwrap();
    let pasted = read("drivers: {memory: {settings: {postgres_url_env: 'postgres://u:hush@h'}}}");
    let message = pasted.unwrap_err().to_string();
    assert!(message.contains("name of an environment") && !message.contains("hush"), "{message}");
}

#[test]
fn bounds_aliases_and_nesting() {
    let doubling = (1..30).map(|n| format!("- &a{n} [*a{0}, *a{0}]\n", n - 1));
    let bomb = format!("- &a0 x\n{}", doubling.collect::<String>());
    for (text, expected) in [
        (bomb, "more than 4 MiB"),
        ("- ".repeat(100_000), "nested more than"),
        ("&a [*a]".to_owned(), "its own anchor"),
    ] {
        let message = read(&text).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn only_the_default_file_may_be_missing() {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::under(folder.path().join("new"));
    let config = load(&home, None).unwrap();
    assert_eq!((config.file, config.folder), (None, PathBuf::from("/")));
    assert!(load(&home, Some(&home.config)).is_err());
    assert!(load(&home, Some("/dev/zero".as_ref())).unwrap_err().to_string().contains("1 MiB"));

    let home = Home::under(folder.path());
    fs::write(folder.path().join("agentsd.yml"), "").unwrap();
    assert!(load(&home, None).unwrap_err().to_string().contains("rename"));
    std::os::unix::fs::symlink("gone", &home.config).unwrap();
    assert!(load(&home, None).unwrap_err().to_string().contains("cannot read"));
}
