//! A driver's Landlock ruleset. Whatever its rules, it keeps the driver from tracing other processes.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{
    Access, AccessFs, AccessNet, BitFlags, NetPort, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, make_bitflags, path_beneath_rules,
};

use super::offer::{LANDLOCK, LANDLOCK_MOVES, OFFER};

pub type Rights = BitFlags<AccessFs>;

pub const READ: Rights = make_bitflags!(AccessFs::{ReadFile | ReadDir});
pub const CONNECT: Rights = make_bitflags!(AccessFs::{ResolveUnix});
pub const RUN: Rights = make_bitflags!(AccessFs::{ReadFile | ReadDir | Execute});
pub const WRITE: Rights = make_bitflags!(AccessFs::{
    ReadFile | ReadDir | WriteFile | Truncate | RemoveFile | RemoveDir | Refer
        | MakeReg | MakeDir | MakeSym | MakeFifo | MakeSock
});

pub struct Rules {
    /// What is refused unless a rule allows it.
    handled: Rights,
    allowed: Vec<(PathBuf, Rights)>,
    /// What it cannot reach outside itself.
    scopes: BitFlags<Scope>,
    /// With any of these, it can connect to no other TCP port.
    ports: Vec<u16>,
}

impl Rules {
    pub fn no_files() -> Self {
        let (handled, scopes) = (AccessFs::from_all(LANDLOCK), Scope::from_all(LANDLOCK));
        Self { handled, allowed: Vec::new(), scopes, ports: Vec::new() }
    }

    /// All may be read and written, but none run.
    pub fn all_files() -> Self {
        Self { handled: AccessFs::Execute.into(), ..Self::no_files() }
    }

    pub fn allow_abstract_sockets(&mut self) {
        self.scopes.remove(Scope::AbstractUnixSocket);
    }

    pub fn allow_only_ports(&mut self, ports: &[u16]) {
        self.ports.extend(ports);
    }

    /// A path that does not exist is passed over.
    pub fn allow(&mut self, path: impl Into<PathBuf>, rights: Rights) {
        if rights.intersects(self.handled) {
            self.allowed.push((path.into(), rights & self.handled));
        }
    }

    /// The same, less the `closed` paths, which are free of links. Landlock makes no exceptions,
    /// so a folder that holds one is allowed entry by entry.
    pub fn allow_around(&mut self, path: &Path, rights: Rights, closed: &[PathBuf]) {
        if !rights.intersects(self.handled) {
            return;
        }
        let Ok(path) = path.canonicalize() else { return };
        if !closed.iter().any(|closed| closed.starts_with(&path)) {
            return self.allow(path, rights);
        }
        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
        for entry in entries.filter(|_| !closed.contains(&path)) {
            if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                self.allow_around(&entry.path(), rights, closed);
            }
        }
    }

    /// `None` where the kernel has no Landlock to give.
    pub fn into_ruleset(mut self) -> io::Result<Option<OwnedFd>> {
        // A ruleset refuses every move between folders unless it allows them, as the first ABI cannot.
        let moves_anywhere = !self.handled.contains(AccessFs::Refer);
        if OFFER.landlock < if moves_anywhere { LANDLOCK_MOVES } else { 1 } {
            return Ok(None);
        }
        if moves_anywhere {
            self.handled |= AccessFs::Refer;
            self.allow("/", AccessFs::Refer.into());
        }
        let rules = self.allowed.iter().flat_map(|(path, may)| path_beneath_rules([path], *may));
        let ports = self.ports.iter().map(|&port| NetPort::new(port, AccessNet::ConnectTcp));
        let ruleset = (Ruleset::default().handle_access(self.handled))
            .and_then(|ruleset| match self.ports.is_empty() {
                true => Ok(ruleset),
                false => ruleset.handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp),
            })
            .and_then(|ruleset| ruleset.scope(self.scopes))
            .and_then(Ruleset::create)
            .and_then(|ruleset| ruleset.add_rules(rules))
            .and_then(|ruleset| ruleset.add_rules(ports.map(Ok::<_, RulesetError>)));
        ruleset.map(Into::into).map_err(io::Error::other)
    }
}
