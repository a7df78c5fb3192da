//! The Debian package, from its installation to its purge.

use std::process::Command;

use agentsd_tests::{Running, Site, mentions, programs, skip};

use super::machine::Machine;
use super::{CONFIG, HEALTHY, processes_of_the_service};

/// Names a package to test, in place of one that is made of the program under test.
const CHOSEN: &str = "AGENTSD_TESTS_DEB";
const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../supervisor/Cargo.toml");
const EDITED: &str = "agents: {mine: {allow: [memory.*, timer.*]}}";
const PROFILE: &str = "/etc/apparmor.d/agentsd";
/// The least that dpkg takes for a package, beside its name.
const FIELDS: &str = "Version: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n";

/// One test, since making the package is most of the cost.
#[tokio::test]
async fn it_installs_upgrades_and_is_removed_with_the_data_kept() {
    let Some(machine) = machine_with_package().await else { return };
    // With the host's packages and their triggers, each run of dpkg takes seconds.
    machine.sh("mount -t tmpfs empty /var/lib/dpkg").await.ok();
    let base = format!("Package: base\nStatus: install ok installed\n{FIELDS}");
    machine.write("/var/lib/dpkg/status", base + "Provides: libc6 (= 99), systemd\n");
    installs(&machine).await;
    adds_its_profile_once_apparmor_can_read_it(&machine).await;
    upgrades(&machine).await;
    leaves_a_disabled_service_off(&machine).await;
    is_removed_and_purged(&machine).await;
    leaves_another_copys_service_alone(&machine).await;
}

#[tokio::test]
#[ignore = "two whole drills; tests/install runs it"]
async fn its_program_passes_the_drill_for_root_and_for_anyone() {
    let Some(machine) = machine_with_package().await else { return };
    machine.sh("dpkg -i ~/first.deb; useradd -U -m ada").await.ok();
    for user in ["root", "ada"] {
        let story = machine.sh_as(user, "cd; /usr/bin/agentsd drill", &[]).await.ok();
        println!("{user}: {}", story.trim_end().lines().last().unwrap());
        mentions(story, &["0 lost, 0 run twice"]);
    }
}

async fn installs(machine: &Machine) {
    machine.sh("umask 077; dpkg -i ~/first.deb").await.ok();
    assert_eq!(machine.property("StatusText").await, HEALTHY);
    machine.sh("systemctl is-enabled agentsd && systemctl is-enabled agentsd.socket").await.ok();
    let modes = machine.sh("stat -c %a /etc/agentsd /etc/agentsd/*").await.ok();
    assert_eq!(modes, "755\n644\n600\n");
    let version = machine.sh("dpkg-query -Wf '(${Version})' agentsd").await.ok();
    mentions(machine.sh("zcat /usr/share/doc/agentsd/changelog.*").await.ok(), &[&version]);
    let complete =
        "bash -c '. /usr/share/bash-completion/completions/agentsd; complete -p agentsd'";
    mentions(machine.sh(complete).await.ok(), &["_agentsd"]);

    for action in ["install", "uninstall"] {
        let refusal = machine.sh(&format!("agentsd service {action}")).await.exits(1);
        mentions(refusal, &["the package", "systemctl"]);
    }
    machine.write(CONFIG, EDITED);
    machine.sh("systemctl reload agentsd; agentsd call memory.write key=k value=kept").await.ok();
    machine.sh("agentsd call timer.once delay=86400 callback=tomorrow").await.ok();
}

async fn adds_its_profile_once_apparmor_can_read_it(machine: &Machine) {
    assert_eq!(machine.read(PROFILE), "");
    machine.write("/root/abi/DEBIAN/control", format!("Package: abi\n{FIELDS}"));
    machine.write("/root/abi/etc/apparmor.d/abi/4.0", "");
    machine.sh("cd; dpkg-deb --build abi; dpkg -i abi.deb").await.ok();
    let included = machine.read(machine.read(PROFILE).split('"').nth(1).unwrap());
    assert_eq!(included, machine.sh("agentsd service apparmor").await.ok());
}

async fn upgrades(machine: &Machine) {
    let socket = async || machine.sh("systemctl show -P InvocationID agentsd.socket").await.ok();
    let (pid, first_socket) = (machine.property("MainPID").await, socket().await);
    let make_next = "cd; dpkg-deb --raw-extract first.deb next
                     sed -i '/^Version:/s/$/+1/' next/DEBIAN/control
                     echo '# newer' | tee -a next/usr/bin/agentsd next/usr/share/agentsd/agentsd.yaml
                     dpkg-deb -Znone --build next; rm -r next";
    machine.sh(make_next).await.ok();

    machine.sh("dpkg --unpack ~/next.deb").await.ok();
    has_the_data(machine).await;
    assert_eq!(machine.property("MainPID").await, pid);

    machine.sh("dpkg --configure agentsd").await.ok();
    let program = format!("tail -c 8 /proc/{}/exe", machine.property("MainPID").await);
    assert_eq!(machine.sh(&program).await.ok(), "# newer\n");
    assert_eq!(socket().await, first_socket, "clients were refused meanwhile");
    assert_eq!(machine.read(CONFIG), EDITED);
    has_the_data(machine).await;
}

async fn leaves_a_disabled_service_off(machine: &Machine) {
    machine.sh("systemctl disable --now agentsd.socket agentsd; dpkg -i ~/next.deb").await.ok();
    let states = "systemctl show -P ActiveState,UnitFileState agentsd agentsd.socket | xargs";
    assert_eq!(machine.sh(states).await.ok(), "inactive disabled inactive disabled\n");
    machine.sh("systemctl enable --now agentsd").await.ok();
}

async fn is_removed_and_purged(machine: &Machine) {
    machine.sh("dpkg --remove agentsd").await.ok();
    assert_eq!(processes_of_the_service(machine).await, [""; 0]);
    machine.sh("test ! -e /run/agentsd/agentsd.sock; dpkg -i ~/next.deb").await.ok();
    assert_eq!(machine.read(CONFIG), EDITED);
    has_the_data(machine).await;

    mentions(machine.sh("dpkg --purge agentsd").await.ok(), &["kept", "/var/lib/agentsd"]);
    let traces = "find /etc /etc/systemd /run /usr/bin /usr/lib/sys* /usr/share /var/lib/systemd \
                  -xdev -name '*agentsd*'; systemctl list-units --all --no-legend 'agentsd*'";
    assert_eq!(machine.sh(traces).await.ok(), "");
}

async fn leaves_another_copys_service_alone(machine: &Machine) {
    machine.write(CONFIG, EDITED);
    machine.sh("~/another service install").await.ok();
    let pid = machine.property("MainPID").await;
    for step in ["-i ~/next.deb", "--purge agentsd", "-i ~/next.deb"] {
        mentions(machine.sh(&format!("dpkg {step}")).await.ok(), &["another copy"]);
        assert_eq!(machine.property("MainPID").await, pid);
        assert_eq!(machine.property("UnitFileState").await, "enabled");
    }

    mentions(machine.sh("agentsd service uninstall").await.ok(), &["dpkg-reconfigure"]);
    machine.sh("rm /usr/local/bin/agentsd; dpkg-reconfigure -f noninteractive agentsd").await.ok();
    mentions(machine.property("ExecStart").await, &["path=/usr/bin/agentsd "]);
    assert_eq!(machine.property("UnitFileState").await, "enabled");
    has_the_data(machine).await;
}

async fn has_the_data(machine: &Machine) {
    assert_eq!(machine.sh("agentsd call memory.read key=k").await.json()["value"], "kept");
    mentions(machine.sh("agentsd call timer.list").await.ok(), &["tomorrow"]);
}

/// The package is `~/first.deb` there. The program under test is off the `PATH`, at `~/another`.
async fn machine_with_package() -> Option<Machine> {
    let machine = Machine::boot().await?;
    machine.write("/root/first.deb", package().await?);
    // None of the host's choices: a container's, for one, is that packages start no service.
    let as_new = "rm -rf /usr/sbin/policy-rc.d /etc/dpkg/dpkg.cfg.d /etc/apparmor.d
                  mv ~/.cargo/bin/agentsd ~/another";
    machine.sh(as_new).await.ok();
    Some(machine)
}

async fn package() -> Option<Vec<u8>> {
    if let Some(chosen) = std::env::var_os(CHOSEN) {
        return Some(std::fs::read(chosen).unwrap());
    }
    let is_missing = |tool| Command::new(tool).arg("--version").output().is_err();
    if is_missing("cargo-deb") || is_missing("dpkg-shlibdeps") {
        skip("the Debian package", "install dpkg-dev, and `cargo install cargo-deb`");
        return None;
    }
    let target = Site::empty();
    std::fs::create_dir(target.path("release")).unwrap();
    std::os::unix::fs::symlink(programs::agentsd(), target.path("release/agentsd")).unwrap();
    let mut command = Command::new("cargo-deb");
    command.env("CARGO_TARGET_DIR", target.root()).args(["--manifest-path", MANIFEST]);
    command.args(["--no-build", "--fast", "--compress-system", "--compress-type=gzip"]);
    command.arg("--output").arg(target.path("a.deb"));
    Running::spawn(command).finish().await.ok();
    Some(std::fs::read(target.path("a.deb")).unwrap())
}
