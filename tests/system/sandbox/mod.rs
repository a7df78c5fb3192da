//! What a command can reach, and how much it may take. `tests/old-kernel` runs these too.

mod cgroups;
mod limits;
mod masks;
mod reach;
mod service;
mod tools;
mod walls;

use agentsd_tests::Site;

fn link(site: &Site, target: &str, name: &str) {
    std::os::unix::fs::symlink(site.expand(target), site.path(name)).unwrap();
}
