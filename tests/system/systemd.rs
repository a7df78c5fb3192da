//! `agentsd service`, and the daemon as a service. Nothing is installed on the machine that runs
//! the tests: each boots one of its own.

pub mod machine;
mod package;

use agentsd_tests::{Running, Site, mentions, programs, until};
use machine::Machine;

const HEALTHY: &str =
    "absent: audio, hid; running: display, fs, input, memory, network, proc, timer";
const CONFIG: &str = "/etc/agentsd/agentsd.yaml";
const DROP_IN: &str = "/etc/systemd/system/agentsd.service.d/test.conf";

#[tokio::test]
async fn install_starts_the_service_and_can_be_run_again() {
    let Some(machine) = Machine::boot().await else { return };
    let report = machine.sh("umask 077; agentsd service install").await.ok();
    mentions(report, &["added the user", "to /usr/local/bin/agentsd", "started", "Next:", CONFIG]);
    assert_eq!(machine.property("StatusText").await, HEALTHY);
    machine.sh("systemctl is-enabled agentsd && systemctl is-enabled agentsd.socket").await.ok();
    machine.sh("agentsd service show | cmp - /etc/systemd/system/agentsd.service").await.ok();
    let pid = machine.property("MainPID").await;
    let status = machine.sh("env -i /usr/local/bin/agentsd status --json").await.json();
    assert_eq!(status["pid"].to_string(), pid);
    assert_eq!(machine.sh(&format!("stat -c %U /proc/{pid}")).await.ok(), "agentsd\n");

    let again = machine.sh("agentsd service install").await.ok();
    assert!(again.starts_with("already running"), "{again}");
    assert_eq!(machine.property("MainPID").await, pid);

    machine.sh("agentsd call memory.write key=k value=kept").await.ok();
    let upgrade = machine.sh("echo >>/root/.cargo/bin/agentsd; agentsd service install").await.ok();
    mentions(upgrade, &["copied", "restarted"]);
    assert_ne!(machine.property("MainPID").await, pid);
    assert_eq!(machine.sh("agentsd call memory.read key=k").await.json()["value"], "kept");
}

#[tokio::test]
async fn the_unit_is_hardened_and_leaves_room_for_a_sandbox() {
    let Some(machine) = Machine::with_service().await else { return };
    let verify = "systemd-analyze verify --recursive-errors=no agentsd.service agentsd.socket";
    assert_eq!(machine.sh(verify).await.exits(0), "");
    machine.sh("systemd-analyze security --threshold=35 agentsd").await.ok();

    // Commands of the unit run under the same rules as whatever the daemon starts.
    let trials = [
        "unshare --map-root-user --mount --pid --net --fork --mount-proc mount -t tmpfs t /tmp",
        // Landlock's first call. A kernel may lack it, but the unit must not answer EPERM.
        "perl -e 'exit(syscall(444, 0, 0, 1) < 0 && $$! == 1)'",
        "sh -c 'test -w /sys/fs/cgroup/system.slice/agentsd.service/cgroup.subtree_control'",
        "sh -c 'test \"$SECRET\" = hush'",
    ];
    let trials = trials.map(|trial| format!("ExecStartPre={trial}\n")).concat();
    machine.write(DROP_IN, format!("[Service]\n{trials}"));
    machine.sh("echo SECRET=hush >>/etc/agentsd/environment").await.ok();
    machine.sh("systemctl daemon-reload; systemctl restart agentsd").await.ok();

    machine.sh("install -d -o agentsd /srv/app /home/app").await.ok();
    let grant = "{allow: [fs.*], workspace: /srv/app, write: [/home/app]}";
    machine.write(CONFIG, format!("agents: {{default: {grant}}}"));
    machine.sh("systemctl reload agentsd").await.ok();
    for path in ["a", "/home/app/a"] {
        machine.sh(&format!("agentsd call fs.write path={path} data=x")).await.ok();
    }
}

#[tokio::test]
#[ignore = "needs root, and the memory controller in cgroup v2"]
async fn limits_are_cgroups_through_a_reload_a_restart_and_a_crash() {
    std::fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory +pids").unwrap();
    let Some(machine) = Machine::with_service().await else { return };
    let config = "drivers: {timer: {limits: {memory: 64MiB}}}\n\
                  agents: {default: {allow: [proc.*], limits: {memory: 128MiB, processes: 9}}}";
    machine.write(CONFIG, config);
    let limits = "agentsd call proc.run language=sh code=true >/dev/null
                  cd /sys/fs/cgroup/system.slice/agentsd.service
                  cat driver-timer-*/memory.max agent-default/memory.max agent-default/pids.max";
    let crash = "systemctl kill --kill-whom=main -s KILL agentsd
                 until [ $(systemctl show -P NRestarts agentsd) = 1 ]; do sleep 0.1; done";
    for step in ["true", "systemctl restart agentsd", crash] {
        machine.sh(step).await.ok();
        machine.until_property("ActiveState", "active").await;
        machine.sh("systemctl reload agentsd").await.ok();
        assert_eq!(machine.sh(limits).await.ok(), "67108864\n134217728\n9\n", "after {step}");
    }
    mentions(machine.sh("agentsd doctor").await.stdout, &["memory by cgroups"]);
}

#[tokio::test]
async fn the_group_sees_the_status_and_an_agents_users_call_as_it() {
    let Some(machine) = Machine::with_service().await else { return };
    machine.sh("useradd -U -G agentsd member; useradd -U deploy; useradd -U other").await.ok();
    machine.write(CONFIG, "agents: {default: {allow: [timer.now], users: [deploy]}}");
    machine.sh("systemctl reload agentsd").await.ok();
    let run = async |user, line| {
        machine.sh_as(user, &format!("env -i /usr/local/bin/agentsd {line}"), &[]).await
    };

    assert_eq!(run("member", "status --json").await.json()["healthy"], true);
    for line in ["reload", "stop", "driver restart fs", "audit"] {
        run("member", line).await.exits(4);
    }
    mentions(run("member", "call timer.now").await.exits(1), &["agents.default.users"]);
    machine.sh_as("member", "ls /var/lib/agentsd", &[]).await.exits(2);
    machine.sh_as("member", "cat /etc/agentsd/environment", &[]).await.exits(1);

    run("deploy", "call timer.now").await.ok();
    run("deploy", "status").await.exits(4);
    mentions(run("other", "status").await.exits(4), &["group"]);
    mentions(run("other", "call timer.now").await.exits(1), &["denied"]);
    mentions(run("other", "service install").await.exits(4), &["sudo", "--user"]);
    mentions(run("other", "service install --user").await.exits(1), &["enable-linger"]);
}

#[tokio::test]
async fn a_reload_shows_in_the_status_line_and_the_journal_and_a_bad_file_fails_it() {
    let Some(machine) = Machine::with_service().await else { return };
    let pid = machine.property("MainPID").await;
    machine.write(CONFIG, "drivers: {broken: {command: [sh, -c, 'echo oh dear; exit 1']}}");
    machine.sh("systemctl reload agentsd").await.ok();
    machine.until_property("StatusText", &format!("failing: broken; {HEALTHY}")).await;
    let of_one = machine.until_logged("DRIVER=broken", "oh dear").await;
    assert!(of_one.lines().all(|line| line.starts_with("broken: ")), "{of_one}");

    machine.write(CONFIG, "drivres: {}");
    machine.sh("systemctl reload agentsd").await.exits(1);
    machine.until_logged("-u agentsd", "agentsd.yaml:1:1: drivres: unknown key").await;
    machine.until_property("ActiveState", "active").await;

    machine.write(CONFIG, "");
    machine.sh("agentsd reload").await.ok();
    machine.until_property("StatusText", HEALTHY).await;
    machine.until_property("ActiveState", "active").await;
    assert_eq!(machine.property("MainPID").await, pid);
}

#[tokio::test]
async fn a_frozen_or_killed_daemon_is_restarted() {
    let Some(machine) = Machine::with_service().await else { return };
    machine.write(DROP_IN, "[Service]\nWatchdogSec=3s\nRestartSec=0\nLimitCORE=0\n");
    machine.sh("systemctl daemon-reload; systemctl restart agentsd").await.ok();
    machine.sh("agentsd call memory.write key=k value=kept").await.ok();
    let fed = machine.property("WatchdogTimestampMonotonic").await;
    let is_fed_again = async || machine.property("WatchdogTimestampMonotonic").await != fed;
    until("the watchdog to be fed", is_fed_again).await;

    for (signal, cause) in [("STOP", "Watchdog timeout"), ("KILL", "status=9/KILL")] {
        let pid = machine.property("MainPID").await;
        machine.sh(&format!("kill -{signal} {pid}")).await.ok();
        machine.until_logged("-u agentsd", cause).await;
        let is_new = async || ![&*pid, "0"].contains(&&*machine.property("MainPID").await);
        until("a new daemon", is_new).await;
        machine.until_property("ActiveState", "active").await;
        assert_eq!(machine.sh("agentsd call memory.read key=k").await.json()["value"], "kept");
        assert_eq!(
            processes_of_the_service(&machine).await.len(),
            1 + crate::shorthand::BUILT_IN.len()
        );
    }
}

#[tokio::test]
async fn a_stop_leaves_nothing_and_a_client_starts_it_again() {
    let Some(machine) = Machine::with_service().await else { return };
    let leaves_a_child = "setsid sleep 999 & exec agentsd driver run timer";
    machine.write(CONFIG, format!("drivers: {{timer: {{command: [sh, -c, '{leaves_a_child}']}}}}"));
    machine.sh("systemctl reload agentsd").await.ok();
    assert!(processes_of_the_service(&machine).await.contains(&"sleep".to_owned()));

    for stop in ["systemctl stop agentsd", "agentsd stop"] {
        machine.sh(stop).await.ok();
        machine.until_property("ActiveState", "inactive").await;
        assert_eq!(machine.property("Result").await, "success");
        assert_eq!(processes_of_the_service(&machine).await, [""; 0]);
        machine.sh("agentsd call timer.now").await.ok();
    }

    machine.sh("systemctl stop agentsd.socket").await.ok();
    machine.until_property("ActiveState", "inactive").await;
    machine.sh("agentsd status").await.exits(3);
    assert_eq!(machine.sh("ls -A /run/agentsd").await.ok(), "");
}

#[tokio::test]
async fn uninstall_keeps_the_state_and_the_configuration() {
    let Some(machine) = Machine::with_service().await else { return };
    machine.write(CONFIG, "agents: {mine: {allow: [memory.*]}}");
    machine.sh("agentsd reload; agentsd call memory.write key=k value=kept").await.ok();

    let report = machine.sh("agentsd service uninstall").await.ok();
    mentions(report, &["kept the configuration in /etc/agentsd", "in /var/lib/agentsd"]);
    let traces = "find /etc/systemd /run/agentsd -name 'agentsd*' 2>/dev/null || true; \
                  systemctl list-units --all --no-legend 'agentsd*'";
    assert_eq!(machine.sh(traces).await.ok(), "");
    assert_eq!(processes_of_the_service(&machine).await, [""; 0]);
    mentions(machine.sh("agentsd service uninstall").await.ok(), &["nothing to do"]);

    machine.sh("agentsd service install").await.ok();
    assert_eq!(machine.sh("agentsd call memory.read key=k").await.json()["value"], "kept");
}

#[tokio::test]
async fn install_says_what_is_in_its_way() {
    let Some(machine) = Machine::boot().await else { return };
    let install = async || machine.sh("agentsd service install").await.exits(1);
    machine.write("/etc/systemd/system/agentsd.service", "# mine\n");
    mentions(install().await, &["agentsd.service was not written by"]);
    machine.sh("agentsd service uninstall").await.exits(1);
    machine.sh("rm /etc/systemd/system/agentsd.service; systemctl mask agentsd").await.ok();
    mentions(install().await, &["masked"]);
    machine.sh("systemctl unmask agentsd").await.ok();
    machine.write(CONFIG, "agnets: {}");
    mentions(install().await, &["agentsd.yaml:1:1", "`agents`"]);
    machine.sh("! id agentsd && test ! -e /usr/local/bin/agentsd").await.ok();

    machine.sh(&format!(": >{CONFIG}; chmod 600 {CONFIG}")).await.ok();
    mentions(install().await, &["did not start", "journalctl"]);
    machine.sh(&format!("chmod 644 {CONFIG}")).await.ok();
    machine.until_property("ActiveState", "active").await;

    let without_systemd = "unshare -m sh -c 'mount -t tmpfs t /run; agentsd service install'";
    mentions(machine.sh(without_systemd).await.exits(1), &["systemd does not run"]);
}

#[tokio::test]
async fn odd_characters_in_a_path_stay_text() {
    let Some(machine) = Machine::boot().await else { return };
    for folder in ["/opt/a b %h ${USER} é", "/opt/'q' \"%h\" $USER \\n\nUser=root"] {
        let script = r#"install -D /root/.cargo/bin/agentsd "$D/agentsd"
                        PATH="$D:$PATH" agentsd service install
                        systemctl reload agentsd"#;
        machine.sh_as("root", script, &[&format!("D={folder}")]).await.ok();
        let process = format!("/proc/{}", machine.property("MainPID").await);
        let seen = machine.sh(&format!("cat {process}/cmdline {process}/environ")).await.ok();
        assert!(seen.starts_with(&format!("{folder}/agentsd\0serve\0")), "{seen}");
        mentions(seen, &[&format!("\0PATH={folder}:/root/.cargo/bin:"), "\0USER=agentsd\0"]);
    }
}

#[tokio::test]
async fn a_user_has_a_service_of_their_own() {
    let Some(machine) = Machine::boot().await else { return };
    let log_in = "useradd -U -m -u 4242 ada; install -D ~/.cargo/bin/agentsd /home/ada/bin/agentsd
                  loginctl enable-linger ada; systemctl start user@4242";
    machine.sh(log_in).await.ok();
    // The manager knows nothing of these folders, as when a shell's profile sets them.
    let profile = [
        "PATH=/home/ada/bin:/usr/bin:/bin",
        "XDG_RUNTIME_DIR=/run/user/4242",
        "XDG_CONFIG_HOME=/home/ada/my config",
        "XDG_STATE_HOME=/home/ada/my state",
    ];
    let sh = async |script| machine.sh_as("ada", script, &profile).await;

    sh("agentsd serve >/dev/null 2>&1 & until agentsd status; do sleep 0.05; done").await.ok();
    mentions(sh("agentsd service install --user").await.exits(1), &["agentsd stop"]);
    sh("agentsd call memory.write key=k value=kept; agentsd stop").await.ok();

    mentions(sh("agentsd service install --user").await.ok(), &["started", "systemctl --user"]);
    let verify =
        "systemd-analyze --user verify --recursive-errors=no ~/.config/systemd/user/agentsd.*";
    assert_eq!(sh(verify).await.exits(0), "");
    assert_eq!(sh("agentsd call memory.read key=k").await.json()["value"], "kept");
    let reload = r#"echo 'drivers: {timer: {enabled: false}}' >"$XDG_CONFIG_HOME/agentsd/agentsd.yaml"
                    systemctl --user reload agentsd"#;
    sh(reload).await.ok();
    sh("systemctl --user stop agentsd").await.ok();
    assert_eq!(sh("agentsd status timer --json").await.json()["state"], "stopped");

    mentions(sh("agentsd service uninstall --user").await.ok(), &["/home/ada/my state/agentsd"]);
    sh("agentsd status").await.exits(3);
    assert_eq!(sh("find ~/.config/systemd /run/user/4242 -name 'agentsd*'").await.stdout, "");
}

#[tokio::test]
async fn a_users_service_reaches_a_desktop_that_starts_after_it() {
    if !agentsd_tests::desktop::has(&["Xvfb", "tesseract"]) {
        return;
    }
    let Some(machine) = Machine::boot().await else { return };
    let log_in = "useradd -U -m -u 4242 ada; install -D ~/.cargo/bin/agentsd /home/ada/bin/agentsd
                  loginctl enable-linger ada; systemctl start user@4242; mkdir -m1777 -p /tmp/.X11-unix";
    machine.sh(log_in).await.ok();
    let profile = ["PATH=/home/ada/bin:/usr/bin:/bin", "XDG_RUNTIME_DIR=/run/user/4242"];
    let sh = async |script| machine.sh_as("ada", script, &profile).await;
    sh("agentsd service install --user
        echo 'agents: {default: {allow: [hid.*]}}' >~/.config/agentsd/agentsd.yaml
        echo DISPLAY=:7 >>~/.config/agentsd/environment; systemctl --user restart agentsd")
    .await
    .ok();
    mentions(sh("agentsd call hid.keyboard key=a").await.stderr, &["no X server answers at `:7`"]);
    sh("Xvfb :7 -displayfd 1 -noreset -screen 0 64x64x24 >~/ready 2>/dev/null &
        until [ -s ~/ready ]; do sleep 0.05; done; agentsd call hid.keyboard key=a")
    .await
    .ok();
    assert_eq!(sh("agentsd call hid.ocr").await.json()["text"], "");
}

#[tokio::test]
async fn show_needs_neither_root_nor_systemd() {
    let site = Site::empty();
    mentions(site.run("service show").await.exits(2), &["AGENTSD_HOME"]);

    let mut command = site.command("service show --user");
    command.env_remove("AGENTSD_HOME").env("PATH", "/a:relative");
    let unit = Running::spawn(command).finish().await.ok();
    let program = programs::agentsd().display().to_string();
    mentions(unit, &["Type=notify", &program, "\nEnvironment=PATH=/a\n"]);
}

/// The names of all that runs as the service's user.
async fn processes_of_the_service(machine: &Machine) -> Vec<String> {
    let script = "find /proc -mindepth 1 -maxdepth 1 -user agentsd -exec cat {}/comm ';'";
    machine.sh(script).await.stdout.lines().map(str::to_owned).collect()
}
