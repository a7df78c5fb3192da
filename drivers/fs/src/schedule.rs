//! When a job may run.
//!
//! A change is planned on one worker, claims the paths that it was found to touch, and is carried
//! out on another. The claim lasts until the answer is in the socket. So answers leave in the order
//! of their effects, and a call that is repeated after a crash cannot be older than one that was
//! acknowledged.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use agentsd_runtime::driver::{Call, Workers};
use agentsd_runtime::syscalls::Syscall;
use agentsd_runtime::{Error, Result};

use crate::access::{Access, LastLink, Place, Policy, View};
use crate::claims::{Claim, Claims, Needs};
use crate::{draft, suggest};

/// Threads start on demand. So many can be stuck before anyone else has to wait.
const WORKERS: u32 = 64;

/// How often a change is planned again because its links moved while it waited.
const REPLANS: usize = 8;

pub struct Scheduler {
    pub workers: Workers,
    pub claims: Claims,
}

/// The paths of a call, as the agent spelt them.
#[derive(Clone)]
pub struct Request<const N: usize> {
    pub policy: Arc<Policy>,
    pub paths: [PathBuf; N],
    pub last: LastLink,
}

/// What a change was found to touch.
pub struct Plan {
    needs: Needs,
    /// The same for all the names of its first path's file.
    pub file: FileKey,
}

#[derive(Hash)]
pub enum FileKey {
    Path(PathBuf),
    /// It has several hard links, and is written in place.
    Inode(u64, u64),
}

impl Scheduler {
    pub fn new() -> Self {
        Self { workers: Workers::new(WORKERS), claims: Claims::default() }
    }

    /// Runs a job that changes nothing. Those on one path take turns, so that a file that hangs
    /// costs one worker however often it is asked for.
    pub async fn look<T: Send + 'static>(
        &self,
        request: &Request<1>,
        job: impl FnOnce(&Request<1>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.claims.enter(request.spelling("look")).granted().await;
        let request = request.clone();
        self.run_holding(&turn, move || job(&request).map_err(|error| request.explain(error))).await
    }

    /// Plans a change. Others of the same spelling wait, in order, until the claim is dropped.
    pub async fn plan<const N: usize>(&self, request: &Request<N>) -> Result<(Plan, Arc<Claim>)> {
        let turn = self.claims.enter(request.spelling("plan")).granted().await;
        let request = request.clone();
        let plan = self.run_holding(&turn, move || Ok(Plan::of(&request.locate()?.1))).await?;
        Ok((plan, turn))
    }

    /// Plans a change and carries it out.
    pub async fn change<S: Syscall, T: Send + 'static, const N: usize>(
        &self,
        call: &mut Call<S>,
        request: Request<N>,
        effect: impl FnOnce(&View, &[Place; N]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (plan, _) = self.plan(&request).await?;
        self.carry_out(call, request, plan, effect).await
    }

    pub async fn carry_out<S: Syscall, T: Send + 'static, const N: usize>(
        &self,
        call: &mut Call<S>,
        request: Request<N>,
        mut plan: Plan,
        mut effect: impl FnOnce(&View, &[Place; N]) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        enum Attempt<T, F> {
            Done(Result<T>),
            Stale(Plan, F),
        }

        for _ in 0..REPLANS {
            let claim = self.claims.enter(plan.needs).granted().await;
            let (request, held) = (request.clone(), claim.clone());
            let attempt = self.workers.run(move || {
                let (view, places) = request.locate()?;
                let plan = Plan::of(&places);
                if !held.meets(&plan.needs) {
                    return Ok(Attempt::Stale(plan, effect));
                }
                Ok(Attempt::Done(effect(&view, &places).map_err(|error| request.explain(error))))
            });
            match attempt.await? {
                Attempt::Stale(newer, unused) => (plan, effect) = (newer, unused),
                Attempt::Done(result) => {
                    call.keep_until_answered(claim);
                    return result;
                }
            }
        }
        Err(Error::conflict(format!(
            "the links on the path of {} keep changing; try again",
            S::NAME
        )))
    }

    async fn run_holding<T: Send + 'static>(
        &self,
        claim: &Arc<Claim>,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let claim = claim.clone();
        let job = move || {
            let _held = claim;
            job()
        };
        self.workers.run(job).await
    }
}

impl<const N: usize> Request<N> {
    /// Judges the paths, for a change.
    fn locate(&self) -> Result<(View, [Place; N])> {
        let view = self.policy.view(Access::Change)?;
        let places = self.paths.iter().map(|path| view.resolve(path, self.last));
        let places = places.collect::<Result<Vec<_>>>()?.try_into();
        Ok((view, places.map_err(|_| Error::internal("a path went missing"))?))
    }

    fn explain(&self, error: Error) -> Error {
        suggest::amend(error, &self.policy, &self.paths, self.last)
    }

    fn spelling(&self, purpose: &str) -> Needs {
        let workspace = &self.policy.grant.workspace;
        Needs::only((purpose, self.paths.each_ref().map(|path| workspace.join(path))))
    }
}

impl Request<1> {
    /// Judges the path, for a look.
    pub fn resolve(&self, access: Access) -> Result<(View, Place)> {
        let view = self.policy.view(access)?;
        let place = view.resolve(&self.paths[0], self.last)?;
        Ok((view, place))
    }
}

impl Plan {
    fn of(places: &[Place]) -> Self {
        let mut needs = Needs::default();
        let mut file = FileKey::Path(PathBuf::new());
        for place in places.iter().rev() {
            let path = place.path();
            needs.change(path);
            // Or something unchecked could be slipped under the draft's name, and take its place.
            needs.change(
                &path.with_file_name(draft::name_for(path.file_name().unwrap_or_default())),
            );
            for link in place.links() {
                needs.pass(link);
            }
            file = match place.existing() {
                Ok((_, it)) if it.is_file() && it.nlink() > 1 => FileKey::Inode(it.dev(), it.ino()),
                _ => FileKey::Path(path.to_owned()),
            };
            needs.hold(&file);
        }
        Self { needs, file }
    }
}
