//! However a driver's program is reached, it can start, and is confined all the same.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use agentsd_runtime::syscalls::sys::State;
use agentsd_tests::programs::{self, install};
use agentsd_tests::{Daemon, Running, Site, mentions, skip};

use super::{Prober, has_landlock, site_with_probers};

fn write_program(site: &Site, name: &str, text: &str) {
    site.write("draft", site.expand(text));
    fs::create_dir_all(site.path(name).parent().unwrap()).unwrap();
    install(site.path("draft"), site.path(name));
    fs::set_permissions(site.path(name), Permissions::from_mode(0o755)).unwrap();
}

#[tokio::test]
async fn a_built_in_driver_can_be_replaced_through_a_wrapper() {
    let daemon = Daemon::with_defaults().await;
    write_program(&daemon, "own/wrapper", "#!/bin/sh\nexec \"$(dirname \"$0\")/inner\" \"$@\"");
    write_program(&daemon, "own/inner", "#!/usr/bin/env bash\nexec '$AGENTSD' driver run \"$1\"");
    for (name, call) in [("fs", "fs.write path=a data=b"), ("memory", "memory.write key=a value=b")]
    {
        for wrapper in [
            format!("sh -c 'true && exec \"$AGENTSD\" driver run {name}'"),
            format!("nice -n 1 $AGENTSD driver run {name}"),
            format!("env A=b $AGENTSD driver run {name}"),
            format!("$T/own/wrapper {name}"),
        ] {
            daemon.replace(name, &wrapper).await.unwrap();
            daemon.run(&format!("call {call}")).await.ok();
        }
    }
}

#[tokio::test]
async fn a_script_brings_the_programs_that_it_names_and_no_other_file() {
    if !has_landlock(1, "a wrapped driver's files") {
        return;
    }
    let config = "drivers: {timer: {command: [./wrap]}}\nagents: {default: {allow: [timer.*]}}";
    let site = site_with_probers(config, &["timer"]);
    write_program(&site, "wrap", "#!/bin/sh\ncat $T/outside\nexec $T/bin/timer");
    let daemon = Daemon::start_in(&site).await;
    let prober = Prober::of(&daemon, "timer").await;
    prober.cannot(&["read $T/outside", "dial-unix $T/agentsd.sock"]).await;
}

#[tokio::test]
async fn an_interpreter_brings_its_installation() {
    let site = Site::empty();
    let mut venv = site.program("python3");
    venv.args(["-m", "venv", "--without-pip", "venv"]);
    if venv.output().ok().is_none_or(|made| !made.status.success()) {
        return skip("a plugin in a virtual environment", "install python3");
    }
    let mut ask = site.program(site.path("venv/bin/python"));
    ask.args(["-c", "import site; print(site.getsitepackages()[0], end='')"]);
    let packages = Running::spawn(ask).finish().await.ok();
    // The puppet's path is in a package, so that only a plugin that can import it will serve.
    install(programs::puppet(), site.path("venv/bin/puppet"));
    site.write(format!("{packages}/strings.py"), site.expand("PUPPET = '$T/venv/bin/puppet'"));
    let script = "import os, strings, tempfile\ntempfile.TemporaryFile()\n\
                  os.execv(strings.PUPPET, ['puppet'])";
    write_program(&site, "plugin", &format!("#!$T/venv/bin/python\n{script}"));
    write_program(&site, "env/shims/python", "#!/bin/sh\nexec $T/env/libexec/run \"$@\"");
    write_program(
        &site,
        "env/libexec/run",
        "#!/bin/sh\ncat .python-version && exec $T/env/3/puppet",
    );
    site.write(".python-version", "3");
    fs::create_dir(site.path("env/3")).unwrap();
    install(programs::puppet(), site.path("env/3/puppet"));

    site.configure("drivers: {puppet: {command: [venv/bin/python, plugin]}}");
    let daemon = Daemon::start_in(&site).await;
    assert_eq!(daemon.driver("puppet").await.state, State::Running);
    daemon.replace("puppet", "$T/plugin").await.unwrap();
    daemon.replace("puppet", "$T/env/shims/python plugin").await.unwrap();
}

#[tokio::test]
async fn a_plugin_that_cannot_be_run_says_why() {
    let site = Site::new("drivers: {lost: {command: [./plugin]}}");
    write_program(&site, "plugin", "#!/no/such/interpreter");
    let daemon = Daemon::start_in(&site).await;
    let status = daemon.until_driver("lost", "die", |driver| driver.last_exit.is_some()).await;
    mentions(status.last_exit.unwrap(), &["cannot run", "No such file"]);
}
