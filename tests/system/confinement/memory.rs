//! A driver's memory limit.

use std::fs;
use std::path::{Path, PathBuf};

use agentsd_runtime::Code;
use agentsd_tests::{Daemon, Site, fails, mentions, until};

use super::{Prober, site_with_probers};

fn limited(size: &str) -> String {
    format!(
        "drivers: {{probe: {{command: [bin/probe], limits: {{memory: {size}}}}}}}\n\
         agents: {{default: {{allow: [probe.*, timer.*]}}}}"
    )
}

/// Gives the driver's last exit.
async fn outgrow_the_limit(daemon: &Daemon) -> String {
    let (prober, timer) = (Prober::of(daemon, "probe").await, daemon.pid_of("timer").await);
    prober.can(&["take-mebibytes 8"]).await;
    fails(prober.attempt("take-mebibytes 80").await, Code::Interrupted);
    prober.can(&["take-mebibytes 8"]).await;
    assert_eq!(daemon.pid_of("timer").await, timer);
    let last_exit = daemon.driver("probe").await.last_exit.unwrap();

    daemon.reload(&limited("200MiB")).await.unwrap();
    prober.can(&["take-mebibytes 80"]).await;
    last_exit
}

#[tokio::test]
async fn in_a_shared_cgroup_a_resource_limit_holds_a_driver() {
    let daemon = Daemon::start_in(&site_with_probers(&limited("40MiB"), &["probe"])).await;
    let group_of = |pid| fs::read_to_string(format!("/proc/{pid}/cgroup")).unwrap();
    assert_eq!(group_of(daemon.pid()), group_of(std::process::id()));
    assert_eq!(outgrow_the_limit(&daemon).await, "killed by SIGABRT");
    mentions(daemon.run("doctor").await.ok(), &["memory by RLIMIT_DATA"]);
}

#[tokio::test]
#[ignore = "needs root, and the memory controller in cgroup v2"]
async fn in_a_cgroup_of_its_own_the_daemon_gives_a_driver_one() {
    let site = site_with_probers(&limited("40MiB"), &["probe"]);
    let group = Group::new(&site);
    let mut serve = site.program("sh");
    let script = "-c 'echo 0 >\"$1\"/cgroup.procs && exec \"$0\" serve' $AGENTSD";
    serve.args(site.words(script)).arg(&group.0);
    let daemon = Daemon::start_by(&site, serve).await;

    assert_eq!(outgrow_the_limit(&daemon).await, "ran out of memory at its limit of 40MiB");
    mentions(daemon.run("doctor").await.ok(), &["memory by cgroups, processes by cgroups"]);
    until("only the live groups to be left", async || inside(&group.0).len() == 2).await;
    daemon.stop().await;
}

struct Group(PathBuf);

impl Group {
    fn new(site: &Site) -> Self {
        fs::write("/sys/fs/cgroup/cgroup.subtree_control", "+memory +pids").unwrap();
        let group = Path::new("/sys/fs/cgroup").join(site.root().file_name().unwrap());
        fs::create_dir(&group).unwrap();
        Self(group)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        inside(&self.0).iter().chain([&self.0]).for_each(|group| _ = fs::remove_dir(group));
    }
}

fn inside(group: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(group).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir()).collect()
}
