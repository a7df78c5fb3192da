//! Checks of what this kernel enforces. They try it as this command's user, who may not be the daemon's.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::{Facts, Finding, fault, fine, warning};
use crate::config::Decision;
use crate::confine::cgroup;
use crate::confine::offer::{LANDLOCK_MOVES, LANDLOCK_SIGNALS, OFFER};

const APPARMOR_SWITCH: &str = "kernel.apparmor_restrict_unprivileged_userns";
const APPARMOR_CURE: &str = "\
agentsd service apparmor | sudo tee /etc/apparmor.d/agentsd
sudo apparmor_parser -r /etc/apparmor.d/agentsd, and restart the daemon";

pub fn namespaces(facts: &Facts) -> Vec<Finding> {
    let Err(error) = crate::sandbox::trial() else {
        return vec![fine("a command's sandbox can be built")];
    };
    let failure = error.message.split("; `agentsd doctor`").next().unwrap_or_default();
    let (cause, cure) = obstacle(|file| fs::read_to_string(file).unwrap_or_default());
    let text = format!("{failure}\n{cause}");
    vec![if runs_commands(facts) { fault(text, cure) } else { warning(text, cure) }]
}

/// The likeliest reason that no sandbox can be built, and its cure. `read` gives a file's text.
fn obstacle(read: impl Fn(&str) -> String) -> (String, String) {
    let is = |sysctl: &str, value| {
        read(&format!("/proc/sys/{}", sysctl.replace('.', "/"))).trim() == value
    };
    let switches = ["user", "mnt", "pid", "net", "ipc"];
    let switches = switches.map(|kind| (format!("user.max_{kind}_namespaces"), 16384));
    let mut switches = switches.into_iter().chain([("kernel.unprivileged_userns_clone".into(), 1)]);
    if let Some((sysctl, value)) = switches.find(|(sysctl, _)| is(sysctl, "0")) {
        let cure = format!("sudo sysctl {sysctl}={value}, and keep that in /etc/sysctl.d");
        return (format!("{sysctl} is 0"), cure);
    }
    let has_profile = read("/proc/self/attr/apparmor/current").starts_with("agentsd ");
    let (cause, cure) = if is(APPARMOR_SWITCH, "1") && !has_profile {
        ("AppArmor keeps user namespaces from programs that have no profile", APPARMOR_CURE)
    } else if read("/proc/self/status").lines().any(|line| line == "Seccomp:\t2") {
        (
            "a seccomp filter is in force, as in a container",
            "allow `unshare` and the mount calls in that filter, and leave /proc unmasked",
        )
    } else {
        (
            "a chroot, a masked /proc or a security module may be in the way",
            "run the daemon where `unshare -Urmpf --mount-proc true` works",
        )
    };
    (cause.into(), cure.into())
}

pub fn landlock(_: &Facts) -> Vec<Finding> {
    let abi = OFFER.landlock;
    vec![match abi {
        0 => warning(
            "there is none, so every driver can reach the files of its user",
            "use Linux 5.19 or later, with `landlock` in its `lsm=` list and no filter on its calls",
        ),
        1..LANDLOCK_MOVES => warning(
            format!("ABI {abi}: a plugin cannot move a file between folders, and fs goes without"),
            "use Linux 5.19 or later",
        ),
        LANDLOCK_MOVES..LANDLOCK_SIGNALS => warning(
            format!("ABI {abi} guards files, but a plugin can signal its user's other processes"),
            "if you run plugins that you do not trust, use Linux 6.12 or later",
        ),
        LANDLOCK_SIGNALS.. => fine(format!("ABI {abi} guards files and signals")),
    }]
}

pub fn seccomp(_: &Facts) -> Vec<Finding> {
    vec![match OFFER.seccomp {
        true => fine("system calls are filtered"),
        false => warning(
            "there is none, so every driver can open sockets and start programs",
            "use a kernel with CONFIG_SECCOMP_FILTER, and no filter on the call `seccomp`",
        ),
    }]
}

pub fn limits(facts: &Facts) -> Vec<Finding> {
    let possible = cgroup::controllers_of_the_machine();
    let held = match &facts.report {
        Ok(report) => cgroup::controllers_of(report.pid),
        Err(_) if possible.is_empty() => Vec::new(),
        Err(_) => {
            return vec![fine("by cgroups if the daemon gets its own, else by resource limits")];
        }
    };
    let by = |controller, otherwise| if held.contains(&controller) { "cgroups" } else { otherwise };
    let counted = if is_root(facts) { "counting them" } else { "RLIMIT_NPROC" };
    let text =
        format!("memory by {}, processes by {}", by("memory", "RLIMIT_DATA"), by("pids", counted));

    let is_limited = facts.config.as_ref().is_ok_and(|config| {
        let mut agents = config.agents.values().map(|agent| agent.grant.limits);
        agents.any(|limits| limits.memory.or(limits.processes).is_some())
            || config.drivers.values().any(|driver| driver.memory.is_some())
    });
    if held.len() == cgroup::CONTROLLERS.len() || !is_limited {
        return vec![fine(text)];
    }
    let cure = match possible.len() == cgroup::CONTROLLERS.len() {
        true => "give the daemon a cgroup of its own, as `agentsd service install` does",
        false => "boot with cgroup v2 (systemd.unified_cgroup_hierarchy=1), and run the service",
    };
    vec![warning(
        format!("{text}\nwithout cgroups, a limit binds each one apart, not their sum"),
        cure,
    )]
}

pub fn user(facts: &Facts) -> Vec<Finding> {
    let text = "the daemon runs as root, so its drivers can read what root owns in /etc";
    let cure = "run it as an ordinary user, as `agentsd service install` does";
    Vec::from_iter(is_root(facts).then(|| warning(text, cure)))
}

/// Whether the daemon is, or else this command.
fn is_root(facts: &Facts) -> bool {
    let daemon = facts.report.as_ref().ok().and_then(|report| {
        fs::metadata(format!("/proc/{}", report.pid)).ok().map(|process| process.uid())
    });
    daemon.unwrap_or(rustix::process::geteuid().as_raw()) == 0
}

/// Whether any agent is to run a command in a sandbox.
fn runs_commands(facts: &Facts) -> bool {
    let mut agents = facts.config.iter().flat_map(|config| config.agents.values());
    agents.any(|agent| {
        let decisions = ["proc.run", "proc.spawn"].map(|call| agent.whitelist.decide(call));
        let is_refused = |it| matches!(it, Decision::Denied { .. } | Decision::NotListed);
        agent.grant.sandbox && !decisions.into_iter().all(is_refused)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_obstacle_has_its_own_cure() {
        let cure = |files: &[(&str, &str)]| {
            let text = |path: &str| files.iter().find(|(name, _)| path.ends_with(name));
            super::obstacle(|path| {
                text(path).map(|(_, text)| format!("{text}\n")).unwrap_or_default()
            })
            .1
        };
        let restricted = ("apparmor_restrict_unprivileged_userns", "1");
        assert!(cure(&[("max_net_namespaces", "0")]).contains("user.max_net_namespaces=16384"));
        assert!(cure(&[("userns_clone", "0"), restricted]).contains("userns_clone=1"));
        assert!(cure(&[restricted]).contains("agentsd service apparmor"));
        assert!(cure(&[restricted, ("current", "agentsd (unconfined)")]).contains("unshare -U"));
        assert!(cure(&[("status", "Name:\ta\nSeccomp:\t2")]).contains("filter"));
    }
}
