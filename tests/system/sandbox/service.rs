//! The tests of commands once more, as the service's user and under the rules of its unit, which
//! every command inherits.

use agentsd_tests::{mentions, until_some};

use super::tools::toolchain;
use crate::proc::rig::PATH;
use crate::systemd::machine::Machine;

const LOG: &str = "/var/lib/agentsd/tests.log";

/// Runs each of `modules` as a command of the unit, before the daemon's own.
async fn run_in_the_service(suite: &str, modules: &[&str]) {
    let Some(machine) = Machine::with_service().await else { return };
    machine.write("/root/tests", std::fs::read(std::env::current_exe().unwrap()).unwrap());
    // The machine covers the host's homes, and a second mount of its root does not.
    let rust = toolchain().unwrap_or_default();
    let prepare = format!(
        "install -D /root/tests /opt/tests; mkdir -p /opt/rust /root/bare; mount --bind / /root/bare
         mount --bind '/root/bare{rust}' /opt/rust || true
         printf '%s\\n' AGENTSD_BIN=/usr/local/bin/agentsd PATH=/opt/rust/bin:{PATH} \
             >>/etc/agentsd/environment"
    );
    machine.sh(&prepare).await.ok();

    for module in modules {
        let command =
            format!("ExecStartPre=sh -c 'exec /opt/tests {suite}::{module}:: >{LOG} 2>&1'");
        let drop_in = format!("[Service]\n{command}\nRestart=no\nTimeoutStartSec=infinity\n");
        machine.write("/etc/systemd/system/agentsd.service.d/tests.conf", drop_in);
        let restart =
            "systemctl daemon-reload; systemctl reset-failed; systemctl restart --no-block agentsd";
        machine.sh(&format!("rm -f {LOG}; {restart}")).await.ok();
        // Each test has the patience to itself.
        let mut log = String::new();
        while !log.split_once("test result: ").is_some_and(|(_, rest)| rest.contains('\n')) {
            let further = async || Some(machine.read(LOG)).filter(|now| now.len() > log.len());
            log = until_some(&format!("the tests to go on after:\n{log}"), further).await;
        }
        // Or the next restart would join this one.
        machine.sh("systemctl stop agentsd.service").await.ok();
        mentions(&log, &["test result: ok."]);
        assert!(!log.contains("ok. 0 passed"), "{module} has no tests");
        for skipped in log.lines().filter_map(|line| line.split_once("SKIPPED: ")) {
            let (what, cure) = skipped.1.split_once("; ").unwrap();
            agentsd_tests::skip(&format!("{what}, under the unit"), cure);
        }
    }
}

#[tokio::test]
async fn the_calls_work_under_the_unit() {
    let modules = ["spawn", "input", "output", "terminal", "run", "faults", "lifetime"];
    run_in_the_service("proc", &modules).await;
}

#[tokio::test]
async fn the_sandbox_works_under_the_unit() {
    run_in_the_service("sandbox", &["reach", "masks", "walls", "tools", "limits"]).await;
}
