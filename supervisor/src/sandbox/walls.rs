//! What a command takes on between its fork and its exec, and can never put off.

use std::io;

use agentsd_runtime::Result;
use landlock::{
    Access as _, AccessFs, PathBeneath, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    RulesetError, Scope,
};
use rustix::thread::{CapabilitiesSecureBits, CapabilitySet, CapabilitySets};

use super::mounts::Mount;
use super::refusal;
use super::tree::Access;
use crate::confine::offer::{LANDLOCK, LANDLOCK_MOVES, OFFER};
use crate::confine::seccomp::Filter;

pub struct Walls {
    landlock: Option<RulesetCreated>,
    seccomp: Filter,
}

impl Walls {
    pub(super) fn raise(reach: &[(Mount, Access)]) -> Result<Self> {
        let landlock = rules(reach)
            .map_err(|cause| refusal("make Landlock rules", io::Error::other(cause)))?;
        Ok(Self { landlock, seccomp: Filter::for_commands() })
    }

    pub fn enter(self) -> io::Result<()> {
        // Without this, user 0 would get every capability back at its exec.
        let no_root = CapabilitiesSecureBits::NO_ROOT | CapabilitiesSecureBits::NO_ROOT_LOCKED;
        rustix::thread::set_capabilities_secure_bits(no_root)?;
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        rustix::thread::set_capabilities(None, sets)?;
        self.landlock.map(RulesetCreated::restrict_self).transpose().map_err(io::Error::other)?;
        self.seccomp.apply()
    }
}

/// `None` where Landlock is missing, or so old that it would forbid every rename between folders.
fn rules(reach: &[(Mount, Access)]) -> Result<Option<RulesetCreated>, RulesetError> {
    if OFFER.landlock < LANDLOCK_MOVES {
        return Ok(None);
    }
    let ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK))?
        .scope(Scope::from_all(LANDLOCK))?;
    let rules = reach.iter().map(|(mount, access)| {
        let allowed = match access {
            Access::Read => AccessFs::from_read(LANDLOCK),
            Access::Use => AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::IoctlDev,
            Access::Add => {
                AccessFs::from_all(LANDLOCK) & !(AccessFs::RemoveFile | AccessFs::RemoveDir)
            }
            Access::Change => AccessFs::from_all(LANDLOCK),
        };
        Ok::<_, RulesetError>(PathBeneath::new(mount, allowed))
    });
    ruleset.create()?.add_rules(rules).map(Some)
}
