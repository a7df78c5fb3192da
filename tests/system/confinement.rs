//! What each driver can and cannot reach, as seen by a driver that tries.

mod desktop;
mod drivers;
mod kernels;
mod memory;
mod plugins;
mod programs;

use agentsd_runtime::Result;
use agentsd_runtime::client::Client;
use agentsd_tests::programs::{built, install};
use agentsd_tests::{ByName, Daemon, Site, skip};
use serde_json::json;

/// A site with the prober as `bin/NAME` for each name, and a file that nobody is granted.
fn site_with_probers(config: &str, names: &[&str]) -> Site {
    let site = Site::new(config);
    site.write("outside", "private");
    std::fs::create_dir(site.path("bin")).unwrap();
    for name in names {
        install(built("agentsd-prober"), site.path("bin").join(name));
    }
    site
}

#[expect(unsafe_code)]
pub fn landlock_abi() -> i64 {
    // SAFETY: asked for its version, the call reads no memory and makes no descriptor.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1) }
}

/// Whether the kernel has this Landlock ABI. If not, it notes what goes untested.
fn has_landlock(abi: i64, what: &str) -> bool {
    let has = landlock_abi() >= abi;
    if !has {
        skip(what, &format!("use a kernel with Landlock ABI {abi}"));
    }
    has
}

struct Prober {
    site: Site,
    client: Client,
    name: &'static str,
}

impl Prober {
    async fn of(daemon: &Daemon, name: &'static str) -> Self {
        Self { site: Site::clone(daemon), client: daemon.client().await, name }
    }

    /// `attempt` is an act and its object, as in `read $T/a`. Gives what it saw, if it was let.
    async fn attempt(&self, attempt: &str) -> Result<Option<String>> {
        let (act, on) = attempt.split_once(' ').expect("an act and its object");
        let (call, on) = (format!("{}.attempt", self.name), self.site.expand(on));
        let result = self.client.by_name(&call, json!({"act": act, "on": on})).await?;
        Ok(result["seen"].as_str().map(str::to_owned))
    }

    async fn sees(&self, attempt: &str) -> String {
        let seen = self.attempt(attempt).await.unwrap();
        seen.unwrap_or_else(|| panic!("{} cannot {attempt}", self.name))
    }

    async fn can(&self, attempts: &[&str]) {
        for attempt in attempts {
            self.sees(attempt).await;
        }
    }

    async fn cannot(&self, attempts: &[&str]) {
        for attempt in attempts {
            assert_eq!(self.attempt(attempt).await.unwrap(), None, "{} can {attempt}", self.name);
        }
    }
}
