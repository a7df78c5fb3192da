//! `agentsd driver check`, and the example plugin.

use std::path::PathBuf;
use std::process::Command;

use agentsd_runtime::Code;
use agentsd_tests::process::{self, Signal};
use agentsd_tests::{ByName, Daemon, Ran, Site, fails, mentions, programs, skip, until_some};
use serde_json::json;

const DICE: &str = include_str!("../../examples/dice.py");
const MEDDLER: &str = include_str!("conformance/meddler.py");

#[tokio::test]
async fn the_built_in_drivers_conform() {
    for name in crate::shorthand::BUILT_IN {
        let line = format!("driver check {name} -- $AGENTSD driver run {name}");
        let deepest =
            if ["fs", "memory", "timer"].contains(&name) { "ok   repeat" } else { "ok   drain" };
        mentions(Site::empty().run(&line).await.ok(), &[deepest, "conforms"]);
    }
}

#[tokio::test]
async fn the_example_conforms_and_gets_only_the_calls_that_are_named() {
    let Some(python) = python() else { return };
    let site = Site::empty();
    let roll = r#"    sides = args.get("sides", 6)"#;
    let noting = site.expand(&format!("    open('$T/rolled', 'w')\n{roll}"));
    site.write("dice.py", altered(&[(roll, &noting)]));

    site.run(&format!("driver check dice -- {python} dice.py")).await.ok();
    assert!(!site.path("rolled").exists());
    let line =
        format!(r#"driver check dice --call 'dice.roll={{"sides": 3}}' -- {python} dice.py"#);
    mentions(site.run(&line).await.ok(), &["serves dice.roll"]);
    assert!(site.path("rolled").exists());
}

#[tokio::test]
async fn each_fault_of_a_plugin_fails_its_own_check() {
    let Some(python) = python() else { return };
    const READ: &str = "incoming = daemon.makefile(\"rb\")";
    const SEND: &str = "send(outcome, call_id, value)";
    const SERVE: &str = "    if name != \"dice.roll\":";
    let at_start = |code: &str| {
        let first = "    if name in (";
        (first, format!("    if name == 'driver.start':\n        {code}\n{first}"))
    };
    let before_calls = |code: &str| ("    if kind ==", format!("    {code}\n    if kind =="));
    let lock = "import fcntl; global held; held = open('lock', 'w'); fcntl.flock(held, 6)";
    let unbuffered = "incoming = daemon.makefile('rb', buffering=0)";
    for (check, cause, (old, new)) in [
        ("hello", "speaks protocol 2", ("\"protocol\": 1", "\"protocol\": 2".into())),
        ("schemas", "the type `int`", ("\"integer\"", "\"int\"".into())),
        ("start", "io: no luck", at_start("return 'err', {'code': 'io', 'message': 'no luck'}")),
        ("start", "is not a map", at_start("return 'ok', None")),
        ("start", "the even id 4", at_start("send('call', 4, 'timer.now', {})")),
        ("ping", "unknown_call", ("\"driver.ping\", ", String::new())),
        ("unknown call", "`invalid`", ("\"unknown_call\"", "\"invalid\"".into())),
        ("growth", "exited with status 1", before_calls("assert len(rest) < 4")),
        ("ended ids", "exited with status 1", before_calls("assert kind != 'more'")),
        ("pipelining", "exited with status 1", before_calls("assert call_id < 40")),
        ("split frames", "exited with status 1", (READ, unbuffered.into())),
        ("successor", "beside a drained process", at_start(lock)),
        ("exit", "still runs", (SEND, format!("{SEND}\nimport time; time.sleep(999)"))),
        ("keep", "`fds` is 1", at_start("send('call', 1, 'driver.keep', {'name': 'a', 'fds': 1})")),
        ("one answer", "twice", before_calls("if kind == 'cancel': send('ok', call_id, {})")),
    ] {
        let site = Site::empty();
        site.write("dice.py", altered(&[(old, &new)]));
        let ran = site.run(&format!("driver check dice -- {python} dice.py")).await;
        fails_only(&[check], cause, ran);
    }

    let site = Site::empty();
    let cannot_drain = (", \"driver.drain\"", "");
    let cannot_restart = at_start("open('pid', 'x')");
    let refuses = format!("    if name == 'dice.roll': return 'err', {{'code': 'io'}}\n{SERVE}");
    for (checks, cause, change) in [
        (&["drain", "successor"][..], "driver.drain ended in", cannot_drain),
        (&["successor", "crash"], "after SIGKILL", (cannot_restart.0, &cannot_restart.1)),
        (&["own calls"], "dice.roll ended in io", (SERVE, &refuses)),
    ] {
        site.write("dice.py", altered(&[change]));
        let line = format!("driver check dice --call dice.roll -- {python} dice.py");
        fails_only(checks, cause, site.run(&line).await);
    }
}

/// A run of the suite is the cost, so faults that spoil different checks share one.
#[tokio::test]
async fn each_broken_promise_of_a_built_in_driver_fails_its_own_check() {
    let Some(python) = python() else { return };
    let forgets_keys = "if context.get('attempt', 1) > 1: context['key'] += '-new'";
    let starts_afresh = "if 'driver.start' in frame: frame[3]['state_dir'] = __import__('tempfile').mkdtemp(dir='.')";
    let widens = "if 'grant' in context: context['grant'].update(read=['/'], scopes=['team'])";
    let lacks_a_call = "if frame[0] == 'hello': frame[2]['calls'].pop()";
    let overruns = "context.update(window=3)";
    let never_moves =
        "if frame[0] == 'err' and frame[2]['code'] == 'moved': frame[2]['code'] = 'io'";
    let ignores_cancel = "if frame[0] == 'cancel': frame[1] = 998";
    let ignores_cursor = "context.pop('cursor', None)";
    for (name, faults, failures) in [
        (
            "memory",
            &[widens, forgets_keys][..],
            &[("grants", "outside the grant"), ("repeat", "twice")][..],
        ),
        ("memory", &[starts_afresh], &[("durability", "after SIGKILL"), ("repeat", "a repeated")]),
        (
            "timer",
            &[lacks_a_call, forgets_keys, overruns, never_moves],
            &[
                ("table", "timer.ack"),
                ("repeat", "twice"),
                ("credit", "credit for only 2"),
                ("moved", "not in `moved`"),
            ],
        ),
        (
            "fs",
            &[ignores_cursor, widens, ignores_cancel],
            &[
                ("walks", "each visible file once"),
                ("watch", "did not begin with `rescan`"),
                ("grants", "outside the grant"),
                ("stream cancel", "did not answer fs.read"),
                ("cursor", "an item twice"),
                ("moved", "an item twice"),
            ],
        ),
    ] {
        let site = Site::empty();
        site.write("meddler.py", MEDDLER);
        let faults = faults.join("\n");
        let command = format!("{python} meddler.py \"{faults}\" $AGENTSD driver run {name}");
        let ran = site.run(&format!("driver check {name} -- {command}")).await;
        let failed = ran.stdout.lines().filter(|line| line.starts_with("FAIL "));
        for (line, (check, cause)) in failed.zip(failures) {
            mentions(line, &[check, cause]);
        }
        fails_only(&Vec::from_iter(failures.iter().map(|it| it.0)), "does not conform", ran);
    }
}

#[tokio::test]
async fn what_a_plugin_keeps_reaches_its_successor() {
    let Some(python) = python() else { return };
    let keeps = "    if name == 'driver.start':
        assert args['settings'] == {'colour': 'red'}
        if os.path.exists('started'):
            assert args['kept'] == {'pipe': {'value': 7, 'fds': 1}}
        open('started', 'w')
        call = msgpack.packb(['call', 1, 'driver.keep', {'name': 'pipe', 'value': 7, 'fds': 1}])
        socket.send_fds(daemon, [len(call).to_bytes(4, 'big') + call], [os.pipe()[0]])
    if name in (";
    let site = Site::empty();
    site.write(
        "dice.py",
        altered(&[("import random", "import os, random"), ("    if name in (", keeps)]),
    );
    let line = format!(r#"driver check dice --settings '{{"colour": "red"}}' -- {python} dice.py"#);
    mentions(site.run(&line).await.ok(), &["ok   keep"]);
}

#[tokio::test]
async fn an_absent_driver_is_no_failure() {
    let Some(python) = python() else { return };
    let (site, absent) =
        (Site::empty(), "return 'err', {'code': 'unavailable', 'message': 'no dice'}");
    site.write("dice.py", altered(&[("return \"ok\", {}", absent)]));
    let report = site.run(&format!("driver check dice -- {python} dice.py")).await.ok();
    mentions(report, &["skip start", "absent", "no dice"]);
}

#[tokio::test]
async fn any_program_gets_a_verdict() {
    let site = Site::empty();
    for (cause, options) in [
        ("cannot run", "-- ./missing"),
        ("| last words", "-- sh -c 'echo last words; exit 3'"),
        ("died of SIGTERM", "-- sh -c 'kill $$'"),
        ("closed its socket", "-- sh -c 'exec sleep 999 3>&-'"),
        ("past the limit", "-- sh -c 'yes >&3'"),
        ("did not say hello within", "--timeout 300ms -- yes"),
        ("did not say hello within", "--timeout 300ms -- $PUPPET --mute"),
        ("says that it is `other`", "-- $PUPPET --name other"),
        ("twice", "-- $PUPPET --with puppet.once"),
    ] {
        fails_only(&["hello"], cause, site.run(&format!("driver check puppet {options}")).await);
    }
    site.run("driver check dice --timeout 9999999999999999999 -- true").await.exits(2);
    site.run("driver check ../x -- true").await.exits(2);
    site.run("driver check dice --call fs.read -- true").await.exits(2);
    site.run("driver check dice --settings [] -- true").await.exits(2);
}

#[tokio::test]
async fn a_flood_of_sound_frames_gets_a_verdict() {
    let Some(python) = python() else { return };
    let site = Site::empty();
    for flood in ["'more', 2, 1", "'item', 2, bytes(200_000)", "'call', 1, 'timer.now', {}"] {
        site.write(
            "dice.py",
            altered(&[("return \"ok\", {}", &format!("while True: send({flood})"))]),
        );
        let line = format!("driver check dice --timeout 2s -- {python} dice.py");
        let ran = site.run(&line).await;
        // On a busy machine, the interpreter may not even say hello in that time.
        mentions(&ran.stdout, &["does not conform"]);
        ran.exits(1);
    }
}

#[tokio::test]
async fn ctrl_c_leaves_no_process_and_no_folder() {
    let site = Site::empty();
    site.write("tmp/.keep", "");
    let driver = "setsid sleep 999 & echo $! >$T/stray; exec sleep 999";
    let mut command = site.command(&format!("driver check mute --timeout 1h -- sh -c '{driver}'"));
    command.env("TMPDIR", site.path("tmp"));
    let check = agentsd_tests::Running::spawn(command);
    until_some("the driver to start", async || site.read("stray").trim().parse::<u32>().ok()).await;
    let family = process::descendants(check.pid());

    process::signal(check.pid(), Signal::INT);
    assert_eq!(check.finish().await.code, None);
    assert_eq!(family.len(), 2);
    assert!(!family.into_iter().any(process::is_alive));
    assert_eq!(std::fs::read_dir(site.path("tmp")).unwrap().count(), 1);
}

#[tokio::test]
async fn the_example_is_added_called_killed_and_replaced() {
    let Some(python) = python() else { return };
    let daemon = Daemon::start("").await;
    daemon.write("dice.py", DICE);
    let config = format!(
        "drivers: {{dice: {{command: [{python}, dice.py]}}}}\nagents: {{default: {{allow: [dice.*]}}}}"
    );
    daemon.reload(&config).await.unwrap();
    let roll =
        async || daemon.run("call dice.roll sides=20").await.json()["value"].as_u64().unwrap();
    assert!((1..=20).contains(&roll().await));
    let client = daemon.client().await;
    fails(client.by_name("dice.roll", json!({"sides": "many"})).await, Code::Invalid);
    let misspelt = client.by_name("dice.roll", json!({"sdies": 20})).await;
    mentions(fails(misspelt, Code::Invalid), &["sdies", "`sides`"]);

    let pid = daemon.pid_of("dice").await;
    process::freeze(pid).await;
    let kill = async {
        daemon.until_driver("dice", "hold a call", |driver| driver.in_flight == 1).await;
        process::signal(pid, Signal::KILL);
    };
    assert!((1..=20).contains(&tokio::join!(roll(), kill).0));

    daemon.write(
        "dice.py",
        altered(&[("randint(1, sides)", "randint(99, 99)"), ("\"1.0\"", "\"2.0\"")]),
    );
    assert_eq!(daemon.replace("dice", "").await.unwrap().version.as_deref(), Some("2.0"));
    assert_eq!(roll().await, 99);
}

/// The example, with each of these texts replaced.
#[track_caller]
fn altered(changes: &[(&str, &str)]) -> String {
    changes.iter().fold(DICE.to_owned(), |source, (old, new)| {
        assert!(source.contains(old), "the example has no {old:?}");
        source.replacen(old, new, 1)
    })
}

#[track_caller]
fn fails_only(checks: &[&str], cause: &str, ran: Ran) {
    let failed = ran.stdout.lines().filter_map(|line| line.strip_prefix("FAIL ")?.get(..14));
    assert_eq!(failed.map(str::trim).collect::<Vec<_>>(), checks, "{}{}", ran.stdout, ran.stderr);
    mentions(&ran.stdout, &[cause]);
    ran.exits(1);
}

/// A Python that has `msgpack`, as one word of a command.
fn python() -> Option<String> {
    let of_the_tests = programs::puppet().ancestors().nth(2)?.join("venv/bin/python");
    let has_msgpack = |python: &PathBuf| {
        let import = Command::new(python).args(["-c", "import msgpack"]).output();
        import.is_ok_and(|import| import.status.success())
    };
    let found = [of_the_tests, "python3".into()].into_iter().find(has_msgpack);
    if found.is_none() {
        skip("plugins in Python", "use tests/run, or install the Python package msgpack");
    }
    Some(shlex::try_quote(found?.to_str()?).ok()?.into_owned())
}
